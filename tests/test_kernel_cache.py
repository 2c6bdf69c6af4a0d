"""Compiled kernels are kept on disk, and that cache can be damaged or missing."""

import numpy as np

from gaszoo.jit import kernel


def total(values):
    return values.sum()


def test_a_cut_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("GASZOO_CACHE", str(tmp_path))
    for ending in ("nbc", "nbi"):
        assert kernel(total)(np.ones(3)) == 3
        (file,) = tmp_path.rglob(f"*.{ending}")
        whole = file.stat().st_size
        file.write_bytes(file.read_bytes()[: whole // 2])
        assert kernel(total)(np.ones(3)) == 3
        assert file.stat().st_size > 0.9 * whole


def test_it_runs_with_no_writable_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GASZOO_CACHE", str(tmp_path / "file" / "cache"))
    assert kernel(total)(np.ones(3)) == 3
