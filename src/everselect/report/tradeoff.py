"""Drawing the curve of columns against recall and cost."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from statistics import mean

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from everselect.learning.columns.curve import CurvePoint
from everselect.report.canvas import BLUE, MUTED, gridded_axes
from everselect.wording import reading


def is_priced(points: Sequence[CurvePoint]) -> bool:
    """Whether the cost says more than the number of columns does."""
    return any(point.cost != n for n, point in zip(_sizes(points), points, strict=True))


def _sizes(points: Sequence[CurvePoint]) -> list[float]:
    return list(accumulate(len(point.columns) for point in points))


def draw_curve(points: Sequence[CurvePoint], ax: Axes | None, by_cost: bool = False) -> Axes:
    ax = gridded_axes(ax, f"Estimated mean recall by {'cost' if by_cost else 'number of columns'}")
    places = [point.cost for point in points] if by_cost else _sizes(points)
    shares, n_selected = [point.recall for point in points], sum(point.selected for point in points)
    size = 5 if len(points) <= 40 else 2
    ax.plot(places, shares, color=MUTED, linewidth=1)
    ax.plot(places[:n_selected], shares[:n_selected], "o", color=BLUE, markersize=size, label="selected")
    ax.plot(places[n_selected:], shares[n_selected:], "o", color=MUTED, mfc="white", markersize=size, label="others")
    with_all = [mean(item.all.value for item in point.classes if item.all) for point in points[:1]]
    for level in with_all:
        ax.axhline(level, color=MUTED, linewidth=1, linestyle=":", label="all columns")
    low = min([0.95, *shares, *with_all])
    ax.set(xlabel="cost" if by_cost else "columns", ylim=(low - 0.08 * (1 - low), 1 + 0.05 * (1 - low)))
    # A tick at the very edge would lose half of its label.
    last = max(places, default=0) or 1
    ticks = MaxNLocator(5, integer=not by_cost, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(0, last)
    inside = [tick for tick in ticks if tick <= last]
    ax.set_xticks(inside, [reading(tick) for tick in inside])
    ax.set_xlim(-0.03 * last, 1.1 * last)
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(loc="lower right", edgecolor="none", fontsize="small")
    return ax
