"""Trying a summary or a frozen model on stored rows, so that none is written that answers worse than its source."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import code
from everselect.wording import listing

_MOST_LOST_OF_A_CLASS = 0.5
_TELLING_SHARE = 0.2  # Of the lost rows. If as many have a rare category in a column, that is named as the cause.


def shortfall(kb: KnowledgeBase, rows: Rows, ours: Mask, theirs: Mask, tolerance: float) -> str:
    """Say what the output loses against its source, given which rows each gets right, or nothing if it is little.

    It is much if the mean recall falls by more than `tolerance`, or a class's by half, beyond two standard errors.
    """
    ids, places, sizes = np.unique(rows.labels, return_inverse=True, return_counts=True)
    losses = np.bincount(places, ours.astype(float) - theirs) / sizes
    variances = np.bincount(places, ours != theirs) / sizes**2
    if losses.mean() - 2 * np.sqrt(variances.sum()) / len(ids) > tolerance:
        return f"it would lose {100 * losses.mean():.0f} points of mean recall"
    if len(lost := ids[losses - 2 * np.sqrt(variances) > _MOST_LOST_OF_A_CLASS]):
        return f"it would miss most rows of {listing(kb.classes[id].name for id in lost)}"
    return ""


def cause_and_remedy(kb: KnowledgeBase, lost: Rows, named: dict[int, list[str]], min_rows: int) -> str:
    """Explain why these rows were lost. `named` has the categories that the output names, by column."""
    shares = {kb.schema.names[j]: unnamed_share(lost.values[:, j], texts) for j, texts in named.items()}
    if columns := [name for name, share in shares.items() if share > _TELLING_SHARE]:
        return (
            f"Many categories of {listing(columns)} are left out, since too few stored rows have them to hide one. "
            "Lower `min_rows`, learn with a larger `sample_size`, join rare categories, or `retire` the column."
        )
    return (
        f"Balls of {min_rows} rows or more are too coarse for these classes. "
        "Lower `min_rows`, or learn from more rows with a larger `sample_size`."
    )


def unnamed_share(cells: Floats, named: list[str]) -> float:
    """Return the share of these cells that hold some other category."""
    return float(np.mean(~np.isin(cells, [*map(code, named)]) & ~np.isnan(cells)))
