"""A knowledge base as a JSON document and named arrays, and back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from everselect.archive.consistency import check
from everselect.archive.values import from_json, to_json
from everselect.geometry.arrays import Array
from everselect.geometry.balls import Balls
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Classes
from everselect.knowledge.cover import Cover
from everselect.knowledge.records import Feature, PeriodRecord
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema

_PREVIOUS = "previous/"


class Archive(NamedTuple):
    """What a file holds: the knowledge base, and the selector's arguments as JSON values."""

    kb: KnowledgeBase
    settings: dict[str, Any]

    @property
    def method_name(self) -> str:
        method = self.settings["method"]
        return str(method if isinstance(method, str) else method.get("name") or method.get("own"))

    @property
    def has_own_method(self) -> bool:
        """Whether the method holds the user's own code, which the file does not."""
        return isinstance(self.settings["method"], dict) and "own" in self.settings["method"]


def describe(archive: Archive) -> tuple[dict[str, Any], dict[str, Array]]:
    kb, earlier = archive.kb, archive.kb.previous
    document = {
        "settings": archive.settings,
        "state": _state(kb, ()),
        "previous": earlier and _state(earlier, kb.history),
    }
    return document, _arrays(kb, "") | (_arrays(earlier, _PREVIOUS) if earlier else {})


def rebuild(document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Archive:
    if not isinstance(document["settings"], dict) or not isinstance(document["settings"]["method"], str | dict):
        raise TypeError("its settings name no method")
    history = from_json(tuple[PeriodRecord, ...], document["state"]["history"])
    earlier = None
    if (state := document["previous"]) is not None:
        own = (from_json(PeriodRecord, r) if r else history[period] for period, r in enumerate(state["history"]))
        earlier = _knowledge_base(state, arrays, _PREVIOUS, tuple(own), None)
    return Archive(_knowledge_base(document["state"], arrays, "", history, earlier), document["settings"])


def _state(kb: KnowledgeBase, stored: tuple[PeriodRecord, ...]) -> dict[str, Any]:
    """Describe all but the arrays. A period's record is null if it is among those `stored` already."""
    return {
        "schema": to_json(kb.schema),
        "classes": to_json(kb.classes),
        "features": to_json(kb.features),
        "history": [None if stored[i : i + 1] == (record,) else to_json(record) for i, record in enumerate(kb.history)],
        "method_arrays": list(kb.cover.state),
        "seed": kb.seed,
        "change": kb.change,
    }


def _arrays(kb: KnowledgeBase, folder: str) -> dict[str, Array]:
    groups: dict[str, Mapping[str, Array]] = {
        "balls": kb.cover.balls._asdict(),
        "method": kb.cover.state,
        "sample": kb.sample._asdict(),
        "pool": kb.pool._asdict(),
    }
    return {f"{folder}{group}/{name}": array for group, named in groups.items() for name, array in named.items()}


def _knowledge_base(
    state: Mapping[str, Any],
    arrays: Mapping[str, Array],
    folder: str,
    history: tuple[PeriodRecord, ...],
    previous: KnowledgeBase | None,
) -> KnowledgeBase:
    def group(group: str, names: Iterable[str]) -> dict[str, Array]:
        return {name: arrays[f"{folder}{group}/{name}"] for name in names}

    kb = KnowledgeBase(
        from_json(Schema, state["schema"]),
        from_json(Classes, state["classes"]),
        Cover(Balls(**group("balls", Balls._fields)), group("method", state["method_arrays"])),
        from_json(tuple[Feature, ...], state["features"]),
        Rows(**group("sample", Rows._fields)),
        Rows(**group("pool", Rows._fields)),
        history,
        from_json(int, state["seed"]),
        from_json(str, state["change"]),
        previous,
    )
    check(kb)
    return kb
