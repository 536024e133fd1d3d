"""How the cost grows with the number of periods, rows and columns."""

import io
import tempfile
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import N_KNOWN, Figure, blobs, fitted, peak_bytes, period_seconds, seconds, take_turns
from everselect import ContinualFeatureSelector
from everselect.knowledge.archive.contents import Archive, describe
from everselect.knowledge.archive.disk import pack


def steady(_):
    """Periods of 1,000 rows of the known classes. Both periods get the same batch."""
    selector, before = fitted(n_rows=1000), {}
    for period in range(1, 200):
        selector.partial_fit(blobs(1000, n_classes=N_KNOWN, seed=1 + period)[0])
        if period + 1 in (20, 200):
            before[period + 1] = deepcopy(selector)
    batch = blobs(1000, n_classes=N_KNOWN)[0]
    early, late = take_turns(21, *(partial(period_seconds, state, batch) for state in before.values()))
    yield Figure("period 200 over period 20, time", late / early, f"{1e3 * late:.0f} ms, {1e3 * early:.0f} ms", 1.2)
    period_200 = late
    early, late = (_bytes_without_records(state.partial_fit(batch)) for state in before.values())
    detail = f"{late / 1e6:.2f} MB, {early / 1e6:.2f} MB; it ends with {len(selector.classes_)} of {N_KNOWN} classes"
    yield Figure("period 200 over period 20, file size", late / early, detail, at_most=1.2)
    with tempfile.TemporaryDirectory() as folder:
        (saving,) = take_turns(7, partial(seconds, before[200].save, Path(folder) / "plant.kb"))
    yield Figure("`save` over period 200", saving / period_200, f"{1e3 * saving:.0f} ms, with ten earlier states")


def tenfold(_):
    """A period that finds three classes, from a batch that is seen whole and from one that is sampled."""
    for n_rows in (2000, 100_000):
        shapes = (n_rows, 48), (10 * n_rows, 48), (n_rows, 480)
        cases = [(fitted(n_columns), blobs(rows, n_columns)[0]) for rows, n_columns in shapes]
        times = take_turns(3, *(partial(period_seconds, *case) for case in cases))
        peaks = [peak_bytes(selector.partial_fit, batch) / 1e6 for selector, batch in cases]
        for i, grown in ((1, "rows"), (2, "columns")):
            work = f"ten times the {grown} of {n_rows:,} x 48"
            yield Figure(f"{work}, time", times[i] / times[0], f"{times[i]:.2f} s, {times[0]:.2f} s", at_most=11)
            yield Figure(f"{work}, memory", peaks[i] / peaks[0], f"{peaks[i]:.0f} MB, {peaks[0]:.0f} MB", at_most=11)


def text(_):
    """A fit on 4,000 rows and a period of 1,000. Of 100 columns, two tell four classes apart."""
    rng = np.random.default_rng(0)
    y, numbers, levels = rng.integers(4, size=5000), rng.normal(size=(5000, 100)), rng.integers(50, size=(5000, 100))
    for column, side in ((3, y % 2), (7, y // 2)):
        numbers[:, column] += 6 * side
        levels[:, column] = 25 * side + levels[:, column] // 2

    def learn(table):
        ContinualFeatureSelector().fit(table[:4000], y[:4000]).partial_fit(table[4000:])

    tables = pd.DataFrame(np.char.add("v", levels.astype(str))), pd.DataFrame(numbers)
    of_text, of_numbers = take_turns(5, *(partial(seconds, learn, table) for table in tables))
    detail = f"{of_text:.2f} s, {of_numbers:.2f} s"
    yield Figure("text columns of 50 levels over number columns", of_text / of_numbers, detail, at_most=3)


def teaching(_):
    """Ten questions after a period that found three classes, and their answers."""
    before, (batch, truth) = fitted(), blobs(2000)
    after = deepcopy(before).partial_fit(batch)
    answers = {query.row: int(truth[query.position]) for query in after.suggest(10) if query.period == 1}
    period, *edits = take_turns(
        5,
        partial(period_seconds, before, batch),
        lambda: seconds(deepcopy(after).suggest, 10),
        lambda: seconds(deepcopy(after).label, answers),
    )
    for work, took in zip(("suggest", "label"), edits, strict=True):
        yield Figure(f"`{work}` over a period", took / period, f"{took:.2f} s, {period:.2f} s", at_most=1)


def edits(_):
    """On 4,000 rows of 2,000 columns. The label is for a row of a stored class, and starts a class of its own."""
    X, y = blobs(4000, 2000, N_KNOWN)
    selector, partner = ContinualFeatureSelector().fit(X, y), fitted(2000, 4000)
    with tempfile.TemporaryDirectory() as folder:
        summary = Path(folder) / "summary.csv"
        timers = {
            "`share`": lambda: seconds(deepcopy(selector).share, summary),
            "`absorb`, as a start": lambda: seconds(ContinualFeatureSelector().absorb, summary),
            "`absorb`, into a fitted selector": lambda: seconds(deepcopy(partner).absorb, summary),
            "`to_onnx`": lambda: seconds(deepcopy(selector).to_onnx, Path(folder) / "model.onnx"),
            "a `label` that moves rows": lambda: seconds(deepcopy(selector).label, X[:1], [N_KNOWN]),
        }
        fit, *times = take_turns(3, partial(seconds, ContinualFeatureSelector().fit, X, y), *timers.values())
    for work, took in zip(timers, times, strict=True):
        yield Figure(f"{work} over a fit", took / fit, f"{took:.2f} s, {fit:.2f} s", at_most=0.5)


def _bytes_without_records(selector):
    kb = selector.knowledge_
    earlier = tuple(state._replace(kb=replace(state.kb, records=())) for state in kb.earlier)
    bare, file = replace(kb, records=(), log=(), earlier=earlier), io.BytesIO()
    pack(file, *describe(Archive(bare, {})))
    return len(file.getvalue())
