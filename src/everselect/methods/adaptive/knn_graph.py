"""Who the neighbours of the batch's rows are: known rows, or other rows of the batch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import neighbors, other_neighbors
from everselect.methods.adaptive.covering import complete, identify, warp_of
from everselect.methods.adaptive.directions import sharpen
from everselect.methods.adaptive.metric import fit_metric, plain_metric
from everselect.methods.adaptive.runs import come_in_runs, later_half
from everselect.methods.adaptive.spread import Spread, measure_spread
from everselect.methods.adaptive.statistics import distinct, extent, fill_gaps
from everselect.methods.protocol import Context, Cover, Members

MOST_NEIGHBORS = 15
_TINY = 1e-6


@dataclass(frozen=True)
class Neighborhood:
    """The distinct rows of the sample and of the batch in one metric, and the batch rows' weighted neighbours.

    A row's weights sum to 1 over `to_known` and `to_batch` together.
    """

    known: Floats
    known_labels: Integers
    known_ages: Integers
    later: Mask  # Per known row, whether it is in the later half of its class.
    in_runs: bool
    groups: Integers
    batch: Floats
    idle: Mask  # Per axis, whether it told nothing of the known classes or of the batch.
    copy_of: Integers  # For each row as it was given, its distinct row.
    copies: Integers
    weights: Floats  # How many rows of the stream one copy stands for.
    ages: Integers  # In periods; above 0 for pending rows.
    novelty: Floats
    unusual: Mask  # Farther from the balls than nine in ten known rows.
    hosts: Integers  # The known class that each batch row would join.
    nearest_known: Integers
    seen: Mask  # Whether the row is a copy of a known one.
    to_known: csr_array
    to_batch: csr_array
    standardized: tuple[Floats, Floats]  # The known rows and the batch's again, in the plain metric.
    discovered: Mask  # Per class id, whether no row has a label that a person gave.
    spread: Spread
    batch_sizes: Floats  # By age, as far as the rows at hand tell.

    @cached_property
    def n_known(self) -> Integers:
        """The number of known rows per class id."""
        return np.bincount(self.known_labels)

    @cached_property
    def fair(self) -> Floats:
        """How much each batch row counts as a fair draw. Pending rows, and odd ones that were oversampled, are none."""
        return np.asarray((self.ages == 0) * self.weights / self.weights.max())

    @cached_property
    def known_share(self) -> Floats:
        """The part of each batch row's neighbours that are known rows."""
        return np.asarray(self.to_known.sum(axis=1))


def knn_graph(batch: Members, known: Members, cover: Cover, context: Context) -> Neighborhood:
    old, new = distinct(known.points), distinct(batch.points)
    labels = known.labels[old.firsts]
    sample, rows = fill_gaps(known.points[old.firsts], labels), batch.points[new.firsts]
    novelty = identify(rows, cover).novelty
    warp = warp_of(cover)
    sample, rows = warp(sample), warp(rows)
    weights = np.bincount(new.copy_of, batch.weights) / new.counts
    incomplete = np.flatnonzero(np.isnan(rows.sum(axis=1)))
    filled = fill_gaps(np.concatenate([sample, rows]))[len(sample) :] if len(incomplete) else rows
    limits = extent(sample)
    metric = fit_metric(sample, labels, limits, context, filled, weights)
    plain = plain_metric(sample, labels, limits, metric)
    standardized = plain(sample), plain(rows)
    sample, rows = metric(sample), metric(rows)
    if len(incomplete):
        donors = np.concatenate([sample, np.delete(rows, incomplete, axis=0)])  # A new class's are in the batch.
        rows[incomplete] = complete(rows[incomplete], donors)
        donors = np.concatenate([standardized[0], np.delete(standardized[1], incomplete, axis=0)])
        standardized[1][incomplete] = complete(standardized[1][incomplete], donors)
    sample, rows = sharpen(sample, labels, rows)

    k = int(np.clip(1.5 * np.sqrt(len(rows)), 6, MOST_NEIGHBORS))
    known_rows, known_distances = neighbors(rows, sample, k)
    batch_rows, batch_distances = other_neighbors(rows, k)
    closeness = weigh_neighbors(np.hstack([known_distances, batch_distances]), k)
    to_known, to_batch = np.hsplit(closeness, [known_rows.shape[1]])

    votes = ((known_distances[:, :1] + _TINY) / (known_distances + _TINY)) ** 8 / np.arange(1, known_rows.shape[1] + 1)
    hosts = sparse_rows(votes, labels[known_rows], int(labels.max()) + 1).toarray().argmax(axis=1)
    ages = context.period - batch.periods[new.firsts]
    sizes = np.full(ages.max() + 1, batch.weights[batch.periods == context.period].sum())
    np.maximum.at(sizes, ages, batch.positions[new.firsts] + 1)
    spread = measure_spread(standardized[0], labels)
    hosts = spread.rehosted(standardized[1], hosts)
    usual = (ages == 0) & (novelty <= 1)
    in_runs = bool(cover.state.get("in_runs", False)) or come_in_runs(rows[usual], hosts[usual], ages[usual])
    return Neighborhood(
        sample,
        labels,
        context.period - known.periods[old.firsts],
        later_half(labels, known.groups[old.firsts]),
        in_runs,
        batch.groups[new.firsts],
        rows,
        metric.inside < metric.outside / 2,
        new.copy_of,
        new.counts,
        weights,
        ages,
        novelty,
        novelty > cover.state["unusual"],
        hosts,
        known_rows[:, :3],
        known_distances[:, 0] < 1e-4,
        sparse_rows(to_known, known_rows, len(sample)),
        sparse_rows(to_batch, batch_rows, len(rows)),
        standardized,
        np.bincount(labels, known.given[old.firsts]) == 0,
        spread,
        sizes,
    )


def weigh_neighbors(distances: Floats, k: int) -> Floats:
    """Weigh each row's `k` nearest neighbours, to a sum of 1. Past the third, weights fall fast, so that a class of a
    few rows is not tied to whatever comes next."""
    ordered = np.sort(distances, axis=1)[:, :k]
    third, last = ordered[:, :3][:, -1:], ordered[:, -1:]
    weights = np.minimum(1, (third + _TINY) / (distances + _TINY)) ** 6 * (distances <= last)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def sparse_rows(values: Floats, columns: Integers, n_columns: int) -> csr_array:
    """Return the matrix whose row i has `values[i]` at `columns[i]`."""
    present = values > 0
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
    return csr_array((values[present], columns[present], starts), (len(values), n_columns))
