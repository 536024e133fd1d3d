"""The data sets of the paper's Table II: where each is published, and loading it from there or from a folder."""

from __future__ import annotations

import io
import os
import re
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

from everselect.errors import EverselectWarning, InputError

LABEL = "class"
UNUSED = "_"
_UCI = "https://archive.ics.uci.edu/static/public/"


@dataclass(frozen=True)
class Source:
    """A zip archive whose `files` hold `n_rows` records of the space-separated `fields`."""

    url: str
    files: str
    n_rows: int
    fields: str
    separator: str | None = ","  # None splits at runs of blanks.
    skip: str | None = None  # A pattern found in the lines that are no records.


def _numbered(prefix: str, count: int) -> str:
    return " ".join(f"{prefix}{number}" for number in range(1, count + 1))


SOURCES = {
    "zoo": Source(
        _UCI + "111/zoo.zip",
        "zoo.data",
        101,
        "_ hair feathers eggs milk airborne aquatic predator toothed backbone breathes venomous fins legs tail "
        "domestic catsize class",
    ),
    "lymphography": Source(
        _UCI + "63/lymphography.zip",
        "lymphography.data",
        148,
        "class lymphatics block_of_affere bl_of_lymph_c bl_of_lymph_s by_pass extravasates regeneration_of "
        "early_uptake_in lym_nodes_dimin lym_nodes_enlar changes_in_lym defect_in_node changes_in_node "
        "changes_in_stru special_forms dislocation_of exclusion_of_no no_of_nodes_in",
    ),
    "glass": Source(_UCI + "42/glass+identification.zip", "glass.data", 214, "_ RI Na Mg Al Si K Ca Ba Fe class"),
    "heart2": Source(
        _UCI + "45/heart+disease.zip",
        "processed.cleveland.data",
        303,
        "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal class",
    ),
    "soybean": Source(
        _UCI + "90/soybean+large.zip",
        "soybean-large.data soybean-large.test",
        683,
        "class date plant-stand precip temp hail crop-hist area-damaged severity seed-tmt germination plant-growth "
        "leaves leafspots-halo leafspots-marg leafspot-size leaf-shread leaf-malf leaf-mild stem lodging "
        "stem-cankers canker-lesion fruiting-bodies external-decay mycelium int-discolor sclerotia fruit-pods "
        "fruit-spots seed mold-growth seed-discolor seed-size shriveling roots",
    ),
    "anneal": Source(
        _UCI + "3/annealing.zip",
        "anneal.data",
        798,
        "family product-type steel carbon hardness temper_rolling condition formability strength non-ageing "
        "surface-finish surface-quality enamelability bc bf bt bw/me bl m chrom phos cbond marvi exptl ferro corr "
        "blue/bright/varn/clean lustre jurofm s p shape thick width len oil bore packing class",
    ),
    "derm": Source(
        _UCI + "33/dermatology.zip",
        "dermatology.data",
        366,
        "erythema scaling definite_borders itching koebner_phenomenon polygonal_papules follicular_papules "
        "oral_mucosal_involvement knee_and_elbow_involvement scalp_involvement family_history melanin_incontinence "
        "eosinophils_in_the_infiltrate PNL_infiltrate fibrosis_of_the_papillary_dermis exocytosis acanthosis "
        "hyperkeratosis parakeratosis clubbing_of_the_rete_ridges elongation_of_the_rete_ridges "
        "thinning_of_the_suprapapillary_epidermis spongiform_pustule munro_microabcess focal_hypergranulosis "
        "disappearance_of_the_granular_layer vacuolisation_and_damage_of_basal_layer spongiosis "
        "saw-tooth_appearance_of_retes follicular_horn_plug perifollicular_parakeratosis "
        "inflammatory_mononuclear_infiltrate band-like_infiltrate Age class",
    ),
    "vehicle": Source(
        _UCI + "149/statlog+vehicle+silhouettes.zip",
        " ".join(f"xa{part}.dat" for part in "abcdefghi"),
        846,
        "compactness circularity distance_circularity radius_ratio pr_axis_aspect_ratio max_length_aspect_ratio "
        "scatter_ratio elongatedness pr_axis_rectangularity max_length_rectangularity scaled_variance_major "
        "scaled_variance_minor scaled_radius_of_gyration skewness_about_major skewness_about_minor "
        "kurtosis_about_major kurtosis_about_minor hollows_ratio class",
        separator=None,
    ),
    "segmentation": Source(
        _UCI + "147/statlog+image+segmentation.zip",
        "segment.dat",
        2310,
        "region-centroid-col region-centroid-row region-pixel-count short-line-density-5 short-line-density-2 "
        "vedge-mean vedge-sd hedge-mean hedge-sd intensity-mean rawred-mean rawblue-mean rawgreen-mean exred-mean "
        "exblue-mean exgreen-mean value-mean saturation-mean hue-mean class",
        separator=None,
    ),
    "pendigits": Source(
        _UCI + "81/pen+based+recognition+of+handwritten+digits.zip",
        "pendigits.tra pendigits.tes",
        10_992,
        _numbered("input", 16) + " class",
    ),
    "drybean": Source(
        _UCI + "602/dry+bean+dataset.zip",
        "Dry_Bean_Dataset.arff",
        13_611,
        "Area Perimeter MajorAxisLength MinorAxisLength AspectRation Eccentricity ConvexArea EquivDiameter Extent "
        f"Solidity roundness Compactness {_numbered('ShapeFactor', 4)} class",
        skip=r"^\W*[@%]",
    ),
    "letter": Source(
        _UCI + "59/letter+recognition.zip",
        "letter-recognition.data",
        20_000,
        "class x-box y-box width high onpix x-bar y-bar x2bar y2bar xybar x2ybr xy2br x-ege xegvy y-ege yegvx",
    ),
    "shuttle": Source(
        _UCI + "148/statlog+shuttle.zip",
        "shuttle.trn.Z shuttle.tst",
        58_000,
        _numbered("V", 9) + " class",
        separator=None,
    ),
    "sensorless": Source(
        _UCI + "325/dataset+for+sensorless+drive+diagnosis.zip",
        "Sensorless_drive_diagnosis.txt",
        58_509,
        _numbered("V", 48) + " class",
        separator=None,
    ),
    "har": Source(
        "http://groupware.les.inf.puc-rio.br/static/har/dataset-har-PUC-Rio-ugulino.zip",
        "dataset-har-PUC-Rio-ugulino.csv",
        165_632,
        "_ gender age how_tall_in_meters weight body_mass_index x1 y1 z1 x2 y2 z2 x3 y3 z3 x4 y4 z4 class",
        separator=";",
        skip=r";gender;|:",  # The header, and the one record that has a time of day fused into z4.
    ),
}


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
        if not is_cached:  # Only an archive that parsed is kept, and it appears whole or not at all.
            cached.parent.mkdir(parents=True, exist_ok=True)
            partial = cached.with_suffix(f".{os.getpid()}.part")
            partial.write_bytes(archive)
            partial.replace(cached)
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
                values = line.split(source.separator)
                if len(values) != len(fields):
                    raise ValueError(f"line {number} of {file} has {len(values)} fields, not {len(fields)}")
                # A comma that is not the separator is a decimal comma.
                records.append("\t".join(value.strip() for value in values).replace(",", "."))
    table = pl.read_csv("\n".join(records).encode(), separator="\t", null_values="?", infer_schema_length=None)
    return table.drop(UNUSED, strict=False)
