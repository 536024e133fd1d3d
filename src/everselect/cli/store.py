"""Changing a knowledge-base file: one command at a time, from its reading to its writing."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from everselect.cli.console import note, this_run
from everselect.errors import EverselectWarning, InputError

if TYPE_CHECKING:
    from everselect.selector import ContinualFeatureSelector


def require(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"There is no knowledge base {path}. Check the path, or make one with 'everselect init'.")
    return path


def locked(path: Path) -> AbstractContextManager[None]:
    from everselect.knowledge import archive

    return archive.locked(path, lambda: note(f"Waiting for another command to finish with {path}."))


@contextmanager
def changing(path: Path, *, dry_run: bool) -> Iterator[ContinualFeatureSelector]:
    """Yield the file's selector, and save it if the block changed it and ended without an error."""
    from everselect.selector import load

    require(path)
    with nullcontext() if dry_run else locked(path):  # A reader always finds a whole file.
        selector = load(path)
        before = selector.knowledge_
        with warnings.catch_warnings(action="ignore", category=EverselectWarning):  # Commands word the findings.
            yield selector
        if selector.knowledge_ is not before and not dry_run:
            save(selector, path)


def check_writable(path: Path) -> None:
    """Refuse a write-protected file before anything else is written."""
    if not all(os.access(place, os.W_OK) for place in (path, path.resolve().parent)):
        raise InputError(
            f"{path} cannot be written: it is write-protected. Nothing was changed. Check the permissions."
        )


def save(selector: ContinualFeatureSelector, path: Path) -> None:
    try:
        selector.save(path)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Nothing was changed in it. "
            "Check the permissions and the free space, and run the command again."
        ) from None
    this_run().saved = str(path)


@contextmanager
def using_threads(selector: ContinualFeatureSelector, n_jobs: int | None) -> Iterator[None]:
    """Apply `--jobs` to this run alone."""
    saved = selector.n_jobs
    selector.n_jobs = n_jobs or saved
    yield
    selector.n_jobs = saved
