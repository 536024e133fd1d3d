"""Edits to the columns, to how their values are read, and to the subset."""

from collections.abc import Sequence
from dataclasses import replace

from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.resting import forget
from everselect.knowledge.rows import Rows, shared_rows
from everselect.knowledge.schema import ColumnKey
from everselect.knowledge.undo import earlier_states
from everselect.learning.columns.choosing import check_kept, cut_to_budget, needed_only, reselect, respend
from everselect.learning.context import Period
from everselect.learning.waking import woken
from everselect.wording import listing

_KEY_FIELDS = {"group": "groups", "row_id": "ids"}  # Where `Rows` holds the cells of these kinds of column.


def retire(period: Period, kb: KnowledgeBase, keys: Sequence[ColumnKey]) -> tuple[KnowledgeBase, str]:
    kb, columns = _named(period, kb, keys, "retire")
    names, was_selected = listing(kb.schema.names[j] for j in columns), set(columns) & set(kb.selected)
    if again := [kb.schema.names[j] for j in columns if kb.schema.columns[j].kind == "retired"]:
        raise InputError(f"Column {listing(again)} is retired already.")
    if set(kb.schema.read) <= set(columns):
        last = "is the last column, so it" if len(columns) == 1 else "are the last columns, so they"
        raise InputError(f"{names} {last} cannot be retired.")
    features = tuple(feature for feature in kb.features if feature.column not in columns)
    stored = kb.stored.without(columns)
    stored = stored._replace(resting=forget(stored.resting, len(kb.schema.table), kb.schema.places[columns].tolist()))
    for field in filter(None, (_KEY_FIELDS.get(kb.schema.columns[j].kind) for j in columns)):
        stored = stored._replace(**{field: getattr(Rows.of(stored.values, stored.periods, stored.priorities), field)})
    schema = kb.schema.put({j: kb.schema.columns[j].retired() for j in columns})
    kb = replace(kb, schema=schema, features=features).with_stored(stored)
    members = period.members(kb)
    kb = period.cover(kb, members)
    return reselect(period, kb, members, kb.schema.read) if was_selected else kb, f"retiring {names}"


def restore(period: Period, kb: KnowledgeBase, keys: Sequence[ColumnKey]) -> tuple[KnowledgeBase, str]:
    kb, columns = _named(period, kb, keys, "restore")
    if active := [kb.schema.names[j] for j in columns if kb.schema.columns[j].kind != "retired"]:
        raise InputError(f"Column {listing(active)} is not retired. To read one that was left out, pass `add`.")
    for j in columns:
        kb = _restored(period, kb, j)
    members = period.members(kb)
    check_kept(period, kb)
    kb = reselect(period, period.cover(cut_to_budget(period, kb), members), members, columns)
    return kb, f"restoring {listing(kb.schema.names[j] for j in columns)}"


def _restored(period: Period, kb: KnowledgeBase, j: int) -> KnowledgeBase:
    """Take the column from the last state that had it, if that is still kept. Otherwise it starts again."""
    own = kb.schema.columns[j]
    states = (state for state in earlier_states(kb) if j < len(state.schema.columns))
    state = next((state for state in states if state.schema.columns[j].kind != "retired"), None)
    if state is None:
        period.tell("relearned", [], [own.name])
        return replace(kb, schema=kb.schema.put({j: own.reset(own.restored_as)}))
    then, now = state.stored, kb.stored
    there, here = shared_rows(then, now)
    values, unmeasured = now.values.copy(), now.unmeasured.copy()
    values[here, j], unmeasured[here, j] = then.values[there, j], then.unmeasured[there, j]
    column = replace(state.schema.columns[j], name=own.name, former_names=own.former_names)
    if field := _KEY_FIELDS.get(column.kind):
        keys = getattr(now, field).copy()
        keys[here] = getattr(then, field)[there]
        now = now._replace(**{field: keys})
    kb = kb.with_stored(now._replace(values=values, unmeasured=unmeasured))
    if column.is_read and kb.sample.unmeasured[:, j].all():
        column = own.reset(own.restored_as)
    kept = [replace(feature, pairs=()) for feature in state.features if feature.column == j and feature.kept]
    return replace(kb, schema=kb.schema.put({j: column}), features=(*kb.features, *kept))


def rename_column(period: Period, kb: KnowledgeBase, old: ColumnKey, new: str) -> tuple[KnowledgeBase, str]:
    if not kb.schema.named:
        raise InputError("The first table had no column names, so columns go by position and none can be renamed.")
    kb, (j,) = _named(period, kb, [old], "rename")
    if not isinstance(new, str) or not new.strip():
        raise InputError(f"A column's name is text that is not empty, but got {new!r}.")
    if new in kb.schema.names or new in kb.schema.resting:
        raise InputError(f"There is a column {new!r} already. If it is no longer in use, rename that one first.")
    column = kb.schema.columns[j]
    renamed = replace(column, name=new, former_names=(*column.former_names, (column.name, period.number)))
    return replace(kb, schema=kb.schema.put({j: renamed})), f"renaming column {column.name!r} to {new!r}"


def prune(period: Period, kb: KnowledgeBase) -> tuple[KnowledgeBase, str]:
    return respend(period, cut_to_budget(period, needed_only(period, kb))), "pruning"


def _named(period: Period, kb: KnowledgeBase, keys: Sequence[ColumnKey], verb: str) -> tuple[KnowledgeBase, list[int]]:
    if not keys:
        raise InputError(f"Name at least one column to {verb}.")
    kb = woken(period, kb, keys)
    return kb, kb.schema.positions(keys)


def take_verbatim(period: Period, kb: KnowledgeBase, columns: Sequence[ColumnKey]) -> tuple[KnowledgeBase, str]:
    """Stored rows whose code was read as missing stay so."""
    kb, ids = _named(period, kb, columns, "take verbatim")
    old = {j: kb.schema.columns[j] for j in ids}
    if unread := [column.name for column in old.values() if not column.is_read]:
        raise InputError(f"Column {listing(unread)} is not read, so its values make no difference.")
    plain = {j: replace(column, verbatim=True, missing_codes=(), levels=(), harmless=()) for j, column in old.items()}
    names = listing(column.name for column in old.values())
    return period.cover(replace(kb, schema=kb.schema.put(plain))), f"taking {names} verbatim"
