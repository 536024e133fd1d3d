"""What a period or an edit has to tell, as data, and its wording for a reader at a shell or in Python."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from everselect.knowledge.classes import Classes, Name, as_text
from everselect.knowledge.sentences import TOPICS, FindingKind, worded
from everselect.wording import in_flags, listing, shell_word

_NEWS_KINDS = ("new_class", "doubt", "new_feature", "swap", "drift")


@dataclass(frozen=True)
class Advice:
    """Something that the reader can do.

    Attributes
    ----------
    purpose : str
        Such as "To stop reading it".
    action : str
        A method of the selector. The command has the same name, except that `partial_fit` is `update`.
    arguments : tuple
    options : dict
        By keyword, which is also the flag. A list repeats the flag, and True gives it alone.
    """

    purpose: str
    action: str
    arguments: tuple[Name, ...] = ()
    options: dict[str, list[str] | Name] = field(default_factory=dict)

    def renamed(self, names: Mapping[Any, Any]) -> Advice:
        """Put today's names in the place of those of its time."""
        options = {key: [names.get(n, n) for n in v] if isinstance(v, list) else v for key, v in self.options.items()}
        return replace(self, arguments=tuple(dict.fromkeys(names.get(n, n) for n in self.arguments)), options=options)

    def worded(self, kb_path: str | None = None, table: str | None = None) -> str:
        """Return a shell command if there is a file to act on, and else a Python call."""
        takes_table = self.action == "partial_fit"
        if kb_path is None:
            keywords = (f"{name}={value!r}" for name, value in self.options.items())
            return f"selector.{self.action}({', '.join([*['X'] * takes_table, *map(repr, self.arguments), *keywords])})"
        command = "update" if takes_table else self.action.replace("_", "-")
        words = [kb_path, *[table or "TABLE"] * takes_table, *map(as_text, self.arguments)]
        flags: list[str] = []
        for name, values in self.options.items():
            for value in values if isinstance(values, list) else [values]:
                flags += [f"--{name.replace('_', '-')}", *[as_text(value)] * (value is not True)]
        words = [*flags, "--", *words] if any(word.startswith("-") for word in words) else [*words, *flags]
        return " ".join(["everselect", command, *map(shell_word, words)])


@dataclass(frozen=True)
class Finding:
    """One thing that was found.

    Attributes
    ----------
    kind : {"new_class", "doubt", "new_feature", "swap", "drift", "sensor", "schema", "labels", "selection"}
    message : str
        What happened. In `history_` it has the current names. An argument of the selector stands in backticks.
    classes : list
        The classes concerned. In `history_` they have their current names.
    columns : list of str
        The columns concerned, the heaviest first.
    advice : list of Advice
    news : bool
        It is no warning. That is so for every new class, doubt, new feature, swap and drift.
    class_ids : list of int
        The ids behind `classes`, which are filled in when it is stored.
    settled : bool
        In `history_`: the warning has been dealt with since, as by retiring or accepting its columns; or a
        label has settled the doubt.
    confidence : float or None
        For a class that `adaptive` discovered, or a doubt: the chance that the group is truly a new class.
    doubt : int
        The number of a doubt, from 1, which its stored rows have too; else 0.
    topic : str
    facts : dict
        What `message` is made from. A finding from a file of format 3 or earlier has only its sentence.
    """

    kind: FindingKind
    message: str
    classes: list[Name] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    news: bool = False
    class_ids: list[int] = field(default_factory=list)
    settled: bool = False
    confidence: float | None = None
    doubt: int = 0
    topic: str = ""
    facts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        topic: str,
        classes: Iterable[Name] = (),
        columns: Iterable[str] = (),
        advice: Iterable[Advice] = (),
        **facts: Any,
    ) -> Finding:
        """Make the finding of a topic in `sentences`. The facts are JSON values."""
        (kind, news, _), classes, columns = TOPICS[topic], list(classes), list(columns)
        own = {name: facts[name] for name in ("confidence", "doubt") if name in facts}
        message = worded(topic, classes, columns, facts)
        return cls(kind, message, classes, columns, list(advice), news, topic=topic, facts=facts, **own)

    def __post_init__(self) -> None:
        object.__setattr__(self, "news", self.news or self.kind in _NEWS_KINDS)

    def with_ids(self, classes: Classes) -> Finding:
        return replace(self, class_ids=[item.id for item in map(classes.find, self.classes) if item])

    @property
    def text(self) -> str:
        """The message, then the advice as Python calls."""
        return self.worded()

    def worded(self, kb_path: str | None = None, table: str | None = None) -> str:
        """Return the text for a shell if there is a file to act on, and else for Python."""
        advice = (f"{item.purpose}: {item.worded(kb_path, table)}" for item in self.advice)
        return f"{self.message if kb_path is None else in_flags(self.message)} {'  '.join(advice)}".rstrip()


def lack_of(missing: list[str], extra: list[str], needed: bool = True, kb_path: str | None = None) -> str:
    """Say what a table lacks, and what to do. If no missing column is `needed`, the table would do as a partial one."""
    remedies = ["If a column is gone for good, `retire` it."]
    if len(missing) == len(extra) == 1:
        call = Advice("", "rename_column", (missing[0], extra[0])).worded(kb_path)
        remedies.insert(0, f"If {listing(extra)} is its new name: {call} ")
    if not needed:
        remedies.append("To send only some columns, pass `partial`.")
    return f"lacks the column{'s' * (len(missing) > 1)} {listing(missing)}. {' '.join(remedies)}"
