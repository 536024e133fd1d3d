"""Parsing a text file once, although a period passes over it twice. A second parse would add an eighth to an update."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise

import polars as pl

Pass = Callable[[], Iterator[pl.DataFrame]]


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
