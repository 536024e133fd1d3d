"""A knowledge base as a JSON document and named arrays, and back.

A field's name is its key. A key that a file lacks gets the default, so a field with a default can be added freely. An
earlier state holds only what differs from the next later one.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, get_type_hints

import numpy as np
from msgspec import convert, to_builtins

from everselect.geometry.arrays import Array
from everselect.knowledge.archive.consistency import check
from everselect.knowledge.archive.members import Members
from everselect.knowledge.archive.older import from_format_1, from_format_3, with_todays_keys
from everselect.knowledge.base import EarlierState, KnowledgeBase
from everselect.knowledge.records import PeriodRecord, Step
from everselect.knowledge.rows import Rows
from everselect.knowledge.undo import as_earlier, earlier_states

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
    members.put("sample", kb.sample)
    members.put("pool", kb.pool)
    for bare, n_sample, changes in kb.earlier:
        members.put(f"earlier/{bare.step}", changes)
        own = {"step": bare.step, "n_sample": n_sample, "patched": list(changes.patches)}
        earlier.append(own | _describe_state(bare, later, members, f"earlier/{bare.step}/"))
        later = bare
    document = {"settings": archive.settings, "state": state, "log": kb.log, "earlier": earlier, "texts": members.texts}
    return to_builtins(document, enc_hook=np.generic.item), members.arrays


def _describe_state(kb: KnowledgeBase, later: KnowledgeBase | None, members: Members, folder: str) -> dict[str, Any]:
    state = {name: getattr(kb, name) for name in _PLAIN if later is None or getattr(kb, name) != getattr(later, name)}
    shared = later.records if later else ()
    state["history"] = [None if shared[i : i + 1] == (record,) else record for i, record in enumerate(kb.records)]
    if later is None or kb.cover is not later.cover:
        state["method_arrays"] = list(kb.cover.state)
        members.put(f"{folder}balls", kb.cover.balls)
        members.put(f"{folder}method", kb.cover.state)
    return state


def rebuild(document: Mapping[str, Any], arrays: dict[str, Array]) -> Archive:
    if not isinstance(document["settings"], dict) or not isinstance(document["settings"]["method"], str | dict):
        raise TypeError("its settings name no method")
    members = Members(arrays, document.get("texts", {}))
    kb = _read_format_1(document, members) if document["format"] == 1 else _read(document, members)
    if document["format"] == 3:
        kb = _chained([from_format_3(state) for state in (kb, *earlier_states(kb))])
    for whole in chain([kb], earlier_states(kb)):
        check(whole)
    return Archive(kb, document["settings"])


def _read(document: Mapping[str, Any], members: Members) -> KnowledgeBase:
    kb = later = _whole(document["state"], members, "", convert(document["log"], tuple[Step, ...]))
    for state in document["earlier"]:
        if not 0 <= (step := convert(state["step"], int)) < later.step:
            raise ValueError("its earlier states are out of order")
        folder = f"earlier/{step}/"
        later = replace(later, **_fields(state, later.records, members, folder), log=kb.log[: step + 1])
        later = later.with_stored(Rows.none(len(later.schema.columns)), 0)
        own = EarlierState(later, convert(state["n_sample"], int), members.changes(folder, state["patched"]))
        kb = replace(kb, earlier=(*kb.earlier, own))
    return kb


def _read_format_1(document: Mapping[str, Any], members: Members) -> KnowledgeBase:
    states: list[KnowledgeBase] = []
    for state, folder in ((document["previous"], "previous/"), (document["state"], "")):
        if state is not None:
            history = [record or document["state"]["history"][i] for i, record in enumerate(state["history"])]
            kb = _whole(state | {"history": history}, members, folder, states[0].log if states else ())
            states.insert(0, from_format_1(kb, history, state["change"]))
    return _chained(states)


def _chained(states: list[KnowledgeBase]) -> KnowledgeBase:
    """Make the others the earlier states of the first."""
    return replace(states[0], earlier=tuple(map(as_earlier, states[1:], states)))


def _whole(state: dict[str, Any], members: Members, folder: str, log: tuple[Step, ...]) -> KnowledgeBase:
    sample, pool = members.rows(f"{folder}sample/"), members.rows(f"{folder}pool/")
    return KnowledgeBase(**_fields(state, (), members, folder), sample=sample, pool=pool, log=log)


def _fields(state: dict[str, Any], shared: tuple[PeriodRecord, ...], members: Members, folder: str) -> dict[str, Any]:
    """A record that is null is among those `shared` with the later state."""
    fields = {name: convert(value, _PLAIN[name]) for name, value in with_todays_keys(state).items() if name in _PLAIN}
    fields["records"] = tuple(convert(r, PeriodRecord) if r else shared[i] for i, r in enumerate(state["history"]))
    if "method_arrays" in state:
        fields["cover"] = members.cover(folder, state["method_arrays"])
    return fields
