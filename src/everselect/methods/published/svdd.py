"""The smallest sphere around a set of rows in the space of a Gaussian kernel (hard-margin SVDD), solved exactly."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import map_blocks, vector_kernel

SLACK = 1e-9
"""How far a squared distance may exceed the squared radius, since support vectors lie exactly on the surface."""

_TOLERANCE = 1e-10
_RIDGE = 1e-12  # Keeps the Cholesky factor alive when support vectors nearly coincide.
_WORKING_ROWS = 1024
_BLOCK_CELLS = 1 << 16


class Sphere(NamedTuple):
    """The rows on a sphere's surface, their weights in its centre (xi of Eq. 2), and the centre's squared norm."""

    support: Integers
    weights: Floats
    norm: float


def decay(sigma: float) -> float:
    """Return 1 / (2 sigma^2), kept finite and above 0. At the limits the kernel is already all zeros or all ones."""
    return 0.5 / min(max(float(sigma), 1e-100), 1e100) ** 2


def fit_sphere(points: Floats, sigma: float, start: Sphere | None = None) -> Sphere:
    """Return the smallest sphere that holds `points` under the kernel exp(-|x - z|^2 / (2 sigma^2)).

    Minimises b'Kb / 2 - sum(b) over b >= 0; the weights are b / sum(b). The problem is solved on a working set,
    which takes in the rows farthest outside until none is left. Memory grows with the square of the number of
    support vectors, not of rows. `start`, a sphere of the same rows in similar columns, only saves time.
    """
    n_rows = len(points)
    beta = np.zeros(n_rows)
    if start is not None:
        beta[start.support] = start.weights / start.norm
    working = np.arange(0, n_rows, -(-n_rows // _WORKING_ROWS))
    objective = 0.0
    while True:
        if len(working) < n_rows:
            working = np.union1d(working, np.flatnonzero(beta))
        beta[working] = _solve(np.ascontiguousarray(points[working].T), decay(sigma), beta[working])
        support, total = np.flatnonzero(beta), float(beta.sum())
        # The total rises with every round that gains anything, so rounding cannot make this loop for ever.
        if len(working) == n_rows or total <= objective:
            break
        objective = total
        outside = 1 - kernel_sums(points, points[support], beta[support], sigma)
        outside[working] = 0
        working = np.flatnonzero(outside > _TOLERANCE)
        if not len(working):
            break
        if len(working) > _WORKING_ROWS:
            working = working[np.argpartition(-outside[working], _WORKING_ROWS)[:_WORKING_ROWS]]
    return Sphere(support, beta[support] / total, 1 / total)


def kernel_sums(points: Floats, vectors: Floats, weights: Floats, sigma: float) -> Floats:
    """Return K(points, vectors) @ weights, without ever holding more than a block of K."""
    sums = np.empty(len(points))

    def fill(start: int, stop: int) -> None:
        exponents = -decay(sigma) * cdist(vectors, points[start:stop], "sqeuclidean")
        sums[start:stop] = weights @ np.exp(exponents, out=exponents)

    map_blocks(fill, len(points), max(64, _BLOCK_CELLS // len(vectors)))
    return sums


@vector_kernel
def _dot(left: Floats, right: Floats, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += left[i] * right[i]
    return total


@vector_kernel
def _subtract(target: Floats, scale: float, values: Floats, length: int) -> None:
    for i in range(length):
        target[i] -= scale * values[i]


@vector_kernel
def _fill_kernel_row(axes: Floats, row: int, gamma: float, out: Floats) -> None:
    out[:] = 0.0
    for axis in range(len(axes)):
        value = axes[axis, row]
        for i in range(len(out)):
            out[i] += (axes[axis, i] - value) ** 2
    for i in range(len(out)):
        out[i] = np.exp(-gamma * out[i])


@vector_kernel
def _drop_from_factor(factor: Floats, size: int, gone: int) -> None:
    """Delete one row and column from the matrix whose lower Cholesky factor this is, by Givens rotations."""
    cosines, sines = np.empty(size), np.empty(size)
    for i in range(gone, size - 1):
        old, new = factor[i + 1], factor[i]
        for j in range(gone):
            new[j] = old[j]
        carried = old[gone]
        for j in range(gone, i):
            new[j] = cosines[j] * carried + sines[j] * old[j + 1]
            carried = cosines[j] * old[j + 1] - sines[j] * carried
        new[i] = np.sqrt(carried**2 + old[i + 1] ** 2)
        cosines[i], sines[i] = carried / new[i], old[i + 1] / new[i]


@vector_kernel
def _solve(axes: Floats, gamma: float, beta: Floats) -> Floats:
    """Lawson and Hanson's active-set method from the feasible point `beta`; `axes` has a column for each row."""
    n_rows = len(beta)
    # Rows of these two are written only as support vectors appear, so most of their pages are never touched.
    kernel_rows, factor = np.empty((n_rows, n_rows)), np.empty((n_rows, n_rows))
    slot, n_slots = np.full(n_rows, -1), 0
    support, size = np.empty(n_rows, np.intp), 0
    outside, target = np.ones(n_rows), np.empty(n_rows)
    n_given, objective = 0, 0.0
    while True:
        # Take in the given rows, then each row that is still outside after a coordinate step on the last.
        while True:
            while n_given < n_rows and beta[n_given] == 0:
                n_given += 1
            if n_given < n_rows:
                row, n_given = n_given, n_given + 1
            else:
                row, worst = -1, _TOLERANCE
                for i in range(n_rows):
                    if outside[i] > worst and beta[i] == 0:
                        row, worst = i, outside[i]
                if row < 0:
                    break
                beta[row] = worst
            if slot[row] < 0:
                slot[row], n_slots = n_slots, n_slots + 1
                _fill_kernel_row(axes, row, gamma, kernel_rows[slot[row]])
            similarity, new = kernel_rows[slot[row]], factor[size]
            _subtract(outside, beta[row], similarity, n_rows)
            for i in range(size):
                new[i] = (similarity[support[i]] - _dot(factor[i], new, i)) / factor[i, i]
            new[size] = np.sqrt(max(1 - _dot(new, new, size), 0.0) + _RIDGE)
            support[size], size = row, size + 1

        # Move towards the solution of Kb = 1 on the support, dropping each row whose weight reaches zero first.
        while True:
            for i in range(size):
                target[i] = (1 - _dot(factor[i], target, i)) / factor[i, i]
            for i in range(size - 1, -1, -1):
                target[i] /= factor[i, i]
                _subtract(target, target[i], factor[i], i)
            step, gone = 1.0, -1
            for i in range(size):
                weight = beta[support[i]]
                if target[i] <= 0 and weight <= step * (weight - target[i]):
                    step, gone = weight / (weight - target[i]), i
            for i in range(size):
                beta[support[i]] = max((1 - step) * beta[support[i]] + step * target[i], 1e-300)
            if gone < 0:
                break
            beta[support[gone]] = 0.0
            _drop_from_factor(factor, size, gone)
            size -= 1
            for i in range(gone, size):
                support[i] = support[i + 1]

        outside[:], total = 1.0, 0.0
        for i in range(size):
            _subtract(outside, beta[support[i]], kernel_rows[slot[support[i]]], n_rows)
            total += beta[support[i]]
        if total <= objective:
            return beta
        objective = total
