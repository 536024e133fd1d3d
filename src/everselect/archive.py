"""The knowledge-base file: a zip of one JSON document and `.npy` arrays, written atomically and read without pickle."""

from __future__ import annotations

import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Array
from everselect.geometry.balls import Balls
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Class, Classes
from everselect.knowledge.cover import Cover
from everselect.knowledge.limits import MAX_UNPACKED_BYTES
from everselect.knowledge.records import Feature, PeriodRecord
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Column, Schema

FORMAT = 1
_DOCUMENT = "everselect.json"

PathLike = str | os.PathLike[str]


class Archive(NamedTuple):
    """What a file holds: the knowledge base, and the selector's arguments as JSON values."""

    kb: KnowledgeBase
    settings: dict[str, Any]


def write(path: PathLike, archive: Archive) -> None:
    """Replace the file in one step, so that a reader or a crash finds either the old content or the new."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            _pack(file, archive)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: PathLike) -> Archive:
    """Read a file, refusing one that is foreign, damaged, too large or of a later format."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as packed:
                return _unpack(packed)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged, or is not an everselect knowledge base ({error}).") from None


def _pack(file: IO[bytes], archive: Archive) -> None:
    arrays: dict[str, Array] = {}
    document = {"format": FORMAT, "settings": archive.settings, "state": _describe(archive.kb, "", arrays)}
    with zipfile.ZipFile(file, "w") as packed:
        packed.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False), zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            with packed.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _describe(kb: KnowledgeBase, folder: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Return the state's JSON, and add its arrays to `arrays` under names that start with `folder`."""
    groups: dict[str, Mapping[str, Array]] = {
        "balls": kb.cover.balls._asdict(),
        "method": kb.cover.state,
        "sample": kb.sample._asdict(),
        "pool": kb.pool._asdict(),
    }
    arrays |= {f"{folder}{group}/{name}": array for group, named in groups.items() for name, array in named.items()}
    return {
        "schema": asdict(kb.schema),
        "classes": asdict(kb.classes),
        "features": [asdict(feature) for feature in kb.features],
        "history": [asdict(record) for record in kb.history],
        "method_arrays": list(kb.cover.state),
        "seed": kb.seed,
        "change": kb.change,
        "previous": kb.previous and _describe(kb.previous, "previous/", arrays),
    }


def _unpack(packed: zipfile.ZipFile) -> Archive:
    if sum(member.file_size for member in packed.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB.")
    document = json.loads(packed.read(_DOCUMENT))
    if document["format"] > FORMAT:
        raise InputError(f"it has format {document['format']}, and this version reads up to {FORMAT}. Upgrade it.")
    return Archive(_rebuild(document["state"], "", packed), document["settings"])


def _rebuild(state: dict[str, Any], folder: str, packed: zipfile.ZipFile) -> KnowledgeBase:
    def arrays(group: str, names: Any) -> dict[str, Array]:
        return {name: np.load(packed.open(f"{folder}{group}/{name}.npy"), allow_pickle=False) for name in names}

    columns = (Column(**c | {"categories": tuple(c["categories"])}) for c in state["schema"]["columns"])
    return KnowledgeBase(
        Schema(tuple(columns), state["schema"]["named"]),
        Classes(**state["classes"] | {"items": tuple(Class(**item) for item in state["classes"]["items"])}),
        Cover(Balls(**arrays("balls", Balls._fields)), arrays("method", state["method_arrays"])),
        tuple(Feature(**f | {"pairs": tuple(map(tuple, f["pairs"]))}) for f in state["features"]),
        Rows(**arrays("sample", Rows._fields)),
        Rows(**arrays("pool", Rows._fields)),
        tuple(PeriodRecord(**r | {"class_rows": list(map(tuple, r["class_rows"]))}) for r in state["history"]),
        state["seed"],
        state["change"],
        state["previous"] and _rebuild(state["previous"], "previous/", packed),
    )
