"""A knowledge base as a JSON document and named arrays, and back.

An earlier state holds only what differs from the next later one.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, get_type_hints

from everselect.geometry.arrays import Array
from everselect.knowledge.archive.consistency import check
from everselect.knowledge.archive.format1 import read_format_1
from everselect.knowledge.archive.format3 import with_numbered_doubts
from everselect.knowledge.archive.values import Members, from_json, to_json, with_new_keys
from everselect.knowledge.base import EarlierState, KnowledgeBase
from everselect.knowledge.records import PeriodRecord, Step
from everselect.knowledge.rows import Rows
from everselect.knowledge.undo import earlier_states

_PLAIN = {
    name: hint
    for name, hint in get_type_hints(KnowledgeBase).items()
    if name not in ("cover", "sample", "pool", "records", "log", "earlier")
}


class Archive(NamedTuple):
    """What a file holds: the knowledge base, and the selector's arguments as JSON values.

    The `seal` is the checksum of the file that it came from.
    """

    kb: KnowledgeBase
    settings: dict[str, Any]
    seal: bytes | None = None

    @property
    def method_name(self) -> str:
        method = self.settings["method"]
        return str(method if isinstance(method, str) else method.get("name") or method.get("own"))

    @property
    def has_own_method(self) -> bool:
        """Whether the method holds the user's own code, which the file does not."""
        return isinstance(self.settings["method"], dict) and "own" in self.settings["method"]


def describe(archive: Archive) -> tuple[dict[str, Any], dict[str, Array]]:
    kb, members = archive.kb, Members({}, {})
    state, earlier, later = _describe_state(kb, None, members, ""), [], kb
    members.put_rows("sample/", kb.sample)
    members.put_rows("pool/", kb.pool)
    for bare, n_sample, changes in kb.earlier:
        folder = f"earlier/{bare.step}/"
        members.put_changes(folder, changes)
        own = {"step": bare.step, "n_sample": n_sample, "patched": list(changes.patches)}
        earlier.append(own | _describe_state(bare, later, members, folder))
        later = bare
    document = {"settings": archive.settings, "state": state, "log": to_json(kb.log), "earlier": earlier}
    return document | {"texts": members.texts}, members.arrays


def _describe_state(kb: KnowledgeBase, later: KnowledgeBase | None, members: Members, folder: str) -> dict[str, Any]:
    differing = (name for name in _PLAIN if later is None or getattr(kb, name) != getattr(later, name))
    state = {name: to_json(getattr(kb, name)) for name in differing}
    shared = later.records if later else ()
    state["history"] = [None if shared[i : i + 1] == (r,) else to_json(r) for i, r in enumerate(kb.records)]
    if later is None or kb.cover is not later.cover:
        state["method_arrays"] = list(kb.cover.state)
        members.put_cover(folder, kb.cover)
    return state


def rebuild(document: Mapping[str, Any], arrays: dict[str, Array]) -> Archive:
    if not isinstance(document["settings"], dict) or not isinstance(document["settings"]["method"], str | dict):
        raise TypeError("its settings name no method")
    return Archive((read_format_1 if document["format"] == 1 else _read)(document, arrays), document["settings"])


def _read(document: Mapping[str, Any], arrays: dict[str, Array]) -> KnowledgeBase:
    members, log = Members(arrays, document["texts"]), from_json(tuple[Step, ...], document["log"])
    fields = _read_fields(document["state"], (), members, "")
    kb = later = KnowledgeBase(**fields, sample=members.rows("sample/"), pool=members.rows("pool/"), log=log)
    for state in document["earlier"]:
        if not 0 <= (step := from_json(int, state["step"])) < later.step:
            raise ValueError("its earlier states are out of order")
        folder = f"earlier/{step}/"
        later = replace(later, **_read_fields(state, later.records, members, folder), log=log[: step + 1])
        later = later.with_stored(Rows.none(len(later.schema.columns)), 0)
        own = EarlierState(later, from_json(int, state["n_sample"]), members.changes(folder, state["patched"]))
        kb = replace(kb, earlier=(*kb.earlier, own))
    if document["format"] == 3:
        kb = with_numbered_doubts(kb)
    for whole in chain([kb], earlier_states(kb)):
        check(whole)
    return kb


def _read_fields(
    state: dict[str, Any], shared: tuple[PeriodRecord, ...], members: Members, folder: str
) -> dict[str, Any]:
    state = with_new_keys(state)
    fields = {name: from_json(hint, state[name]) for name, hint in _PLAIN.items() if name in state}
    fields["records"] = tuple(from_json(PeriodRecord, r) if r else shared[i] for i, r in enumerate(state["history"]))
    if "method_arrays" in state:
        fields["cover"] = members.cover(folder, state["method_arrays"])
    return fields
