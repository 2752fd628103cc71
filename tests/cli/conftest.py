import pytest

from gbdt_gpu.io import columnar, json_lines, libsvm
from gbdt_gpu.io.csv import reader as csv_text


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a small file is read as a large one is."""
    monkeypatch.setattr(csv_text, "BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(json_lines, "BLOCK_CHARACTERS", 800)
    monkeypatch.setattr(columnar, "BLOCK_BYTES", 400)
    monkeypatch.setattr(libsvm, "BLOCK_BYTES", 200)
