"""Fit the weights of the decision "new, or moved?", and validate them on streams that they have not seen.

    python -m benchmarks.fit_decision STREAMS TABLES [--rounds 4] [--write] [--validate 0,1,2]

Examples come from closed loops: the selector runs with the weights so far, so its mistakes become stored rows, and the
true labels only grade what it saw. Real streams also run with their periods in another order and a class held back.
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
from everselect.methods.adaptive.discovery.evidence import group_evidence, pair_evidence
from everselect.methods.adaptive.discovery.labels import row_labels
from everselect.methods.adaptive.discovery.neighborhood import neighborhood

KINDS = ("independent", "runs")
N_FOLDS, N_PLANTED, MOST_TABLE_ROWS = 5, 120, 4000
STREAM_WORTH = 2  # Real streams give fewer examples than tables and planted streams do.
FIRST_SEED = 100  # Not one of those that validate.
MEASURES = ["right", "ahead", "alarms", "detect", "found", "surplus"]
NEW, KNOWN, ABSORBED = range(3)  # An absorbed class has stored rows, but no class of its own.


class Weighted(Adaptive):
    """`adaptive` with other weights. Given each period's true labels, it also grades what it sees."""

    def __init__(self, weights=None, truth=None, examples=None):
        self.weights, self.truth, self.examples = weights, truth, examples

    def discover(self, batch, known, cover, context):
        hood = neighborhood(batch, known, cover, context)
        judgement = decision.judge(hood, self.weights)
        if self.truth is not None:
            self.examples += self._graded(hood, judgement, batch, known)
        labels, confidence = row_labels(hood, judgement)
        context.confidence.update(confidence)
        return labels

    def _graded(self, hood, judgement, batch, known):
        given, stored = (
            np.array([self.truth[p][i] for p, i in zip(m.periods, m.positions, strict=True)]) for m in (batch, known)
        )
        names, classes = np.unique(given[np.unique(hood.places, return_index=True)[1]], return_inverse=True)
        owned = set(pd.crosstab(known.labels, stored).idxmax(axis=1))
        status = np.array(
            [KNOWN if name in owned else NEW if np.sum(stored == name) < 5 else ABSORBED for name in names]
        )
        kind, n = KINDS[hood.in_runs], len(classes)

        def tally(groups):
            return np.stack([np.bincount(groups, classes == k) for k in range(len(names))], axis=1)

        def example(question, evidence, yes, no):
            return pd.DataFrame(evidence).assign(kind=kind, question=question, yes=yes, no=no)

        # A rare class counts for more than its rows, since the measures weigh all classes alike.
        worth = (status == NEW) * 0.6 / np.sqrt(np.bincount(classes) * n), (status == KNOWN) / n
        for groups in (judgement.fine, judgement.groups):
            yield example("new", group_evidence(hood, groups), *(tally(groups) @ w for w in worth))

        for groups, odds in decision.joinings(
            hood, judgement.fine, judgement.suspect[judgement.groups], self.weights[kind]["same"]
        ):
            if len(among := np.unique(groups[judgement.suspect[judgement.groups]])) > 1:
                each, best, counts = np.arange(len(among)), odds.argmax(axis=1), tally(groups)[among]
                evidence = {name: pairs[each, best] for name, pairs in pair_evidence(hood, groups, among).items()}
                main, sizes = counts.argmax(axis=1), counts.sum(axis=1)
                same = (main == main[best]) * counts.max(axis=1) / sizes * (counts.max(axis=1) / sizes)[best]
                weights = np.sqrt(np.minimum(sizes, sizes[best]) / n) * np.where(status[main] == KNOWN, 0.2, 0.5)
                yield example("same", evidence, weights * same, weights * (1 - same))

        offered = np.flatnonzero(judgement.suspect & judgement.beyond_chance)
        counts = tally(judgement.groups)[offered]
        main, own = counts.argmax(axis=1), counts.max(axis=1, initial=0)
        is_first = np.array([own[i] == own[main == k].max() for i, k in enumerate(main)], bool)
        true = 1.0 * (is_first & (status[main] != KNOWN))
        yield example("confidence", {name: v[offered] for name, v in judgement.evidence.items()}, true, 1 - true)


def rearranged(X, y, periods, rng):
    """Shuffle the later periods, and hold one class of the history back for a while."""
    periods = np.append(0, 1 + rng.permutation(periods.max()))[periods]
    first = np.unique(y[periods == 0])
    kept = ~((y == rng.choice(first)) & (periods < rng.integers(1, periods.max() + 1)) & (len(first) > 2))
    return X[kept], y[kept], periods[kept]


def dealt(table, rng):
    """Make a stream of a shuffled table, in which classes arrive one or several at a time and 40% of the rows late."""
    table = table.iloc[rng.permutation(len(table))[:MOST_TABLE_ROWS]]
    names, y = np.unique(table["class"].astype(str), return_inverse=True)
    n_first, step = max(2, int(rng.choice([0.3, 0.6]) * len(names))), np.ceil(rng.choice([0.1, 0.4]) * len(names))
    debuts = np.maximum((rng.permutation(len(names)) - n_first) // step + 1, 0).astype(int)[y]
    periods = np.where(rng.random(len(y)) < 0.4, rng.integers(debuts, debuts.max() + 2), debuts)
    return table.drop(columns="class")[periods < 5], names[y][periods < 5].astype(object), periods[periods < 5]


def gather(weights, streams, tables, seed):
    """Run every source once in closed loop, and return the graded examples."""
    rng = np.random.default_rng(seed)
    sources = [(name, run) for name, stream in streams.items() for run in (stream, rearranged(*stream, rng))]
    sources += [("table", dealt(table, rng)) for table in tables for _ in range(2)]
    sources += [("planted", planted_stream([seed, i])) for i in range(N_PLANTED)]
    found = Parallel(-1)(delayed(_examples)(weights, *source, seed) for _, source in sources)
    parts = (part.assign(source=name) for (name, _), own in zip(sources, found, strict=True) for part in own)
    return pd.concat(parts, ignore_index=True)


def _examples(weights, X, y, periods, seed):
    order, examples = np.unique(periods), []
    method = Weighted(weights, [y[periods == period] for period in order], examples)
    with warnings.catch_warnings(action="ignore"):
        selector = ContinualFeatureSelector(method, random_state=seed, n_jobs=1).fit(X[periods == 0], y[periods == 0])
        for period in order[1:]:
            selector.partial_fit(X[periods == period])
    return [part for part in examples if len(part)]


def fit(examples):
    """One logistic regression for each kind of rows and each question, on the evidence that the shipped file names."""
    weights = {kind: {} for kind in KINDS}
    for (kind, question), own in examples.groupby(["kind", "question"]):
        evidence = own[[name for name in decision.fitted_weights()[kind][question] if name != "offset"]]
        X, y = np.vstack([evidence, evidence]), np.repeat([1, 0], len(own))
        worth = own[["yes", "no"]].mul(np.where(own["source"].isin(["table", "planted"]), 1, STREAM_WORTH), axis=0)
        model = LogisticRegression(C=1, solver="newton-cholesky").fit(X, y, np.append(worth["yes"], worth["no"]))
        values = np.append(model.coef_[0], model.intercept_).round(2).tolist()
        weights[kind][question] = dict(zip([*evidence.columns, "offset"], values, strict=True))
    return weights


def left_out_weights(examples, names):
    """Return for each stream the weights that were fitted without it and the others of its fold."""
    folds = [names[fold::N_FOLDS] for fold in range(N_FOLDS)]
    return {
        name: weights for fold in folds for weights in [fit(examples[~examples["source"].isin(fold)])] for name in fold
    }


def validate(weights_by_stream, folder, seeds):
    """Run each stream with its own weights, and return the measures by stream and those of the confidence."""
    jobs = [(name, seed) for name in weights_by_stream for seed in seeds]
    runs = Parallel(-1)(delayed(_run)(weights_by_stream[name], folder / f"{name}.csv.gz", seed) for name, seed in jobs)
    table = pd.DataFrame([run.measures for run in runs], [name for name, _ in jobs], dtype=float)[MEASURES]
    table = table.groupby(level=0).mean()
    table.loc["mean"] = table.mean()
    return table, confidence_measures([found for run in runs for found in run.discovered])


def _run(weights, path, seed):
    selector = ContinualFeatureSelector(Weighted(weights), random_state=seed, n_jobs=1)
    return judge_stream(selector, read_stream(path), seed=seed, trees=False)


@click.command()
@click.argument("streams_folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("tables_folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rounds", type=click.IntRange(1), default=4, help="Closed loops, each with the last one's weights.")
@click.option("--write", is_flag=True, help="Replace the weights that the package ships.")
@click.option("--validate", "seeds", metavar="0,1,2", help="Run each stream with weights fitted without it.")
def main(streams_folder, tables_folder, rounds, write, seeds):
    """Both folders hold NAME.csv.gz files, as docs/figures.md describes."""
    streams = {path.name.split(".")[0]: read_labelled(path) for path in sorted(streams_folder.glob("*.csv.gz"))}
    tables = [pd.read_csv(path) for path in sorted(tables_folder.glob("*.csv.gz"))]
    weights, examples = decision.fitted_weights(), pd.DataFrame()
    for seed in range(rounds):
        examples = pd.concat([examples, gather(weights, streams, tables, FIRST_SEED + seed)], ignore_index=True)
        weights = fit(examples)
    click.echo(text := json.dumps(weights, indent=1))
    if write:
        Path(str(files(decision.__package__)), "weights.json").write_text(text + "\n", encoding="utf-8")
    if seeds:
        left_out = left_out_weights(examples, list(streams))
        table, confidence = validate(left_out, streams_folder, [int(seed) for seed in seeds.split(",")])
        click.echo(f"{table.round(3).to_string()}\n{confidence}")


if __name__ == "__main__":
    main()
