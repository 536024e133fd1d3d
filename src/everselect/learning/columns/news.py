"""What a budget has done to the selection, in words. The points are those of recall on the stored rows."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from os.path import commonprefix

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Class
from everselect.knowledge.findings import Finding
from everselect.knowledge.schema import Schema
from everselect.learning.columns.estimate import Estimate
from everselect.learning.columns.order import Order
from everselect.methods.adaptive.selection.offers import Offer
from everselect.methods.adaptive.selection.sample import Unit

_NOTABLE_LOSS, _SORELY_MISSED = 0.05, 0.2


def swap(schema: Schema, came: list[Unit], went: list[Unit], classes: list[Class], gains: Floats) -> Finding:
    concerned = [gains.argmax(), gains.argmin()][: 2 if gains.min() <= -_NOTABLE_LOSS else 1]
    names, columns = [classes[place].name for place in concerned], [schema.names[j] for j in chain(*came, *went)]
    points = {"gain": round(100 * gains.max()), "mean": 100 * float(gains.mean()), "loss": round(-100 * gains.min())}
    return Finding.of("swap", names, columns, [], came=_named(schema, came), went=_named(schema, went), **points)


def held_back(kb: KnowledgeBase, order: Order, wanted: Offer, class_ids: Collection[int]) -> Iterator[Finding]:
    """Warn if one of these classes sorely misses what does not fit."""
    columns = list(chain(*wanted.units))
    if wanted.worth * len(kb.classes.items) < _SORELY_MISSED / 2 or order.budget.allows([*kb.selected, *columns]):
        return
    estimate = Estimate(order)
    gains = estimate.recalls([*kb.selected, *columns]) - estimate.recalls(kb.selected)
    for item, gain in zip(estimate.classes, gains, strict=True):
        if item.id in class_ids and gain >= _SORELY_MISSED:
            facts = {"budget": str(order.budget), "wanted": _named(kb.schema, wanted.units), "gain": round(100 * gain)}
            yield Finding.of("no_room", [item.name], [kb.schema.names[j] for j in columns], [], **facts)


def cut(order: Order, after: KnowledgeBase) -> Finding:
    before, estimate, costs = order.kb.selected, Estimate(order), order.budget.costs
    units = [rank.columns for rank in order.of_selected if rank.columns[0] not in after.selected]
    loss = max(0, (estimate.recalls(before) - estimate.recalls(after.selected)).mean())
    figures = {"loss": round(100 * loss), "before": costs.total(before), "after": costs.total(after.selected)}
    columns = [after.schema.names[j] for j in chain(*units)]
    return Finding.of("cut", [], columns, [], budget=str(order.budget), cut=_named(after.schema, units), **figures)


def _named(schema: Schema, units: Sequence[Unit]) -> list[str]:
    """A bundle whose names begin alike is named by a pattern, so that a long list hides no sensor."""
    names: list[str] = []
    for own in ([schema.names[j] for j in unit] for unit in units):
        names += [f"{stem}*"] if len(own) > 2 and (stem := commonprefix(own)) else own  # noqa: RUF071
    return names
