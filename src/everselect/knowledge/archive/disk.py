"""The file on disk: sealed with a checksum, and replaced so that a reader or a crash finds the old content or the new.

An `InputError` from `pack` or `unpack` is a sentence without its subject, which is the file. Any other exception
from them means damage.
"""

from __future__ import annotations

import errno
import json
import math
import os
import re
import secrets
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Array
from everselect.knowledge.archive.contents import Archive, describe, rebuild
from everselect.knowledge.limits import MAX_UNPACKED_BYTES

FORMAT = 3
MAX_DOCUMENT_BYTES = 256 << 20

_DOCUMENT = "everselect.json"
_PLANES = ".planes"
_SEAL_BYTES = 8
_BLOCK_BYTES = 1 << 20
_TRIAL_BYTES = 4096
_LEAST_COMPRESSED = 512

PathLike = str | os.PathLike[str]


def pack(file: IO[bytes], document: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    text = json.dumps({"format": FORMAT, **document}, allow_nan=False, separators=(",", ":"))
    _check_size(len(text), sum(array.nbytes for array in arrays.values()))
    with zipfile.ZipFile(file, "w", compresslevel=1) as packed:
        packed.writestr(zipfile.ZipInfo(_DOCUMENT), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            array = np.asarray(array)
            is_table = array.ndim == 2 and array.dtype.kind == "f"
            if is_table and name.startswith("earlier/"):
                # Laid out byte by byte, the like signs and exponents of measurements come together and shrink.
                planes = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))[..., None].view(np.uint8)
                name, array, is_table = name + _PLANES, np.ascontiguousarray(np.moveaxis(planes, -1, 0)), False
            packed.compression = zipfile.ZIP_DEFLATED if not is_table and _shrinks(array) else zipfile.ZIP_STORED
            with packed.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
        packed.comment = bytes(_SEAL_BYTES)
    file.write(_seal(file))


def _shrinks(array: Array) -> bool:
    """Try a few stretches first, since what will not shrink is also the slowest to compress."""
    if array.nbytes <= _TRIAL_BYTES:
        return array.nbytes > _LEAST_COMPRESSED
    cells = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    stretches = cells[: len(cells) // 8 * 8].reshape(8, -1)[:, : _TRIAL_BYTES // 8]
    return len(zlib.compress(stretches.tobytes(), 1)) < 0.7 * _TRIAL_BYTES


def unpack(file: IO[bytes]) -> tuple[dict[str, Any], dict[str, Array]]:
    with zipfile.ZipFile(file) as packed:
        index = packed.getinfo(_DOCUMENT)
        members = [member for member in packed.infolist() if member is not index]
        _check_size(index.file_size, sum(member.file_size for member in members))
        with packed.open(index) as text:
            document = json.loads(text.read(index.file_size))
        if type(document["format"]) is not int or document["format"] < 1:
            raise ValueError("it has no format number")
        if document["format"] > FORMAT:
            raise InputError(
                f"has format {document['format']}, and this version reads up to format {FORMAT}. Upgrade everselect."
            )
        if _seal(file) != file.read():
            raise ValueError("its checksum is wrong")
        arrays = {member.filename.removesuffix(".npy"): _read_array(packed, member) for member in members}
    for name in [name for name in arrays if name.startswith("earlier/") and name.endswith(_PLANES)]:
        planes = np.ascontiguousarray(np.moveaxis(arrays.pop(name), 0, -1))
        arrays[name.removesuffix(_PLANES)] = planes.view(f"<f{planes.shape[-1]}")[..., 0]
    return document, arrays


def _seal(file: IO[bytes]) -> bytes:
    """Return the checksum of all bytes before the zip's comment, and stop there. Zip's own skip its headers."""
    end = file.seek(-_SEAL_BYTES, os.SEEK_END)
    file.seek(0)
    checksum = 0
    for start in range(0, end, _BLOCK_BYTES):
        checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, end - start)), checksum)
    file.seek(end)
    return b"%08x" % checksum


def _check_size(document_bytes: int, array_bytes: int) -> None:
    if document_bytes > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"has more names and records than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB. Start a new one."
        )
    if document_bytes + array_bytes > MAX_UNPACKED_BYTES:
        raise InputError(
            f"unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB. Start one with a smaller `sample_size`."
        )


def _read_array(packed: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with packed.open(member) as file:
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.kind not in "biufc":
            raise ValueError(f"{member.filename!r} holds something other than numbers")
        if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"{member.filename!r} does not have the size that it claims")
        return np.frombuffer(file.read(member.file_size), dtype).reshape(shape, order="F" if by_column else "C").copy()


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
