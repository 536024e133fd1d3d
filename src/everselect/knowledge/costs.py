"""What it costs to record columns, and how much may be spent."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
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
                    (frozenset(_awake(schema, key if isinstance(key, tuple) else [key])), float(price))
                    for key, price in (given or {}).items()
                )
            )
        except InputError as error:
            raise InputError(f"`costs` names a column that is not known. {error}") from None

    def total(self, columns: Iterable[int]) -> float:
        """Return what it costs to record these columns."""
        own = set(columns)
        paid = {place for j in own for place in self.bundles_of.get(j, ())}
        return sum(j not in self.bundles_of for j in own) + sum((self.bundles[place][1] for place in sorted(paid)), 0.0)

    def extra(self, columns: Iterable[int], paid: Iterable[int]) -> float:
        """Return what these columns cost on top of those that are `paid` for."""
        paid = set(paid)
        return self.total(paid.union(columns)) - self.total(paid)

    @cached_property
    def bundles_of(self) -> dict[int, tuple[int, ...]]:
        """For each column that is in a bundle, the places of all that it is in."""
        places: dict[int, tuple[int, ...]] = {}
        for place, (bundle, _) in enumerate(self.bundles):
            places |= {j: (*places.get(j, ()), place) for j in bundle}
        return places


def _awake(schema: Schema, keys: Iterable[Any]) -> list[int]:
    return [schema.position(key) for key in keys if schema.resting_place(key) is None]


@dataclass(frozen=True)
class Budget:
    """The limits on the selection, of which None is no limit."""

    costs: Costs = Costs()
    max_features: int | None = None
    max_cost: float | None = None

    @property
    def is_limited(self) -> bool:
        return self.max_features is not None or self.max_cost is not None

    def allows(self, columns: Collection[int]) -> bool:
        if self.max_features is not None and len(columns) > self.max_features:
            return False
        return self.max_cost is None or self.costs.total(columns) <= self.max_cost * (1 + 1e-12)

    def units(self, columns: Iterable[int]) -> list[tuple[int, ...]]:
        """Part columns into what is selected together: whole bundles if only money is limited, and else each alone."""
        if self.max_cost is None or self.max_features is not None:
            return [(j,) for j in columns]
        units: dict[object, list[int]] = {}
        for j in columns:
            units.setdefault(self.costs.bundles_of.get(j, j), []).append(j)
        return [tuple(sorted(unit)) for unit in units.values()]

    def __str__(self) -> str:
        limits = {"max_features": self.max_features, "max_cost": self.max_cost}
        return " and ".join(f"{name}={limit:g}" for name, limit in limits.items() if limit is not None)
