"""From what a person wrote to stored rows and classes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.nearest import nearest
from everselect.io.batches.reading import NO_LABEL, read_labels
from everselect.io.batches.sources import Batch
from everselect.io.batches.summary import Summariser
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Classes, Name, as_text, lookalikes
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.row_names import find_row, row_index
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import code
from everselect.learning.context import Period
from everselect.learning.teaching import garbling
from everselect.wording import counted, listing

Answers = dict[int, Name]
"""A label for some places in `kb.stored`."""

_SAME = 1e-6  # Of a column's range: what a trip through a spreadsheet may change.
_AS_TEXT = "Format the label column as text, and type it again."


def by_key(period: Period, kb: KnowledgeBase, labels: Mapping[Any, Any]) -> tuple[Answers, list[int]]:
    """Find rows by their address or by the user's id. Return also the places of all, with a label or without."""
    pairs, index = list(labels.items()), row_index(kb)
    codes, names = read_labels([name for _, name in pairs], len(pairs))
    given = [(as_text(key), names[c]) for (key, _), c in zip(pairs, codes.tolist(), strict=True) if c != NO_LABEL]
    padded = garbling.zero_padding(kb.stored)
    places = [find_row(index, padded(key)) for key, _ in given]
    if absent := [key for (key, _), place in zip(given, places, strict=True) if place is None]:
        message = (
            f"Not stored, so left without a label: {counted(len(absent), 'row')}, {listing(absent, 20)}."
            f"{garbling.lost_digits(absent, kb.stored) or ' Check the spelling.'} "
            "A row that the sample does not hold can be given whole, with its values."
        )
        if len(absent) == len(given):
            raise InputError(message)
        period.report(Finding("labels", message))
    answers: Answers = {}
    for (key, name), place in zip(given, places, strict=True):
        if place is not None and as_text(answers.setdefault(place, name)) != as_text(name):
            raise InputError(f"The row {key!r} has two labels, {listing([answers[place], name])}. Keep one.")
    named = (find_row(index, padded(as_text(key))) for key, _ in pairs)
    return answers, [place for place in named if place is not None]


def by_values(period: Period, kb: KnowledgeBase, batch: Batch) -> tuple[KnowledgeBase, Answers, int]:
    """Find whole rows by id or by their values. Those not stored are put at the pool's end; return their number too."""
    head = batch.head()
    lacking = [j for j in kb.schema.read if kb.schema.named and head.names and kb.schema.names[j] not in head.names]
    schema = kb.schema.without(lacking)
    summary = batch.summarise(Summariser(schema, None, kb.seed, period.number, period.settings.sample_size))
    labelled = summary.label_codes != NO_LABEL
    rows = summary.as_rows(schema, period.number).take(labelled)
    names = [summary.names[c] for c in summary.label_codes[labelled].tolist()]
    if not rows.n_rows:
        return kb, {}, 0
    padded = garbling.zero_padding(kb.stored)
    rows = rows._replace(ids=np.array([id and padded(id) for id in rows.ids], object))
    extended = replace(kb, schema=kb.schema.extended(rows.values, summary.texts, schema.read))
    places, answering = _matches(extended, rows, lacking)
    answers = {int(place): names[row] for place, row in zip(places, answering, strict=True)}
    if lacking:  # Such rows would push whole ones out of the sample, so none joins it.
        _report_unmatched(period, [kb.schema.names[j] for j in lacking], len(set(answering)), rows.n_rows)
        return kb, answers, 0

    kb = extended
    points = kb.schema.encode(rows.values)
    firsts = np.unique(points, axis=0, return_index=True)[1]
    absent = np.setdiff1d(firsts, answering)
    if len(absent) and len(answering):  # Of several equal rows, a later one may be the one that was matched.
        absent = absent[nearest(points[absent], points[answering])[1] > _SAME]
    priorities = np.array([code(rows.values[row].tobytes().hex()) / 2**48 for row in absent])
    added = rows.take(absent)._replace(positions=np.full(len(absent), -1), priorities=priorities)
    answers |= {kb.sample.n_rows + kb.pool.n_rows + i: names[row] for i, row in enumerate(absent)}
    return replace(kb, pool=kb.pool.join(added)), answers, len(absent)


def _report_unmatched(period: Period, lacking: list[str], n_matched: int, n_rows: int) -> None:
    if not n_matched:
        raise InputError(
            f"The table lacks {listing(lacking)}, and has none of the stored rows that came without. "
            "Give the rows whole, or name them by the sheet's column 'row' or by id."
        )
    if n_matched < n_rows:
        message = f"Not stored, and lacking {listing(lacking)}, so left out: {counted(n_rows - n_matched, 'row')}."
        period.report(Finding("labels", message))


def _matches(kb: KnowledgeBase, rows: Rows, absent: list[int]) -> tuple[Integers, Integers]:
    """Pair places in `kb.stored` with the rows that they are. Of equal stored rows, only the latest period's count.

    Rows without the `absent` columns are too little to tell a stored row that has those.
    """
    stored, index = kb.stored, row_index(kb)
    found, distances = np.zeros(stored.n_rows, np.int64), np.full(stored.n_rows, np.inf)
    for lacking in {row.tobytes(): row for row in stored.unmeasured if row[absent].all()}.values():
        which = (stored.unmeasured == lacking).all(axis=1)
        points = (kb.schema.encode(np.where(lacking, np.nan, values)) for values in (stored.values[which], rows.values))
        found[which], distances[which] = nearest(*points)
    same = (distances <= _SAME) & (np.equal(stored.ids, None) | np.equal(rows.ids[found], None))  # type: ignore[call-overload]
    same &= ~stored.drawn
    latest = np.zeros(rows.n_rows, np.int64)
    np.maximum.at(latest, found[same], stored.periods[same])
    same &= stored.periods == latest[found]
    named = [row for row, id in enumerate(rows.ids) if id in index]
    places = [index[id] for id in rows.ids[named]]
    check_values(kb, rows.ids[named].tolist(), places, rows.values[named])
    same[places], found[places] = True, named
    return np.flatnonzero(same), found[same]


def check_values(kb: KnowledgeBase, keys: Sequence[str], places: Sequence[int], values: Floats) -> None:
    """Refuse rows whose names lead to stored rows with other values: either could be the row that was labelled."""
    stored, wrong = kb.stored.take(np.array(places, np.int64)), np.zeros(values.shape, bool)
    # Accepting a change of unit converts the stored rows, so an earlier table no longer agrees with them.
    accepted = {name: record.period for record in kb.history for name in record.settled_columns}
    for j in kb.schema.read:
        column, given, known = kb.schema.columns[j], values[:, j], stored.values[:, j]
        if column.kind == "category":  # One that is not stored may be a spreadsheet's spelling.
            wrong[:, j] = np.isin(given, kb.sample.values[:, j]) & ~np.isnan(known) & (given != known)
        else:
            wrong[:, j] = garbling.beyond_rounding(given, known) & (stored.periods >= accepted.get(column.name, 0))
    if len(rows := np.flatnonzero(wrong.any(axis=1))):
        row, j = rows[0], wrong[rows[0]].argmax()
        column = kb.schema.columns[j]
        given, known = (column.shown(cells[row, j]) for cells in (values, stored.values))
        others = f", and {listing(keys[i] for i in rows[1:])} differ{'s' * (len(rows) == 2)} too" * (len(rows) > 1)
        raise InputError(
            f"The row {keys[row]!r} has {column.name!r} {given!r} here, but {known!r} as it was stored{others}. "
            "Were some columns sorted or pasted without the rest? To go by the names alone, leave the values out."
        )


def spelled_as_known(period: Period, classes: Classes, answers: Answers) -> Answers:
    """Read a label as the class from which only case, spaces or a spreadsheet's spelling sets it apart."""
    known: list[Name] = [item.name for item in classes.items]
    spellings: dict[Name, Name] = {}
    given = list(answers.values())
    for name in sorted(dict.fromkeys(given), key=lambda name: -given.count(name)):
        alike = [other for other in known if lookalikes([other, name])] or garbling.originals(name, known)
        formerly = [
            c.name for c in classes.items for f in c.lineage if as_text(name) in map(as_text, (f.name, *f.former_names))
        ]
        if (item := classes.find(name)) is not None:
            spellings[name] = item.name
        elif classes.is_spent(name) and formerly:
            spellings[name] = formerly[0]
        elif classes.means_unknown(name) or classes.is_spent(name) or not as_text(name).strip():
            continue
        elif garbling.is_no_answer(name) and not alike:
            message = f"{name!r} stands for no answer, so it labels nothing: {counted(given.count(name), 'row')}."
            period.report(Finding("labels", message))
        elif len(alike) > 1 and garbling.is_date(name):
            raise InputError(
                f"The label {name!r} is a date that a spreadsheet made of one of {listing(alike)}. {_AS_TEXT}"
            )
        elif len(alike) == 1:
            spellings[name] = alike[0]
            period.report(Finding("labels", f"The label {name!r} was read as {alike[0]!r}.", [alike[0]]))
        else:
            if garbling.is_date(name) and not any(garbling.is_date(item.name) for item in classes.items):
                message = f"The new label {name!r} looks like a date that a spreadsheet made of what was typed."
                advice = Advice("To call it by the name that you put in place of NAME", "rename", (name, "NAME"))
                period.report(Finding("labels", message, [name], advice=[advice]))
            known.append(spellings.setdefault(name, name.strip() if isinstance(name, str) else name))
    return {place: spellings[name] for place, name in answers.items() if name in spellings}


def near_misses(name: Name, others: list[Name]) -> Iterator[Name]:
    """Yield the names that this one may be a slip for. Names that differ in a number are meant to differ."""
    texts = {as_text(other).casefold(): other for other in others if other != name}
    for text in get_close_matches(own := as_text(name).casefold(), texts, cutoff=0.75):
        if re.findall(r"\d+", text) == re.findall(r"\d+", own) and abs(len(text) - len(own)) <= 1:
            yield texts[text]
