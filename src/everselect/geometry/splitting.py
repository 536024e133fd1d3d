"""Covering each class with small balls. A pure class in one large ball would swallow its new neighbours."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask, totals
from everselect.geometry.balls import Balls
from everselect.geometry.compute import lean_kernel

_LEAST_BALLS = 10


def small_balls(points: Floats, labels: Integers, weights: Floats, most_rows: int) -> tuple[Balls, Integers]:
    """Halve each class by 2-means until no ball has more than `most_rows` rows, or about a tenth of its class.

    Return the balls, in order of class, and each row's ball. The points are float32.
    """
    order = np.argsort(labels, kind="stable")
    is_first = np.diff(labels[order], prepend=-1) != 0
    limits = np.minimum(most_rows, 1 + np.bincount(labels) // _LEAST_BALLS)
    poles, sides = np.empty((2, points.shape[1]), np.float32), np.empty(len(points), np.bool_)
    _halve(points, order, is_first, limits[labels[order]], poles, sides)
    starts = np.flatnonzero(is_first)
    homes = np.empty(len(points), np.int64)
    homes[order] = np.cumsum(is_first) - 1
    centers = np.zeros((len(starts), points.shape[1]), np.float32)
    sizes, squares = np.zeros((2, len(starts)), np.float32)
    _enclose(points, homes, centers, sizes, squares)
    return Balls(centers, np.sqrt(squares).astype(np.float64), labels[order[starts]], totals(homes, weights)), homes


@lean_kernel
def _halve(points: Floats, order: Integers, is_first: Mask, most_rows: Integers, poles: Floats, sides: Mask) -> None:
    """Rearrange `order` so that every ball is a run, and mark where each run starts.

    2-means starts from two far-apart rows and makes two rounds, so it needs no randomness.
    """
    n_rows, n_axes = points.shape
    start = 0
    while start < n_rows:
        stop = start + 1
        while stop < n_rows and not is_first[stop]:
            stop += 1
        if stop - start <= most_rows[start]:
            start = stop
            continue
        anchor = order[(start + stop) // 2]
        for pole in range(2):
            farthest, reach = anchor, np.float32(-1)
            for place in range(start, stop, 1 + (stop - start) // 16):
                square = np.float32(0)
                for axis in range(n_axes):
                    square += (points[order[place], axis] - points[anchor, axis]) ** 2
                if square > reach:
                    farthest, reach = order[place], square
            anchor = farthest
            for axis in range(n_axes):
                poles[pole, axis] = points[anchor, axis]
        n_second = 0
        for turn in range(2):
            n_second = 0
            for place in range(start, stop):
                row, lead = order[place], np.float32(0)
                for axis in range(n_axes):
                    lead += (points[row, axis] - poles[0, axis]) ** 2 - (points[row, axis] - poles[1, axis]) ** 2
                sides[place] = lead > 0
                n_second += 1 if lead > 0 else 0
            if turn == 1 or n_second == 0 or n_second == stop - start:
                break
            for pole in range(2):
                for axis in range(n_axes):
                    poles[pole, axis] = 0
            for place in range(start, stop):
                row, side = order[place], 1 if sides[place] else 0
                share = np.float32(1 / (n_second if sides[place] else stop - start - n_second))
                for axis in range(n_axes):
                    poles[side, axis] += share * points[row, axis]
        middle = start
        for place in range(start, stop):
            if not sides[place]:
                order[middle], order[place] = order[place], order[middle]
                middle += 1
        is_first[middle if start < middle < stop else (start + stop) // 2] = True


@lean_kernel
def _enclose(points: Floats, homes: Integers, centers: Floats, sizes: Floats, squares: Floats) -> None:
    """From zeros, fill in each ball's mean, Eq. (2), its size, and the square of its radius, Eq. (3)."""
    for i in range(len(points)):
        home = homes[i]
        size = sizes[home] = sizes[home] + np.float32(1)
        for axis in range(points.shape[1]):
            centers[home, axis] += (points[i, axis] - centers[home, axis]) / size
    for i in range(len(points)):
        home, square = homes[i], np.float32(0)
        for axis in range(points.shape[1]):
            square += (points[i, axis] - centers[home, axis]) ** 2
        if square > squares[home]:
            squares[home] = square
