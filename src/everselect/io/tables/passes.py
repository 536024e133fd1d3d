"""Sparing a period the wait for a file, which it passes over twice."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise

import polars as pl

from everselect.geometry.compute import meanwhile

Pass = Callable[[], Iterator[pl.DataFrame]]


def read_ahead(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Read the next chunk while one is worked on. Not so with the first, which is often all that is wanted."""
    yield from islice(chunks, 1)
    read = partial(next, chunks, None)
    following: Callable[[], pl.DataFrame | None] = read
    while (chunk := following()) is not None:
        following = meanwhile(read)
        yield chunk


def parsed_once(parse: Pass) -> Pass:
    """Keep the chunks of a whole pass in a temporary file for the next, if they leave half of the free space."""
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  Without a name, it outlasts no kill.
    kept: list[int] = []  # where each chunk starts, and where the last one ends

    def append(chunk: pl.DataFrame) -> bool:
        with suppress(OSError):  # as under a quota
            data = chunk.write_ipc(None).getbuffer()
            has_room = file.tell() + 2 * len(data) < shutil.disk_usage(tempfile.gettempdir()).free
            return has_room and file.write(data) == len(data)
        return False

    def chunks() -> Iterator[pl.DataFrame]:
        for start, end in pairwise(kept):
            file.seek(start)
            yield pl.read_ipc(file.read(end - start))
        if not kept:
            ends, fits = [file.seek(0)], True
            for chunk in parse():
                if fits := fits and append(chunk):
                    ends.append(file.tell())
                yield chunk
            kept[:] = ends if fits else []

    weakref.finalize(chunks, file.close)
    return chunks
