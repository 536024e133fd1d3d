"""Accepting a column's change as the new normal: the stored rows are rewritten as the sensor would give them now."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.nearest import nearest
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.scales import LARGEST
from everselect.knowledge.schema import Column, code
from everselect.learning.checks.changes import NEARLY_ALL, Comparison, sole_value
from everselect.model.impute import completed
from everselect.model.reference import Reference

_STRAY = 4  # In standard deviations of a class.
_PRICE = 4  # The log-likelihood that a shift or a unit must gain, so that the simplest line that suits wins.
_RARE_LINE = 0.3  # The same per row for a reversed scale, and for a line that departs from the donors' quantiles.


class _Line(NamedTuple):
    """new = slope * old + offset."""

    slope: float
    offset: float

    def __call__(self, old: Floats) -> Floats:
        return np.clip(self.slope * old + self.offset, -LARGEST, LARGEST)


@np.errstate(all="ignore")  # A line that overflows suits no rows, and is dropped for that.
def recalibrate(
    kb: KnowledgeBase, accepted: Sequence[int], values: Floats, absent: Sequence[int]
) -> tuple[KnowledgeBase, list[int]]:
    """Rewrite the accepted columns of the sample and the pool to agree with these rows, which the schema can encode.

    Return the knowledge base, to be covered again, and the columns that no longer say what they said.
    """
    reference = Reference(kb.schema.without(absent), completed(kb, kb.sample), per_class=1000, most=4000)
    comparison = Comparison(reference, values, accepted)
    known = comparison.alike[comparison.classes]  # The rows of a new class do not show what became of the old ones.
    known |= known.mean() < 0.3
    values, donors = values[known], comparison.donors[known]
    points, weights = reference.clipped(reference.encode(values)), reference.weights(accepted)
    classes = range(len(reference.means))
    distances = [nearest(points * weights, reference.points[reference.classes == c] * weights)[1] for c in classes]

    stored = kb.stored.values.copy()
    columns, lost = {}, []
    for j in accepted:
        column, new, old = kb.schema.columns[j], values[:, j], reference.values[donors, j]
        by_class = [reference.values[reference.classes == c, j] for c in classes]
        now, before = sole_value(new) is not None, sole_value(old) is not None
        tells = not (np.isnan(new).mean() >= NEARLY_ALL or (now and not before))
        if tells and column.kind == "category" and not np.isnan(old).all():
            stored[:, j] = _recoded(column, stored[:, j], old, new)
        elif tells and (now or not before) and (line := _fit_line(old, new, by_class, np.square(distances) / 2)):
            stored[:, j] = line(stored[:, j])
            low, high, fill = line(np.array([column.low, column.low + column.span, column.fill])).tolist()
            columns[j] = replace(column, low=min(low, high), span=abs(high - low), fill=fill)
        else:  # The old values say nothing about the new, so the column starts again, as an added one does.
            columns[j] = column.reset("blank")
            lost.append(j)
    rows = kb.stored._replace(values=stored).without(lost)
    return replace(kb, schema=kb.schema.put(columns)).with_stored(rows), lost


def _recoded(column: Column, stored: Floats, old: Floats, new: Floats) -> Floats:
    """Pair the old categories with the new ones that took their place. A like spelling counts for a pair."""
    both = ~np.isnan(old + new)
    (olds, rows), (news, columns) = (np.unique(part[both], return_inverse=True) for part in (old, new))
    together = np.zeros((len(olds), len(news)))
    np.add.at(together, (rows, columns), 1)
    spelling = {code(text): text.strip().casefold() for text in column.categories}
    same = np.equal.outer(*(np.array([spelling[level] for level in levels], object) for levels in (olds, news)))
    scores = together + 0.75 * same * np.minimum.outer(together.sum(axis=1), together.sum(axis=0))
    recoded = stored.copy()
    for row, partner in zip(*linear_sum_assignment(scores, maximize=True), strict=True):
        if scores[row, partner]:
            recoded[stored == olds[row]] = news[partner]
    return recoded


def _fit_line(old: Floats, new: Floats, by_class: Sequence[Floats], costs: Floats) -> _Line | None:
    """Find the shift and the unit under which the new values suit their classes best; None if none suits.

    `old` holds the donors' values, and `costs` says, per class and row, how far apart the other columns put them.
    Those may not tell all classes apart, so the rows' classes and the line are improved in turn, from several starts.
    """
    present = [part[~np.isnan(part)] for part in by_class]
    usable = [c for c, part in enumerate(present) if len(part)]
    present, costs = [present[c] for c in usable], costs[usable][:, ~np.isnan(new)]
    old, new = old[~np.isnan(old)], new[~np.isnan(new)]
    if not len(old):
        return None
    before, now = (np.abs(part[part != 0]) for part in (old, new))
    # A smaller unit leaves zeros as they are, and those would suit the old unit best.
    if 0 < len(before) < len(old) and 0 < len(now) < NEARLY_ALL * len(new) and np.median(now) > 2 * before.max():
        return _Line(float(now.mean() / before.mean()), 0)
    costs -= costs.min(axis=0)
    lows, centers, highs = np.transpose([np.quantile(part, [0.07, 0.5, 0.93]) for part in present])
    spreads = np.maximum((highs - lows) / 3, 0.01 * (highs.max() - lows.min()) or 1)

    def assign(line: _Line) -> tuple[float, Integers, Floats]:
        deviations = np.abs((new - line.offset) / line.slope - centers[:, None]) / spreads[:, None]
        total = costs + np.minimum(deviations, _STRAY) ** 2 / 2 + np.log(spreads[:, None] * abs(line.slope))
        classes = np.argmin(total + 1e-6 * deviations, axis=0)
        cost = np.nan_to_num(total.min(axis=0).sum(), nan=np.inf) + _PRICE * ((line.slope != 1) + (line.offset != 0))
        return float(cost + _RARE_LINE * len(new) * (line.slope < 0)), classes, deviations[classes, np.arange(len(new))]

    def improved(line: _Line) -> list[_Line]:
        """Match the rows' mean and spread to those of their classes: by a shift, by a unit, and by both."""
        for _ in range(3):
            _, classes, deviations = assign(line)
            near = ~(deviations > np.maximum(_STRAY, np.median(deviations)))
            then, own = centers[classes[near]], new[near]
            slope = np.sign(line.slope) * own.std() / np.sqrt(then.var() + np.mean(spreads[classes[near]] ** 2))
            line = _Line(slope, own.mean() - slope * then.mean())
        return [_Line(1, own.mean() - then.mean()), _Line(own.mean() / then.mean(), 0), line]

    def suits(line: _Line) -> bool:
        _, classes, deviations = assign(line)
        return bool(np.median(deviations) <= _STRAY and np.median(costs[classes, np.arange(len(new))]) <= _STRAY)

    old_marks, new_marks = (np.quantile(part, [0.1, 0.5, 0.9]) for part in (old, new))
    slope = float(np.ptp(new_marks) / np.ptp(old_marks))
    starts = [_Line(1, offset) for offset in new_marks - old_marks]
    starts += [_Line(slope, new_marks[0] - slope * old_marks[0]), _Line(-slope, new_marks[0] + slope * old_marks[2])]
    starts += [_Line(1, 0), _Line(new.mean() / old.mean(), 0)]
    one_level = _Line(np.ptp(new_marks) / (2.5 * np.median(spreads)), 0)
    # The donors' values are the better guide, unless the column alone tells classes apart whose shares have changed.
    prices = {line: _RARE_LINE for start in (*starts, one_level) for line in improved(start)} | dict.fromkeys(starts, 0)
    # Only the lines that suit compete: a stray's cost is capped, so a far smaller unit would lose to all strays.
    return min(filter(suits, prices), key=lambda line: assign(line)[0] + prices[line] * len(new), default=None)
