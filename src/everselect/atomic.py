"""Writing a file so that a reader, or a crash, finds either the old content or the new."""

import errno
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]

_LONGEST_NAME = 200  # In bytes. A draft's name is longer than its file's, and most systems allow 255.


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of the file, or of the one that a link points at, if the block succeeds."""
    target = Path(path)
    if target.exists() and not target.is_file():  # A pipe or a device must not be renamed over.
        with target.open("wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    name = target.name if len(os.fsencode(target.name)) <= _LONGEST_NAME else "everselect"
    draft = target.with_name(f".{name}.{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x+b") as file:
            if target.exists():
                _inherit_access(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:  # Only once it is closed, or Windows would refuse.
        draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


@contextmanager
def failing_as(path: PathLike) -> Iterator[None]:
    """Have an `OSError` name this file. It would name the draft, or no file at all."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: PathLike, content: bytes) -> None:
    with failing_as(path), replacing(path) as file:
        file.write(content)


def remove_drafts(path: PathLike) -> None:
    """Remove what killed writers left beside the file. The caller must know that no writer is at work."""
    target = Path(os.path.realpath(path))
    drafts = re.compile(re.escape(f".{target.name}.") + r"[0-9a-f]{16}\.tmp")
    with suppress(OSError):  # A leftover that cannot be removed is in nobody's way.
        for sibling in target.parent.iterdir():
            if drafts.fullmatch(sibling.name):
                sibling.unlink()


def _inherit_access(target: Path, draft: Path) -> None:
    if not os.access(target, os.W_OK):  # Renaming would get past a write protection.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    old = target.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):  # A member may keep the group, but only root the owner.
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    draft.chmod(stat.S_IMODE(old.st_mode))


def _sync_folder(folder: Path) -> None:
    """Make the rename outlast a power cut. It has happened by now, and not every system can sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
