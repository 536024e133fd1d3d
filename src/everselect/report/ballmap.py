"""The map of the balls: placing them on a plane, and drawing them with the classes' names in place of a legend."""

from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from everselect.geometry.arrays import Floats, Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.rows import rank_in_group
from everselect.report.canvas import HUES, titled_axes
from everselect.report.text import fitted, width_of

MOST_BALLS = 500
LEAST_POOLED_ROWS = 5
_GRID_CELLS = 20
_LEAST_FOR_TSNE = 50  # With fewer points it scatters them evenly, whatever their distances.
_GIVEN = ("#64748b", "#3f5f87", "#334155", "#5a7f9e")
_EM, _LINE_HEIGHT = 0.0345, 0.055  # Of the unit square's side, at the size that the map has in the report.
_LOW, _HIGH = -0.08, 1.08
_LINES, _PLACES = np.arange(_LOW + _LINE_HEIGHT / 2, _HIGH - _LINE_HEIGHT / 2, _LINE_HEIGHT), 116


class Dots(NamedTuple):
    """Positions in the unit square, with the class id and the number of rows of each."""

    positions: Floats
    labels: Integers
    sizes: Floats


def project_balls(kb: KnowledgeBase) -> Dots:
    """Lay out the largest balls of each class, so that those that are near in the selected columns stay near."""
    balls = kb.cover.balls
    shown = np.lexsort((-balls.sizes, rank_in_group(balls.labels, -balls.sizes)))
    shown = shown[: max(MOST_BALLS, len(kb.classes.items))]
    centers = _reined_in(np.nan_to_num(balls.centers[shown]).astype(np.float64))
    selected = np.isin(kb.schema.source, kb.selected or kb.schema.read)
    with threadpool_limits(1):  # Sums in another order would give another picture.
        plane = _principal(centers[:, selected])
        if selected.sum() == 1:
            plane[:, 1] = _principal(centers[:, ~selected])[:, 0]
        elif selected.sum() > 2:
            distinct, first, inverse = np.unique(centers[:, selected], True, True, axis=0)
            if len(distinct) >= _LEAST_FOR_TSNE:
                start = 1e-4 * plane[first] / plane[:, 0].std()
                tsne = TSNE(perplexity=min(25, len(distinct) / 5), init=start, max_iter=400, angle=0.8, random_state=0)
                plane = tsne.fit_transform(distinct)[inverse.ravel()]
    spans = np.ptp(plane, axis=0)
    middle = plane.min(axis=0) + spans / 2
    return Dots(0.5 + (plane - middle) / max(spans.max(), 1e-9), balls.labels[shown], balls.sizes[shown])


def pooled(dots: Dots) -> Dots:
    """Sum each class's dots on a coarse grid and drop thin cells, so that no dot gives the place of a single row."""
    cells = np.column_stack([np.round(dots.positions * _GRID_CELLS), dots.labels])
    cells, inverse = np.unique(cells, axis=0, return_inverse=True)
    sizes = np.bincount(inverse.ravel(), dots.sizes).astype(float)
    full = sizes >= LEAST_POOLED_ROWS
    return Dots(cells[full, :2] / _GRID_CELLS, cells[full, 2].astype(np.int64), sizes[full])


def _reined_in(centers: Floats) -> Floats:
    """Keep a few stray balls from flattening the rest. Each method has its own scale, so the limit is relative."""
    offsets: Floats = centers - np.median(centers, axis=0)
    limit = 5 * np.quantile(np.abs(offsets).max(axis=1, initial=0), 0.9)
    return np.clip(offsets, -limit, limit) if limit else offsets


def _principal(points: Floats) -> Floats:
    """Return the first two principal components, with zeros for those that do not exist."""
    left, strengths, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    components = (left * strengths)[:, :2]
    return np.pad(components, ((0, 0), (0, 2 - components.shape[1])))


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
