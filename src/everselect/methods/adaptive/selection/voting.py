"""A soft positive region, in place of the all-or-nothing one of Eq. (5)-(7).

A ball of weight w at squared distance D from a row casts the vote w / (D + softness)^8. A row's *share* is the part
of all votes that goes to its own class. The row's own ball has no vote: it was drawn around the row in all columns, so
any column would seem to help.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.balls import Balls
from everselect.geometry.compute import lean_kernel, map_blocks

_BLOCK_VOTES = 1 << 21
_PRODUCT_AXES = 24  # From here on a matrix product is faster than a pass per axis.


class _Ballot(NamedTuple):
    """What the kernels read. `rows` and `centers` have one line per axis, and the balls are in order of class."""

    rows: Floats
    centers: Floats
    weights: Floats
    squares: Floats  # From each row to each ball, in the chosen axes, plus the softness.
    homes: Integers
    own_balls: Integers  # The first ball of the row's class, and the one after its last.
    softness: np.float32


class Vote:
    """The shares of rows while axes are chosen. Squared distances add by axis, so a trial costs one pass."""

    def __init__(self, points: Floats, balls: Balls, homes: Integers, softness: float) -> None:
        labels = balls.labels[homes]
        weights = (balls.sizes / balls.sizes.mean()).astype(np.float32)
        self._labels = balls.labels
        self._ballot = _Ballot(
            np.array(points.T, np.float32, order="C"),
            np.array(balls.centers.T, np.float32, order="C"),
            weights,
            np.full((len(points), len(weights)), softness, np.float32),
            homes,
            np.column_stack([np.searchsorted(balls.labels, labels, side) for side in ("left", "right")]),
            np.float32(softness),
        )

    def shares(self, rows: Integers, trials: list[Integers], sign: int = 1) -> Floats:
        """Return the rows' shares, one line per trial, if its axes were added (or, with a sign of -1, removed)."""
        axes = np.concatenate(trials).astype(np.int64)
        bounds = np.cumsum([0, *map(len, trials)])
        shares = np.empty((len(rows), len(trials)), np.float32)

        def block(start: int, stop: int) -> None:
            self._count(rows[start:stop], axes, bounds, sign, False, shares[start:stop])

        map_blocks(block, len(rows), 1 + _BLOCK_VOTES // (len(self._labels) * max(len(axes), 1)))
        return shares.T

    def change(self, axes: Integers, sign: int = 1) -> Floats:
        """Add the axes, or remove them, and return every row's share."""
        ballot, axes = self._ballot, axes.astype(np.int64)
        shares = np.empty((len(ballot.homes), 1), np.float32)
        together, singly = (axes, axes[:0]) if sign > 0 and len(axes) >= _PRODUCT_AXES else (axes[:0], axes)
        centers = ballot.centers[together]
        center_norms = np.einsum("ij,ij->j", centers, centers)

        def block(start: int, stop: int) -> None:
            if len(together):
                rows = ballot.rows[together, start:stop]
                squares = (-2 * rows.T) @ centers
                squares += center_norms
                squares += np.einsum("ij,ij->j", rows, rows)[:, None]
                ballot.squares[start:stop] += np.maximum(squares, 0, out=squares)
            self._count(np.arange(start, stop), singly, np.array([0, len(singly)]), sign, True, shares[start:stop])

        map_blocks(block, len(shares), 1 + _BLOCK_VOTES // (len(self._labels) * (len(singly) + 4)))
        return shares[:, 0]

    def rivals(self, rows: Integers) -> Integers:
        """Return, per row, the class of the nearest ball that is not of the row's class."""
        squares = self._ballot.squares[rows]
        for line, (first, last) in enumerate(self._ballot.own_balls[rows].tolist()):
            squares[line, first:last] = np.inf
        return np.asarray(self._labels[squares.argmin(axis=1)])

    def _count(self, rows: Integers, axes: Integers, bounds: Integers, sign: int, keep: bool, shares: Floats) -> None:
        own_weights, rival_weights, trial = np.tile(self._ballot.weights, (3, 1))
        _try(*self._ballot, rows, axes, bounds, np.float32(sign), keep, shares, own_weights, rival_weights, trial)


@lean_kernel
def _moved(square: np.float32, gap: np.float32, sign: np.float32, softness: np.float32) -> np.float32:
    total = square + sign * gap * gap
    return total if total > softness else softness


@lean_kernel
def _vote(square: np.float32, softness: np.float32) -> np.float32:
    closeness = np.float32(300) * softness / square  # The factor centres the votes in float32's range.
    closeness = closeness if closeness > np.float32(1e-4) else np.float32(1e-4)  # Subnormal numbers are slow.
    closeness *= closeness
    closeness *= closeness
    return closeness * closeness


@lean_kernel
def _try(
    values: Floats,
    centers: Floats,
    weights: Floats,
    squares: Floats,
    homes: Integers,
    own_balls: Integers,
    softness: np.float32,
    rows: Integers,
    axes: Integers,
    bounds: Integers,
    sign: np.float32,
    keep: bool,
    shares: Floats,
    own_weights: Floats,
    rival_weights: Floats,
    trial: Floats,
) -> None:
    """Fill in the shares, and `keep` the change if asked. The last three arguments start as copies of `weights`."""
    n_balls = len(weights)
    for i in range(len(rows)):
        row = rows[i]
        first, last = np.uint64(own_balls[row, 0]), np.uint64(own_balls[row, 1])
        for ball in range(first, last):
            own_weights[ball], rival_weights[ball] = weights[ball], 0
        own_weights[homes[row]] = 0
        stale = True
        for t in range(len(bounds) - 1):
            start, stop = bounds[t], bounds[t + 1]
            if stale:
                for ball in range(n_balls):
                    trial[ball] = squares[row, ball]
            stale = stop - start > 1
            for place in range(start, stop - 1 + keep):
                axis = axes[place]
                value = values[axis, row]
                for ball in range(n_balls):
                    trial[ball] = _moved(trial[ball], value - centers[axis, ball], sign, softness)
            if keep:
                for ball in range(n_balls):
                    squares[row, ball] = trial[ball]
            # The last axis is added on the fly, which spares most trials the copy.
            axis, step = (axes[stop - 1], sign) if stop > start and not keep else (0, np.float32(0))
            value, own, rivals = values[axis, row], np.float32(0), np.float32(1e-37)
            for ball in range(n_balls):
                square = _moved(trial[ball], value - centers[axis, ball], step, softness)
                rivals += rival_weights[ball] * _vote(square, softness)
            for ball in range(first, last):
                square = _moved(trial[ball], value - centers[axis, ball], step, softness)
                own += own_weights[ball] * _vote(square, softness)
            shares[i, t] = own / (own + rivals)
        for ball in range(first, last):
            rival_weights[ball] = weights[ball]
