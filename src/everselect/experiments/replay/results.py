"""What a replay measured, as data, as tables, as a plot and as a report."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from everselect.atomic import write_text
from everselect.experiments.discovery import Discovery
from everselect.experiments.replay.measures import Run
from everselect.experiments.replay.plots import draw_dial, draw_labels, draw_periods
from everselect.experiments.replay.standings import Standing, Standings
from everselect.knowledge.classes import Name
from everselect.report.canvas import BLUE, INK, MUTED, ORANGE, period_axes
from everselect.report.page import Contest, TextTable, Trial, render_page
from everselect.report.reader import Reader
from everselect.selector import ContinualFeatureSelector
from everselect.wording import abridged, counted, named, percent, visible

_MOST_NAMES = 8


@dataclass(frozen=True)
class Accuracy:
    """The share of held-out rows classified rightly with each of four subsets."""

    selected: float
    all_features: float
    frozen: float
    refit: float


@dataclass(frozen=True)
class FoundClass:
    """A discovered class. Of its `n_rows` in that period, the `share` truly belonged to the class `mostly`."""

    name: Name
    n_rows: int
    mostly: Name | None
    share: float | None
    confidence: float | None = None


@dataclass(frozen=True)
class ReplayPeriod:
    """One period of a replay.

    Attributes
    ----------
    period, n_rows : int
    start : str or None
        Its value in the period column, or the time of its first row if the stream is ordered by time.
    arrived : list
        The true classes that first appear in it.
    n_new, n_unknown, n_caught : int
        The rows of those classes, the rows that the selector called unknown, and those that are both. 0 in period 0.
    found : list of FoundClass
    added_features, selected : list of str
    n_refit, n_scored : int
        The size of the refit's subset, and the number of held-out rows behind the accuracies.
    accuracy : Accuracy or None
        With the table's own periods it is that on the next one, so the last has none.
    warnings : list of str
    """

    period: int
    n_rows: int
    start: str | None
    arrived: list[Name]
    n_new: int
    n_unknown: int
    n_caught: int
    found: list[FoundClass]
    added_features: list[str]
    selected: list[str]
    n_refit: int
    n_scored: int
    accuracy: Accuracy | None
    warnings: list[str]


@dataclass(frozen=True)
class Replay:
    """The result of `replay_table`.

    Attributes
    ----------
    periods : list of ReplayPeriod
        Of the first run: everselect with the first seed and the fewest labels.
    notes : list of str
        What was done about rows and classes that did not fit the plan.
    selector : ContinualFeatureSelector
        As the last period of that run left it.
    runs : list of Run
        The measures of each contender, with each budget of labels and each seed.
    shuffled : bool
        Whether the rows were dealt at random.
    """

    periods: list[ReplayPeriod]
    notes: list[str]
    selector: ContinualFeatureSelector
    runs: list[Run] = field(default_factory=list)
    shuffled: bool = False

    @cached_property
    def _standings(self) -> Standings:
        return Standings(self.runs)

    @property
    def standings(self) -> list[Standing]:
        """The runs' means and spreads over the seeds."""
        return list(self._standings.all)

    @property
    def outlook(self) -> list[str]:
        """What to expect on this table, in sentences, and where a rival does better."""
        caveat = (
            "The rows were dealt at random. If yours come in runs or drift, expect worse, and replay them in order."
        )
        return [*self._standings.outlook(), *[caveat] * self.shuffled]

    @property
    def discovery(self) -> Discovery:
        """The false alarms, and the classes that were found or are surplus, over all unlabelled periods."""
        return _discovery(self.periods[1:])

    @property
    def surplus(self) -> list[int]:
        """Per period, how many of its discovered classes were false ones or splinters."""
        totals = [_discovery(self.periods[1 : period.period + 1]).n_surplus for period in self.periods]
        return [0, *(later - earlier for earlier, later in pairwise(totals))]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON values."""
        return {
            "n_features": len(self.selector.knowledge_.schema.read),
            "periods": [asdict(p) | {"n_surplus": n} for p, n in zip(self.periods, self.surplus, strict=True)],
            "notes": list(self.notes),
            "discovery": asdict(self.discovery),
            "runs": [asdict(run) | {"discovered": list(map(list, run.discovered))} for run in self.runs],
            "standings": [asdict(standing) for standing in self.standings],
            "outlook": self.outlook,
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the four held-out accuracies by period.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new pyplot figure.
        """
        ax = period_axes(ax, "Held-out accuracy", len(self.periods) - 1)
        lines = ("Selected", ORANGE, "o-"), ("All columns", INK, "-"), ("Frozen", MUTED, ":"), ("Refit", BLUE, "--")
        series = zip(*(astuple(p.accuracy) if p.accuracy else [math.nan] * 4 for p in self.periods), strict=True)
        for place, ((label, color, style), shares) in enumerate(zip(lines, series, strict=True)):
            ax.plot(shares, style, color=color, label=label, markersize=4, zorder=9 - place)
        low, high = ax.get_ylim()
        ax.set_ylim(max(-0.005, min(low, high - 0.05)), min(high, 1.005))
        ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.legend(loc="lower left", edgecolor="none", fontsize="small")
        return ax

    def plot_periods(self, ax: Axes | None = None) -> Axes:
        """Plot each contender's mean recall by period, with the most labels.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        """
        return draw_periods(self._standings, ax)

    def plot_labels(self, ax: Axes | None = None) -> Axes:
        """Plot each contender's mean recall against the labels a period, in a band of one standard deviation.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        """
        return draw_labels(self._standings, ax)

    def plot_confidences(self, ax: Axes | None = None) -> Axes:
        """Plot the hidden classes found against the false alarms, as `min_confidence` moves.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        """
        return draw_dial(self._standings, ax)

    def write_report(self, path: str | os.PathLike[str], *, rows: bool = True, title: str = "Replay") -> None:
        """Write the selector's report, between the replay's tables and plots and what to expect.

        Parameters
        ----------
        path : path
        rows : bool, default=True
            Whether to show real rows.
        title : str, default="Replay"
        """
        classes = self.selector.knowledge_.classes
        truths = {
            item.id: f"{_rough(found.share)} {found.mostly} when found"
            for period in self.periods
            for found in period.found
            if found.share and (item := classes.find(found.name))  # A label may have renamed it.
        }
        standings, mean = self._standings, self._standings.first.mean
        plots = {"Mean recall by period": self.plot_periods} if mean["ahead"] is not None else {}
        if plots and len(standings.ours) > 1:
            plots["Mean recall against labels a period"] = self.plot_labels
        if standings.dial and None not in (mean["found"], mean["alarms"]):
            plots["Classes found against alarms"] = self.plot_confidences
        trial = Trial(
            *(verdict(self), self.notes, found_table(self, times=rows), accuracy_table(self), self.plot, truths),
            Contest(first_run(self), standings.rivals_verdict(), standings.tables(), plots, self.outlook),
        )
        page = render_page(Reader(self.selector.knowledge_, rows, trial=True), title, self.selector.curve(), trial)
        write_text(path, page)


def _discovery(later: Sequence[ReplayPeriod]) -> Discovery:
    n_rows, n_new, n_unknown, n_caught = (
        sum(getattr(period, name) for period in later) for name in ("n_rows", "n_new", "n_unknown", "n_caught")
    )
    hidden = {name for period in later for name in period.arrived}
    truths = [item.mostly if (item.share or 0) > 0.5 else None for period in later for item in period.found]
    return Discovery.of((n_unknown - n_caught, n_rows - n_new), (n_caught, n_new), hidden, truths)


def first_run(replay: Replay) -> str:
    """Say which run the periods are of, if there are several."""
    run = replay.runs[0]
    labels = f"{counted(run.labels, 'label')} a period" if run.labels else "no labels"
    return f"One run in detail: everselect with seed {run.seed} and {labels}." * (len(replay.runs) > 1)


def verdict(replay: Replay) -> str:
    total = replay.discovery
    sentences = [
        f"Found {total.n_found:,} of {counted(total.n_hidden, 'hidden class')}, "
        f"as {counted(total.n_found + total.n_surplus, 'new class')}. Surplus classes: {total.n_surplus:,}."
    ]
    if total.alarms is not None:
        sentences.append(f"False alarms: {_rough(total.alarms)} of the rows of earlier classes.")
    for last, accuracy in [(period, period.accuracy) for period in replay.periods if period.accuracy][-1:]:
        sentences.append(
            f"With {len(last.selected):,} of {counted(len(replay.selector.knowledge_.schema.read), 'column')}, "
            f"held-out accuracy ends at {accuracy.selected:.1%}, against {accuracy.all_features:.1%} with all "
            f"columns, {accuracy.frozen:.1%} with the first subset, and {accuracy.refit:.1%} with the "
            f"{last.n_refit:,} that a refit on every true label selects."
        )
    return " ".join(sentences)


def found_table(replay: Replay, *, times: bool = True) -> TextTable:
    timed = times and any(period.start not in (None, str(period.period)) for period in replay.periods)
    rows = [
        [
            str(period.period),
            *[str(period.start)] * timed,
            f"{period.n_rows:,}",
            _some(period.arrived),
            f"{period.n_unknown:,}" if period.period else "",
            _share(period.n_caught, period.n_new),
            _share(period.n_unknown - period.n_caught, period.n_rows - period.n_new if period.period else 0),
            f"{n_surplus:,}" if period.period else "",
            _some([f"{f.name} ({_rough(f.share)} {f.mostly})" if f.share else f.name for f in period.found]),
        ]
        for period, n_surplus in zip(replay.periods, replay.surplus, strict=True)
    ]
    counts = ["Unknown", "Caught", "False", "Surplus"]
    headers = ["Period", *["From"] * timed, "Rows", "Arriving", *counts, "Found (true class)"]
    legend = "Called unknown: of the arriving classes' rows (Caught), of the others (False)."
    legend += " Surplus classes are false ones and splinters."
    return TextTable("What was found", headers, rows, ["Period", "Rows", *counts], legend)


def accuracy_table(replay: Replay) -> TextTable:
    rows = [
        [
            str(period.period),
            *([f"{share:.1%}" for share in astuple(period.accuracy)] if period.accuracy else [""] * 4),
            f"{len(period.selected):,}",
            _some(period.added_features),
        ]
        for period in replay.periods
    ]
    headers = ["Period", "Selected", "All", "Frozen", "Refit", "Columns", "Added"]
    legend = "They are told every true label, so this judges the columns alone. Frozen keeps the subset of period 0. "
    legend += "Refit selects afresh with every true label."
    legend += " Each period is scored on the next one's rows." * (replay.periods[-1].accuracy is None)
    return TextTable("Held-out accuracy of 3 nearest neighbours", headers, rows, headers[:-1], legend)


def _share(part: int, whole: int) -> str:
    return _rough(part / whole) if whole else ""


def _rough(share: float) -> str:
    """Drop the decimal where it says little, to keep the tables narrow."""
    return percent(share) if 0 < share < 0.1 or 0.994 < share < 1 else f"{share:.0%}"


def _some(names: Sequence[object]) -> str:
    return named((abridged(visible(name), 60) for name in names), _MOST_NAMES)
