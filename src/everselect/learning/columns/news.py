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
from everselect.wording import counted, listing

_NOTABLE_LOSS, _SORELY_MISSED = 0.05, 0.2


def swap(schema: Schema, came: list[Unit], went: list[Unit], classes: list[Class], gains: Floats) -> Finding:
    concerned = [classes[int(gains.argmax())].name]
    message = (
        f"Swapped in {_named(schema, came)} for {_named(schema, went)}. {concerned[0]!r} gains "
        f"{_points(gains.max())} of recall, and the mean over all classes {100 * gains.mean():.1f}."
    )
    if gains.min() <= -_NOTABLE_LOSS:
        concerned.append(classes[int(gains.argmin())].name)
        message += f" {concerned[1]!r} loses {_points(-gains.min())}."
    return Finding("swap", message, concerned, [schema.names[j] for j in chain(*came, *went)])


def held_back(kb: KnowledgeBase, order: Order, wanted: Offer, class_ids: Collection[int]) -> Iterator[Finding]:
    """Warn if one of these classes sorely misses what does not fit."""
    columns = list(chain(*wanted.units))
    if wanted.worth * len(kb.classes.items) < _SORELY_MISSED / 2 or order.budget.allows([*kb.selected, *columns]):
        return
    estimate = Estimate(order)
    gains = estimate.recalls([*kb.selected, *columns]) - estimate.recalls(kb.selected)
    for item, gain in zip(estimate.classes, gains, strict=True):
        if item.id in class_ids and gain >= _SORELY_MISSED:
            message = (
                f"{order.budget} holds back {_named(kb.schema, wanted.units)}, with which {item.name!r} would gain "
                f"{_points(gain)} of recall. No selected column can be spared for it."
            )
            yield Finding("selection", message, [item.name], [kb.schema.names[j] for j in columns])


def cut(order: Order, after: KnowledgeBase) -> Finding:
    before, estimate, costs = order.kb.selected, Estimate(order), order.budget.costs
    units = [rank.columns for rank in order.of_selected if rank.columns[0] not in after.selected]
    loss = max(0, (estimate.recalls(before) - estimate.recalls(after.selected)).mean())
    message = (
        f"{order.budget} cuts {_named(after.schema, units)}, which loses about {_points(loss)} of mean recall, and "
        f"takes the cost from {costs.total(before):g} to {costs.total(after.selected):g}."
    )
    return Finding("selection", message, columns=[after.schema.names[j] for j in chain(*units)], news=True)


def _points(share: float) -> str:
    return counted(round(100 * share), "point")


def _named(schema: Schema, units: Sequence[Unit]) -> str:
    """A bundle whose names begin alike is named by a pattern, so that a long list hides no sensor."""
    names: list[str] = []
    for own in ([schema.names[j] for j in unit] for unit in units):
        names += [f"{stem}*"] if len(own) > 2 and (stem := commonprefix(own)) else own  # noqa: RUF071
    return listing(names, 20)
