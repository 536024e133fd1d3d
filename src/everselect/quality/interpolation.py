"""Rows that were made by interpolation, as SMOTE makes them to enlarge a rare class.

They lie far closer to each other than real rows do, so balls that were fitted to them would miss the next real row.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import neighbors

_NEIGHBORS = 48
_STRAIGHT = -0.9995  # The cosine of the angle that a row makes with two others.
_LEAST_SHARE = 0.3  # Of a class. Fewer do no harm, and may be chance.
_LEAST_ROWS, _LEAST_REAL = 50, 5
_PROBES = 40
_MOST_COLUMNS = 32  # Those that vary most often. A line shows in any few of them.


def interpolated(points: Floats, labels: Integers) -> Mask:
    """Find the rows that lie on a straight line between two other rows of their class. `points` are numbers only."""
    points = points[:, np.argsort(-np.sum(np.diff(points, axis=0) != 0, axis=0), kind="stable")[:_MOST_COLUMNS]]
    found = np.zeros(len(points), bool)
    for label in np.unique(labels):
        rows = np.flatnonzero((labels == label) & ~np.isnan(points.sum(axis=1)))
        probes = points[rows[:: 1 + len(rows) // _PROBES]]
        if len(rows) < _LEAST_ROWS or _between(probes, points[rows]).mean() < _LEAST_SHARE:
            continue
        real = rows
        while (inner := _between(points[real], points[real])).any():
            real = real[~inner]
        if len(real) >= _LEAST_REAL:  # Real rows along a smooth curve do not lie between the few that are left.
            found[rows] = _between(points[rows], points[real])
    return found


def _between(points: Floats, others: Floats) -> Mask:
    """In a plane or on a grid, rows line up by chance. So the line must run through three columns, in odd steps."""
    steps = others[neighbors(points, others, _NEIGHBORS)[0]] - points[:, None]
    sizes = np.sort(np.abs(steps), axis=2)
    is_odd = (np.diff(sizes, axis=2, prepend=0) > 1e-6 * sizes[..., -1:]).sum(axis=2) >= 3
    steps *= (is_odd / (np.linalg.norm(steps, axis=2) + 1e-300))[..., None]
    return np.asarray((steps @ steps.transpose(0, 2, 1)).min(axis=(1, 2)) < _STRAIGHT)
