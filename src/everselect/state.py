"""All that a fitted selector holds, and the steps that lead from one such state to the next."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from os.path import realpath
from typing import Any, TypeVar

from sklearn.utils import check_random_state

from everselect import arguments
from everselect.arguments import Arguments, snapshot
from everselect.errors import InputError, RepeatedBatchWarning, warn
from everselect.geometry.arrays import Array
from everselect.geometry.compute import threads
from everselect.io.batches.opening import look_up
from everselect.io.batches.sources import Batch
from everselect.knowledge import archive
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.summaries import Summary
from everselect.knowledge.undo import log_step, undo
from everselect.learning.checks.repeats import find_repeat, results_of_skipped
from everselect.learning.context import Period
from everselect.learning.edits.absorb import start
from everselect.learning.edits.settings import CHANGEABLE, apply_settings
from everselect.learning.last_batch import HeldBatch, RowResults, ids_after_edits
from everselect.learning.loop import initial_learning, open_learning
from everselect.learning.reading import Request, first_pass
from everselect.methods.protocol import Method
from everselect.wording import listing

Edit = Callable[..., tuple[KnowledgeBase, str]]
"""Takes the period, the knowledge base and its own arguments. Returns the new one, and its words in the log if any."""

T = TypeVar("T")


@dataclass(frozen=True)
class State:
    """A step returns a new state, so one that fails or is refused has changed nothing."""

    kb: KnowledgeBase
    given: Arguments  # Those that are in force.
    row_results: dict[int, RowResults] = field(default_factory=dict)  # Of the last two periods, as batches may be huge.
    held: HeldBatch = field(default_factory=HeldBatch)  # So that `labels_` can follow the edits since.
    transaction_start: int | None = None  # The step that an open transaction followed.
    # By path, the checksum of each file as it was last read or written. The states of one selector share it.
    seals: dict[str, bytes | None] = field(default_factory=dict)

    @classmethod
    def fitted(cls, given: Arguments, source: Batch | Summary) -> State:
        try:
            seed = int(check_random_state(given.random_state).randint(2**31 - 1))
        except ValueError as error:
            raise InputError(f"random_state is {given.random_state!r}: {error}") from None
        period = Period(given, seed, 0)
        if isinstance(source, Summary):
            return cls(log_step(_run(start, period, source), None, "fit", f"absorbing {source.source}"), given)
        kb, rows = _run(initial_learning, period, source)
        return cls(log_step(kb, None, "fit", kb.records[0].headline), given, {0: rows}, HeldBatch(source))

    @classmethod
    def read(cls, path: archive.PathLike, method: Method | None) -> State:
        kb, saved, seal = archive.read(path)
        try:
            return cls(kb, arguments.from_json(saved, method), seals={realpath(path): seal})
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: its settings cannot be read ({error}).") from None

    def write(self, path: archive.PathLike) -> None:
        saved, seal = arguments.to_json(self.given), self.seals.get(realpath(path))
        self.seals[realpath(path)] = archive.write(path, archive.Archive(self.kb, saved, seal))

    def period(self, ahead: int = 0) -> Period:
        """Return the context of the last period, or of the next."""
        return Period(self.given, self.kb.seed, len(self.kb.records) - 1 + ahead)

    def ask(self, question: Callable[..., T], *operands: object) -> T:
        """Call a function of the last period, the knowledge base and these operands."""
        return _run(question, self.period(), self.kb, *operands)

    def learn(self, batch: Batch, request: Request) -> State:
        """Run the next period. A batch that was applied before counts once."""
        period = self.period(ahead=1)
        with threads(self.given.n_jobs):
            sample = first_pass(period, self.kb, batch, request)
            repeat = find_repeat(sample, batch, request)
            if repeat and not repeat.brings_more:
                warn([RepeatedBatchWarning(repeat.record.period)])
                rows = results_of_skipped(period, sample, batch, repeat.record)
                held = HeldBatch(batch, self.kb.step)
                return replace(self, row_results=self.row_results | {period.number - 1: rows}, held=held)
        if repeat and repeat.can_be_undone(sample):
            return self.undo(self.kb.step - 1).learn(batch, repeat.request_anew(request))
        kb, rows = _run(open_learning, period, sample, batch, request._replace(replaced=repeat and repeat.record))
        kb = log_step(kb, self.kb, "period", kb.records[-1].headline, joined=self._joins_transaction)
        kept = {number: last for number, last in self.row_results.items() if number == period.number - 1}
        return replace(self, kb=kb, row_results=kept | {period.number: rows}, held=HeldBatch(batch, kb.step))

    def edit(self, edit: Edit, *operands: object, **changed: Any) -> State:
        """Run an edit, and with it give the `changed` arguments their new values."""
        state = replace(self, given=snapshot(self.given, **changed))
        kb, text = _run(edit, period := state.period(), self.kb, *operands)
        if not text:
            return self
        earlier = arguments.as_saved({name: getattr(self.given, name) for name in changed})
        return replace(state, kb=log_step(kb, self.kb, "edit", text, period.findings, self._joins_transaction, earlier))

    def set(self, changed: Mapping[str, Any]) -> State:
        if (fixed := [name for name in changed if name not in CHANGEABLE]) or not changed:
            cause = f"{listing(fixed)} cannot be changed after the first fit" if fixed else "Nothing was given to set"
            raise InputError(f"{cause}. What can change: {', '.join(CHANGEABLE)}.")
        return self.edit(apply_settings, changed, **changed)

    def with_arguments(self, given: Arguments, *, refuse_fixed: bool = False) -> State:
        """Apply the arguments that `set_params` has changed, as `set` would. The fixed ones wait for `fit`."""
        arguments.check(given)
        changed = arguments.differing(given, self.given)
        changed = {name: value for name, value in changed.items() if refuse_fixed or name in CHANGEABLE}
        return self.set(changed) if changed else self

    def undo(self, to: int | None) -> State:
        kb, given, start = undo(self.kb, to), self.given, self.transaction_start
        for step in reversed(self.kb.log[len(kb.log) :]):
            given = snapshot(given, **arguments.as_given(step.earlier_arguments))
        held = self.held if len(kb.records) == len(self.kb.records) else HeldBatch(step=kb.step)
        start = None if start is None else min(start, kb.step)
        return replace(self, kb=kb, given=given, held=held, transaction_start=start)

    @property
    def last_batch(self) -> RowResults:
        if (number := len(self.kb.records) - 1) not in self.row_results:
            raise AttributeError("Per-row results are not saved: a loaded selector has them after its next period.")
        return self.row_results[number]

    def last_classes(self) -> Array:
        """Return the class of each row of the last batch, after the edits since."""
        with threads(self.given.n_jobs):
            ids = ids_after_edits(self.kb, self.last_batch, self.held)
        return look_up(self.kb.classes.answers, ids)

    @property
    def _joins_transaction(self) -> bool:
        return self.transaction_start is not None and self.kb.step > self.transaction_start


def _run(work: Callable[..., T], period: Period, *operands: object) -> T:
    """The warnings come before the result is kept, so that one that is turned into an error changes nothing."""
    with threads(period.settings.n_jobs):
        result = work(period, *operands)
    warn(finding.text for finding in period.findings if not finding.news)
    return result
