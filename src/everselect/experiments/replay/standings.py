"""The runs side by side: their means over the seeds, as tables and as sentences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean, stdev

from everselect.experiments.replay.measures import Measures, Run, confidence_measures
from everselect.experiments.replay.rivals import OURS
from everselect.report.page import TextTable
from everselect.wording import abridged, counted, percent, visible

_WORTH_A_WORD = 0.05
_CONTESTED = {"ahead": "mean recall", "accuracy": "accuracy", "found": "hidden classes found"}
_OTHER_SUBSETS = {
    "vs_all": "all columns",
    "vs_forest": "as many of a forest's top columns",
    "vs_random": "random ones",
    "vs_frozen": "its own first choice",
}
_NO_LEAD = {
    "vs_random": "Random columns do {} here: there is little reason to prefer the selected ones.",
    "vs_forest": "A forest's top columns do {}, though it takes every true label to rank them.",
}
_AS_WELL = 2.0  # In points of mean recall. Equally good subsets often differ by one or more on real streams.


@dataclass(frozen=True)
class Standing:
    """The runs that differ only in their seed.

    Attributes
    ----------
    contender, labels, min_confidence
        As in a `Run`.
    n_seeds : int
    mean, sd : dict of str to float or None
        Each measure's mean and standard deviation over the seeds. Those of confidence pool all discovered classes.
    by_period : list of float or None
        The mean of `ahead` in each period.
    """

    contender: str
    labels: int
    min_confidence: float | None
    n_seeds: int
    mean: Measures
    sd: Measures
    by_period: list[float | None]

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Standing:
        first, pooled = runs[0], confidence_measures([pair for run in runs for pair in run.discovered])
        values = {name: _present([run.measures[name] for run in runs]) for name in first.measures}
        mean = {name: fmean(own) if own else None for name, own in values.items()} | pooled
        sd = {name: stdev(own) if own[1:] and name not in pooled else None for name, own in values.items()}
        periods = (_present(shares) for shares in zip(*(run.by_period for run in runs), strict=False))
        by_period = [fmean(shares) if shares else None for shares in periods]
        return cls(first.contender, first.labels, first.min_confidence, len(runs), mean, sd, by_period)

    @property
    def title(self) -> str:
        return abridged(visible(self.contender), 40)


def _present(values: Sequence[float | None]) -> list[float]:
    return [float(value) for value in values if value is not None]


class Standings:
    """`main` has each contender with each budget, ours first. `dial` has ours with each value of `min_confidence`."""

    def __init__(self, runs: Sequence[Run]) -> None:
        groups: dict[tuple[str, int, float | None], list[Run]] = {}
        for run in runs:
            groups.setdefault((run.contender, run.labels, run.min_confidence), []).append(run)
        self.all = [Standing.of(group) for group in groups.values()]
        self.first = first = self.all[0]
        others = [s for s in self.all if s.contender == OURS and s.min_confidence != first.min_confidence]
        self.main = sorted((s for s in self.all if s not in others), key=lambda s: s.labels)
        self.dial = sorted([first, *others], key=lambda s: s.min_confidence or 0) if others else []
        self.ours = {s.labels: s for s in self.main if s.contender == OURS}
        self.rivals = [s for s in self.main if s.contender != OURS]

    def tables(self) -> list[TextTable]:
        seeds = self.first.n_seeds
        spread = f" Means of {seeds} seeds, ± their standard deviation." * (seeds > 1)
        contenders = [({"Contender": s.title, "Labels": f"{s.labels:,}"}, s) for s in self.main]
        values = [({"Value": f"{s.min_confidence:g}" + " (used)" * (s is self.first)}, s) for s in self.dial]
        tables = [
            _table(
                "Answers on each period, before learning from it",
                ["Recall", "Acc.", "F1", "Kappa", "Forgot", "Excess"],
                contenders,
                "On the rows of classes that came earlier. Labels are per period. Recall and F1 are means by class. "
                "A discovered class without a name counts as the hidden one that suits it best. "
                "Forgot is the recall lost on period 0, and Excess the stated probability minus the share right, "
                f"both in points.{spread}",
            ),
            _table(
                "New classes, columns and time",
                ["AUROC", "Alarms", "Found", "Surplus", "Kept", "Vs all", "CPU s"],
                contenders,
                "AUROC says how well the novelty score ranks new rows above others. Alarms are rows of earlier classes "
                "that were called unknown. Found are hidden classes; Surplus are further discovered ones, per period. "
                "Kept is the share of the columns, and Vs all the extra trees' gain from those over all, in points.",
            ),
            _table(
                f"Other values of min_confidence, {with_labels(self.first.labels)}",
                ["Alarms", "Found", "Surplus", "Recall", "Stated", "Truly new"],
                values,
                "Stated is the discovered classes' mean confidence, and should be near the share that was truly new.",
            ),
        ]
        return [table for table in tables if table.rows]

    def _columns_verdict(self) -> Iterator[str]:
        """Set the selected columns against all, a forest's and random ones, and say so if those do as well."""
        mean, kept = self.first.mean, f"It keeps {_cell(self.first, 'Kept')} of the columns."
        leads = {name: round(lead, 1) for name in _OTHER_SUBSETS if (lead := mean[name]) is not None}
        if not leads or mean["kept"] == 1:
            yield kept
            return
        *gaps, last = (f"{abs(x)} {'below' if x < 0 else 'above'} {_OTHER_SUBSETS[name]}" for name, x in leads.items())
        yield f"{kept} In points of mean recall, those are {', '.join(gaps)}, and {last}."
        for name, sentence in _NO_LEAD.items():
            if leads[name] < _AS_WELL:
                yield sentence.format("better" if leads[name] <= -_AS_WELL else "about as well")

    def _rivals_verdict(self) -> Iterator[str]:
        """Say where a rival does better, or that none does."""
        pairs = [(rival, self.ours[rival.labels]) for rival in self.rivals]
        if pairs and self.first.mean["ahead"] is not None:
            nearest = max(pairs, key=lambda pair: _lead(pair[0], pair[1], "ahead"))
            if _lead(*nearest, "ahead") <= 0:
                against = _against(*nearest, "ahead")
                yield f"No rival has a higher mean recall. The nearest is {nearest[0].title}: {against}."
        for name, (measure, noun) in product(dict.fromkeys(s.contender for s in self.rivals), _CONTESTED.items()):
            if wins := [pair for pair in pairs if pair[0].contender == name and _lead(*pair, measure) > 0]:
                figures = "; ".join(_against(*pair, measure) for pair in wins)
                yield f"{wins[0][0].title} does better than everselect in {noun}: {figures}."

    def outlook(self) -> Iterator[str]:
        """Say what the runs lead one to expect of everselect on this table."""
        mean = self.first.mean
        if mean["ahead"] is None:
            yield "No class came in two periods, so there was nothing to predict."
        else:
            yield (
                f"{with_labels(self.first.labels).capitalize()}, expect a mean recall of "
                f"{_cell(self.first, 'Recall')} on the next period's known classes, "
                f"and an accuracy of {_cell(self.first, 'Acc.')}."
            )
            if len(shares := _present(self.first.by_period)) > 1:
                text = f"In single periods the mean recall was from {min(shares):.1%} to {max(shares):.1%}."
                if not round(min(shares), 3) <= round(mean["ahead"], 3) <= round(max(shares), 3):
                    text += " Over the whole stream it lies outside, as a class counts the same however late it came."
                yield text
            if more := [f"{_cell(s, 'Recall')} {with_labels(n)}" for n, s in self.ours.items() if s is not self.first]:
                yield f"Expect a mean recall of {', '.join(more)}."
        yield from self._columns_verdict()
        found = (
            "No class was hidden" if mean["found"] is None else f"It finds {mean['found']:.0%} of the hidden classes"
        )
        alarms = "" if mean["alarms"] is None else f", and {percent(mean['alarms'])} of known rows to be called unknown"
        yield f"{found}. Expect {mean['surplus']:.1f} surplus classes a period to review{alarms}."
        if mean["confidence"] is not None:
            yield (
                f"Its discovered classes had a mean confidence of {mean['confidence']:.0%}, "
                f"and {mean['truly_new']:.0%} of them were truly new."
            )
        if (lost := mean["forgetting"] or 0) >= _WORTH_A_WORD:
            yield f"It forgets: its mean recall on period 0 falls by {100 * lost:.0f} points over the stream."
        if abs(excess := mean["overclaim"] or 0) >= _WORTH_A_WORD:
            yield f"Its probabilities are {100 * abs(excess):.0f} points too {'high' if excess > 0 else 'low'}."
        yield from self._rivals_verdict()


def with_labels(labels: int) -> str:
    return f"with {counted(labels, 'label')} a period" if labels else "without labels"


def _lead(theirs: Standing, ours: Standing, measure: str) -> float:
    """Return a rival's lead as it is printed, so that no sentence calls the same figure better."""
    return round(theirs.mean[measure] or 0, 3) - round(ours.mean[measure] or 0, 3)


def _against(theirs: Standing, ours: Standing, measure: str) -> str:
    spread = max(theirs.sd[measure] or 0, ours.sd[measure] or 0)
    doubt = " (within the seeds' spread)" * (abs(_lead(theirs, ours, measure)) < spread)
    return f"{theirs.mean[measure]:.1%} against {ours.mean[measure]:.1%} {with_labels(ours.labels)}{doubt}"


def _points(share: float) -> str:
    return f"{100 * share:z.1f}"


_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "Recall": ("ahead", percent),
    "Acc.": ("accuracy", percent),
    "F1": ("macro_f1", "{:.2f}".format),
    "Kappa": ("kappa", "{:z.2f}".format),
    "Forgot": ("forgetting", _points),
    "Excess": ("overclaim", _points),
    "AUROC": ("novelty_auroc", "{:.2f}".format),
    "Alarms": ("alarms", percent),
    "Found": ("found", "{:.0%}".format),
    "Surplus": ("surplus", "{:.1f}".format),
    "Kept": ("kept", "{:.0%}".format),
    "Vs all": ("vs_all", "{:+z.1f}".format),
    "CPU s": ("seconds", "{:,.1f}".format),
    "Stated": ("confidence", "{:.0%}".format),
    "Truly new": ("truly_new", "{:.0%}".format),
}


def _cell(standing: Standing, header: str) -> str:
    measure, spell = _COLUMNS[header]
    mean, sd = standing.mean[measure], standing.sd[measure]
    spread = f" ±{_points(sd)}" if sd is not None and header in ("Recall", "Acc.", "Alarms") else ""
    return "" if mean is None else spell(mean) + spread


def _table(title: str, headers: list[str], rows: Sequence[tuple[dict[str, str], Standing]], legend: str) -> TextTable:
    """Each row gives its first cells, and the standing that fills the others."""
    cells = [keys | {header: _cell(standing, header) for header in headers} for keys, standing in rows]
    return TextTable(title, cells, legend, ["Contender", "Value"])
