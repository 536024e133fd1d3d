"""The knowledge base: everything that one period hands to the next."""

from __future__ import annotations

from dataclasses import dataclass, replace

from everselect.knowledge.classes import Classes
from everselect.knowledge.cover import Cover
from everselect.knowledge.records import Feature, PeriodRecord
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema


@dataclass(frozen=True)
class KnowledgeBase:
    """The KB = {G, S} of Eq. (9), as `cover` and `features`, with what it takes to carry on without the history.

    It is never changed in place: a period or an edit returns a new one, whose `previous` is the state before and
    whose `change` says what was done.
    """

    schema: Schema
    classes: Classes
    cover: Cover
    features: tuple[Feature, ...]
    sample: Rows
    pool: Rows
    history: tuple[PeriodRecord, ...]
    seed: int
    change: str = "the first fit"
    previous: KnowledgeBase | None = None

    @property
    def selected(self) -> list[int]:
        """The positions of the selected columns, in the table's order."""
        return sorted(feature.column for feature in self.features)

    @property
    def selected_names(self) -> list[str]:
        return [self.schema.names[j] for j in self.selected]

    def following(self, before: KnowledgeBase, change: str) -> KnowledgeBase:
        """Remember the one state that `undo` returns to."""
        return replace(self, change=change, previous=replace(before, previous=None))
