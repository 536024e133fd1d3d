import io
import json
import os
import pickle
import stat
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from everselect import ContinualFeatureSelector, InputError, atomic, editing, load
from everselect.knowledge import archive

DOCUMENT = "everselect.json"


@pytest.fixture(scope="module")
def selector():
    def animals(*kinds):
        return pl.DataFrame([*kinds] * 12, ["coat", "swims"], orient="row")

    dog, bird, swan = ("fur", 0.0), ("feathers", 0.0), ("feathers", 1.0)
    fitted = ContinualFeatureSelector("gbnrs").fit(animals(dog, bird), ["dog", "bird"] * 12)
    return fitted.partial_fit(animals(dog, bird, swan)).partial_fit(animals(dog, bird))


@pytest.fixture
def path(selector, tmp_path):
    selector.save(tmp_path / "zoo.kb")
    return tmp_path / "zoo.kb"


def _members(path):
    with zipfile.ZipFile(path) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def _forge(path, changed):
    """Replace members, and make all checksums right."""
    members = _members(path) | changed
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            if content is not None:
                packed.writestr(name, content)
        packed.comment = bytes(8)
    body = path.read_bytes()[:-8]
    path.write_bytes(body + b"%08x" % zlib.crc32(body))


def _npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def _refusal(path):
    before = path.read_bytes()
    with pytest.raises(InputError) as caught:
        load(path)
    assert str(caught.value).startswith(str(path))
    assert path.read_bytes() == before
    return str(caught.value)


def test_what_is_read_is_written_again_byte_for_byte(path, selector):
    before = path.read_bytes()
    _forge(path, {})
    loaded = load(path)
    assert loaded.history_ == selector.history_
    loaded.save(path)
    assert path.read_bytes() == before


def test_an_earlier_state_holds_only_what_differs(path, selector):
    load(path).rename("new-1", "swan").save(path)
    before_renaming = json.loads(_members(path)[DOCUMENT])["earlier"][0]
    assert before_renaming.keys() == {"step", "n_sample", "patched", "classes", "history"}
    assert before_renaming["history"] == [None] * 3
    assert np.load(io.BytesIO(_members(path)["earlier/2/dropped/values.planes.npy"])).size == 0
    assert load(path).undo().history_ == selector.history_


def test_keys_and_arrays_that_a_file_lacks_get_their_defaults(path, selector):
    document = json.loads(_members(path)[DOCUMENT])
    del document["settings"]["alarm_rate"], document["state"]["classes"]["rejected"], document["log"][0]["time"]
    _forge(path, {DOCUMENT: json.dumps(document), "sample/groups.npy": None})
    loaded = load(path)
    assert (loaded.alarm_rate, loaded.log_[0].time, loaded.knowledge_.classes) == (
        0.01,
        None,
        selector.knowledge_.classes,
    )
    assert np.isnan(loaded.knowledge_.sample.groups).all()


def test_the_keys_of_the_format_outlast_the_names_of_fields(path):
    """A field that is renamed must keep its key, or older files would silently get its default."""
    document = json.loads(_members(path)[DOCUMENT])
    state = document["state"]
    record = "period n_rows n_unknown n_pending n_classes n_selected new_classes added_features class_rows"
    for part, keys in [
        (state, "schema classes features seed history method_arrays"),
        (state["schema"]["columns"][0], "name kind low span fill has_missing categories"),
        (state["classes"], "items unknown_name next_id n_minted rejected"),
        (state["classes"]["items"][0], "id name period discovered named size former_names merged"),
        (state["features"][0], "column period gain pairs kept"),
        (state["history"][1], f"{record} source fingerprint findings"),
        (state["history"][1]["findings"][0], "kind message classes columns advice news class_ids"),
        (document["log"][0], "step kind text period time joined findings"),
    ]:
        assert part.keys() >= set(keys.split())
    for name in ("values", "labels", "periods", "positions", "priorities", "groups", "sources", "unmeasured"):
        assert f"sample/{name}.npy" in _members(path)
    assert "sample/ids" in document["texts"]


def test_a_flipped_bit_anywhere_is_refused(path):
    whole = path.read_bytes()
    for at in [*range(0, len(whole), 97), *range(len(whole) - 40, len(whole))]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        _refusal(path)


def test_a_file_of_any_other_length_is_refused(path):
    whole = path.read_bytes()
    for content in [whole + b"\n", b"\n" + whole, whole[:-1], *(whole[:n] for n in range(0, len(whole), 397))]:
        path.write_bytes(content)
        assert "damaged" in _refusal(path)


def test_foreign_files_are_refused(path):
    other_zip = io.BytesIO()
    np.savez(other_zip, a=np.arange(3))
    for content in (b"a,b\n1,2\n", pickle.dumps({"format": 1}), other_zip.getvalue()):
        path.write_bytes(content)
        assert "not an everselect knowledge base" in _refusal(path)


def test_a_later_format_is_named_whatever_else_it_changes(path):
    with zipfile.ZipFile(path, "w") as packed:
        packed.writestr(DOCUMENT, '{"format": 5}')
    assert "has format 5" in _refusal(path)


def test_a_pickled_array_is_not_run(path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (path.with_name("sprung"),)

    _forge(path, {"sample/values.npy": _npy(np.array([Trap()]))})
    assert "other than numbers" in _refusal(path)
    assert not path.with_name("sprung").exists()


def test_a_huge_shape_is_not_allocated(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**6)})
    _forge(path, {"sample/values.npy": header.getvalue() + bytes(64)})
    assert "size that it claims" in _refusal(path)


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_DOCUMENT_BYTES"])
def test_an_oversized_file_is_neither_read_nor_written(path, selector, monkeypatch, limit):
    monkeypatch.setattr(f"everselect.knowledge.archive.disk.{limit}", 1000)
    assert "limit" in _refusal(path)
    with pytest.raises(InputError, match=r"was not written.*limit"):
        selector.save(path.with_name("new.kb"))
    assert list(path.parent.iterdir()) == [path]


def test_a_stale_save_loses_no_step(path, selector):
    notebook = load(path)
    with editing(path) as job:
        job.rename("new-1", "swan").save(path)
    for stale in (notebook.rename("dog", "hound"), selector):
        with pytest.raises(InputError, match="has changed since"):
            stale.save(path)
    job.rename("bird", "finch").save(path)
    assert load(path).classes_.tolist() == ["dog", "finch", "swan"]


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("balls/centers", lambda a: a[:, 1:]),
        ("balls/centers", lambda a: a * np.nan),
        ("balls/centers", lambda a: a.astype(np.float16)),
        ("balls/radii", lambda a: a[1:]),
        ("balls/sizes", lambda a: -a),
        ("balls/labels", lambda a: a + 50),
        ("balls/labels", lambda a: a.astype(float)),
        ("balls/labels", lambda a: a[0]),
        ("sample/values", lambda a: a.ravel()),
        ("sample/values", lambda a: a + 1),
        ("sample/labels", lambda a: a * 0),
        ("sample/periods", lambda a: a.astype(str)),
        ("sample/sources", lambda a: a + 9),
        ("sample/unmeasured", lambda a: a[:, 1:]),
        ("earlier/1/balls/centers.planes", lambda a: a[..., 1:]),
        ("earlier/1/balls/labels", lambda a: a + 50),
        ("earlier/1/places", lambda a: a + 1000),
        ("earlier/0/places", lambda a: a * 0),
        ("earlier/0/dropped/values.planes", lambda a: a[..., 1:]),
        ("pool/priorities", lambda a: np.ones(3)),
    ],
)
def test_arrays_that_do_not_fit_are_refused(path, name, spoil):
    member = f"{name}.npy"
    _forge(path, {member: _npy(spoil(np.load(io.BytesIO(_members(path)[member]))))})
    assert "damaged" in _refusal(path)


def test_a_missing_array_is_refused(path):
    _forge(path, {"pool/values.npy": None})
    assert "damaged" in _refusal(path)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("format", "1"),
        ("format", 0),
        ("settings", []),
        ("settings.method", {"name": "os.system", "params": {}}),
        ("settings.surprise", 1),
        ("state.seed", -1),
        ("state.schema.columns.0.kind", "odd"),
        ("state.schema.columns.0.name", "swims"),
        ("state.schema.columns.0.categories", "fur"),
        ("state.schema.columns.1.span", float("nan")),
        ("state.schema.columns.1.span", -1),
        ("state.classes.next_id", 1),
        ("state.classes.next_id", 10**12),
        ("state.classes.items.0.name", "dog"),
        ("state.classes.items.0.name", ["dog"]),
        ("state.classes.items.0.id", 1),
        ("state.features.0.column", 2),
        ("state.features.0.column", -1),
        ("state.features.0.period", 9),
        ("state.features.0.pairs", [[0, 9]]),
        ("state.features.0.pairs", [[0]]),
        ("state.history", []),
        ("state.history.1.n_rows", "many"),
        ("state.history.1.n_rows", 0),
        ("state.history.1.class_rows", [[9, 1]]),
        ("earlier.0.history", [None] * 9),
        ("earlier.0.step", 2),
        ("log", []),
        ("state.history.1.findings.0.class_ids", [9]),
    ],
)
def test_values_that_do_not_fit_are_refused(path, place, value):
    part = document = json.loads(_members(path)[DOCUMENT])
    *way, last = (int(key) if key.isdigit() else key for key in place.split("."))
    for key in way:
        part = part[key]
    part[last] = value
    _forge(path, {DOCUMENT: json.dumps(document)})
    assert "damaged" in _refusal(path)


def test_nothing_is_written_that_would_be_refused(path):
    before = path.read_bytes()
    kb, settings, _ = archive.read(path)
    for spoiled in (replace(kb, seed=-1), replace(kb, cover=replace(kb.cover, state={"own": np.array([None])}))):
        with pytest.raises(InputError, match="was not written"):
            archive.write(path, archive.Archive(spoiled, settings))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_links_permissions_and_owner(path, selector):
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 1234)
    before, link = path.stat(), path.with_name("link.kb")
    link.symlink_to(path)
    selector.save(link)
    after = path.stat()
    assert link.is_symlink()
    assert after.st_ino != before.st_ino
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)


def test_the_content_is_synced_before_the_rename_and_the_folder_after(path, selector, monkeypatch):
    old, syncs = path.stat().st_ino, []
    monkeypatch.setattr(os, "fsync", lambda fd: syncs.append((stat.S_ISDIR(os.fstat(fd).st_mode), path.stat().st_ino)))
    selector.save(path)
    assert syncs == [(False, old), (True, path.stat().st_ino)]


def test_a_failed_save_names_the_file_and_not_its_draft(selector, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere/zoo\.kb"):
        selector.save(tmp_path / "nowhere" / "zoo.kb")
    with pytest.raises(InputError, match="folder"):
        selector.save(tmp_path)


def test_only_drafts_of_this_file_are_removed(path):
    names = [f".zoo.kb.{'a' * 16}.tmp", f".zoo.kb.2.{'a' * 16}.tmp", ".zoo.kb.notes.tmp"]
    for name in names:
        path.with_name(name).touch()
    atomic.remove_drafts(path)
    assert [path.with_name(name).exists() for name in names] == [False, True, True]
