"""Rows that were made by interpolation, as SMOTE makes them to enlarge a rare class.

They lie far closer to each other than real rows do, so balls that were fitted to them would miss the next real row.
"""

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import neighbors
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Rows
from everselect.learning.context import Period

_NEIGHBORS = 48
_STRAIGHT = 0.005  # In radians. It allows for values that were rounded afterwards.
_LEAST_SHARE = 0.3  # Of a class. Fewer do no harm, and may be chance.
_LEAST_ROWS, _LEAST_REAL = 50, 5
_PROBES = 40
_MOST_COLUMNS = 32  # A line shows in any few of them.


def real_rows(period: Period, kb: KnowledgeBase, rows: Rows) -> Rows:
    """Take the labels off the rows that were made by interpolation, so that they are not stored."""
    if not period.is_adaptive:
        return rows
    numbers = kb.schema.source[kb.schema.numeric]
    made = _interpolated(rows.values[:, numbers[:: 1 + len(numbers) // (4 * _MOST_COLUMNS)]], rows.labels)
    if names := [kb.classes[id].name for id in np.unique(rows.labels[made]).tolist()]:
        period.tell("oversampled", names)
    return rows._replace(labels=np.where(made, UNKNOWN, rows.labels))


def _interpolated(points: Floats, labels: Integers) -> Mask:
    """Find the rows that lie on a straight line between two other rows of their class. `points` are numbers only."""
    found = np.zeros(len(points), bool)
    for label in np.unique(labels[labels != UNKNOWN]):
        rows = np.flatnonzero(labels == label)
        # Rows on a grid or of counters line up too, so only columns count with mostly different, fractional values.
        ordered = np.sort(points[rows], axis=0)
        differ = np.mean(np.diff(ordered, axis=0, prepend=np.nan) > 0, axis=0) > 0.5
        columns = np.flatnonzero(differ & (np.floor(ordered) < ordered).any(axis=0))
        own = points[rows][:, columns[:_MOST_COLUMNS]]
        rows, own = rows[whole := ~np.isnan(own.sum(axis=1))], own[whole]
        if len(rows) < _LEAST_ROWS or len(columns) < 3:
            continue
        own = (own - own.mean(axis=0)) / np.maximum(own.std(axis=0), 1e-300)
        # Rows that line up by chance, as in a plane, are as often a little bent as straight.
        bends = _bends(own[:: 1 + len(own) // _PROBES], own)
        straight, bent = (
            ((bends >= n * _STRAIGHT) & (bends < (n + 1) * _STRAIGHT)).any(axis=(1, 2)).mean() for n in (0, 1)
        )
        if straight - bent < _LEAST_SHARE:
            continue
        real = own
        while (inner := _between(real, real)).any():
            real = real[~inner]
        if len(real) >= _LEAST_REAL:  # Real rows along a smooth curve do not lie between the few that are left.
            found[rows] = _between(own, real)
    return found


def _between(points: Floats, others: Floats) -> Mask:
    return np.asarray((_bends(points, others) < _STRAIGHT).any(axis=(1, 2)))


def _bends(points: Floats, others: Floats) -> Floats:
    """Return the angle by which a path bends at each point, for each pair of its nearest others."""
    steps = others[neighbors(points, others, _NEIGHBORS)[0]] - points[:, None]
    steps /= np.linalg.norm(steps, axis=2, keepdims=True) + 1e-300
    return np.asarray(np.arccos(np.clip(-steps @ steps.transpose(0, 2, 1), -1, 1)))
