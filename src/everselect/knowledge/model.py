"""The classifier as arrays. `everselect.model` grows it and asks it."""

from __future__ import annotations

from typing import NamedTuple

from everselect.geometry.arrays import Floats, Integers
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema


class Trees(NamedTuple):
    """Decision trees over the axes of `Schema.encode`. Classes count from 0, in the order of their ids.

    Attributes
    ----------
    roots, weights : ndarray of shape (n_trees,)
        Each tree's first node, and the weight of its vote. The weights differ a little, so that classes do not tie.
    axes : ndarray of shape (n_nodes,)
        The axis that a node asks for. A leaf has -1 minus its class.
    thresholds, children : ndarray of shape (n_nodes,)
        A row goes on to the node in `children`, or if it is above the threshold to the one after that.
    class_weights : ndarray of shape (n_classes,)
        A class's votes are multiplied by this, so that one with many rows does not own all space between the classes.
    calibration : ndarray of shape (2,)
        The probabilities are proportional to (share of the votes + the first) to the power of the second.
    """

    roots: Integers
    weights: Floats
    axes: Integers
    thresholds: Floats
    children: Integers
    class_weights: Floats
    calibration: Floats


class Model(NamedTuple):
    """The trees, and what they were grown on. The second half of them read only the `selected` columns.

    `partial_calibration` takes the place of the trees' own when only that half votes.
    """

    trees: Trees
    partial_calibration: Floats
    schema: Schema
    sample: Rows
    selected: list[int]

    @property
    def partial(self) -> Trees:
        """The trees that need only the selected columns."""
        half = len(self.trees.roots) // 2
        roots, weights = self.trees.roots[half:], self.trees.weights[half:]
        return self.trees._replace(roots=roots, weights=weights, calibration=self.partial_calibration)
