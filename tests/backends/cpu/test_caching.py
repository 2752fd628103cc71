"""The cache of compiled CPU code only ever saves time."""

import shutil
from pathlib import Path

import numba
import numpy as np
import pytest

from gbdt_gpu.backends.cpu.runtime import caching
from gbdt_gpu.backends.cpu.runtime.compiling import jit


def fresh():
    """As a new process has it."""

    def total(values):
        return values[0] + values[1]

    return jit(total)


def run(dtype=np.int64):
    """Whether the cache served."""
    function = fresh()
    assert function(np.array([2, 3], dtype)) == 5
    return bool(function.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return Path(fresh().stats.cache_path)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-9], lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:]],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_file_is_replaced(folder, damage):
    assert [run(), run()] == [False, True]
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [False, True]


def test_writers_of_other_types_share_no_file(folder):
    assert [run(np.int64), run(np.float32)] == [False, False]
    one, other = folder.iterdir()
    contents = one.read_bytes(), other.read_bytes()
    one.write_bytes(contents[1]), other.write_bytes(contents[0])
    assert [run(np.int64), run(np.float32), run(np.int64)] == [False, False, True]


def test_a_folder_that_cannot_be_written(folder):
    function = fresh()
    shutil.rmtree(folder)
    folder.write_text("a file, which stops even root")
    assert function(np.array([2, 3])) == 5


@pytest.fixture
def compiled_ahead(folder, tmp_path, monkeypatch):
    """Moves the cached code to the precompiled folder, as if it were made for another CPU."""

    def move(features):
        assert not run()
        (path,) = folder.iterdir()
        (signature, (triple, _, _), hashes), data = caching._read(path)
        (tmp_path / "cpu").mkdir()
        files = caching._Files(tmp_path / "cpu" / fresh()._cache._impl.filename_base)
        files.save((signature, (triple, "another", features), hashes), data)
        path.unlink()
        monkeypatch.setenv("GBDT_GPU_PRECOMPILED", str(tmp_path))

    return move


@pytest.mark.parametrize(("features", "serves"), [("-unheard", True), ("+unheard", False)])
def test_precompiled_code_serves_a_cpu_that_has_its_features(compiled_ahead, features, serves):
    compiled_ahead(features)
    assert [run(), run(np.float32)] == [serves, False]


def test_precompiled_code_serves_where_nothing_can_be_written(compiled_ahead, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    compiled_ahead("")
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # with which Numba tries each folder
    assert run()
