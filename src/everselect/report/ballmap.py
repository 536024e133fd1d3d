"""Drawing the map of the balls, with the classes' names on it in place of a legend."""

from __future__ import annotations

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.report.canvas import titled_axes
from everselect.report.projection import Dots
from everselect.report.text import shortened

_GIVEN = ("#64748b", "#3f5f87", "#334155", "#5a7f9e")
_DISCOVERED = ("#c2500a", "#0f8061", "#a23b9c", "#9a7400", "#c42847", "#5b4bd1", "#4d7c0f", "#8a4b2a")
_LETTER_WIDTH, _LINE_HEIGHT = 0.02, 0.05  # Of the map's side, at the size that it has in the report.


def draw_map(kb: KnowledgeBase, dots: Dots, ax: Axes | None) -> Axes:
    ax = titled_axes(ax, "Map of the balls")
    ax.set(xticks=[], yticks=[], xlim=(-0.1, 1.1), ylim=(-0.1, 1.1))
    given, discovered = cycle(_GIVEN), cycle(_DISCOVERED)
    colors = {item.id: next(discovered if item.discovered else given) for item in kb.classes.items}
    if not len(dots.labels):
        return ax
    areas = dots.sizes / dots.sizes.sum() * 9000
    widths = np.round(np.sqrt(np.maximum(areas * min(1, 700 / areas.max()), 9)))
    for width, id in np.unique(np.column_stack([widths, dots.labels]), axis=0)[::-1]:
        alike = (widths == width) & (dots.labels == id)  # An SVG file describes such dots only once.
        ax.plot(*dots.positions[alike].T, "o", color=colors[int(id)], markersize=width, markeredgewidth=0, alpha=0.55)

    taken: list[Bbox] = []
    for item in sorted(kb.classes.items, key=lambda item: (not item.discovered, -item.period)):
        own = dots.labels == item.id
        label = shortened(item.name, 18)
        if own.any() and (box := _free_place(_middle(dots.positions[own], dots.sizes[own]), len(label), taken)):
            taken.append(box)
            plate = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.65, "linewidth": 0}
            x, y = box.get_points().mean(axis=0)
            text = ax.text(x, y, label, parse_math=False, usetex=False, in_layout=False)
            text.set(color=colors[item.id], bbox=plate, ha="center", va="center", fontsize=9, fontweight="bold")
    return ax


def _middle(positions: Floats, sizes: Floats) -> Floats:
    """Return the medoid, which unlike the mean lies on the class even if that is in two parts."""
    middle: Floats = positions[np.argmin(np.linalg.norm(positions[:, None] - positions, axis=2) @ sizes)]
    return middle


def _free_place(at: Floats, n_letters: int, taken: list[Bbox]) -> Bbox | None:
    """Find room for a name just above, just below or on a point, inside the map and clear of the other names."""
    width = (n_letters + 1) * _LETTER_WIDTH
    left = float(np.clip(at[0] - width / 2, -0.07, 1.07 - width))
    boxes = (Bbox.from_bounds(left, at[1] + lines * _LINE_HEIGHT, width, _LINE_HEIGHT) for lines in (0.6, -1.6, -0.5))
    return next((box for box in boxes if not box.count_overlaps(taken)), None)
