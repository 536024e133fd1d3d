"""The knowledge-base file, which one command at a time may change, and the places where a command may write."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import click

import everselect
from everselect.cli.console import note, this_run
from everselect.errors import EverselectWarning, InputError

if TYPE_CHECKING:
    from everselect.knowledge.archive import Archive

Selector: TypeAlias = "everselect.ContinualFeatureSelector"  # In quotes, so that naming it imports nothing.


def require(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"There is no knowledge base {path}. Check the path, or make one with 'everselect init'.")
    return path


def read(path: Path) -> "Archive":
    """Read the file without its method, which is quick, and works for a method of the user's own too."""
    from everselect.knowledge import archive

    return archive.read(require(path))


def load(path: Path) -> Selector:
    """Load the selector, for a command that does not save it."""
    selector = everselect.load(require(path))
    selector.n_jobs = this_run().n_jobs or selector.n_jobs
    return selector


def locked(path: Path) -> AbstractContextManager[None]:
    """Keep other commands from changing the file. A dry run only reads, and a reader always finds a whole file."""
    from everselect.knowledge import archive

    waiting = f"Waiting for another command to finish with {path}."
    return nullcontext() if this_run().dry_run else archive.locked(path, lambda: note(waiting))


@contextmanager
def changing(path: Path) -> Iterator[Selector]:
    """Yield the file's selector, and save it if the block changed it and ended without an error."""
    with locked(require(path)):
        selector, n_jobs = everselect.load(path), this_run().n_jobs
        before, own_jobs = selector.knowledge_, selector.n_jobs
        selector.n_jobs = n_jobs or own_jobs
        with warnings.catch_warnings(action="ignore", category=EverselectWarning):  # Commands word the findings.
            yield selector
        if n_jobs:  # --jobs holds for this run alone.
            selector.n_jobs = own_jobs
        if selector.knowledge_ is not before:
            save(selector, path)


def check_writable(path: Path) -> None:
    """Refuse a write-protected file before anything else is written."""
    if not all(os.access(place, os.W_OK) for place in (path, path.resolve().parent)):
        raise InputError(
            f"{path} cannot be written: it is write-protected. Nothing was changed. Check the permissions."
        )


def save(selector: Selector, path: Path) -> None:
    if this_run().dry_run:
        return
    try:
        selector.save(path)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Nothing was changed in it. "
            "Check the permissions and the free space, and run the command again."
        ) from None
    this_run().saved = True


def check_output(output: str | Path | None, inputs: Iterable[str | Path], suffixes: Sequence[str] = ()) -> None:
    """Refuse an output that has no folder, or would replace or become part of something that the command reads."""
    if output == "-" and this_run().as_json:
        raise click.UsageError("--json and '-o -' would both write to standard output. Give -o a file.")
    if output is None or (output == "-" and not suffixes):
        return
    target = Path(os.path.realpath(output))
    if not target.parent.is_dir():
        raise InputError(f"{output} cannot be written: there is no folder {Path(output).parent}. Make it first.")
    for given in (Path(path) for path in inputs if path != "-"):
        if given.is_file() and target.is_file() and given.samefile(target):
            raise InputError(f"Writing {output} would overwrite {given}, which this command reads. Give another name.")
        if given.is_dir() and target.suffix in (".parquet", ".pq") and target.is_relative_to(given.resolve()):
            raise InputError(f"{output} would become part of the table in {given}. Write it to another folder.")
    if suffixes and Path(output).suffix.lower() not in suffixes:  # A slip must not replace a table with a page.
        raise InputError(f"{output}: end the name in {' or '.join(suffixes)}.")
