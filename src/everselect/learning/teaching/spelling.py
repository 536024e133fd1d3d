"""Which class a label means, after a person has typed it and a spreadsheet has saved it."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Integers
from everselect.knowledge.classes import Classes, Name, as_text, lookalikes
from everselect.learning.context import Period
from everselect.wording import listing

_MANY_ROWS = 10
# #N/A, #REF!, #NAME? and their translations; LibreOffice's Err:502; and what people and programs write for nothing.
_NO_ANSWER = re.compile(r"#N/[AD]|#NV|#[A-ZÀ-Ý¡¿/_0]+[!?]|#+|Err:\d{3}|(?i:n/a|<na>|nan)|NULL|NA|[?-]*")
_TRUTHS = {"true", "1", "wahr", "vrai", "verdadero"}, {"false", "0", "falsch", "faux", "falso"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# A spreadsheet takes a name such as 1-2 for a day, and 1:30 for a time. It saves them as 02-Jan or 01:30:00.
_DAY_OR_TIME = re.compile(r"\d{1,4}[-/.:]\d{1,4}")
_AS_SAVED = re.compile(rf".*\b({'|'.join(_MONTHS)})\b.*|\d+[-/.:]\d\d?[-/.:]\d\d.*")


def is_no_answer(label: Name) -> bool:
    return bool(_NO_ANSWER.fullmatch(as_text(label).strip()))


def meanings(period: Period, classes: Classes, placed: Mapping[Name, Integers]) -> dict[Name, Name]:
    """Return the name that each label means, if it means any. `placed` has the class ids that its rows were taken for.

    A label that differs from a name only in its spelling means that name, unless it has many rows that lie elsewhere.
    """
    known: list[Name] = [item.name for item in classes.items]
    meant: dict[Name, Name] = {}
    for label in sorted(placed, key=lambda label: -len(placed[label])):
        if item := classes.find(label):
            meant[label] = item.name
        elif classes.means_unknown(label) or classes.is_spent(label):
            continue
        elif (name := _original(label, known)) is not None and _fits(classes, name, placed[label]):
            meant[label] = name
            period.tell("respelled", [name], label=label)
        elif is_no_answer(label):
            period.tell("no_answer", label=label)
        else:
            meant[label] = label.strip() if isinstance(label, str) and name is None else label
            known.append(meant[label])
    return meant


def _fits(classes: Classes, name: Name, placed: Integers) -> bool:
    item = classes.find(name)
    return len(placed) < _MANY_ROWS or (item is not None and bool(np.mean(placed == item.id) >= 0.5))


def _original(label: Name, names: list[Name]) -> Name | None:
    """Return the one name of which this label is another spelling."""
    text, texts = as_text(label).strip().casefold(), {name: as_text(name).casefold() for name in names}
    alike = [name for name in names if lookalikes([name, label])]
    alike = alike or [name for words in _TRUTHS if text in words for name in names if texts[name] in words]
    if not alike and _AS_SAVED.fullmatch(text):
        alike = [name for name in names if _DAY_OR_TIME.fullmatch(texts[name]) and _parts(texts[name]) == _parts(text)]
        if len(alike) > 1:
            raise InputError(
                f"The label {label!r} is a date that a spreadsheet made of one of {listing(alike)}. "
                "Format the label column as text, and type it again."
            )
    return alike[0] if len(alike) == 1 else None


def _parts(text: str) -> list[int]:
    """Return the day and the month in either order, or the hour and the minute, without what a spreadsheet adds."""
    words = re.findall(r"\d+|[a-z]+", text)
    numbers = [int(w) if w.isdigit() else _MONTHS.index(w) + 1 for w in words if w.isdigit() or w in _MONTHS]
    return sorted(numbers[1:3] if len(numbers) > 2 and numbers[0] > 999 else numbers[:2])


def near_misses(name: Name, others: list[Name]) -> Iterator[Name]:
    """Yield the names that this one may be a slip for. Names that differ in a number are meant to differ."""
    texts = {as_text(other).casefold(): other for other in others if other != name}
    for text in get_close_matches(own := as_text(name).casefold(), texts, cutoff=0.75):
        if re.findall(r"\d+", text) == re.findall(r"\d+", own) and abs(len(text) - len(own)) <= 1:
            yield texts[text]
