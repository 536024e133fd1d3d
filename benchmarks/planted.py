"""Made-up streams whose truth is known: classes that move, surge, wander or grow, outliers, and truly new classes."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def planted_stream(seed):
    """Return a table, its labels and its periods. Within a class, a column's standard deviation is about 1."""
    rng = np.random.default_rng(seed)
    width, n_classes = rng.choice([2, 3, 4, 6, 8, 12, 20, 30, 30, 60]), rng.choice([4, 4, 5, 6, 12])
    centers = _apart(rng, n_classes, width)
    debuts = np.append(np.zeros(n_classes - 2), rng.choice([1, 2, 3, 4], 2))
    if rng.random() < 0.4:  # Two new classes come together, and lie on one side of the known ones.
        debuts[-1], centers = debuts[-2], _apart(rng, n_classes, width, beside_last=True)
    memory, offset = [(0, 0), (0, 0), (0, 0), (0.8, 0), (0.95, 0), (0.95, 0), (0, 0.6)][rng.integers(7)]
    in_individuals = memory > 0 and rng.random() < 0.3
    noise = rng.choice([rng.normal] * 4 + [rng.exponential]) if not memory else rng.normal
    is_shuffled, moved_in, is_growing = (
        rng.random() < 0.5 and not in_individuals,
        rng.integers(1, 5),
        rng.random() < 0.4,
    )
    toward_next = (centers[1] - centers[0]) / np.linalg.norm(centers[1] - centers[0])
    move = (toward_next if rng.random() < 0.3 else _direction(rng, width)) * rng.uniform(2, 3.5)
    stray_share, stray_distance = rng.choice([0, 0, 0, 0.03]), rng.uniform(6, 20)
    tables, labels, periods = [], [], []
    for period in range(5):
        sizes = rng.choice(
            [40, 150, 150, 200, 200, 400] if period == 0 else [0, 8, 30, 60, 60, 100, 100, 300], n_classes
        )
        sizes[0] = max(sizes[0], 30 * (rng.random() < 0.7), 30 * (period == 0))
        y = np.repeat(np.arange(n_classes), sizes * (debuts <= period))
        y = rng.permutation(y) if is_shuffled else y
        X = lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise(size=(len(y) + 100, width)), axis=0)[100:]
        if in_individuals:  # Every fifteen rows are near copies.
            X = noise(size=X.shape)[np.arange(len(y)) // 15] + 0.2 * X
        X += centers[y] + rng.normal(0, offset, width) + (y == 0)[:, None] * move * (period >= moved_in)
        if is_growing:  # A fault that goes on along its ray.
            own = y == n_classes - 1
            stages = period - debuts[-1] + np.linspace(0, 1, own.sum())
            X[own] += np.outer(1.8**stages - 1, centers[-1] - centers[0])
        for row in np.flatnonzero(rng.random(len(y)) < stray_share * (period > 0)):  # Outliers in every direction.
            direction = rng.normal(size=width)
            X[row] += stray_distance * rng.uniform(1, 2) * direction / np.linalg.norm(direction)
        tables.append(X), labels.append(y), periods.append(np.full(len(y), period))
    X = pd.DataFrame(np.vstack(tables)).add_prefix("x")
    return X, np.concatenate(labels).astype(str).astype(object), np.concatenate(periods)


def _apart(rng, n_classes, width, beside_last=False):
    centers = np.zeros((1, width))
    while len(centers) < n_classes:
        distance = rng.uniform(5, 14)
        neighbor = -1 if beside_last and rng.random() < 0.9 else rng.integers(len(centers))
        center = centers[neighbor] + distance * _direction(rng, width)
        if np.linalg.norm(centers - center, axis=1).min() >= 0.99 * min(distance, 8):
            centers = np.vstack([centers, center])
    return centers


def _direction(rng, width):
    """Point along one column, a few, or all."""
    direction = rng.normal(size=width) * (rng.permutation(width) < rng.choice([1, 1, 3, width]))
    return direction / np.linalg.norm(direction)
