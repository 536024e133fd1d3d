"""Results kept on disk as they are computed, so that an interrupted run resumes."""

from __future__ import annotations

import hashlib
import json
import sqlite3
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from everselect.errors import InputError


def fingerprint(*arrays: NDArray[Any]) -> str:
    """A name for the content of numeric arrays."""
    digest = hashlib.blake2b(digest_size=12)
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class ResultStore:
    """JSON values, each keyed by all that it was computed from, so changed data never meets an old result."""

    def __init__(self, path: Path) -> None:
        self._version = version("everselect")
        try:
            self._database = sqlite3.connect(path, timeout=60, isolation_level=None)
            self._database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value TEXT)")
        except sqlite3.Error as error:
            raise InputError(f"{path} cannot hold results ({error}). Delete it, or choose another folder.") from error

    def remember(self, inputs: list[Any], compute: Callable[[], Any]) -> Any:
        """Return the stored result for `inputs`, computing it first if there is none."""
        key = json.dumps([self._version, *inputs])
        row = self._database.execute("SELECT value FROM results WHERE key = ?", [key]).fetchone()
        if row is None:
            row = [json.dumps(compute())]
            self._database.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", [key, row[0]])
        return json.loads(row[0])

    def close(self) -> None:
        self._database.close()
