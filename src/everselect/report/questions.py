"""The rows to label, each beside its two likeliest classes and its neighbours in time."""

from typing import Any, NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import as_text
from everselect.knowledge.doubts import open_doubts
from everselect.knowledge.reasons import Cell, Contrasts
from everselect.knowledge.row_names import row_index
from everselect.learning.teaching.listings import heading, sheet, whereabouts
from everselect.learning.teaching.questions import Query, suggest
from everselect.methods.adaptive.space.runs import persistence
from everselect.wording import spelled

_N_QUESTIONS = 10  # As many as `suggest` gives by default, so that the sheet holds the same rows.
_MOST_COLUMNS, _MOST_ODD = 4, 2
_ODD = 3.0  # In standard deviations of the guessed class.
_NEIGHBORS = 8  # On either side.

Point = tuple[float, float]


class Comparison(NamedTuple):
    """One column: the row's value, and what is usual in the guessed class and the runner-up.

    Places are percentages of a picture. `bands` are the classes' usual ranges beside the row's `place`, and `trace` is
    the column in the neighbouring rows, among which this one is at `point`.
    """

    column: str
    value: str
    usual: list[str]
    place: float | None = None
    bands: tuple[Point | None, ...] = ()
    trace: tuple[Point, ...] = ()
    point: Point | None = None


class Question(NamedTuple):
    """`doubt` is the number of the group in doubt that the row is of, or 0."""

    query: Query
    where: str
    comparisons: list[Comparison]
    doubt: int


def questions(kb: KnowledgeBase) -> list[Question]:
    if not (queries := suggest(kb, _N_QUESTIONS)):
        return []
    evidence, index = _Evidence(kb), row_index(kb)
    return [evidence.question(query, index[query.row]) for query in queries]


def form(kb: KnowledgeBase, queries: list[Query]) -> dict[str, Any]:
    """Return what the page's script needs to take answers, and to save them as the sheet of `suggest`."""
    table = sheet(kb, queries)
    return {
        "classes": [as_text(item.name) for item in kb.classes.items],
        "numbered": not isinstance(kb.classes.unknown_name, str),
        "header": table.columns,
        "labelAt": table.columns.index(heading(kb.schema, "label")),
        "questions": [
            {
                "row": query.row,
                # All local files may share one storage, and another table's row may have the same name.
                "key": f"everselect {kb.records[0].digest} {kb.records[query.period].digest} {query.row}",
                "likely": [as_text(name) for name in (query.guess, query.runner_up) if name is not None],
                "cells": cells,
            }
            for query, cells in zip(queries, table.rows(), strict=True)
        ],
    }


class _Evidence:
    def __init__(self, kb: KnowledgeBase) -> None:
        # A group in doubt must not pass for what is usual in the class that took it, unless it is all of that class.
        sample, sure = kb.sample, kb.sample.doubts == 0
        usual = sample.take(sure | ~np.isin(sample.labels, sample.labels[sure]))
        self._kb, self._rows, self._contrasts = kb, kb.stored, Contrasts(kb.schema, usual)
        self._doubts = open_doubts(kb)
        self._in_runs = persistence(kb.stored_classes[np.lexsort((self._rows.positions, self._rows.periods))] + 1) > 0.5

    def question(self, query: Query, place: int) -> Question:
        ids = [self._kb.classes.require(name).id for name in (query.guess, query.runner_up) if name is not None]
        around = self._around(place)
        comparisons = [self._compare(j, place, ids, around) for j in self._columns(query, place, ids)]
        return Question(query, whereabouts(self._kb, query), comparisons, int(self._rows.doubts[place]))

    def _columns(self, query: Query, place: int, ids: list[int]) -> list[int]:
        """Take what its reason or its doubt cites, then where it is odd for its class, then what parts the two."""
        schema, contrasts = self._kb.schema, self._contrasts
        cited = [j for j in schema.read if repr(schema.names[j]) in query.reason]
        cited += [schema.position(name) for d in self._doubts if place in d.places for name in d.finding.columns]
        oddity = contrasts.row_effects(schema.encode(self._rows.values[[place]]), ids[0])[0]
        oddity[self._rows.unmeasured[place]] = 0
        odd = [j for j in np.argsort(-oddity, kind="stable")[:_MOST_ODD].tolist() if oddity[j] >= _ODD]
        parting = [schema.position(d.column) for d in contrasts.differences(*ids)] if len(ids) > 1 else []
        measured = {j for j in schema.read if not self._rows.unmeasured[place, j]}
        telling = [j for j in dict.fromkeys([*cited, *odd, *parting]) if j in measured]
        return (telling or [j for j in self._kb.selected or schema.read if j in measured])[:_MOST_COLUMNS]

    def _compare(self, j: int, place: int, ids: list[int], around: Integers) -> Comparison:
        column = self._kb.schema.columns[j]
        value, ranges = column.shown(self._rows.values[place, j]), list[tuple[Cell, Cell]]()
        for id in ids:
            typical = self._contrasts.typical(id, j)
            if self._kb.sample.unmeasured[self._kb.sample.labels == id, j].all():
                typical = "not measured"
            ranges.append(self._contrasts.usual_range(id, j) if isinstance(typical, float) else (typical, typical))
        text, *ends = spelled([value, *(end for pair in ranges for end in pair)])
        usual = [low if low == high else f"{low} to {high}" for low, high in zip(ends[::2], ends[1::2], strict=True)]
        if not isinstance(value, float):
            return Comparison(column.name, text, usual)

        numbers = [end if isinstance(end, float) else np.nan for pair in ranges for end in pair]
        own, *edges = _scaled(np.array([value, *numbers])).tolist()
        bands = tuple(None if np.isnan(a) else (a, b) for a, b in zip(edges[::2], edges[1::2], strict=True))
        around = around[~np.isnan(self._rows.values[around, j])]
        if len(around) < 2:
            return Comparison(column.name, text, usual, own, bands)
        # The classes' ranges set the scale too, so that noise does not look like a step.
        heights = 100 - _scaled(np.append(self._rows.values[around, j], numbers))[: len(around)]
        trace = tuple(zip(_scaled(self._rows.positions[around] * 1.0).tolist(), heights.round(1).tolist(), strict=True))
        return Comparison(column.name, text, usual, own, bands, trace, trace[around.tolist().index(place)])

    def _around(self, place: int) -> Integers:
        """Return the row with the stored rows of its batch and group that came nearest, if classes come in runs."""
        rows, groups = self._rows, np.nan_to_num(self._rows.groups)
        order = np.flatnonzero(
            (rows.periods == rows.periods[place]) & (groups == groups[place]) & (rows.positions >= 0)
        )
        order = order[np.argsort(rows.positions[order])]
        if place not in order or not self._in_runs:
            return order[:0]
        at = order.tolist().index(place)
        return order[max(0, at - _NEIGHBORS) : at + _NEIGHBORS + 1]


def _scaled(values: Floats) -> Floats:
    """Spread values from 0 to 100, or put equal ones in the middle."""
    halves = values / 2 - np.nanmin(values) / 2  # Whole differences might overflow.
    return np.round(100 * (halves / np.nanmax(halves)), 1) if np.nanmax(halves) else halves + 50
