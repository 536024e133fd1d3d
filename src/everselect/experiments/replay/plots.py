"""The plots of a replay."""

from collections.abc import Sequence
from itertools import chain, cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from everselect.experiments.replay.measures import ReplayPeriod
from everselect.experiments.replay.standings import Standing, Standings
from everselect.report.canvas import BLUE, HUES, INK, MUTED, ORANGE, gridded_axes, name_lines, period_axes, share_axis
from everselect.wording import counted

_SUBSETS = {
    "selected": ("Selected", "-", ORANGE),
    "all_features": ("All columns", "-", INK),
    "forest": ("Forest's top", "--", HUES[1]),
    "random": ("Random", "-.", HUES[2]),
    "frozen": ("Frozen", ":", MUTED),
    "refit": ("Refit", "--", BLUE),
}


def draw_subsets(periods: Sequence[ReplayPeriod], ax: Axes | None) -> Axes:
    swaps = [period.period for period in periods if period.dropped_features]
    ax = period_axes(ax, "Mean recall by choice of columns" + "  (◆ swap)" * bool(swaps), len(periods) - 1)
    for name, (label, style, color) in _SUBSETS.items():
        recalls = [getattr(period.accuracy, name, np.nan) for period in periods]
        width, size, layer = (2, 9, 3) if name == "selected" else (1.2, 4, 2)
        ax.plot(recalls, f".{style}", color=color, label=label, linewidth=width, markersize=size, zorder=layer)
    ax.scatter(swaps, np.take(ax.lines[0].get_ydata(), swaps), 40, ORANGE, marker="D", zorder=3)
    return _finished(ax)


def draw_periods(standings: Standings, ax: Axes | None) -> Axes:
    budget = max(standings.ours)
    title = f"Mean recall by period, {counted(budget, 'label') + ' in each' if budget else 'no labels'}"
    ax, styles = period_axes(ax, title, len(standings.first.by_period) - 1), _styles(standings)
    for standing in standings.main:
        if standing.labels == budget:
            ax.plot(np.array(standing.by_period, float), **styles[standing.contender])
    ax.set_xlim(left=0.6)
    return _finished(ax)


def draw_labels(standings: Standings, ax: Axes | None) -> Axes:
    ax = gridded_axes(ax, "Mean recall against labels")
    for contender, style in _styles(standings).items():
        own = [standing for standing in standings.main if standing.contender == contender]
        budgets, means = [standing.labels for standing in own], _means(own, "ahead")
        sds = np.array([standing.sd["ahead"] or 0 for standing in own])
        ax.plot(budgets, means, **style)
        ax.fill_between(budgets, means - sds, means + sds, color=style["color"], alpha=0.12, linewidth=0)
    ax.set(xlabel="labels a period", xticks=list(standings.ours))
    return _finished(ax)


def draw_dial(standings: Standings, ax: Axes | None) -> Axes:
    ax, styles = gridded_axes(ax, "Hidden classes found, by min_confidence"), _styles(standings)
    dial = standings.dial or [standings.first]
    alarms, found = _means(dial, "alarms"), _means(dial, "found")
    ax.plot(alarms, found, **styles[dial[0].contender])
    for rival in standings.rivals:
        if rival.labels == dial[0].labels and (rival.mean["found"] or rival.mean["alarms"]):
            ax.plot(_means([rival], "alarms"), _means([rival], "found"), linestyle="", **styles[rival.contender])
    widest = max(0.02, *(np.nan_to_num(line.get_xdata()).max() for line in ax.lines))
    ax.set(xlabel="alarms: known rows called unknown", xlim=(-0.04 * widest, 1.15 * widest), ylim=(-0.03, 1.1))
    tags: dict[tuple[float, float], list[str]] = {}  # Values whose points nearly coincide share one tag.
    for standing, x, y in zip(dial, alarms, found, strict=True):
        if standing.min_confidence is not None:
            near = (place for place in tags if abs(place[0] - x) < 0.1 * widest and abs(place[1] - y) < 0.1)
            tags.setdefault(next(near, (x, y)), []).append(f"{standing.min_confidence:g}")
    for place, values in tags.items():
        text = values[0] + f" to {values[-1]}" * (len(values) > 1)
        side = "left" if place[0] < 0.15 * widest else "center"
        ax.annotate(text, place, (0, 6), textcoords="offset points", ha=side, color=ORANGE, fontsize="small")
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0 if widest > 0.05 else 1))
    return _finished(ax)


def _means(standings: Sequence[Standing], measure: str) -> Any:
    return np.array([standing.mean[measure] for standing in standings], float)


def _styles(standings: Standings) -> dict[str, dict[str, Any]]:
    """A contender looks the same in every plot, and its marker tells it apart in grey too."""
    contenders = dict.fromkeys(standing.contender for standing in standings.main)
    colors = chain([ORANGE], cycle((BLUE, *HUES[1:4], INK, MUTED, *HUES[5:7])))
    return {
        name: {"label": name, "color": color, "marker": marker, "markersize": 4}
        | ({"zorder": 3, "linewidth": 2} if color == ORANGE else {"linewidth": 1.2})
        for name, color, marker in zip(contenders, colors, cycle("os^Dvx*"), strict=False)
    }


def _finished(ax: Axes) -> Axes:
    share_axis(ax)
    name_lines(ax, ax.lines)
    return ax
