"""Granular balls as parallel arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Array, Floats, Integers


class Balls(NamedTuple):
    """A set of granular balls, the G of Eq. (9).

    Attributes
    ----------
    centers : ndarray of shape (n_balls, n_axes)
        The c of Eq. (2).
    radii : ndarray of shape (n_balls,)
        The r of Eq. (3).
    labels : ndarray of shape (n_balls,)
        The id of each ball's class.
    sizes : ndarray of shape (n_balls,)
        How many rows each ball stands for.
    """

    centers: Floats
    radii: Floats
    labels: Integers
    sizes: Floats

    def union(self, other: Balls) -> Balls:
        """Return these balls followed by the others, Eq. (13).

        Parameters
        ----------
        other : Balls
        """
        return Balls._make(np.concatenate(pair) for pair in zip(self, other, strict=True))

    def absorb(self, balls: Integers, weights: Floats) -> Balls:
        """Count rows into the balls that hold them, Eq. (12). Centres and radii stay as they are.

        Parameters
        ----------
        balls : ndarray of shape (n_rows,)
            The index of each row's ball.
        weights : ndarray of shape (n_rows,)
            How many rows each one stands for.
        """
        return self._replace(sizes=self.sizes + np.bincount(balls, weights, len(self.sizes)))


@dataclass(frozen=True)
class Cover:
    """The balls that cover the known classes, and whatever else the method needs to place a row.

    Attributes
    ----------
    balls : Balls
        At least one ball per class.
    state : mapping of str to ndarray
        The method's own numeric arrays. They are saved with the knowledge base.
    """

    balls: Balls
    state: Mapping[str, Array] = field(default_factory=dict)
