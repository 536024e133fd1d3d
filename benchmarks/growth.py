"""How the cost grows with the number of periods, rows and columns."""

import io
from copy import deepcopy
from dataclasses import replace
from functools import partial

from benchmarks.measuring import N_KNOWN, Figure, blobs, fitted, peak_bytes, period_seconds, take_turns
from everselect.archive.container import pack
from everselect.archive.contents import Archive, describe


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
    early, late = (_bytes_without_records(state.partial_fit(batch)) for state in before.values())
    detail = f"{late / 1e6:.2f} MB, {early / 1e6:.2f} MB; it ends with {len(selector.classes_)} of {N_KNOWN} classes"
    yield Figure("period 200 over period 20, file size", late / early, detail, at_most=1.2)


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


def _bytes_without_records(selector):
    kb = selector.knowledge_
    earlier = tuple(state._replace(kb=replace(state.kb, records=())) for state in kb.earlier)
    bare, file = replace(kb, records=(), log=(), earlier=earlier), io.BytesIO()
    pack(file, *describe(Archive(bare, {})))
    return len(file.getvalue())
