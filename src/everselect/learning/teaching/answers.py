"""From what a person labelled to stored rows: by a row's name, by its id, or else by its values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Floats, Integers, Mask
from everselect.geometry.nearest import nearest
from everselect.io.batches.frames import Frame
from everselect.io.batches.reading import NO_LABEL, Labels, read_labels, read_values
from everselect.io.batches.sources import Batch
from everselect.io.batches.summary import Summariser
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name, as_text
from everselect.knowledge.findings import Finding
from everselect.knowledge.row_names import find_row, row_index
from everselect.knowledge.rows import Rows, rank_in_group
from everselect.knowledge.scales import LARGEST
from everselect.knowledge.schema import code
from everselect.learning.context import Period
from everselect.wording import listing

Answers = dict[int, Name]
"""A label for some places in `kb.stored`."""

_SAME = 1e-6  # Of a column's range, or of a value: what a trip through a spreadsheet may change.
_NOT_FOUND = -1


class Sheet(NamedTuple):
    """Per row its `keys`, which are its name, its id or both, and its label. The `table` has any of its values."""

    keys: Sequence[Sequence[object]]
    labels: Any
    table: Frame | None = None


class Found(NamedTuple):
    """The answers, and the places of all rows that were named. `kb.pool` ends with `n_added` that were not stored."""

    kb: KnowledgeBase
    answers: Answers
    asked: Integers
    n_added: int


class _Given(NamedTuple):
    """A sheet or a table as it was read. Its rows have no values in the `lacking` columns."""

    keys: list[list[str]]
    labels: Labels
    rows: Rows
    texts: dict[int, dict[float, str]]
    lacking: list[int]


def find_rows(period: Period, kb: KnowledgeBase, source: Mapping[Any, Any] | Sheet | Batch) -> Found:
    """Whole rows that are not stored are added. Others would push whole ones out of the sample, and are left out."""
    if isinstance(source, Mapping):
        source = Sheet([[key] for key in source], list(source.values()))
    given = _read_sheet(period, kb, source) if isinstance(source, Sheet) else _read_batch(period, kb, source)
    (codes, names), keys = given.labels, given.keys
    index, ids = row_index(kb), kb.stored_keys.ids
    places = np.array([_place(index, ids, own) for own in keys], np.int64)
    named = np.flatnonzero((places != _NOT_FOUND) & (codes != NO_LABEL))
    _check_values(kb, [keys[row][0] for row in named], places[named], given.rows.values[named])
    answers: Answers = {}
    for row in named.tolist():
        name = names[codes[row]]
        if as_text(first := answers.setdefault(int(places[row]), name)) != as_text(name):
            raise InputError(f"The row {keys[row][0]!r} has two labels, {listing([first, name])}. Keep one.")

    rest, asked = np.flatnonzero((places == _NOT_FOUND) & (codes != NO_LABEL)), places[places != _NOT_FOUND]
    if len(rest) and len(given.lacking) < len(kb.schema.read):
        if size := period.settings.sample_size:  # No more of one label could be stored.
            rest = rest[rank_in_group(codes[rest], np.random.default_rng(kb.seed).random(len(rest))) < size]
        read = sorted(set(kb.schema.read) - set(given.lacking))
        extended = replace(kb, schema=kb.schema.extended(given.rows.values[rest], given.texts, read))
        equal, rows, is_stored = _equal_rows(extended, given.rows.take(rest), given.lacking)
        answers = {int(place): names[codes[row]] for place, row in zip(equal, rest[rows], strict=True)} | answers
        rest = rest[~is_stored]
        if not given.lacking:
            rest = rest[np.unique(extended.schema.encode(given.rows.values[rest]), axis=0, return_index=True)[1]]
            answers |= {len(ids) + i: names[codes[row]] for i, row in enumerate(rest)}
            return Found(_with_added(extended, given.rows.take(rest)), answers, asked, len(rest))
    if len(rest):
        finding = _not_stored(kb, [key for row in rest for key in keys[row][:1]], len(rest), given.lacking)
        if not answers:
            raise InputError(finding.message)
        period.report(finding)
    return Found(kb, answers, asked, 0)


def _read_sheet(period: Period, kb: KnowledgeBase, sheet: Sheet) -> _Given:
    keys = [[as_text(key) for key in own if key is not None] for own in sheet.keys]
    present = set(sheet.table.names or ()) if sheet.table else set()
    lacking = [j for j in kb.schema.read if kb.schema.names[j] not in present]
    values, texts = np.broadcast_to(np.nan, (len(keys), len(kb.schema.columns))), dict[int, dict[float, str]]()
    if sheet.table and len(lacking) < len(kb.schema.read):
        values, texts = read_values(replace(kb.schema.without(lacking), named=True), sheet.table)
    rows = Rows.of(values, np.full(len(keys), period.number), np.zeros(len(keys)))
    if kb.schema.key("row_id"):
        rows.ids[:] = [own[-1] if own else None for own in keys]
    rows = rows._replace(unmeasured=np.broadcast_to(kb.schema.unread, values.shape))
    return _Given(keys, read_labels(sheet.labels, len(keys)), rows, texts, lacking)


def _read_batch(period: Period, kb: KnowledgeBase, batch: Batch) -> _Given:
    present = set(batch.head().names or ()) if kb.schema.named else set()
    lacking = [j for j in kb.schema.read if present and kb.schema.names[j] not in present]
    schema = kb.schema.without(lacking)
    summary = batch.summarise(Summariser(schema, None, kb.seed, period.number, period.settings.sample_size))
    rows = summary.as_rows(schema, period.number)
    keys = [[id] if id else [] for id in rows.ids]
    return _Given(keys, Labels(summary.label_codes, summary.names), rows, summary.texts, lacking)


def _place(index: dict[str, int], ids: Array, keys: list[str]) -> int:
    found = [place for key in keys if (place := find_row(index, key)) is not None]
    if len(found) > 1 and ids[found[0]] and ids[found[0]] != ids[found[1]]:
        raise InputError(f"The row {keys[0]!r} has the id {keys[1]!r} here, but {ids[found[0]]!r} as it was stored.")
    return found[0] if found else _NOT_FOUND


def _equal_rows(kb: KnowledgeBase, rows: Rows, lacking: list[int]) -> tuple[Integers, Integers, Mask]:
    """Pair places in `kb.stored` with rows of the same values. Mark also which of the rows are equal to a paired one.

    Of equal stored rows, only the latest period's count. Rows without the `lacking` columns are too little to tell a
    stored row that has those, and rows with two different ids are two rows.
    """
    stored = kb.stored
    found, distances = np.zeros(stored.n_rows, np.int64), np.full(stored.n_rows, np.inf)
    for blank in {row.tobytes(): row for row in stored.unmeasured if row[lacking].all()}.values():
        which = (stored.unmeasured == blank).all(axis=1)
        pair = stored.take(which).measured().values, np.where(blank, np.nan, rows.values)
        found[which], distances[which] = nearest(*map(kb.schema.encode, pair))
    same = (distances <= _SAME) & ~(stored.ids.astype(bool) & rows.ids[found].astype(bool)) & ~stored.drawn
    latest = np.zeros(rows.n_rows, np.int64)
    np.maximum.at(latest, found[same], stored.periods[same])
    same &= stored.periods == latest[found]
    points, is_stored = kb.schema.encode(rows.values), np.zeros(rows.n_rows, bool)
    if same.any():
        is_stored = nearest(points, points[found[same]])[1] <= _SAME
    return np.flatnonzero(same), found[same], is_stored


def _with_added(kb: KnowledgeBase, rows: Rows) -> KnowledgeBase:
    """These rows have no place in a batch, so their values give them their priority."""
    priorities = np.array([code(values.tobytes().hex()) / 2**48 for values in rows.values])
    return replace(kb, pool=kb.pool.join(rows._replace(positions=np.full(rows.n_rows, -1), priorities=priorities)))


def _not_stored(kb: KnowledgeBase, keys: list[str], n_rows: int, lacking: list[int]) -> Finding:
    remedy = "Check the spelling" if keys else "Name them by the sheet's column 'row' or by id"
    remedy += f", or give them whole, with {listing(kb.schema.names[j] for j in lacking)}."
    if any(re.fullmatch(r"\d[.,]?\d*[eE]\+\d+", key) for key in keys):
        remedy = "A spreadsheet has rounded long ids: format that column as text."
    return Finding.of("not_stored", n=n_rows, keys=keys[:20], remedy=remedy)


def _check_values(kb: KnowledgeBase, keys: Sequence[str], places: Integers, values: Floats) -> None:
    """Refuse rows whose names lead to stored rows with other values: either could be the row that was labelled."""
    if np.isnan(values).all():
        return
    stored, wrong = kb.stored.take(places), np.zeros(values.shape, bool)
    # Accepting a change of unit converts the stored rows, so an earlier table no longer agrees with them.
    accepted = {name: record.period for record in kb.history for name in record.settled_columns}
    for j in np.flatnonzero(~np.isnan(values).all(axis=0) & (values != stored.values).any(axis=0)):
        column, given, known = kb.schema.columns[j], values[:, j], stored.values[:, j]
        if column.kind == "category":  # One that is not stored may be a spreadsheet's spelling.
            wrong[:, j] = np.isin(given, kb.sample.values[:, j]) & ~np.isnan(known) & (given != known)
        else:
            wrong[:, j] = _beyond_rounding(given, known) & (stored.periods >= accepted.get(column.name, 0))
    if len(rows := np.flatnonzero(wrong.any(axis=1))):
        row, j = rows[0], wrong[rows[0]].argmax()
        column = kb.schema.columns[j]
        given, known = (column.shown(cells[row, j]) for cells in (values, stored.values))
        others = f", and {listing(keys[i] for i in rows[1:])} differ{'s' * (len(rows) == 2)} too" * (len(rows) > 1)
        raise InputError(
            f"The row {keys[row]!r} has {column.name!r} {given!r} here, but {known!r} as it was stored{others}. "
            "Were some columns sorted or pasted without the rest? To go by the names alone, leave the values out."
        )


def _beyond_rounding(given: Floats, stored: Floats) -> Mask:
    """Mark the numbers of one column that differ by more than a spreadsheet's display can explain."""
    given, stored = (np.clip(values, -LARGEST, LARGEST) for values in (given, stored))
    fractions = given[np.abs(given) < 1e15]
    decimals = next((n for n in range(16) if (np.round(fractions, n) == fractions).all()), 16)
    in_powers = (np.abs(given) >= 1e11) | (np.abs(given) < 1e-4)  # Shown as 1.23E+11
    slack = 0.5 * 10.0**-decimals + np.abs(stored) * np.where(in_powers, 0.005, _SAME)
    return np.asarray(np.abs(given - stored) > slack)
