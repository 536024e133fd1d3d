"""The manual's figures on streams: which runs they need, and their tables."""

import json
from dataclasses import asdict
from types import SimpleNamespace
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.minas import Minas
from benchmarks.quality.streams import judge_stream, read_stream
from everselect import ContinualFeatureSelector
from everselect.experiments.replay.measures import confidence_measures
from everselect.experiments.replay.rivals import OURS, makers

PARTS = ("ours", "labels", "confidence", "rivals")
_DISCOVERY = [
    "right",
    "ahead",
    "alarms",
    "alone",
    "detect",
    "found",
    "surplus",
    "kept",
    "vs_all",
    "vs_forest",
    "vs_random",
]
_PREDICTION = ["ahead", "ahead_selected", "accuracy", "macro_f1", "kappa", "recalls", "forgetting", "overclaim"]
_SIDE_BY_SIDE = ["right", "ahead", "accuracy", "recalls", "novelty_auroc", "alarms", "found", "surplus", "kept"]


class Job(NamedTuple):
    stream: str
    contender: str
    labels: int
    min_confidence: float | None
    seed: int


class AskingAtRandom(ContinualFeatureSelector):
    """The contender `random`, which shows what the choice of questions is worth."""

    def partial_fit(self, X):
        self._batch = X
        return super().partial_fit(X)

    def suggest(self, n):
        period = len(self.history_) - 1
        drawn = np.random.default_rng([self.random_state, period]).permutation(len(self._batch))[:n]
        return [SimpleNamespace(row=position, period=period, position=position) for position in drawn]

    def label(self, answers):
        return super().label(self._batch.iloc[list(answers)], list(answers.values()))


def jobs_for(parts, sets, seeds, budgets, confidences, rivals, rival_seeds):
    """Rivals meet only the first budget and the usual one, except the forest, which is quick enough for all."""
    settings = [(OURS, n, None, seeds) for n in _main(budgets)] * ("ours" in parts)
    settings += [(OURS, n, None, seeds) for n in budgets] * ("labels" in parts)
    settings += [(OURS, budgets[0], bar, seeds) for bar in (None, *confidences)] * ("confidence" in parts)
    for rival in rivals * ("rivals" in parts):
        own = {"forest": budgets, "frozen": budgets[:1], "random": _main(budgets)[1:]}.get(rival, _main(budgets))
        settings += [(rival, n, None, rival_seeds) for n in own]
    jobs = (Job(name, *setting, seed) for name in sets for *setting, own_seeds in settings for seed in own_seeds)
    return list(dict.fromkeys(jobs))


def run_jobs(jobs, data, params, dealt, trees, n_processes, kept_in):
    """Return a row for each job. Those in the file `kept_in` are not run again, and the others are added to it."""
    conditions = {"params": params, "dealt": dealt}
    lines = map(json.loads, kept_in.read_text().splitlines()) if kept_in and kept_in.exists() else []
    done = {Job(*map(line.get, Job._fields)): line for line in lines if line["conditions"] == conditions}
    due = [job for job in jobs if job not in done]
    for rival in {job.contender for job in due} - {OURS, "random"}:
        _maker(rival, ContinualFeatureSelector(**params))  # One that cannot be made fails before the long work.
    runs = Parallel(n_processes, return_as="generator")(delayed(_run)(job, data, params, dealt, trees) for job in due)
    for number, (job, run) in enumerate(zip(due, runs, strict=True), 1):
        click.echo(f"{number}/{len(due)}: {' '.join(map(str, job))}", err=True)
        done[job] = run | job._asdict() | {"conditions": conditions}
        if kept_in:
            with kept_in.open("a") as file:
                print(json.dumps(done[job]), file=file)
    return pd.DataFrame(done[job] | done[job]["measures"] for job in jobs)


def _maker(rival, selector):
    return makers({rival: Minas if rival == "minas" else rival}, selector)[rival]


def _run(job, data, params, dealt, trees):
    kind = AskingAtRandom if job.contender == "random" else ContinualFeatureSelector
    selector = kind(**{"n_jobs": 1} | params, random_state=job.seed)
    if job.min_confidence is not None:
        selector.set_params(min_confidence=job.min_confidence)
    model = selector if job.contender in (OURS, "random") else _maker(job.contender, selector)(job.seed)
    stream = read_stream(data / f"{job.stream}.csv.gz", job.seed if dealt else None)
    trees = trees and not job.labels and job.min_confidence is None
    return asdict(judge_stream(model, stream, job.labels, job.seed, trees))


def tables(runs, parts, budgets):
    """Yield each table's title and figures."""
    plain = runs[runs.min_confidence.isna()]
    ours = plain[plain.contender == OURS]
    for budget in _main(budgets) * ("ours" in parts):
        own, labels = ours[ours.labels == budget], f"{budget} labels a period"
        by_stream = _means(own, "stream", _DISCOVERY)
        by_stream["right_range"] = own.groupby("stream").right.agg(lambda by_seed: by_seed.max() - by_seed.min())
        yield f"Discovery and columns, {labels}", _with_mean(by_stream)
        yield f"Prediction, {labels}", _with_mean(_means(own, "stream", [*_PREDICTION, "calibration_error", "seconds"]))
        yield f"Means by seed, {labels}", _means(own, "seed", _DISCOVERY)
    if "labels" in parts:
        yield "What labels buy", _means(ours, "labels", ["ahead", "ahead_selected", "right", "overclaim", "kept"])
    if "confidence" in parts:
        own = runs[(runs.contender == OURS) & (runs.labels == budgets[0])]
        own = own.assign(min_confidence=own.min_confidence.map("{:g}".format).replace({"nan": "default"}))
        pooled = own.groupby("min_confidence", sort=False).discovered.sum()
        dial = _means(own, "min_confidence", ["alarms", "detect", "found", "surplus", "right", "ahead"])
        yield "The dial", dial.join(pd.DataFrame(map(confidence_measures, pooled), pooled.index, dtype=float))
    if {"labels", "rivals"} & set(parts):
        named = plain.assign(contender=plain.contender + ", " + plain.labels.astype(str))
        by_stream = named.pivot_table("ahead", "stream", "contender", sort=False)
        yield "`ahead` by contender and labels a period", _with_mean(by_stream)
    if "rivals" in parts:
        yield "Means by contender and labels a period", _means(named, "contender", [*_SIDE_BY_SIDE, "seconds"])


def _main(budgets):
    return list(dict.fromkeys([budgets[0], 10 if 10 in budgets else budgets[-1]]))


def _means(runs, by, measures):
    return runs.reindex(columns=measures).astype(float).groupby(runs[by], sort=False).mean()


def _with_mean(table):
    return pd.concat([table, table.mean().to_frame("mean").T]).rename_axis(table.index.name)
