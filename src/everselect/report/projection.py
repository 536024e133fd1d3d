"""Placing the balls on a plane."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from everselect.geometry.arrays import Floats, Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.rows import rank_in_group

MOST_BALLS = 500
LEAST_POOLED_ROWS = 5
_GRID_CELLS = 20
_LEAST_FOR_TSNE = 50  # With fewer points it scatters them evenly, whatever their distances.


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
