"""What must hold among the parts of a knowledge base before any code indexes one by another."""

from collections.abc import Iterator

import numpy as np

from everselect.geometry.arrays import Array
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS
from everselect.knowledge.records import PeriodRecord
from everselect.knowledge.resting import are_whole
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import Schema, code

_MAX_ID = 10_000_000  # Tables with a slot for every id ever used must stay small.


def check(kb: KnowledgeBase) -> None:
    """Raise `ValueError`, naming the first part that does not fit."""
    for part, fits in _conditions(kb):
        if not fits:
            raise ValueError(f"its {part} do not fit the rest")


def _conditions(kb: KnowledgeBase) -> Iterator[tuple[str, object]]:
    """Each test relies on those before it, so they are made one at a time."""
    schema, classes, balls = kb.schema, kb.classes, kb.cover.balls
    yield "columns", schema.read and len(set(schema.names)) == len(schema.columns) <= MAX_COLUMNS
    yield "columns", len(set(schema.table)) == len(schema.table) <= MAX_COLUMNS
    for column in schema.columns:
        yield "scales", column.span >= 0
        yield "categories", len(set(column.categories)) == len(column.categories) <= MAX_CATEGORIES
        yield "categories", column.kind != "category" or column.categories or column.has_missing

    ids = [item.id for item in classes.items]
    known = set(ids)
    yield "classes", 0 < len(ids) <= MAX_CLASSES and ids == sorted(known)
    yield "class ids", ids[0] >= 0 and ids[-1] < classes.next_id <= _MAX_ID and classes.n_minted >= 0
    yield "class ids", all(0 <= former.id < classes.next_id for item in classes.items for former in item.merged)
    yield "class names", len({classes.unknown_name, *(item.name for item in classes.items)}) == len(ids) + 1
    yield "class sizes", all(0 <= item.size < 2**63 for item in classes.items)

    yield "periods", kb.records and [record.period for record in kb.records] == list(range(len(kb.records)))
    yield "periods", all(0 <= record.n_unknown <= record.n_rows for record in kb.records)
    yield "periods", all(0 <= id < classes.next_id for record in kb.records for id in _mentioned(record))
    yield "steps", kb.log and [step.step for step in kb.log] == list(range(len(kb.log))) and not kb.log[0].joined
    periods = [item.period for item in classes.items] + [feature.period for feature in kb.features]
    yield "periods", all(0 <= period < len(kb.records) for period in periods)
    yield "seeds", 0 <= kb.seed < 2**63

    yield "selected columns", len(set(kb.selected)) == len(kb.selected)
    yield "selected columns", all(0 <= j < len(schema.columns) for j in kb.selected)
    yield "summaries", all(UNKNOWN <= c.id < classes.next_id for item in kb.absorbed for c in item.classes)
    yield "reasons", all(known.issuperset(pair) for feature in kb.features for pair in feature.pairs)

    n_balls = len(balls.labels)
    yield "balls", _is(balls.labels, "i", n_balls) and n_balls and np.isin(balls.labels, ids).all()
    yield "balls", _is(balls.centers, "f", n_balls, len(schema.source)) and np.isfinite(balls.centers).all()
    yield "balls", all(_is(part, "fi", n_balls) and (part >= 0).all() for part in (balls.radii, balls.sizes))

    yield "sampled rows", _are_rows(kb.sample, schema) and np.unique(kb.sample.labels).tolist() == ids
    yield "pending rows", _are_rows(kb.pool, schema) and np.isin(kb.pool.labels, [UNKNOWN, *ids]).all()


def _mentioned(record: PeriodRecord) -> list[int]:
    return [id for id, _ in record.class_rows] + [id for finding in record.findings for id in finding.class_ids]


def _is(array: Array, kinds: str, *shape: int) -> bool:
    return array.shape == shape and array.dtype.kind in kinds and array.dtype.itemsize in (4, 8)


def _are_rows(rows: Rows, schema: Schema) -> bool:
    n = rows.n_rows
    return bool(
        _is(rows.values, "f", n, len(schema.columns))
        and all(_is(part, "i", n) for part in (rows.labels, rows.periods, rows.positions, rows.doubts))
        and all(_is(part, "f", n) for part in (rows.groups, rows.weights, rows.priorities))
        and rows.resting.shape == rows.sources.shape == rows.ids.shape == (n,)
        and rows.ids.dtype.kind == "O"
        and (rows.unmeasured.shape, rows.unmeasured.dtype.kind) == (rows.values.shape, "b")
        and are_whole(rows.resting, len(schema.table))
        and np.isin(rows.sources, list(Source)).all()
        and (np.isfinite(rows.weights) & (rows.weights > 0) & np.isfinite(rows.priorities)).all()
        and not np.isinf(rows.values).any()
        and all(
            (np.isnan(cells) | np.isin(cells, [*map(code, column.categories)])).all()
            for cells, column in zip(rows.values.T, schema.columns, strict=True)
            if column.kind == "category"
        )
    )
