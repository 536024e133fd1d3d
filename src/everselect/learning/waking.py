"""Which columns of a very wide table are awake. Only those are in the schema, so the others cost no step anything.

The first fit wakes the columns in which a class stands out, and then the most variable. A period wakes those in which
its batch stands out from the stored rows. A column wakes with its values in all stored rows, and stays awake.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from everselect.geometry.arrays import Array, Floats, Integers
from everselect.io.batches.reading import NO_LABEL, Labels
from everselect.io.batches.sources import Batch
from everselect.io.batches.summary import Summariser
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.resting import LACKING, cells_at, unpack
from everselect.knowledge.schema import Column, ColumnKey, Schema
from everselect.learning.context import Period

MOST_WITHOUT_REST = 10_000
_FIRST_AWAKE, _FIRST_MARKERS = 2_000, 1_500
_LEAST_WOKEN = 50  # A period may wake an eighth of what is left up to `_AIM`, or else this many.
_AIM = 5_000
_FALSE_SHARE = 0.1
_SHUFFLES = 9  # With these, a single column that beats them all just meets `_FALSE_SHARE`.
_LARGEST = 1e70  # Sums of fourth powers must stay finite.


def first_awake(period: Period, draft: Schema, batch: Batch, named: Iterable[ColumnKey]) -> Schema:
    """Let most number columns of a very wide first table rest, but none that the user `named`. It costs a pass."""
    may_rest = {j for j, column in enumerate(draft.columns) if column.kind == "blank" and not column.verbatim}
    may_rest -= set(map(draft.position, named))
    if len(may_rest) <= MOST_WITHOUT_REST:
        return draft

    def with_resting(places: Collection[int]) -> Schema:
        awake = tuple(column for j, column in enumerate(draft.columns) if j not in places)
        return Schema(awake, draft.named, tuple(draft.names), len(awake))

    summary = batch.summarise(Summariser(with_resting(may_rest), None, period.seed, 0, period.settings.sample_size))
    labelled, places = summary.label_codes != NO_LABEL, np.array(sorted(may_rest))
    if not labelled.any():
        return with_resting(may_rest)
    cells = _as_matrix(summary.rows.resting[labelled], len(draft.columns))
    groups = np.unique(summary.label_codes[labelled], return_inverse=True)[1]
    markers = _standing_out(cells, groups, range(groups.max() + 1), places, _FIRST_MARKERS, period.seed)
    by_variance = places[np.argsort(-_moments(cells)[1][places], kind="stable")].tolist()
    return with_resting(may_rest.difference(list(dict.fromkeys(markers + by_variance))[:_FIRST_AWAKE]))


def woken_by_batch(period: Period, kb: KnowledgeBase, packed: Array, given: Labels) -> KnowledgeBase:
    """Wake the columns in which a batch's sampled rows stand out, or those of a label that is new."""
    if not kb.schema.resting or packed[0] is None:
        return kb
    width, stored = len(kb.schema.table), [row for row in kb.sample.resting if row is not None]
    if not stored:
        return kb
    places = np.array(list(kb.schema.resting.values()))
    places = places[cells_at(packed[:1], width, places.tolist())[0] != LACKING]
    own = np.unique(np.where(given.new_to(kb.classes), given.codes, NO_LABEL), return_inverse=True)[1]
    cells, groups = _as_matrix([*stored, *packed], width), np.append(np.zeros(len(stored), np.int64), own + 1)
    most = max(_LEAST_WOKEN, (_AIM - len(kb.schema.columns)) // 8)
    found = _standing_out(cells, groups, range(1, groups.max() + 1), places, most, period.seed)
    return woken(period, kb, [kb.schema.table[place] for place in found])


def woken(period: Period, kb: KnowledgeBase, keys: Iterable[ColumnKey]) -> KnowledgeBase:
    """Wake those of these columns that rest."""
    schema = kb.schema
    places = sorted({place for key in keys if (place := schema.resting_place(key)) is not None})
    if not places:
        return kb
    first, stored = len(schema.columns), kb.stored
    cells = cells_at(stored.resting, len(schema.table), places)
    lacking = cells == LACKING
    cells[lacking] = np.nan
    columns = [Column(schema.table[place], "blank") for place in places]
    # Cells that were never measured are no gaps, so the scale is taken with a measured value in their place.
    filled = np.where(lacking, cells[lacking.argmin(axis=0), np.arange(len(places))], cells)[: kb.sample.n_rows]
    among = np.flatnonzero(~lacking[: kb.sample.n_rows].all(axis=0)).tolist()
    columns = list(Schema(tuple(columns), schema.named).extended(filled, {}, among).columns)
    stored = stored.with_columns(first + len(places))
    stored.values[:, first:], stored.unmeasured[:, first:] = cells, lacking
    return period.cover(replace(kb, schema=replace(schema, columns=(*schema.columns, *columns))).with_stored(stored))


def _as_matrix(packed: Collection[bytes], width: int) -> csr_array:
    """Unpack rows, with a column's mean where its value is missing."""
    places, values = [], []
    for is_set, own in (unpack(row, width) for row in packed):
        places.append(np.flatnonzero(is_set))
        values.append(own)
    starts = np.cumsum([0, *map(len, values)])
    cells = csr_array((np.concatenate(values), np.concatenate(places), starts), (len(packed), width))
    missing = ~np.isfinite(cells.data)
    np.clip(cells.data, -_LARGEST, _LARGEST, out=cells.data)
    if missing.any():
        cells.data[missing], gaps = 0, cells.indices[missing]
        cells.data[missing] = (cells.sum(axis=0) / np.maximum(len(packed) - np.bincount(gaps, None, width), 1))[gaps]
    return cells


def _squares(cells: csr_array) -> csr_array:
    return csr_array((cells.data**2, cells.indices, cells.indptr), cells.shape)


def _moments(cells: csr_array) -> tuple[Floats, Floats]:
    """Return each column's mean and variance."""
    shares = np.full(cells.shape[0], 1 / cells.shape[0])
    means = shares @ cells
    return means, np.maximum(shares @ _squares(cells) - means**2, 0)


def _standing_out(
    cells: csr_array, groups: Integers, tested: range, places: Integers, most: int, seed: int
) -> list[int]:
    """Return up to `most` of the `places` in which a tested group differs from all other rows, by turns of groups.

    Shuffling the groups shows what chance gives. Of the columns that are taken for a group, `_FALSE_SHARE` are
    expected to be there by chance.
    """
    rng = np.random.default_rng(seed)
    real, *shuffled = _contrasts(
        cells, [groups, *(rng.permutation(groups) for _ in range(_SHUFFLES))], tested, places, most
    )
    taken = []
    for group, (columns, scores) in enumerate(zip(*real, strict=True)):
        by_chance = np.sort(np.concatenate([others[group] for _, others in shuffled]))
        n_false = (1 + len(by_chance) - np.searchsorted(by_chance, scores)) / (1 + _SHUFFLES)
        passing = np.flatnonzero(n_false <= _FALSE_SHARE * np.arange(1, len(scores) + 1))
        taken += list(enumerate(columns[: passing.max(initial=-1) + 1].tolist()))
    return list(dict.fromkeys(place for _, place in sorted(taken)))[:most]


def _contrasts(
    cells: csr_array, groupings: list[Integers], tested: range, places: Integers, most: int
) -> Iterator[tuple[Integers, Floats]]:
    """Yield, for each way to group the rows, each tested group's `most` best places and their scores, the best first.

    A score is the distance of the group's mean from that of all rows in standard errors, or that of its mean square if
    that is more: a few rows with large values show better there.
    """
    powers = [(power, *_moments(power)) for power in (cells, _squares(cells))]
    for groups in groupings:
        members = csr_array(groups == np.array(tested)[:, None])
        sizes, scores = members.sum(axis=1)[:, None], np.zeros((len(tested), len(places)))
        for power, means, variances in powers:
            errors = np.sqrt(sizes * (1 - sizes / len(groups)) * variances[places])
            gaps = np.abs((members @ power).toarray()[:, places] - sizes * means[places])
            scores = np.maximum(scores, gaps / np.where(errors > 0, errors, np.inf))
        best = np.argsort(-scores, axis=1, kind="stable")[:, :most]
        yield places[best], np.take_along_axis(scores, best, axis=1)
