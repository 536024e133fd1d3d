"""Classes: their ids, which never change, and their names, which may."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import count
from typing import TypeAlias

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Integers
from everselect.knowledge.limits import MAX_CLASSES
from everselect.knowledge.values import Caching
from everselect.wording import listing

Name: TypeAlias = str | bool | int | float

UNKNOWN = -1
"""The id that stands for "no class"."""


@dataclass(frozen=True)
class FormerClass:
    """A class that was merged into another or rejected."""

    id: int
    name: Name
    former_names: tuple[Name, ...] = ()


@dataclass(frozen=True)
class Class:
    """One class. `discovered` says that the method found it, and `named` that a person has since named it."""

    id: int
    name: Name
    period: int
    discovered: bool = False
    named: bool = True
    size: int = 0
    former_names: tuple[Name, ...] = ()
    merged: tuple[FormerClass, ...] = ()
    confidence: float | None = None  # The chance, when it was discovered, that it was truly new.

    @property
    def lineage(self) -> tuple[FormerClass, ...]:
        return FormerClass(self.id, self.name, self.former_names), *self.merged


@dataclass(frozen=True)
class Classes(Caching):
    """All current classes, in order of id, and the counters that keep ids and made-up names from repeating."""

    items: tuple[Class, ...]
    unknown_name: Name
    next_id: int = 0
    n_minted: int = 0
    rejected: tuple[FormerClass, ...] = ()

    @classmethod
    def first(cls, names: Sequence[Name]) -> Classes:
        """Start from the labels of the first fit, with a name for "unknown" that is none of them."""
        numbers = [name for name in names if not isinstance(name, str)]
        unknown: Name = int(np.ceil(min([0, *numbers]))) - 1
        if len(numbers) < len(names):
            unknown = next(text for n in count() if (text := "unknown" + "_" * n) not in names)
        classes = cls((), unknown)
        for name in sorted(names, key=name_order):
            classes = classes.add(name, 0)
        return classes

    def __getitem__(self, id: int) -> Class:
        return self._by_id[id]

    def __contains__(self, id: int) -> bool:
        return id in self._by_id

    @cached_property
    def _by_id(self) -> dict[int, Class]:
        return {item.id: item for item in self.items}

    @cached_property
    def _by_name(self) -> dict[Name, Class]:
        return {as_text(item.name): item for item in self.items} | {item.name: item for item in self.items}

    def find(self, name: Name) -> Class | None:
        """Look a name up; 7 and "7" find each other, because a file or a command line has only text."""
        return self._by_name.get(name) or self._by_name.get(as_text(name))

    def require(self, name: Name) -> Class:
        if (found := self.find(name)) is None:
            raise InputError(f"There is no class {name!r}. The classes are {listing(c.name for c in self.items)}.")
        return found

    def means_unknown(self, name: Name) -> bool:
        return as_text(name) == as_text(self.unknown_name)

    def is_spent(self, name: Name) -> bool:
        """Tell whether the name was made up for a class that has since been renamed, merged or rejected."""
        return 0 < self._serial(name) <= self.n_minted and self.find(name) is None

    def _serial(self, name: Name) -> int:
        """Return n if `mint` would give this name to the n-th discovered class, and else 0."""
        if isinstance(self.unknown_name, str):
            found = re.fullmatch(r"new-([1-9][0-9]{0,8})", as_text(name))
            return int(found[1]) if found else 0
        found = re.fullmatch(r"-[1-9][0-9]{0,17}", as_text(name))
        return max(0, int(self.unknown_name) - int(found[0])) if found else 0

    def _releasing(self, id: int) -> Classes:
        """Keep `mint` from handing out the name that this class gives up."""
        return replace(self, n_minted=max(self.n_minted, self._serial(self[id].name)))

    def add(self, name: Name, period: int, *, discovered: bool = False, confidence: float | None = None) -> Classes:
        if discovered and len(self.items) >= MAX_CLASSES:
            raise InputError(
                f"The classes discovered in this batch would make more than {MAX_CLASSES:,}, which is the limit. "
                "Raise `min_class_size`, or merge or reject some classes."
            )
        check_class_count(len(self.items) + 1)
        item = Class(self.next_id, name, period, discovered, named=not discovered, confidence=confidence)
        return replace(self, items=(*self.items, item), next_id=self.next_id + 1)

    def with_labels(self, names: Iterable[Name], period: int) -> Classes:
        """Add a class for each of these labels that has none."""
        classes = self
        for name in sorted(names, key=name_order):
            classes = classes if classes.find(name) else classes.add(name, period)
        return classes

    def mint(self, period: int, confidence: float | None = None) -> Classes:
        """Add a discovered class under the next name that was never used."""
        for n in count(self.n_minted + 1):
            name = f"new-{n}" if isinstance(self.unknown_name, str) else self.unknown_name - n
            if self.find(name) is None:
                break
        return replace(self.add(name, period, discovered=True, confidence=confidence), n_minted=n)

    def put(self, changed: Class) -> Classes:
        classes = self if changed.name == self[changed.id].name else self._releasing(changed.id)
        return replace(classes, items=tuple(changed if item.id == changed.id else item for item in self.items))

    def rename(self, id: int, name: Name) -> Classes:
        item = self[id]
        former = tuple(other for other in dict.fromkeys((*item.former_names, item.name)) if other != name)
        return self.put(replace(item, name=name, named=True, former_names=former))

    def merge(self, id: int, into: int) -> Classes:
        item, target = self[id], self[into]
        return self.put(replace(target, size=target.size + item.size, merged=target.merged + item.lineage)).without(id)

    def reject(self, id: int) -> Classes:
        if len(self.items) == 1:
            raise InputError(f"{self[id].name!r} is the only class, so it cannot be rejected.")
        return replace(self.without(id), rejected=self.rejected + self[id].lineage)

    def without(self, id: int) -> Classes:
        return replace(self._releasing(id), items=tuple(item for item in self.items if item.id != id))

    def grow(self, counts: Array) -> Classes:
        """Add `counts[id]` rows to the size of each class."""
        return replace(self, items=tuple(replace(item, size=item.size + round(counts[item.id])) for item in self.items))

    def transfer(self, old: Integers, new: Integers, counts: Array) -> Classes:
        """Move `counts` rows from each of the `old` ids to the `new` one. No class has fewer than `new` gives it."""

        def tally(ids: Integers, weights: Array | None) -> Array:
            return np.bincount(ids + 1, weights, self.next_id + 1)[1:]

        return self.grow(np.maximum(tally(new, counts) - tally(old, counts), tally(new, None) - self.sizes()))

    def born_in(self, period: int) -> list[int]:
        return [item.id for item in self.items if item.period == period]

    @cached_property
    def successors(self) -> Integers:
        """For each id that was ever given, and for `UNKNOWN`, the id that its rows have now."""
        successors = np.full(self.next_id + 1, UNKNOWN)
        for item in self.items:
            successors[[former.id for former in item.lineage]] = item.id
        return successors

    def current_names(self, ids: Iterable[int]) -> list[Name]:
        """Name what has become of these classes, leaving out the rejected ones."""
        return [self[id].name for id in dict.fromkeys(self.successors[list(ids)].tolist()) if id != UNKNOWN]

    @cached_property
    def last_names(self) -> dict[int, Name]:
        """By id, the name that a class has, or had when it was merged or rejected."""
        return {one.id: one.name for one in (*self.rejected, *(one for item in self.items for one in item.lineage))}

    def sizes(self) -> Integers:
        """Return the number of rows per id."""
        sizes = np.zeros(self.next_id, np.int64)
        sizes[[item.id for item in self.items]] = [item.size for item in self.items]
        return sizes

    @cached_property
    def _are_text(self) -> bool:
        return any(isinstance(name, str) for name in (self.unknown_name, *(item.name for item in self.items)))

    def answer(self, name: Name) -> Name:
        """Spell a name as `predict` does. If any name is text then all are, since no metric takes a mix."""
        return as_text(name) if self._are_text else name

    def names(self, ids: Integers) -> Array:
        """Return the `answer` for each id: an array of numbers if all names are numbers, else of objects."""
        names = [self._by_id[id].name if id in self else self.unknown_name for id in [*range(self.next_id), UNKNOWN]]
        as_objects = any(isinstance(name, str) or abs(name) >= 2**63 for name in names)
        return np.array([*map(self.answer, names)], object if as_objects else None)[ids]

    @cached_property
    def answers(self) -> Array:
        """The `names` of what has become of each id, with that for `UNKNOWN` last."""
        return self.names(self.successors)

    @property
    def sorted_places(self) -> list[int]:
        """The places in `items` in the order of the names, which scikit-learn assumes of probabilities."""
        return sorted(range(len(self.items)), key=lambda place: name_order(self.answer(self.items[place].name)))


def as_text(cell: object) -> str:
    """Spell a category or a label the same way, whichever type a file or a frame gave it."""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def as_name(name: object) -> Name:
    name = name.item() if isinstance(name, np.generic) else name
    if not isinstance(name, str | int | float):
        raise InputError(f"A class's name is text or a number, but got {name!r}.")
    return name


def name_order(name: Name) -> tuple[bool, Name]:
    return isinstance(name, str), name


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise InputError(
            f"There are more than {MAX_CLASSES:,} classes, which is the limit. Is the label column the right one?"
        )


def lookalikes(names: Iterable[Name]) -> list[list[Name]]:
    """Return the groups of names that differ only in letter case, spaces or the spelling of a number."""
    groups: dict[object, list[Name]] = defaultdict(list)
    for name in names:
        text = "".join(as_text(name).split()).casefold()
        try:
            groups[Decimal(text) if Decimal(text).is_finite() else text].append(name)
        except ArithmeticError:
            groups[text].append(name)
    return [group for group in groups.values() if len(group) > 1]
