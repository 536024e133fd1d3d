"""The file on disk: sealed with a checksum, and locked while it changes.

An `InputError` from `pack` or `unpack` is a sentence without its subject, which is the file. Any other exception
from them means damage.
"""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from everselect.atomic import PathLike, failing_as, remove_drafts, replacing
from everselect.errors import InputError
from everselect.geometry.arrays import Array
from everselect.knowledge.archive.contents import Archive, describe, rebuild
from everselect.knowledge.limits import MAX_UNPACKED_BYTES

FORMAT = 4
MAX_DOCUMENT_BYTES = 256 << 20

_DOCUMENT = "everselect.json"
_PLANES = ".planes"
_SEAL_BYTES = 8
_BLOCK_BYTES = 1 << 20
_TRIAL_BYTES = 4096
_LEAST_COMPRESSED = 512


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


def unpack(file: IO[bytes]) -> tuple[dict[str, Any], dict[str, Array], bytes]:
    """Return the document, the arrays and the seal."""
    with zipfile.ZipFile(file) as packed:
        index = packed.getinfo(_DOCUMENT)
        members = [member for member in packed.infolist() if member is not index]
        _check_size(index.file_size, sum(member.file_size for member in members))
        with packed.open(index) as text:
            document = json.loads(text.read(index.file_size), parse_constant=_refuse)
        if type(document["format"]) is not int or document["format"] < 1:
            raise ValueError("it has no format number")
        if document["format"] > FORMAT:
            raise InputError(
                f"has format {document['format']}, and this version reads up to format {FORMAT}. Upgrade everselect."
            )
        if (seal := _seal(file)) != file.read():
            raise ValueError("its checksum is wrong")
        arrays = {member.filename.removesuffix(".npy"): _read_array(packed, member) for member in members}
    for name in [name for name in arrays if name.startswith("earlier/") and name.endswith(_PLANES)]:
        planes = np.ascontiguousarray(np.moveaxis(arrays.pop(name), 0, -1))
        arrays[name.removesuffix(_PLANES)] = planes.view(f"<f{planes.shape[-1]}")[..., 0]
    return document, arrays, seal


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is no number")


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
            document, arrays, seal = unpack(file)
            return rebuild(document, arrays)._replace(seal=seal)
        except InputError as error:
            raise InputError(f"{path} {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy have a dozen exception types for bad bytes.
            raise InputError(
                f"{path} is damaged, or is not an everselect knowledge base ({error}). "
                "Check the path, or restore the file from a backup."
            ) from None


def write(path: PathLike, archive: Archive) -> bytes:
    """Replace the file, and return its new seal. After any failure it is as it was.

    If the archive has the `seal` that the file had when it was last read or written, a file with another is refused.
    """
    if Path(path).exists() and not Path(path).is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file.")
    if archive.seal is None or not Path(path).exists():
        return _replace(path, archive)
    with failing_as(path), locked(path):
        if _stored_seal(path) != archive.seal:
            raise InputError(
                f"{path} has changed since this selector was loaded or saved, and saving would lose that change. "
                "Load it again and repeat your steps, or save under another name."
            )
        return _replace(path, archive)


def _stored_seal(path: PathLike) -> bytes:
    with Path(path).open("rb") as file:
        file.seek(max(0, Path(path).stat().st_size - _SEAL_BYTES))
        return file.read()


def _replace(path: PathLike, archive: Archive) -> bytes:
    """The draft is read back, so that no file is put in place that `read` refuses."""
    with failing_as(path), replacing(path) as file:
        try:
            pack(file, *describe(archive))
            document, arrays, seal = unpack(file)
            rebuild(document, arrays)
        except InputError as error:
            raise InputError(f"{path} was not written, since the new one {error}") from None
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} was not written, since the new one could not be read again ({error}).") from error
    return seal


@contextmanager
def locked(path: PathLike, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Wait until nobody else is changing the file. The system releases the lock if its holder is killed."""
    from filelock import FileLock, Timeout  # Readers need no lock, and should not pay for its import.

    target = Path(os.path.realpath(path))
    # The lock file stays, and is open to all, so that a run by one user never shuts another out.
    # As a singleton, the lock lets in the thread that holds it already.
    lock = FileLock(target.with_name(f".{target.name}.lock"), mode=0o666, is_singleton=True)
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
