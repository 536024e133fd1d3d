"""The data sets of the paper's Table II: where each is published, and loading it from there or from a folder."""

import io
import os
import re
import tomllib
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.request import urlopen

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.datasets import load_digits, load_iris, load_wine
from unlzw3 import unlzw

from everselect.atomic import write_bytes
from everselect.errors import EverselectWarning, InputError

LABEL = "class"
UNUSED = "_"


@dataclass(frozen=True)
class Source:
    """A zip archive whose `files` hold `n_rows` records of the space-separated `fields`."""

    url: str
    files: str
    n_rows: int
    fields: str
    separator: str = ","  # An empty one splits at runs of blanks.
    skip: str | None = None  # A pattern found in the lines that are no records.


_LISTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
SOURCES = {name: Source(**keys) for name, keys in _LISTED.items()}

PAPER_DATASETS = tuple(SOURCES)
"""The fifteen names, in the order of the paper's Table II."""

BUNDLED = {"iris": load_iris, "wine": load_wine, "digits": load_digits}
RARE_CLASS_ROWS = 10

Rows = NDArray[np.intp]


class MissingDatasetError(InputError):
    """The data set is neither in the folder nor to be had from its publisher."""


def load_dataset(name: str, folder: str | os.PathLike[str] | None = None) -> tuple[pl.DataFrame, NDArray[Any]]:
    """Return the features and the labels of a data set, neither scaled, imputed nor shuffled.

    Parameters
    ----------
    name : str
        One of `PAPER_DATASETS`; iris, wine or digits, which come with scikit-learn; or any table in `folder`.
    folder : path, optional
        Holds ``NAME.csv.gz`` or ``NAME.csv``, with a header and the labels in a column named ``class``.
        Without it, the publisher's archive is downloaded once into ``everselect`` under ``$XDG_CACHE_HOME``
        or ``~/.cache``.

    Returns
    -------
    X : polars.DataFrame of shape (n_rows, n_features)
    y : ndarray of shape (n_rows,)
    """
    files = [] if folder is None else [Path(folder, name + suffix) for suffix in (".csv.gz", ".csv")]
    if path := next(filter(Path.is_file, files), None):
        table = _read_file(path)
    elif name in BUNDLED:
        bunch = BUNDLED[name]()
        return pl.DataFrame(bunch.data, schema=list(bunch.feature_names), orient="row"), bunch.target
    elif name not in SOURCES:
        known = ", ".join([*SOURCES, *BUNDLED])
        raise InputError(f"No data set is named {name!r}. Choose from {known}, or give a folder with {name}.csv.")
    elif files:
        raise MissingDatasetError(f"{files[0]} does not exist. Put it there, or name no folder to download it.")
    else:
        table = _fetch(name)
    return table.drop(LABEL), table[LABEL].to_numpy()


def sample_rows(rows: Rows, y: Rows, limit: int | None) -> Rows:
    """Keep the first rows of each class, in proportion to its size, but never lose a rare class."""
    if limit is None or len(rows) <= limit:
        return rows
    priority = np.empty(len(rows))
    for label in np.unique(y[rows]):
        members = np.flatnonzero(y[rows] == label)
        rank = np.arange(len(members))
        priority[members] = np.where(rank < RARE_CLASS_ROWS, rank - RARE_CLASS_ROWS, rank / len(members))
    return rows[np.sort(np.argsort(priority, kind="stable")[:limit])]


def _read_file(path: Path) -> pl.DataFrame:
    try:
        table = pl.read_csv(path.read_bytes(), infer_schema_length=None)
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} cannot be read ({cause}). Save it as comma-separated UTF-8.") from error
    if LABEL not in table.columns or table.width < 2 or table[LABEL].has_nulls():
        raise InputError(f"{path} needs feature columns, and a label for every row in a column named {LABEL!r}.")
    return table


def _fetch(name: str) -> pl.DataFrame:
    source = SOURCES[name]
    cached = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "everselect", f"{name}.zip")
    is_cached = cached.is_file()
    try:
        if is_cached:
            archive = cached.read_bytes()
        else:
            with urlopen(source.url, timeout=60) as response:
                archive = response.read()
        table = _parse(archive, source)
        if not is_cached:  # Only an archive that parsed is kept.
            cached.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(cached, archive)
    except (OSError, HTTPException, zipfile.BadZipFile, zlib.error, ValueError) as error:
        raise MissingDatasetError(
            f"{name} could not be loaded from {cached if is_cached else source.url} ({error}). "
            f"Save the publisher's archive as {cached}, or give a folder with {name}.csv."
        ) from error
    if table.height != source.n_rows:
        message = f"{cached} holds {table.height} rows of {name}, not the published {source.n_rows}."
        warnings.warn(message, EverselectWarning, stacklevel=3)
    return table


def _parse(archive: bytes, source: Source) -> pl.DataFrame:
    fields = source.fields.split()
    records = ["\t".join(fields)]
    with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
        members = {PurePosixPath(member).name: member for member in zipped.namelist()}
        for file in source.files.split():
            if file not in members:
                raise ValueError(f"the archive has no {file}")
            content = zipped.read(members[file])
            text = (unlzw(content) if file.endswith(".Z") else content).decode(errors="replace")
            for number, line in enumerate(text.splitlines(), 1):
                if not line.strip() or (source.skip and re.search(source.skip, line)):
                    continue
                values = line.split(source.separator or None)
                if len(values) != len(fields):
                    raise ValueError(f"line {number} of {file} has {len(values)} fields, not {len(fields)}")
                # A comma that is not the separator is a decimal comma.
                records.append("\t".join(value.strip() for value in values).replace(",", "."))
    table = pl.read_csv("\n".join(records).encode(), separator="\t", null_values="?", infer_schema_length=None)
    return table.drop(UNUSED, strict=False)
