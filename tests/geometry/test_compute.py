import numba
import pytest

from everselect.geometry.compute import kernel


def double(x):
    return 2 * x


@pytest.mark.parametrize("damage", ["cut", "garbled", "unwritable"])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_bad_cache_costs_only_a_compilation(tmp_path, monkeypatch, damage, suffix):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert kernel(double)(2) == 4
    (path,) = tmp_path.rglob(f"*.{suffix}")
    if damage == "unwritable":  # Even root cannot write over a folder.
        path.unlink()
        path.mkdir()
    else:
        path.write_bytes(b"" if damage == "cut" else b"\x80\x04garbled")
    assert kernel(double)(3) == 6
    assert (again := kernel(double))(4) == 8
    assert bool(again.stats.cache_hits) == (damage != "unwritable")
