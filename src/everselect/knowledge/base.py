"""The knowledge base: everything that one period hands to the next."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from everselect.geometry.arrays import Array, Floats, Integers
from everselect.geometry.balls import Balls, Cover
from everselect.knowledge.classes import UNKNOWN, Classes
from everselect.knowledge.findings import Finding
from everselect.knowledge.hindsight import Hindsight
from everselect.knowledge.outlines import Outline
from everselect.knowledge.records import Absorbed, Disputed, Feature, PeriodRecord, Ranking, Step
from everselect.knowledge.rows import RowChanges, Rows
from everselect.knowledge.schema import Schema
from everselect.knowledge.values import Caching


@dataclass(frozen=True)
class KnowledgeBase(Caching):
    """The KB = {G, S} of Eq. (9), as `cover` and `features`, with what it takes to carry on without the history.

    It is never changed in place: a period or an edit returns a new one.
    """

    schema: Schema
    classes: Classes
    cover: Cover
    features: tuple[Feature, ...]  # The selected columns, in order of selection.
    sample: Rows  # The stored members of the classes.
    pool: Rows  # The rows that wait for a class.
    seed: int
    records: tuple[PeriodRecord, ...] = ()  # As each period wrote its own. `history` has them in today's names.
    log: tuple[Step, ...] = ()
    earlier: tuple[EarlierState, ...] = ()  # What `undo` can return to, the latest first.
    disputed: tuple[Disputed, ...] = ()
    rejected: tuple[Outline, ...] = ()
    skipped: tuple[str, ...] = ()  # The addresses of stored rows that came back without a label.
    absorbed: tuple[Absorbed, ...] = ()
    ranking: Ranking | None = None  # What the search found, until it is out of date.

    @classmethod
    def empty(cls, schema: Schema, classes: Classes, features: tuple[Feature, ...], seed: int) -> KnowledgeBase:
        """Return a knowledge base without rows or balls."""
        none = Rows.none(len(schema.columns))
        no_balls = Cover(Balls(none.values, none.priorities, none.labels, none.priorities))
        return cls(schema, classes, no_balls, features, none, none, seed)

    @property
    def selected(self) -> list[int]:
        """The ids of the selected columns, in the table's order."""
        return sorted(feature.column for feature in self.features)

    @property
    def selected_names(self) -> list[str]:
        return [self.schema.names[j] for j in self.schema.in_table_order(self.selected)]

    @property
    def stored(self) -> Rows:
        """The sample, then the pool."""
        return self.sample.join(self.pool)

    @property
    def stored_keys(self) -> Rows:
        """`stored` without the values, which take a while to copy."""
        return self.sample.with_columns(0).join(self.pool.with_columns(0))

    @property
    def stored_classes(self) -> Integers:
        """The class id of each of `stored`, and `UNKNOWN` for the pool."""
        return np.append(self.sample.labels, np.full(self.pool.n_rows, UNKNOWN))

    def with_stored(self, rows: Rows, n_sample: int | None = None) -> KnowledgeBase:
        """Put back what `stored` gave."""
        n_sample = self.sample.n_rows if n_sample is None else n_sample
        return replace(self, sample=rows.take(slice(n_sample)), pool=rows.take(slice(n_sample, None)))

    def with_fewer_classes(self, classes: Classes) -> KnowledgeBase:
        """Point the sample and the reasons at what is left after a merge or a rejection. The balls are then stale."""
        features = []
        for feature in self.features:
            pairs = (sorted(classes.successors[list(pair)].tolist()) for pair in feature.pairs)
            pairs_left = dict.fromkeys((a, b) for a, b in pairs if UNKNOWN != a != b)
            features.append(replace(feature, pairs=tuple(pairs_left)))
        sample = self.sample._replace(labels=classes.successors[self.sample.labels])
        return replace(self, classes=classes, sample=sample.take(sample.labels != UNKNOWN), features=tuple(features))

    @property
    def stores_all(self) -> bool:
        """Whether the sample has every row that the classes have received."""
        return bool(self.sample.n_rows >= self.classes.sizes().sum())

    def row_counts(self) -> Floats:
        """Return how many rows of the stream each of `stored` stands for, by what its period gave its class."""
        sample, counts = self.sample, np.ones(self.sample.n_rows)
        for period in [] if self.stores_all else np.unique(sample.periods).tolist():
            own = np.flatnonzero(sample.periods == period)
            gained = np.zeros(self.classes.next_id)
            for id, n in self.history[period].class_rows:
                gained[id] = n
            labels = sample.labels[own]
            counts[own] = np.maximum(gained[labels] / np.bincount(labels)[labels], 1)
        # Edits have moved rows since, and no class can give more than it has.
        counts *= np.minimum(self.classes.sizes()[sample.labels] / np.bincount(sample.labels, counts)[sample.labels], 1)
        return np.append(counts, np.ones(self.pool.n_rows))

    @cached_property
    def history(self) -> tuple[PeriodRecord, ...]:
        return tuple(map(self._hindsight.record, self.records))

    @cached_property
    def open_findings(self) -> list[tuple[Step, Finding]]:
        """The warnings that have not been dealt with, oldest first, each with the step that gave it.

        One without advice has no command that could answer it, so it lapses with the next update.
        """
        warnings = ((step, f) for step in self.log for f in self.findings_of(step) if not (f.news or f.settled))
        return [(step, finding) for step, finding in warnings if finding.advice or step.step >= self.last_update]

    def findings_of(self, step: Step) -> list[Finding]:
        """Return a step's findings in today's terms."""
        if step.kind != "edit":
            return self.history[step.period].findings
        return [self._hindsight.finding(finding, step.period, step.step) for finding in step.findings]

    @property
    def standing_findings(self) -> list[Finding]:
        """Those of the last update, and of the edits since."""
        return [finding for step, finding in self.open_findings if step.step >= self.last_update]

    @cached_property
    def last_update(self) -> int:
        """The step of the last period, or the first of the steps that it is joined to."""
        return self.first_joined(max(step.step for step in self.log if step.kind != "edit"))

    def first_joined(self, step: int) -> int:
        """Return the first of the steps that one `undo` takes back together with this one."""
        return next(own.step for own in self.log[step::-1] if not own.joined)

    @cached_property
    def _hindsight(self) -> Hindsight:
        reachable = [state.kb.step for state in self.earlier]
        return Hindsight(self.schema, self.classes, self.selected_names, self.records, self.log, reachable)

    @property
    def step(self) -> int:
        """The step that this state followed."""
        return len(self.log) - 1

    @cached_property
    def views(self) -> dict[tuple[Any, ...], Any]:
        """Room for what takes a while to work out from this state, such as its classifier."""
        return {}

    def noting(self, **changes: Any) -> KnowledgeBase:
        """Replace counts or records. The classifiers do not depend on those, so the next period need not train them."""
        kb = replace(self, **changes)
        kb.views.update({key: view for key, view in self.views.items() if key[0] == "classifier"})
        return kb

    @cached_property
    def read_only(self) -> KnowledgeBase:
        """The same, with arrays that refuse to be written to."""
        state = {name: _locked(array) for name, array in self.cover.state.items()}
        sample, pool = (Rows._make(map(_locked, rows)) for rows in (self.sample, self.pool))
        cover = Cover(Balls._make(map(_locked, self.cover.balls)), state)
        return replace(self, cover=cover, sample=sample, pool=pool)


class EarlierState(NamedTuple):
    """A knowledge base without its rows, and how to get those from the rows of the next later state."""

    kb: KnowledgeBase
    n_sample: int
    changes: RowChanges


def _locked(array: Array) -> Array:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
