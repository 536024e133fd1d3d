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
from everselect.geometry.compute import map_blocks, vector_kernel

_BLOCK_VOTES = 1 << 20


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
            _try(self._ballot, rows[start:stop], axes, bounds, np.float32(sign), shares[start:stop])

        map_blocks(block, len(rows), 1 + _BLOCK_VOTES // (len(self._labels) * max(len(axes), 1)))
        return shares.T

    def change(self, axes: Integers, sign: int = 1) -> Floats:
        """Add the axes, or remove them, and return every row's share."""
        shares = np.empty(len(self._ballot.homes), np.float32)
        axes = axes.astype(np.int64)

        def block(start: int, stop: int) -> None:
            _change(self._ballot, start, stop, axes, np.float32(sign), shares)

        map_blocks(block, len(shares), 1 + _BLOCK_VOTES // (len(self._labels) * max(len(axes), 1)))
        return shares

    def rivals(self, rows: Integers) -> Integers:
        """Return, per row, the class of the nearest ball that is not of the row's class."""
        own = self._labels[self._ballot.homes[rows]]
        return self._labels[np.where(self._labels == own[:, None], np.inf, self._ballot.squares[rows]).argmin(axis=1)]


@vector_kernel
def _add(squares: Floats, value: np.float32, centers: Floats, sign: np.float32, floor: np.float32, out: Floats) -> None:
    for ball in range(len(out)):
        gap = value - centers[ball]
        total = squares[ball] + sign * gap * gap
        out[ball] = total if total > floor else floor


@vector_kernel
def _votes(squares: Floats, weights: Floats, scale: np.float32) -> np.float32:
    total = np.float32(0)
    for ball in range(len(squares)):
        closeness = scale / squares[ball]
        closeness = closeness if closeness > np.float32(1e-4) else np.float32(1e-4)  # Subnormal numbers are slow.
        closeness *= closeness
        closeness *= closeness
        total += weights[ball] * closeness * closeness
    return total


@vector_kernel
def _share(ballot: _Ballot, row: int, squares: Floats) -> np.float32:
    home, first, last = ballot.homes[row], ballot.own_balls[row, 0], ballot.own_balls[row, 1]
    scale, to_home = np.float32(300) * ballot.softness, squares[home]  # Centres the votes in float32's range.
    squares[home] = np.inf
    own = _votes(squares[first:last], ballot.weights[first:last], scale)
    others = _votes(squares[:first], ballot.weights[:first], scale) + _votes(
        squares[last:], ballot.weights[last:], scale
    )
    squares[home] = to_home
    return own / (own + others)


@vector_kernel
def _try(ballot: _Ballot, rows: Integers, axes: Integers, bounds: Integers, sign: np.float32, shares: Floats) -> None:
    trial = np.empty(len(ballot.weights), np.float32)
    for i, row in enumerate(rows):
        for t in range(len(bounds) - 1):
            squares = ballot.squares[row]
            for axis in axes[bounds[t] : bounds[t + 1]]:
                _add(squares, ballot.rows[axis, row], ballot.centers[axis], sign, ballot.softness, trial)
                squares = trial
            shares[i, t] = _share(ballot, row, squares)


@vector_kernel
def _change(ballot: _Ballot, start: int, stop: int, axes: Integers, sign: np.float32, shares: Floats) -> None:
    for row in range(start, stop):
        squares = ballot.squares[row]
        for axis in axes:
            _add(squares, ballot.rows[axis, row], ballot.centers[axis], sign, ballot.softness, squares)
        shares[row] = _share(ballot, row, squares)
