"""Which rows have a neighbour of another class, as a subset of columns grows one column at a time."""

import numpy as np
from scipy.spatial import cKDTree

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.compute import kernel, map_blocks

_LEAF = 64


class Contacts:
    """The pairs (row, other class) where the class has a row within `radius`, on the columns added so far.

    A further column only moves rows apart. So a contact, once broken, is never looked for again, and a row
    without contacts leaves the search. Memory is one byte for each contact and candidate column.

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_columns)
    labels : ndarray of shape (n_rows,)
        Class codes from 0.
    radius : float
    euclidean : bool
        Neighbours lie at a Euclidean distance of at most `radius`; if false, at a max-norm below `radius`.
    """

    def __init__(self, points: Floats, labels: Integers, radius: float, euclidean: bool) -> None:
        self._columns = np.ascontiguousarray(points.T)
        self._labels, self._radius, self._euclidean = labels, float(radius), euclidean
        self._n_classes = int(labels.max()) + 1
        self.added: list[int] = []
        self.candidates = list(range(points.shape[1]))
        self._rows = np.argsort(labels, kind="stable")
        self._cells = labels[self._rows]
        # Contact i joins the row at position _owners[i] of _rows with the class _classes[i].
        foreign = self._cells[:, None] != np.arange(self._n_classes)
        self._owners, self._classes = np.divmod(np.flatnonzero(foreign), self._n_classes)
        self._possible = np.ones((points.shape[1], len(self._owners)), np.bool_)

    def probe(self, every_class: bool) -> tuple[Integers, Integers]:
        """Count, for each candidate column and each class, what would remain if the column were added.

        Returns the class's rows that have a contact, and the foreign rows in contact with the class. Without
        `every_class` a row's search ends at its first contact, and only the first count holds.
        """
        subspace = self._columns[self.added].take(self._rows, axis=1)
        counts = map_blocks(
            lambda i, _: self._search(subspace, self.candidates[i], every_class), len(self.candidates), 1
        )
        stacked = np.array(counts)
        return stacked[:, 0], stacked[:, 1]

    def add(self, column: int) -> None:
        """Add a column that has just been probed, and forget the contacts that it breaks."""
        self.added.append(column)
        self.candidates.remove(column)
        unbroken = np.flatnonzero(self._possible[column])
        touching = np.flatnonzero(np.bincount(self._owners[unbroken], minlength=len(self._rows)))
        # Rows of one grid cell stay together, so that the neighbour found for one is likely to serve the next.
        bins = np.floor(self._columns[column, self._rows[touching]] / self._radius)
        order = np.lexsort((bins, self._cells[touching]))
        touching, bins = touching[order], bins[order]
        self._cells = np.cumsum((np.diff(self._cells[touching], prepend=0) != 0) | (np.diff(bins, prepend=0) != 0))
        position = np.empty(len(self._rows), np.intp)
        position[touching] = np.arange(len(touching))
        unbroken = unbroken[np.argsort(position[self._owners[unbroken]], kind="stable")]
        self._rows = self._rows[touching]
        self._owners, self._classes = position[self._owners[unbroken]], self._classes[unbroken]
        self._possible = self._possible.take(unbroken, axis=1)

    def _search(self, subspace: Floats, column: int, every_class: bool) -> Integers:
        points = np.vstack([subspace, self._columns[column, self._rows]])
        bounds = np.searchsorted(self._labels[self._rows], np.arange(self._n_classes + 1))
        # Both metrics ask for "at most the limit": the float below the radius makes the max-norm strict.
        limit = self._radius**2 if self._euclidean else float(np.nextafter(self._radius, 0))
        possible = self._possible[column]
        return _confirm(points, bounds, self._owners, self._classes, possible, limit, self._euclidean, every_class)


def count_foreign_pairs(points: Floats, labels: Integers, radius: float) -> int:
    """Count the pairs of rows of different classes at a Euclidean distance of at most `radius`."""

    def ordered_pairs(rows: Floats) -> int:
        # Copies are merged, since columns on a coarse grid have far fewer distinct rows than rows.
        rows = rows[np.lexsort(rows.T)]
        firsts = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
        copies = np.diff(firsts, append=len(rows)).astype(np.float64)
        tree = cKDTree(rows[firsts])
        return round(float(tree.count_neighbors(tree, radius, weights=copies)))

    return (ordered_pairs(points) - sum(ordered_pairs(points[labels == label]) for label in np.unique(labels))) // 2


@kernel
def _extend(distance: float, gap: float, euclidean: bool) -> float:
    return distance + gap * gap if euclidean else max(distance, abs(gap))


@kernel
def _plant(tree: Floats, nodes: Integers, boxes: Floats, node: int, start: int, stop: int) -> None:
    """Make a node of these rows, with the box that encloses them."""
    nodes[node, 0], nodes[node, 1], nodes[node, 2] = start, stop, 0
    for axis in range(len(tree)):
        low, high = np.inf, -np.inf
        for value in tree[axis, start:stop]:
            low, high = min(low, value), max(high, value)
        boxes[node, 0, axis], boxes[node, 1, axis] = low, high


@kernel
def _halve(tree: Floats, nodes: Integers, boxes: Floats, node: int, child: int) -> None:
    """Partition a node's rows at the middle of its box's widest side, into `child` and the node after that."""
    widest = np.argmax(boxes[node, 1] - boxes[node, 0])
    low, high, start, stop = boxes[node, 0, widest], boxes[node, 1, widest], nodes[node, 0], nodes[node, 1]
    middle = max((low + high) / 2, np.nextafter(low, np.inf))
    while start < stop:
        if tree[widest, start] < middle:
            start += 1
        elif tree[widest, stop - 1] >= middle:
            stop -= 1
        else:
            for axis in range(len(tree)):
                tree[axis, start], tree[axis, stop - 1] = tree[axis, stop - 1], tree[axis, start]
    nodes[node, 2], nodes[node, 3] = child, widest
    _plant(tree, nodes, boxes, child, nodes[node, 0], start)
    _plant(tree, nodes, boxes, child + 1, start, nodes[node, 1])


@kernel
def _confirm(
    points: Floats,
    bounds: Integers,
    owners: Integers,
    classes: Integers,
    possible: Mask,
    limit: float,
    euclidean: bool,
    every_class: bool,
) -> Integers:
    """Clear `possible` for the contacts that are broken, and count the others as `Contacts.probe` does.

    `points` has a column for each row, sorted by class. Each class has a k-d tree whose nodes are split only
    when a search enters them, so an easy search costs no tree at all.
    """
    (n_axes, n_rows), n_classes, tree = points.shape, len(bounds) - 1, points.copy()
    capacity = 2 * n_rows + n_classes
    nodes = np.empty((capacity, 4), np.intp)  # First row, end of rows, first child (0 until split), axis of the split.
    boxes, stack = np.empty((capacity, 2, n_axes)), np.empty(capacity, np.intp)
    for label in range(n_classes):
        _plant(tree, nodes, boxes, label, bounds[label], bounds[label + 1])
    last_found, distances = np.full((n_classes, n_axes), np.inf), np.empty(_LEAF)
    counts, n_nodes, counted = np.zeros((2, n_classes), np.intp), n_classes, -1

    for contact in range(len(owners)):
        row, label = owners[contact], classes[contact]
        if not possible[contact] or (row == counted and not every_class):
            continue
        distance = 0.0
        for axis in range(n_axes):
            distance = _extend(distance, points[axis, row] - last_found[label, axis], euclidean)
        found, stack[0], depth = distance <= limit, label, 1
        while depth and not found:
            depth -= 1
            node, nearest, farthest = stack[depth], 0.0, 0.0
            for axis in range(n_axes):
                below, above = boxes[node, 0, axis] - points[axis, row], points[axis, row] - boxes[node, 1, axis]
                nearest = _extend(nearest, max(below, above, 0.0), euclidean)
                farthest = _extend(farthest, min(below, above), euclidean)
            if nearest > limit:
                continue
            start, stop = nodes[node, 0], nodes[node, 1]
            if farthest <= limit:
                found = True
            elif stop - start <= _LEAF:
                # Unsigned indices spare the test for negative ones, which would keep the loop from SIMD.
                first, size = np.uint64(start), np.uint64(stop - start)
                distances[:] = 0.0
                for axis in range(n_axes):
                    value = points[axis, row]
                    for i in range(size):
                        distances[i] = _extend(distances[i], value - tree[axis, first + i], euclidean)
                best = limit
                for j in range(stop - start):
                    if distances[j] <= best:
                        found, best, start = True, distances[j], nodes[node, 0] + j
            else:
                if nodes[node, 2] == 0:
                    _halve(tree, nodes, boxes, node, n_nodes)
                    n_nodes += 2
                child, axis = nodes[node, 2], nodes[node, 3]
                is_low = points[axis, row] <= boxes[child, 1, axis]
                stack[depth], stack[depth + 1] = child + is_low, child + (not is_low)  # The nearer goes on top.
                depth += 2
            if found:
                for axis in range(n_axes):
                    last_found[label, axis] = tree[axis, start]
        possible[contact] = found
        counts[1, label] += found
        if found and row != counted:
            counted = row
            counts[0, np.searchsorted(bounds, row, "right") - 1] += 1
    return counts
