"""Drawing the map of the balls, with the classes' names on it in place of a legend."""

from __future__ import annotations

from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.lib.stride_tricks import sliding_window_view

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.report.canvas import HUES, titled_axes
from everselect.report.projection import Dots
from everselect.report.text import fitted, width_of

_GIVEN = ("#64748b", "#3f5f87", "#334155", "#5a7f9e")
_EM, _LINE_HEIGHT = 0.0345, 0.055  # Of the unit square's side, at the size that the map has in the report.
_LOW, _HIGH = -0.08, 1.08
_LINES, _PLACES = np.arange(_LOW + _LINE_HEIGHT / 2, _HIGH - _LINE_HEIGHT / 2, _LINE_HEIGHT), 116


class Tag(NamedTuple):
    """A class's name, the middle of the place that it got, and the point that it stands for."""

    id: int
    text: str
    place: Floats
    point: Floats


def draw_map(kb: KnowledgeBase, dots: Dots, ax: Axes | None) -> Axes:
    ax = titled_axes(ax, "Map of the balls")
    ax.set(xticks=[], yticks=[], xlim=(-0.1, 1.1), ylim=(-0.1, 1.1))
    given, discovered = cycle(_GIVEN), cycle(HUES)
    colors = {item.id: next(discovered if item.discovered else given) for item in kb.classes.items}
    if not len(dots.labels):
        return ax
    areas = dots.sizes / dots.sizes.sum() * 9000
    widths = np.round(np.sqrt(np.maximum(areas * min(1, 700 / areas.max()), 9)))
    for width, id in np.unique(np.column_stack([widths, dots.labels]), axis=0)[::-1]:
        alike = (widths == width) & (dots.labels == id)  # An SVG file describes such dots only once.
        ax.plot(*dots.positions[alike].T, "o", color=colors[int(id)], markersize=width, markeredgewidth=0, alpha=0.55)

    for tag in tags(kb, dots):
        if np.linalg.norm(tag.place - tag.point) > 1.6 * _LINE_HEIGHT:
            ax.add_collection(LineCollection([[tag.point, tag.place]], colors=colors[tag.id], linewidths=0.6))
        plate = {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.92, "linewidth": 0}
        text = ax.text(tag.place[0], tag.place[1], tag.text, parse_math=False, usetex=False, in_layout=False)
        text.set(color=colors[tag.id], bbox=plate, ha="center", va="center", fontsize=9, fontweight="bold")
    return ax


def tags(kb: KnowledgeBase, dots: Dots) -> list[Tag]:
    """Give each name the free place that is nearest to its class, the latest discoveries first, until none is left."""
    items = [item for item in kb.classes.items if item.id in dots.labels]
    cell, placed = (_HIGH - _LOW) / _PLACES, []
    taken = np.zeros((len(_LINES), _PLACES), bool)
    for item in sorted(items, key=lambda item: (not item.discovered, -item.period)):
        own = dots.labels == item.id
        point = _middle(dots.positions[own], dots.sizes[own])
        text = fitted(item.name, float(np.clip(350 / len(items), 5, 13)))
        n_cells = int(np.ceil((width_of(text) + 0.4) * _EM / cell))
        lines, starts = np.nonzero(~sliding_window_view(taken, n_cells, axis=1).any(axis=2))
        if len(lines):
            places = np.column_stack([_LOW + (starts + n_cells / 2) * cell, _LINES[lines]])
            best = np.argmin(np.linalg.norm(places - point - [0, _LINE_HEIGHT], axis=1))  # Just above, if it can.
            taken[lines[best], starts[best] : starts[best] + n_cells] = True
            placed.append(Tag(item.id, text, places[best], point))
    return placed


def _middle(positions: Floats, sizes: Floats) -> Floats:
    """Return the medoid, which unlike the mean lies on the class even if that is in two parts."""
    middle: Floats = positions[np.argmin(np.linalg.norm(positions[:, None] - positions, axis=2) @ sizes)]
    return middle
