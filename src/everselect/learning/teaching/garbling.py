"""What a spreadsheet does to the labels, ids and readings that pass through it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from everselect.geometry.arrays import Floats, Mask
from everselect.knowledge.classes import Name, as_text
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import LARGEST

# #N/A, #REF!, #NAME? and their translations; LibreOffice's Err:502; and what people and programs write for nothing.
_NO_ANSWER = re.compile(r"#N/[AD]|#NV|#[A-ZÀ-Ý¡¿/_0]+[!?]|#+|Err:\d{3}|(?i:n/a|<na>|nan|null)|NA|[?-]+")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = r"[^\W\d]{3,4}\.?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
_DATE = re.compile(
    rf"(\d\d?[-.] ?{_MONTH}([- ]\d{{2,4}})?|({'|'.join(_MONTHS)})[- ]\d\d"
    rf"|\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[-./]\d\d?[-./](\d\d){{1,2}})([ t]{_CLOCK})?|\d\d:\d\d:\d\d( ?[ap]m)?"
)
_TYPED = re.compile(r"\d{1,4}[-/.:]\d{1,4}")  # Such as 1-2, which becomes a day, or 1:30, which becomes a time.
_TRUTHS = {"true", "1", "wahr", "vrai", "verdadero"}, {"false", "0", "falsch", "faux", "falso"}
_ROUNDING = 1e-6


def is_no_answer(label: Name) -> bool:
    return bool(_NO_ANSWER.fullmatch(as_text(label).strip()))


def is_date(label: Name) -> bool:
    text = as_text(label).strip().casefold()
    # "12-bolt" is no date, and a month of another language than English is told by the zero or the dot before it.
    return bool(_DATE.fullmatch(text)) and (not re.fullmatch(rf"[1-9]\d?-{_MONTH}", text) or len(_parts(text)) == 2)


def originals(label: Name, names: Sequence[Name]) -> list[Name]:
    """Return the names of which a spreadsheet may have made this label: a date, a time, or a truth value."""
    text, texts = as_text(label).strip().casefold(), {name: as_text(name).casefold() for name in names}
    if is_date(label):
        return [name for name in names if _TYPED.fullmatch(texts[name]) and _parts(texts[name]) == _parts(text)]
    return [name for words in _TRUTHS if text in words for name in names if texts[name] in words]


def _parts(text: str) -> list[int]:
    """Return the day and the month in either order, or the hour and the minute, without what a spreadsheet adds."""
    words = re.findall(r"\d+|[a-z]+", text)
    numbers = [int(w) if w.isdigit() else _MONTHS.index(w[:3]) + 1 for w in words if w.isdigit() or w[:3] in _MONTHS]
    return sorted(numbers[1:3] if len(numbers) > 2 and numbers[0] > 999 else numbers[:2])


def zero_padding(stored: Rows) -> Callable[[str], str]:
    """Return what gives an id its leading zeros back. Unless all ids are equally long, 123 may be another than 0123."""
    ids = [id for id in stored.ids.tolist() if id and id.isdigit()]
    widths = {len(id) for id in ids}
    width = widths.pop() if len(widths) == 1 and any(id.startswith("0") for id in ids) else 0
    return lambda id: id.zfill(width) if id.isdigit() else id


def lost_digits(keys: Sequence[str], stored: Rows) -> str:
    """Say why ids were not found, if a spreadsheet is the likely cause."""
    if any(re.fullmatch(r"\d[.,]?\d*[eE]\+\d+", key) for key in keys):
        return " A spreadsheet has rounded long ids: format that column as text."
    if {id.lstrip("0") for id in stored.ids.tolist() if id and id.startswith("0")}.intersection(keys):
        return " A spreadsheet may have dropped their leading zeros: format that column as text."
    return ""


def beyond_rounding(given: Floats, stored: Floats) -> Mask:
    """Mark the numbers of one column that differ by more than a spreadsheet's display can explain."""
    given, stored = (np.clip(values, -LARGEST, LARGEST) for values in (given, stored))
    fractions = given[np.abs(given) < 1e15]
    decimals = next((n for n in range(16) if (np.round(fractions, n) == fractions).all()), 16)
    in_powers = (np.abs(given) >= 1e11) | (np.abs(given) < 1e-4)  # Shown as 1.23E+11
    slack = 0.5 * 10.0**-decimals + np.abs(stored) * np.where(in_powers, 0.005, _ROUNDING)
    return np.asarray(np.abs(given - stored) > slack)
