"""Fit the weights of the decision "new, or moved?", and validate them on streams that they have not seen.

    python -m benchmarks.fit_decision STREAMS TABLES [--rounds 2] [--write] [--validate 0,1,2]

Examples come from closed loops: the selector runs with the weights so far, so its mistakes become stored rows, and the
true labels only grade what it saw. Real streams also run with their periods in other orders and other classes hidden.
"""

import json
import warnings
from importlib.resources import files
from pathlib import Path

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression

from benchmarks.planted import planted_stream
from benchmarks.quality.streams import judge_stream, read_labelled, read_stream
from everselect import Adaptive, ContinualFeatureSelector
from everselect.experiments.replay.measures import confidence_measures
from everselect.methods.adaptive.discovery import decision
from everselect.methods.adaptive.discovery.evidence import group_evidence, on_one_trail, pair_evidence
from everselect.methods.adaptive.discovery.labels import row_labels
from everselect.methods.adaptive.discovery.neighborhood import neighborhood
from everselect.methods.protocol import Choice

N_REARRANGED, N_PLANTED, MOST_TABLE_ROWS, MOST_STREAM_ROWS = 3, 70, 4000, 12_000
SAY = {  # The total weight of each kind of source, in examples.
    "new": {"stream": 600, "table": 200, "planted": 200},
    "same": {"stream": 300, "table": 300, "planted": 300},  # Streams seldom bring several classes at once.
    "confidence": {"stream": 850, "table": 100, "planted": 50},  # The number is meant to hold on real streams.
}
SCHEDULES = [(0.3, 0.4, 0.4), (0.6, 0.1, 0.4), (0.6, 0.4, 0)]
FIRST_SEED = 100  # Not one of those that validate.
MEASURES = ["right", "ahead", "alarms", "detect", "found", "surplus"]
NEW, KNOWN, ABSORBED = range(3)  # An absorbed class has stored rows, but no class of its own.


class Weighted(Adaptive):
    """`adaptive` with other weights."""

    def __init__(self, weights=None):
        self.weights = weights

    def discover(self, batch, known, cover, context):
        hood = neighborhood(batch, known, cover, context)
        labels, confidence = row_labels(hood, self.judge(hood, batch, known))
        context.confidence.update(confidence)
        return labels

    def judge(self, hood, batch, known):
        return decision.judge(hood, self.weights)


class Grading(Weighted):
    """Grades what it sees by each period's true labels. Discovery reads every column, so it spares the selection."""

    def __init__(self, weights=None, truth=None, examples=None):
        self.weights, self.truth, self.examples = weights, truth, examples

    def select(self, members, selected, candidates, context):
        return [] if selected else [Choice(candidates[0])]

    def judge(self, hood, batch, known):
        judgement = super().judge(hood, batch, known)
        self.examples += graded(hood, judgement, *self._classes(hood, batch, known))
        return judgement

    def _classes(self, hood, batch, known):
        """Return each row's true class, and whether each of those is new, known or absorbed."""
        given, stored = (
            np.array([self.truth[p][i] for p, i in zip(m.periods, m.positions, strict=True)]) for m in (batch, known)
        )
        names, classes = np.unique(given[np.unique(hood.places, return_index=True)[1]], return_inverse=True)
        owned = set(pd.crosstab(known.labels, stored).idxmax(axis=1))
        status = [KNOWN if name in owned else NEW if np.sum(stored == name) < 5 else ABSORBED for name in names]
        return classes, np.array(status)


def graded(hood, judgement, classes, status):
    """Yield a table of examples for each question. `yes` and `no` are the weights of the two answers."""
    fine, joined = (pd.crosstab(groups, classes).to_numpy() for groups in (hood.fine, judgement.groups))
    evidence, n = pd.DataFrame(group_evidence(hood)), len(classes)
    # A rare class counts for more than its rows, since the measures weigh all classes alike.
    yes, no = fine @ ((status == NEW) * 0.6 / np.sqrt(np.bincount(classes) * n)), fine @ (status == KNOWN) / n
    yield evidence.assign(question="new", yes=yes, no=no)

    if len(among := np.unique(hood.fine[judgement.suspect[judgement.groups]])) > 1:
        (a, b), mixes = np.triu_indices(len(among), 1), fine[among] / np.linalg.norm(fine[among], axis=1)[:, None]
        same, is_new = (mixes[a] * mixes[b]).sum(axis=1).clip(0, 1), status[mixes.argmax(axis=1)] != KNOWN
        worth = np.sqrt(hood.sizes[among[a]] * hood.sizes[among[b]])
        worth *= np.where(is_new[a] | is_new[b], 1, 0.2) * (len(among) - 1) ** 0.5 / worth.sum()
        worth *= ~on_one_trail(hood, among)[a, b]  # No weight has a say on those.
        pairs = pd.DataFrame({name: values[a, b] for name, values in pair_evidence(hood, among).items()})
        yield pairs.assign(question="same", yes=worth * same, no=worth * (1 - same))

    if len(offered := np.flatnonzero(judgement.suspect & judgement.settled)):
        main, own = joined[offered].argmax(axis=1), joined[offered].max(axis=1)
        true = 1.0 * ((own == [own[main == k].max() for k in main]) & (status[main] != KNOWN))
        yield pd.DataFrame(judgement.evidence).iloc[offered].assign(question="confidence", yes=true, no=1 - true)


def rearranged(X, y, periods, rng):
    """Shuffle the periods, make the first quarter of the rows the history, and hide two classes in five for a while."""
    ranks, kept = rng.permutation(periods.max() + 1)[periods], rng.random(len(y)) < MOST_STREAM_ROWS / len(y)
    later = np.maximum(ranks - min(np.quantile(ranks, 0.25, method="lower"), ranks.max() - 3), 0)
    names = rng.permutation(np.unique(y))
    first = [name for name in names if np.sum(y[later == 0] == name) >= 20][: max(2, round(0.6 * len(names)))]
    for name in sorted(set(names) - set(first)):
        kept &= (y != name) | (later >= rng.integers(1, later.max()))
    order = np.flatnonzero(kept)[np.argsort(ranks[kept], kind="stable")]
    return X.iloc[order], y[order], later[order]


def dealt(table, first, step, late, rng):
    """Make a stream of a shuffled table, from the shares of the classes that come first and later, and of late rows."""
    table = table.iloc[rng.permutation(len(table))[:MOST_TABLE_ROWS]]
    names, y = np.unique(table["class"].astype(str), return_inverse=True)
    n_first, step = max(2, int(first * len(names))), np.ceil(step * len(names))
    debuts = np.maximum((rng.permutation(len(names)) - n_first) // step + 1, 0).astype(int)[y]
    periods = np.where(rng.random(len(y)) < late, rng.integers(debuts, debuts.max() + 2), debuts)
    return table.drop(columns="class")[periods < 5], names[y][periods < 5].astype(object), periods[periods < 5]


def gather(weights, streams, tables, seed):
    """Run every source once in closed loop, and return the graded examples."""
    rng = np.random.default_rng(seed)
    sources = [("stream", name, own) for name, own in streams.items()]
    sources += [("stream", name, rearranged(*own, rng)) for _, name, own in N_REARRANGED * sources]
    sources += [("table", "", dealt(table, *schedule, rng)) for table in tables for schedule in SCHEDULES]
    sources += [("planted", "", planted_stream([seed, i])) for i in range(N_PLANTED)]
    found = Parallel()(delayed(_examples)(weights, *run, seed) for _, _, run in sources)
    named = zip(sources, found, strict=True)
    return pd.concat([part.assign(kind=kind, source=name) for (kind, name, _), parts in named for part in parts])


def _examples(weights, X, y, periods, seed):
    order, examples = np.unique(periods), []
    method = Grading(weights, [y[periods == period] for period in order], examples)
    with warnings.catch_warnings(action="ignore"):
        selector = ContinualFeatureSelector(method, random_state=seed, n_jobs=1).fit(X[periods == 0], y[periods == 0])
        for period in order[1:]:
            selector.partial_fit(X[periods == period])
    return examples


def fit(examples):
    """One logistic regression for each question, on the evidence that the shipped file names."""
    weights = {}
    for question, shipped in decision.fitted_weights().items():
        own, names = examples[examples["question"] == question], [name for name in shipped if name != "offset"]
        if question == "confidence":
            own = own.assign(new=np.arcsinh(decision.log_odds(weights["new"], own)))
        worth = own["kind"].map(SAY[question]) / (own["yes"] + own["no"]).groupby(own["kind"]).transform("sum")
        X, y = np.vstack([own[names], own[names]]), np.repeat([1, 0], len(own))
        model = LogisticRegression(solver="newton-cholesky").fit(X, y, np.append(worth * own["yes"], worth * own["no"]))
        values = np.append(model.coef_[0], model.intercept_).round(2).tolist()
        weights[question] = dict(zip([*names, "offset"], values, strict=True))
    return weights


def validate(examples, paths, seeds):
    """Run each stream with weights that were fitted without it. Return the measures, and the discovered classes."""
    weights = {name: fit(examples[examples["source"] != name]) for name in paths}
    jobs = [(name, seed) for name in paths for seed in seeds]
    runs = Parallel()(delayed(_run)(weights[name], paths[name], seed) for name, seed in jobs)
    table = pd.DataFrame([run.measures for run in runs], [name for name, _ in jobs], dtype=float)[MEASURES]
    table = table.groupby(level=0).mean()
    table.loc["mean"] = table.mean()
    return table, [found for run in runs for found in run.discovered]


def _run(weights, path, seed):
    selector = ContinualFeatureSelector(Weighted(weights), random_state=seed, n_jobs=1)
    return judge_stream(selector, read_stream(path), seed=seed, trees=False)


@click.command()
@click.argument("streams_folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("tables_folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rounds", type=click.IntRange(1), default=2, help="Closed loops, each with the last one's weights.")
@click.option("--write", is_flag=True, help="Replace the weights that the package ships.")
@click.option("--validate", "seeds", metavar="0,1,2", help="Run each stream with weights fitted without it.")
def main(streams_folder, tables_folder, rounds, write, seeds):
    """Both folders hold NAME.csv.gz files, as docs/figures.md describes."""
    paths = {path.name.split(".")[0]: path for path in sorted(streams_folder.glob("*.csv.gz"))}
    streams = {name: read_labelled(path) for name, path in paths.items()}
    tables = [pd.read_csv(path) for path in sorted(tables_folder.glob("*.csv.gz"))]
    weights, examples = decision.fitted_weights(), pd.DataFrame()
    for seed in range(rounds):
        examples = pd.concat([examples, gather(weights, streams, tables, FIRST_SEED + seed)], ignore_index=True)
        weights = fit(examples)
    click.echo(text := json.dumps(weights, indent=1))
    if write:
        Path(str(files(decision.__package__)), "weights.json").write_text(text + "\n", encoding="utf-8")
    if seeds:
        table, discovered = validate(examples, paths, [int(seed) for seed in seeds.split(",")])
        classes = pd.DataFrame(discovered, columns=["confidence", "truly_new"])
        grades = classes.groupby(classes["confidence"] >= 0.6).agg(["mean", "size"])
        click.echo(f"{table.round(3).to_string()}\n{confidence_measures(discovered)}\n{grades.round(2)}")


if __name__ == "__main__":
    main()
