"""The first pass: a batch of any size becomes a bounded sample and a digest, however it was cut into chunks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Array, Floats, Integers, Mask
from everselect.io.batches.digest import Hashes
from everselect.io.batches.identify import Identifier
from everselect.io.batches.reading import NO_LABEL, Chunk, read_keys, read_resting, read_values, rows_with_ids
from everselect.knowledge.classes import Name, check_class_count
from everselect.knowledge.limits import MAX_CATEGORIES
from everselect.knowledge.rows import Rows, rank_in_group
from everselect.knowledge.schema import Schema
from everselect.methods.protocol import Verdict

# Rows are sampled per label and per band of novelty, so that a few new rows survive among a million known ones.
_BANDS = np.array([1, 1.1, 1.2, 1.4, 1.7, 2, 3, 5, 10])
# Far rows are also sampled per nearest ball, so that a rare new class survives beside a common one.
_FAR, _SIDES = 3, 100
_STRATA_PER_LABEL = (len(_BANDS) + 1) * (_SIDES + 1)
_LEAST_SIZE = 4000
_LEAST_PER_STRATUM = 30


class Sampled(NamedTuple):
    """The rows that a summary holds, in the batch's order."""

    positions: Integers
    priorities: Floats
    strata: Integers
    values: Floats
    balls: Integers
    novelty: Floats
    groups: Floats
    ids: Array
    weights: Floats
    resting: Array

    def take(self, which: Array | slice) -> Sampled:
        return Sampled._make(part[which] for part in self)


@dataclass(frozen=True)
class Summary:
    """A sample of a batch, the size of each stratum, and the texts behind the codes of categories and labels.

    A column in `overflowing` has more categories than the limit, and `texts` holds those of the sample only.
    `hashes` are of all rows, and `resent` has the values of the rows whose ids are stored already.
    """

    rows: Sampled
    counts: Counter[int]
    texts: dict[int, dict[float, str]]
    overflowing: frozenset[int]
    names: dict[int, Name]
    hashes: Hashes
    resent: dict[str, Floats] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return self.counts.total()

    @property
    def label_codes(self) -> Integers:
        return self.rows.strata // _STRATA_PER_LABEL

    @property
    def weights(self) -> Floats:
        """How many rows of the batch each sampled row stands for."""
        strata, indices, sampled = np.unique(self.rows.strata, return_inverse=True, return_counts=True)
        return np.take(np.array([self.counts[int(stratum)] for stratum in strata]) / sampled, indices)

    def without(self, which: Mask) -> Summary:
        """Take out rows, and the labels that no other row has."""
        if not which.any():
            return self
        counts = self.counts - Counter(self.rows.strata[which].tolist())
        names = {code: name for code, name in self.names.items() if code in self.label_codes[~which]}
        return replace(self, rows=self.rows.take(~which), counts=counts, names=names)

    def as_rows(self, schema: Schema, period: int) -> Rows:
        own = self.rows
        rows = Rows.of(own.values, np.full(len(own.values), period), own.priorities)
        rows = rows._replace(positions=own.positions, groups=own.groups, ids=own.ids, weights=own.weights)
        return rows._replace(resting=own.resting, unmeasured=rows.unmeasured | schema.unread)


def priorities(seed: int, period: int, positions: Integers) -> Floats:
    """Hash each position to [0, 1) with SplitMix64. Hashing the content would take all copies of a row or none."""
    start = np.random.SeedSequence([seed, period]).generate_state(1, np.uint64)
    z = positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(((z ^ (z >> np.uint64(31))) >> np.uint64(11)).astype(np.float64) / 2.0**53)


@dataclass(frozen=True)
class Summariser:
    """Summarises chunks and merges their summaries. `identifier` is None at the first fit, where there are no balls."""

    schema: Schema
    identifier: Identifier | None
    seed: int
    period: int
    sample_size: int | None
    stored_ids: frozenset[str] = frozenset()

    def __call__(self, chunk: Chunk) -> tuple[Summary, Verdict]:
        """Return the chunk's summary, and the verdict on each of its rows."""
        n = chunk.frame.n_rows
        values, texts = read_values(self.schema, chunk.frame)
        verdict = self.identifier.identify(values) if self.identifier else Verdict(np.zeros(n, np.int32), np.zeros(n))
        codes, names = chunk.labels or (np.full(n, NO_LABEL), {})
        sides = np.where(verdict.novelty > _FAR, 1 + verdict.balls % _SIDES, 0)
        strata = codes * _STRATA_PER_LABEL + np.searchsorted(_BANDS, verdict.novelty) * (_SIDES + 1) + sides
        positions = np.arange(chunk.start, chunk.start + n)
        unread = np.broadcast_to(np.nan, n)  # Keys and resting cells are read only for the rows that stay.
        weights = np.broadcast_to(1.0, n) if chunk.weights is None else chunk.weights
        drawn = priorities(self.seed, self.period, positions)
        rows = Sampled(positions, drawn, strata, values, *verdict, unread, unread, weights, unread).take(chunk.counted)
        if len(rows.positions) < n:  # What only rows of weight zero have is not seen.
            names = {code: names[code] for code in dict.fromkeys(codes[chunk.counted].tolist()) if code in names}
            texts = _texts_of(rows.values, texts, texts)
        counts = Counter(dict(zip(*(p.tolist() for p in np.unique(rows.strata, return_counts=True)), strict=True)))
        places = rows_with_ids(self.schema, chunk.frame, rows.positions - chunk.start, self.stored_ids)
        resent = {id: values[row].copy() for id, row in places.items()}
        hashes = Hashes.of(rows.values[:, : self.schema.n_first], rows.strata // _STRATA_PER_LABEL)
        summary = self._thinned(Summary(rows, counts, texts, frozenset(), names, hashes, resent))
        staying = self.schema, chunk.frame, summary.rows.positions - chunk.start
        (groups, ids), resting = read_keys(*staying), read_resting(*staying)
        return replace(summary, rows=summary.rows._replace(groups=groups, ids=ids, resting=resting)), verdict

    def fold(self, summaries: Iterable[Summary]) -> Summary:
        """Merge summaries as they come. Small ones wait for each other, since each merge copies all held rows."""
        held: list[Summary] = []
        for summary in summaries:
            held.append(summary)
            if sum(len(later.rows.positions) for later in held[1:]) >= len(held[0].rows.positions):
                held = [self.merge(held)]
        return self.merge(held)

    def merge(self, summaries: Sequence[Summary]) -> Summary:
        """Merge the summaries of consecutive parts of a batch, in order."""
        if len(summaries) == 1:
            return summaries[0]
        texts: dict[int, dict[float, str]] = {}
        names: dict[int, Name] = {}
        for summary in summaries:
            names = summary.names | names
            for j, spelled in summary.texts.items():
                texts.setdefault(j, {}).update(spelled)
        check_class_count(len(names) - 1)
        rows = Sampled(*(np.concatenate(parts) for parts in zip(*(s.rows for s in summaries), strict=True)))
        overflowing = frozenset().union(*(summary.overflowing for summary in summaries))
        counts = sum((summary.counts for summary in summaries), Counter[int]())
        hashes = reduce(Hashes.plus, (summary.hashes for summary in summaries))
        resent = {id: values for summary in summaries for id, values in summary.resent.items()}
        return self._thinned(Summary(rows, counts, texts, overflowing, names, hashes, resent))

    def _thinned(self, summary: Summary) -> Summary:
        rows = summary.rows.take(self._retained(summary))
        overflowing = summary.overflowing | {j for j, texts in summary.texts.items() if len(texts) > MAX_CATEGORIES}
        texts = summary.texts | _texts_of(rows.values, summary.texts, overflowing)
        return replace(summary, rows=rows, texts=texts, overflowing=overflowing)

    def _retained(self, summary: Summary) -> Integers:
        """Keep the lowest priorities overall and in each stratum. Both limits only tighten as chunks are merged."""
        priorities, strata = summary.rows.priorities, summary.rows.strata
        size, n_far = max(self.sample_size or 0, _LEAST_SIZE), sum(key % (_SIDES + 1) > 0 for key in summary.counts)
        n_strata = max(1, len(summary.counts) - n_far)
        if self.identifier:
            overall, each = size // 2, min(size // 20, size // n_strata)
        else:
            overall, each = size, 2 * size // n_strata
        if self.sample_size is None or len(priorities) <= overall:
            return np.arange(len(priorities))
        each = max(each, _LEAST_PER_STRATUM)
        limits = np.where(strata % (_SIDES + 1) > 0, np.clip(size // 2 // max(n_far, 1), 5, each), each)
        kept = priorities <= np.partition(priorities, overall - 1)[overall - 1]
        # Strata that are full already need no sorting, and they hold nearly all rows.
        distinct, firsts, counts = np.unique(strata[kept], return_index=True, return_counts=True)
        short = np.flatnonzero(~np.isin(strata, distinct[counts >= limits[kept][firsts]]))
        kept[short] |= rank_in_group(strata[short], priorities[short]) < limits[short]
        return np.flatnonzero(kept)


def _texts_of(
    values: Floats, texts: dict[int, dict[float, str]], columns: Iterable[int]
) -> dict[int, dict[float, str]]:
    """Keep, for these columns, the texts of the categories that occur in the values."""
    return {j: {code: texts[j][code] for code in values[:, j].tolist() if code in texts[j]} for j in columns}
