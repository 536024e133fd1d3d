"""Reading the file, and replacing it so that a reader or a crash finds either the old content or the new."""

from __future__ import annotations

import errno
import os
import re
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from everselect.errors import InputError
from everselect.knowledge.archive.container import pack, unpack
from everselect.knowledge.archive.contents import Archive, describe, rebuild

PathLike = str | os.PathLike[str]


def read(path: PathLike) -> Archive:
    """Read a file, refusing one that is foreign, damaged, too large or of a later format."""
    with Path(path).open("rb") as file:
        try:
            return rebuild(*unpack(file))
        except InputError as error:
            raise InputError(f"{path} {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy have a dozen exception types for bad bytes.
            raise InputError(
                f"{path} is damaged, or is not an everselect knowledge base ({error}). "
                "Check the path, or restore the file from a backup."
            ) from None


def write(path: PathLike, archive: Archive) -> None:
    """Replace the file, or the one that a link points at. After any failure it is as it was."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file.")
    draft = target.with_name(f".{target.name}.{secrets.token_hex(8)}.tmp")
    try:
        try:
            with draft.open("x+b") as file:
                if target.exists():
                    _inherit_access(target, draft)
                _fill(file, path, archive)
            draft.replace(target)
        finally:  # Only once it is closed, or Windows would refuse.
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    _sync_folder(target.parent)


@contextmanager
def locked(path: PathLike, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Wait until nobody else is changing the file. The system releases the lock if its holder is killed."""
    from filelock import FileLock, Timeout  # Readers need no lock, and should not pay for its import.

    target = Path(os.path.realpath(path))
    # The lock file stays, and is open to all, so that a run by one user never shuts another out.
    lock = FileLock(target.with_name(f".{target.name}.lock"), mode=0o666)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        remove_drafts(path)
        yield
    finally:
        lock.release()


def remove_drafts(path: PathLike) -> None:
    """Remove what killed writers left beside the file. The caller must know that no writer is at work."""
    target = Path(os.path.realpath(path))
    drafts = re.compile(re.escape(f".{target.name}.") + r"[0-9a-f]{16}\.tmp")
    with suppress(OSError):  # A leftover that cannot be removed is in nobody's way.
        for sibling in target.parent.iterdir():
            if drafts.fullmatch(sibling.name):
                sibling.unlink()


def _fill(file: IO[bytes], path: PathLike, archive: Archive) -> None:
    """Write the draft through to the disk, and read it back, so that no file is put in place that `read` refuses."""
    try:
        pack(file, *describe(archive))
        file.flush()
        os.fsync(file.fileno())
        rebuild(*unpack(file))
    except InputError as error:
        raise InputError(f"{path} was not written, since the new one {error}") from None
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} was not written, since the new one could not be read again ({error}).") from error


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
