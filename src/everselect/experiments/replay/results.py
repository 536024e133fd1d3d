"""What a replay measured, as data, as tables, as a plot and as a report."""

import os
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

from matplotlib.axes import Axes

from everselect.atomic import write_text
from everselect.experiments.replay.measures import Discovery, ReplayPeriod, Run
from everselect.experiments.replay.plots import draw_dial, draw_labels, draw_periods, draw_subsets
from everselect.experiments.replay.prequential import FoundClass
from everselect.experiments.replay.standings import Standing, Standings, with_labels
from everselect.report.page import Part, TextTable, Trial, render_page
from everselect.report.reader import Reader
from everselect.selector import ContinualFeatureSelector
from everselect.wording import abridged, counted, named, percent, visible

_MOST_NAMES = 5
_SUBSETS = ("Selected", "All", "Forest", "Random", "Frozen", "Refit")  # The fields of `Accuracy`, in order.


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
    discovery : Discovery
        The first run's false alarms, and its classes that were found or are surplus.
    """

    periods: list[ReplayPeriod]
    notes: list[str]
    selector: ContinualFeatureSelector
    runs: list[Run]
    discovery: Discovery

    @cached_property
    def _standings(self) -> Standings:
        return Standings(self.runs)

    @property
    def standings(self) -> list[Standing]:
        """The runs' means and spreads over the seeds."""
        return self._standings.all

    @property
    def outlook(self) -> list[str]:
        """What to expect on this table, in sentences, and where a rival does better."""
        return list(self._standings.outlook())

    @property
    def surplus(self) -> list[int]:
        """Per period, how many of its discovered classes were false ones or splinters."""
        return [period.n_surplus for period in self.periods]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON values."""
        return {
            "n_features": self.selector.knowledge_.schema.n_candidates,
            "periods": list(map(asdict, self.periods)),
            "notes": list(self.notes),
            "discovery": asdict(self.discovery),
            "runs": [asdict(run) | {"discovered": list(map(list, run.discovered))} for run in self.runs],
            "standings": [asdict(standing) for standing in self.standings],
            "outlook": self.outlook,
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot by period the mean recall with the selected columns, and with five other subsets.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new pyplot figure.
        """
        return draw_subsets(self.periods, ax)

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
        """Write a page: what to expect, the replay's tables and plots, and then the selector's report.

        Parameters
        ----------
        path : path
        rows : bool, default=True
            Whether to show real rows.
        title : str, default="Replay"
        """
        classes = self.selector.knowledge_.classes
        truths = {
            item.id: f"{_mostly(found)} when found"
            for period in self.periods
            for found in period.found
            if found.share and (item := classes.find(found.name))  # A label may have renamed it.
        }
        *details, outlook = parts(self, times=rows)
        trial = Trial(introduction(self), [outlook, *details], self.notes, truths)
        page = render_page(Reader(self.selector.knowledge_, rows, trial=True), title, self.selector.curve(), trial)
        write_text(path, page)


def introduction(replay: Replay) -> str:
    """Say what the trial is, and which of several runs is shown by period."""
    (first, *later), run = replay.periods, replay.runs[0]
    text = (
        f"A trial on a labelled table. Period 0 had the labels of {counted(len(first.arrived), 'class')}. "
        f"Then {counted(len(later), 'period')} came without labels, with "
        f"{counted(replay.discovery.n_hidden, 'hidden class')} to find. Each period was predicted, and then learned."
    )
    if len(replay.runs) > 1 or run.labels:
        text += f" The details are those of everselect with seed {run.seed}, {with_labels(run.labels)}."
    return text


def parts(replay: Replay, *, times: bool = True) -> list[Part]:
    """Return what the terminal and the page both tell, with the outlook last."""
    standings = replay._standings
    plots = {"Mean recall by period": replay.plot_periods} if standings.first.mean["ahead"] is not None else {}
    if plots and len(standings.ours) > 1:
        plots["Mean recall against labels a period"] = replay.plot_labels
    if standings.dial and None not in (standings.first.mean["found"], standings.first.mean["alarms"]):
        plots["Classes found against alarms"] = replay.plot_confidences
    return [
        _columns(replay),
        _classes(replay, times),
        Part("How good were the answers?", [], plots, standings.tables()),
        Part("What to expect on this table", replay.outlook, {"Mean recall by choice of columns": replay.plot}, []),
    ]


def _columns(replay: Replay) -> Part:
    periods, n_columns = replay.periods, replay.selector.knowledge_.schema.n_candidates
    swaps = [period for period in periods if period.dropped_features]
    verdict = f"It ends with {len(periods[-1].selected):,} of {counted(n_columns, 'column')}."
    if swaps:
        verdict += f" It swapped columns in {counted(len(swaps), 'period')}."
    rows = [
        {"Period": str(p.period)}
        | dict(zip(_SUBSETS, map("{:.1%}".format, astuple(p.accuracy)) if p.accuracy else repeat(""), strict=False))
        | {"Columns": f"{len(p.selected):,}", "Added": _some(p.added_features)}
        | ({"Dropped": _some(p.dropped_features)} if swaps else {})
        for p in periods
    ]
    legend = (
        "The trees know every true label so far and are scored on later rows, so only the columns count. Forest and "
        "Random have as many columns as Selected: those that a forest ranks highest, and random ones. Frozen keeps "
        "the subset of period 0. Refit is everselect's choice when it has every true label."
    )
    table = TextTable("Mean recall of extra trees, by their columns", rows, legend, ["Added", "Dropped"])
    return Part("How good were the columns?", [verdict], {}, [table])


def _classes(replay: Replay, times: bool) -> Part:
    total, timed = replay.discovery, times and any(p.start not in (None, str(p.period)) for p in replay.periods)
    verdict = (
        f"Found {total.n_found:,} of {counted(total.n_hidden, 'hidden class')}, "
        f"as {counted(total.n_found + total.n_surplus, 'new class')}. Surplus classes: {total.n_surplus:,}."
    )
    if total.alarms is not None:
        verdict += f" False alarms: {percent(total.alarms)} of the rows of earlier classes."
    rows = [
        {
            "Period": str(p.period),
            **({"From": str(p.start)} if timed else {}),
            "Rows": f"{p.n_rows:,}",
            "Arriving": _some(p.arrived),
            "Unknown": f"{p.n_unknown:,}" if p.period else "",
            "Caught": _rough(p.n_caught / p.n_new) if p.n_new else "",
            "False": _rough((p.n_unknown - p.n_caught) / n) if p.period and (n := p.n_rows - p.n_new) else "",
            "Surplus": f"{p.n_surplus:,}" if p.period else "",
            "Found (true class)": _some(f"{f.name} ({_mostly(f)})" if f.share else f.name for f in p.found),
        }
        for p in replay.periods
    ]
    legend = (
        "Called unknown: of the arriving classes' rows (Caught), of the others (False). "
        "Surplus classes are false ones and splinters."
    )
    table = TextTable("What was found", rows, legend, ["From", "Arriving", "Found (true class)"])
    return Part("Were the new classes found?", [verdict], {}, [table])


def _rough(share: float) -> str:
    """Drop the decimal where it says little, to keep the tables narrow."""
    return percent(share) if 0 < share < 0.1 or 0.994 < share < 1 else f"{share:.0%}"


def _mostly(found: FoundClass) -> str:
    return f"{_rough(found.share or 0)} {found.mostly}"


def _some(names: Iterable[object]) -> str:
    return named((abridged(visible(name), 60) for name in names), _MOST_NAMES)
