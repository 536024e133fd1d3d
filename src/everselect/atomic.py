"""Writing a file so that it is either complete or as it was."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a draft that takes the file's place when the block ends without an error."""
    target = Path(path)
    if target.exists() and not target.is_file():  # A pipe or a device must not be renamed over.
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".everselect-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        with replacing(path) as file:
            file.write(content)
    except OSError as error:  # It would name the draft, or no file at all.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
