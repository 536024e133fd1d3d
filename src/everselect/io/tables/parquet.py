"""One Parquet file, or a folder of them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from everselect.errors import InputError
from everselect.io.tables.columnar import Part, TypedParts, column_types, refusing_damage
from everselect.io.tables.source import format_by_suffix, rows_per_chunk
from everselect.wording import listing

_BUFFER_BYTES = 8 << 20  # shared among the columns
_PIECE_CELLS = 1 << 24
_TEXTS = [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()]


@dataclass(frozen=True)
class _RowGroups(Part):
    """Consecutive row groups of a file. pyarrow reads them page by page, where polars would hold a whole group."""

    sizes: dict[int, int]  # the rows of each group, by its number
    width: int
    texts: list[str]

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        step = rows_per_chunk(self.width, self._text_per_row())
        with _open(self.path, self.name, self.width) as file:
            yield from file.iter_batches(step, list(self.sizes), columns, use_threads=False)

    def _text_per_row(self) -> float:
        """Estimate it for the fullest group. Repeated cells are in a dictionary, which the first row brings."""
        most = 0.0
        with _open(self.path, self.name, self.width, read_dictionary=self.texts) as file:
            for group, n_rows in self.sizes.items():
                first = next(file.iter_batches(1, [group], self.texts, use_threads=False))
                repeated = [cells.dictionary for cells in first.columns if pa.types.is_dictionary(cells.type)]
                stored = file.metadata.row_group(group).total_byte_size / n_rows - 8 * self.width
                most = max(most, stored, sum(cells.nbytes / max(1, len(cells)) for cells in repeated))
        return most


class ParquetFiles(TypedParts):
    """One file, or those in a folder, where a folder such as ``site=a`` gives its files a column."""

    def __init__(self, path: Path, name: str, decimal: str) -> None:
        files: list[_RowGroups] = []
        types: list[dict[str, pl.DataType]] = []
        with refusing_damage(name, "Parquet"):
            found = list(_find_parts(path, [path.resolve()])) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{name} is a folder without .parquet files. Name a file, or a folder of Parquet files.")
        for file in found:
            shown = str(file) if path.is_dir() else name
            with _open(file, shown) as opened:
                schema = opened.schema_arrow
                sizes = [opened.metadata.row_group(group).num_rows for group in range(opened.num_row_groups)]
            stored = column_types(shown, schema)
            keys = {key: value for key, value in _partition_keys(file.relative_to(path)).items() if key not in stored}
            types.append(stored | dict.fromkeys(keys, pl.String()))
            if odd := sorted(types[0].keys() ^ types[-1].keys()):
                raise InputError(
                    f"{shown} and the files before it differ in {listing(odd)}. Give them the same columns."
                )
            texts = [field.name for field in schema if pa.types.is_dictionary(field.type) or field.type in _TEXTS]
            filled = {group: size for group, size in enumerate(sizes) if size}
            rows = range(1, sum(sizes) + 1)
            files.append(_RowGroups(shown, file.absolute(), rows, keys, filled, len(stored), texts))
        super().__init__(name, files, types, decimal)

    def split(self) -> Iterator["ParquetFiles"]:
        """Yield consecutive pieces, each some whole row groups of one file, with the types of the whole table."""
        for file in cast(list[_RowGroups], self._parts):
            starts = dict(zip(file.sizes, accumulate(file.sizes.values(), initial=0), strict=False))
            slots = {group: start * len(self.dtypes) // _PIECE_CELLS for group, start in starts.items()}
            for _, groups in groupby(slots, slots.get):
                piece, sizes = copy(self), {group: file.sizes[group] for group in groups}
                piece.estimated_rows = sum(sizes.values())
                piece._parts = [replace(file, sizes=sizes, lines=file.lines[starts[min(sizes)] :])]
                yield piece


@contextmanager
def _open(path: Path, name: str, width: int = 0, read_dictionary: Sequence[str] = ()) -> Iterator[Any]:
    with (
        refusing_damage(name, "Parquet"),
        pq.ParquetFile(
            path,
            read_dictionary=read_dictionary,
            buffer_size=max(1 << 12, _BUFFER_BYTES // max(32, width)),
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # Nanoseconds would overflow past the year 2262.
            arrow_extensions_enabled=True,
        ) as file,
    ):
        yield file


def _find_parts(folder: Path, walked: list[Path]) -> Iterator[Path]:
    """Yield a folder's files in order. A link into the `walked` folders, such as `latest`, would bring rows again."""
    _check_not_versioned(folder)
    for path in sorted(sorted(folder.iterdir()), key=lambda path: _by_number(path.name)):
        is_partition, is_part = "=" in path.name, format_by_suffix(path) == "parquet"
        if path.name.startswith((".", "_")) and not is_partition:
            continue
        if (is_part or is_partition) and not path.exists():
            raise InputError(f"{path} is a link that leads nowhere. Mend it, or remove it.")
        if path.is_dir() and path.is_symlink():
            target = path.resolve()
            if any(target.is_relative_to(other) or other.is_relative_to(target) for other in walked):
                continue
            walked.append(target)
        if path.is_dir():
            yield from _find_parts(path, walked)
        elif is_part and path.is_file():
            yield path


def _check_not_versioned(folder: Path) -> None:
    """A versioned table keeps the files of removed rows. One that was only ever appended to has none."""
    kind = None
    if (log := folder / "_delta_log").is_dir():
        commits = sorted(log.glob("*.json"))
        actions = "".join(commit.read_text("utf-8") for commit in commits)
        added = {unquote(path).rpartition("/")[2] for path in re.findall(r'"path"\s*:\s*"([^"]*)"', actions)}
        whole = commits and not commits[0].stem.strip("0") and added >= {p.name for p in folder.rglob("part*.parquet")}
        if not whole or re.search(r'"(remove|deletionVector)"\s*:\s*\{|physicalName', actions):
            kind = "a Delta Lake"
    elif len(list(folder.glob("metadata/snap-*.avro"))) > 1:
        kind = "an Iceberg"
    elif (folder / ".hoodie").is_dir():
        kind = "a Hudi"
    if kind:
        raise InputError(
            f"{folder} is {kind} table, whose files may hold removed rows. Export its current version as Parquet."
        )


def _by_number(name: str) -> list[str | int]:
    """Sort ``part.2`` before ``part.10``."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", name))]


def _partition_keys(path: Path) -> dict[str, str | None]:
    """Read Hive's folder names as text, which is then typed as any other. pyarrow would turn ``007`` into 7."""
    pairs = (map(unquote, step.split("=", 1)) for step in path.parent.parts if "=" in step)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
