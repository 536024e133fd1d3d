"""What the period loop asks of a method.

A method sees points, never the user's table. A number column is one axis, scaled so that its first range is
[0, 1]; later values may lie outside. A category column is several axes, with different categories 1 apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.balls import Cover
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.costs import Costs

__all__ = ["UNKNOWN", "Choice", "Context", "Costs", "Cover", "Members", "Method", "Verdict"]


@dataclass(frozen=True)
class Members:
    """Rows as a method sees them.

    Attributes
    ----------
    points : ndarray of shape (n_rows, n_axes), float64
    labels : ndarray of shape (n_rows,)
        Class ids, which count from 0 and may have holes, or `UNKNOWN`.
    weights : ndarray of shape (n_rows,)
        How many rows of the stream each one stands for.
    periods : ndarray of shape (n_rows,)
        The period in which each row arrived.
    fresh : ndarray of shape (n_rows,), bool
        In `cover`: the row joined its class in this period, and no ball of that class holds it yet.
    positions : ndarray of shape (n_rows,)
        Each row's place in its period's batch, or -1 where that is not known.
    groups : ndarray of shape (n_rows,)
        Rows that were recorded together share a code, which is large and the same in every period. -1 for none.
    given : ndarray of shape (n_rows,), bool
        A person gave the label.
    votes : ndarray of shape (n_rows, n_class_ids) or (n_rows, 0)
        In `discover`, for a method that `uses_classifier`: each batch row's probabilities, by class id.
    imputed : ndarray of shape (n_rows,), bool
        In `discover`: a known row was stored without some column, and has values drawn from rows like it there.
    """

    points: Floats
    labels: Integers
    weights: Floats
    periods: Integers
    fresh: Mask
    positions: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    groups: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    given: Mask = field(default_factory=lambda: np.empty(0, bool))
    votes: Floats = field(default_factory=lambda: np.empty((0, 0)))
    imputed: Mask = field(default_factory=lambda: np.empty(0, bool))

    def __post_init__(self) -> None:
        if len(self.votes) != len(self.labels):
            object.__setattr__(self, "votes", np.empty((len(self.labels), 0)))
        for name, default in (("positions", -1), ("groups", -1), ("given", False), ("imputed", False)):
            if len(getattr(self, name)) != len(self.labels):
                object.__setattr__(self, name, np.full(len(self.labels), default))

    def take(self, which: Integers | Mask) -> Members:
        """Return the rows at the places `which`, or that it marks."""
        return Members(*(getattr(self, part.name)[which] for part in fields(self)))


@dataclass(frozen=True)
class Context:
    """What every step of a period may need to know.

    Attributes
    ----------
    source : ndarray of shape (n_axes,)
        The user's column behind each axis. Columns that are not read have no axis.
    numeric : ndarray of shape (n_axes,), bool
        The axis holds a number column's values, and is not the flag of a category or of a missing value.
    period : int
        0 for the first fit.
    rng : numpy.random.Generator
        Seeded by the selector's seed and the period. Use no other source of randomness.
    tolerance : float
        The selector's dial between subset size and accuracy.
    selected : sequence of int
        The columns selected so far.
    alarm_rate : float
        The share of the rows of known classes that may be called unknown.
    min_class_size : int or None
        A new group that stands for fewer rows waits in the pool. The loop sees to that.
    costs : Costs
        What columns cost: `total(columns)`, and `extra(columns, paid)` on top of others.
    confidence : dict of int to float
        `discover` may fill in, for each of its new classes -2, -3, ..., the chance that it is truly new.
    """

    source: Integers
    numeric: Mask
    period: int
    rng: np.random.Generator
    tolerance: float
    selected: Sequence[int] = ()
    alarm_rate: float = 0.01
    min_class_size: int | None = None
    costs: Costs = field(default_factory=Costs)
    confidence: dict[int, float] = field(default_factory=dict)


class Verdict(NamedTuple):
    """Where rows lie among the balls.

    Attributes
    ----------
    balls : ndarray of shape (n_rows,)
        The index of the ball that suits each row best.
    novelty : ndarray of shape (n_rows,)
        On its own, a row is unknown if this exceeds 1.
    """

    balls: Integers
    novelty: Floats


class Choice(NamedTuple):
    """A column to add.

    Attributes
    ----------
    column : int
    gain : float, optional
        What it added, as a share of the rows.
    pairs : tuple of (int, int)
        The class ids that it separates, where the method knows.
    """

    column: int
    gain: float | None = None
    pairs: tuple[tuple[int, int], ...] = ()


@runtime_checkable
class Method(Protocol):
    """The four modules of the paper's framework. A method holds settings only: what it learns goes into the `Cover`.

    Four optional attributes, false unless set, change what the loop does. With `accepts_gaps`, a missing number
    arrives as NaN and not as the column's median. With `revises_verdicts`, `discover` may overrule `identify`, so
    all rows of a batch that was too large to be shown whole are placed again by the new cover, not only the unknown.
    With `uses_classifier`, the selector's trees choose among the known classes, and not a row's ball. With
    `uses_search`, `select` is not asked: the search behind the curve adds, swaps and prunes the columns.

    Other Parameters
    ----------------
    cover : Cover
        As the method's `cover` returned it.
    context : Context
        The period's settings, the meaning of the axes, and the source of randomness.
    members, known : Members
        The stored rows: a sample of every known class.
    """

    def cover(self, members: Members, previous: Cover | None, context: Context) -> Cover:
        """Cover the members with balls: Eq. (2)-(7).

        Centres may lie in a space of the method's own, with as many axes.

        Parameters
        ----------
        previous : Cover or None
            None at the first fit, after an edit, and when the axes have changed. Otherwise it is enough to add balls
            for `members.fresh`, Eq. (13).
        """

    def identify(self, points: Floats, cover: Cover) -> Verdict:
        """Place each of the `points`, on its own, among the balls: Eq. (10) and (11). Threads may call it at once."""

    def discover(self, batch: Members, known: Members, cover: Cover, context: Context) -> Integers:
        """Group the unknown rows into new classes.

        Return a label per row: a known class's id, `UNKNOWN` to leave it pending, or -2, -3, ... for new classes.

        Parameters
        ----------
        batch : Members
            A bounded sample of the period's rows, then the pending pool, labelled as `identify` placed them.
        """

    def select(
        self, members: Members, selected: Sequence[int], candidates: Sequence[int], context: Context
    ) -> Sequence[Choice]:
        """Return the candidate columns to add to the selected ones, the most needed first: Eq. (8) and (14).

        Called at the first fit, after an edit, and in periods that bring a class or labelled rows that no ball of
        their class holds. The subset is judged in the selected and the candidate columns alone, and no candidate is
        constant among the members.

        Parameters
        ----------
        selected, candidates : sequence of int
            Columns, as `context.source` numbers them.
        """
