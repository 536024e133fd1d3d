import gzip
import zipfile

import pytest

from everselect.errors import EverselectWarning, InputError
from everselect.experiments import PAPER_DATASETS, load_dataset
from everselect.experiments.datasets import SOURCES, MissingDatasetError

pytestmark = [pytest.mark.usefixtures("publisher"), pytest.mark.filterwarnings("ignore:.*not the published")]


def counting(n, separator=","):
    return separator.join(map(str, range(1, n + 1)))


def unix_compress(text):
    """A .Z stream of nine-bit literals, which is valid for texts below 256 bytes."""
    bits = sum(byte << 9 * position for position, byte in enumerate(text.encode()))
    return b"\x1f\x9d\x90" + bits.to_bytes((9 * len(text) + 7) // 8, "little")


HAR_HEADER = "user;gender;age;how_tall_in_meters;weight;body_mass_index;x1;y1;z1;x2;y2;z2;x3;y3;z3;x4;y4;z4;class"
# Per data set: the archive's files, the first row's features and all labels.
ARCHIVES = {
    "zoo": ({"zoo.data": f"newt,{counting(16)},5\n", "zoo.names": "prose"}, range(1, 17), [5]),
    "lymphography": ({"lymphography.data": f"3,{counting(18)}\n"}, range(1, 19), [3]),
    "glass": ({"glass.data": f"77,1.5,{counting(8)},2\n"}, [1.5, *range(1, 9)], [2]),
    "heart2": ({"processed.cleveland.data": f"{counting(12)},?,4\n"}, [*range(1, 13), None], [4]),
    "soybean": (
        {"soybean-large.data": f"rot,{counting(35)}\n\n", "soybean-large.test": f"spot,{counting(34)},?\n"},
        range(1, 36),
        ["rot", "spot"],
    ),
    "anneal": ({"anneal.data": f"?,C,08,{counting(35)},U\n"}, [None, "C", 8, *range(1, 36)], ["U"]),
    "derm": ({"dermatology.data": f"{counting(34)},2\n{counting(33)},?,1\n"}, range(1, 35), [2, 1]),
    "vehicle": ({f"xa{part}.dat": f"{counting(18, ' ')} van \n" for part in "abcdefghi"}, range(1, 19), ["van"] * 9),
    "segmentation": ({"segment.dat": f"{counting(19, ' ')} 6\n"}, range(1, 20), [6]),
    "pendigits": (
        {"pendigits.tra": f"  {counting(16, ', ')}, 8\n", "pendigits.tes": f" {counting(16, ',  ')}, 0\n"},
        range(1, 17),
        [8, 0],
    ),
    "drybean": (
        {"DryBeanDataset/Dry_Bean_Dataset.arff": f"% beans\r\n@RELATION b\r\n\r\n@DATA\r\n{counting(16)},SIRA\r\n"},
        range(1, 17),
        ["SIRA"],
    ),
    "letter": ({"letter-recognition.data": f"T,{counting(16)}\n"}, range(1, 17), ["T"]),
    "shuttle": (
        {"shuttle.trn.Z": unix_compress(f"{counting(9, ' ')} 2\n"), "shuttle.tst": f"{counting(9, ' ')} 4\n"},
        range(1, 10),
        [2, 4],
    ),
    "sensorless": (
        {"Sensorless_drive_diagnosis.txt": f"-3e-07 {counting(47, ' ')} 11\n"},
        [-3e-7, *range(1, 48)],
        [11],
    ),
    "har": (
        {
            "dataset-har-PUC-Rio-ugulino.csv": f"{HAR_HEADER}\r\n"
            f"ann;Woman;46;1,62;75;28,6;{counting(12, ';')};sitting\r\n"
            f"bob;Man;75;1,67;67;24,0;{counting(11, ';')};-14420-11-2011 04:50:23.713;standingup\r\n"
        },
        ["Woman", 46, 1.62, 75, 28.6, *range(1, 13)],
        ["sitting"],
    ),
}


def publish(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("name", PAPER_DATASETS)
def test_each_archive_is_downloaded_and_parsed(name, publisher):
    files, first_row, labels = ARCHIVES[name]
    publish(publisher / f"{name}.zip", files)
    X, y = load_dataset(name)
    assert X.row(0) == tuple(first_row)
    assert y.tolist() == labels


def test_a_download_is_cached_and_a_wrong_row_count_is_told(publisher):
    publish(publisher / "zoo.zip", ARCHIVES["zoo"][0])
    with pytest.warns(EverselectWarning, match="not the published 101"):
        first, _ = load_dataset("zoo")
    (publisher / "zoo.zip").unlink()
    assert load_dataset("zoo")[0].equals(first)


@pytest.mark.parametrize(
    ("serve", "message"),
    [
        (lambda path: None, "404"),
        (lambda path: path.write_text("<html>moved</html>"), "not a zip"),
        (lambda path: publish(path, {"other.data": "1"}), "no zoo.data"),
        (lambda path: publish(path, {"zoo.data": "1,2"}), "line 1 of zoo.data has 2 fields"),
    ],
)
def test_a_failed_download_is_explained_and_not_cached(serve, message, publisher):
    serve(publisher / "zoo.zip")
    with pytest.raises(MissingDatasetError, match=message):
        load_dataset("zoo")
    publish(publisher / "zoo.zip", ARCHIVES["zoo"][0])
    assert load_dataset("zoo")[0].shape == (1, 16)


def test_a_folder_is_read_and_never_backed_by_a_download(tmp_path, publisher):
    publish(publisher / "zoo.zip", ARCHIVES["zoo"][0])
    (tmp_path / "mine.csv.gz").write_bytes(gzip.compress(b"a,b,class\n1,,x\n2,u,y\n"))
    X, y = load_dataset("mine", tmp_path)
    assert (X.rows(), y.tolist()) == ([(1, None), (2, "u")], ["x", "y"])
    with pytest.raises(MissingDatasetError, match="does not exist"):
        load_dataset("zoo", tmp_path)


@pytest.mark.parametrize(
    ("content", "message"), [("a,b\n1,2\n", "named 'class'"), ("a,class\n1,\n", "every row"), ("", "cannot be read")]
)
def test_an_unusable_file_is_explained(content, message, tmp_path):
    (tmp_path / "mine.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        load_dataset("mine", tmp_path)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="Choose from zoo"):
        load_dataset("zooo")


@pytest.mark.parametrize("name", [name for name in PAPER_DATASETS if name != "sensorless"])
def test_the_published_shapes_agree_with_real_copies(name, shared_data):
    features = [field for field in SOURCES[name].fields.split() if field not in ("_", "class")]
    assert load_dataset(name, shared_data)[0].shape == (SOURCES[name].n_rows, len(features))
