"""What it costs to record columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from everselect.errors import InputError
from everselect.knowledge.schema import Schema


@dataclass(frozen=True)
class Costs:
    """Each bundle of column ids is paid for once, if any of its columns is recorded. A column in no bundle costs 1."""

    bundles: tuple[tuple[frozenset[int], float], ...] = ()

    @classmethod
    def of(cls, schema: Schema, given: Mapping[Any, float] | None) -> Costs:
        """Read the selector's `costs`, whose keys are columns or tuples of columns."""
        try:
            return cls(
                tuple(
                    (frozenset(map(schema.position, key if isinstance(key, tuple) else [key])), float(price))
                    for key, price in (given or {}).items()
                )
            )
        except InputError as error:
            raise InputError(f"`costs` names a column that is not known. {error}") from None

    def total(self, columns: Iterable[int]) -> float:
        """Return what it costs to record these columns."""
        own = set(columns)
        return len(own - self._bundled) + sum((price for bundle, price in self.bundles if bundle & own), 0.0)

    def extra(self, columns: Iterable[int], paid: Iterable[int]) -> float:
        """Return what these columns cost on top of those that are `paid` for."""
        paid = set(paid)
        return self.total(paid.union(columns)) - self.total(paid)

    @cached_property
    def _bundled(self) -> frozenset[int]:
        return frozenset[int]().union(*(bundle for bundle, _ in self.bundles))
