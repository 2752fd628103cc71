import io
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from tests import tables
from tests.tasks import TASKS, with_words

FEW = {"n_estimators": 3, "max_depth": 3, "device": "cpu"}
STORED = Path(__file__).with_name("dataset_1.zip")


def sparse_data(n_rows=400, **shape):
    X = tables.sparse_features(n_rows, **shape)
    return gg.Dataset(csr_array(X), tables.sparse_labels(X), np.arange(n_rows) % 3)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.ensemble.binned_file.BLOCK_BYTES", 900)
    monkeypatch.setattr("gbdt_gpu.data.binning.paging._MOST_PAGES", 3)
    return tmp_path / "bins.zip"


@pytest.mark.parametrize("name", ["softmax", "cox", "lambdarank", "sparse"])
@pytest.mark.parametrize("limits", [(None, 1), (1, None)], ids=str)
def test_the_model_is_that_of_the_raw_table(name, limits, path):
    data = sparse_data() if name == "sparse" else with_words(TASKS[name], offsets=True)
    params = FEW | (TASKS[name].params if name in TASKS else {}) | {"max_bin": 300}
    gg.save_dataset(data, path, params | {"memory_limit": limits[0]})
    loaded = pickle.loads(pickle.dumps(gg.load_dataset(path)))
    from_bins = gg.train(params | {"memory_limit": limits[1]}, loaded, valid=data)
    assert pickle.dumps(from_bins) == pickle.dumps(gg.train(params, data, valid=data))


def test_numpy_and_the_cpu_save_the_same_file(path):
    other = path.with_name("other.zip")
    gg.save_dataset(sparse_data(), path, FEW)
    gg.save_dataset(sparse_data(), other, FEW | {"device": "numpy"})
    assert other.read_bytes() == path.read_bytes()


def test_a_stored_file_trains_on_every_device(place):
    from_bins = gg.train(FEW | place.params, gg.load_dataset(STORED))
    assert (
        from_bins.fingerprint()
        == "236ccbf091381f95e06f2fddadbfc0de97c4eb0a7c5f30f43ad4adb0ec6f23ef"
    )


def test_a_checkpoint_of_the_raw_table_resumes(path, tmp_path):
    data, kept = with_words(TASKS["l1"]), {"checkpoint": tmp_path / "c.json", "checkpoint_every": 1}
    gg.save_dataset(data, path)
    with pytest.raises(ZeroDivisionError):
        gg.train(FEW, data, callbacks=lambda state: 1 / (state.round - 2), **kept)
    assert (
        gg.train(FEW, gg.load_dataset(path), **kept).fingerprint()
        == gg.train(FEW, data).fingerprint()
    )


def test_what_the_bins_cannot_serve_is_refused(path):
    gg.save_dataset(data := with_words(TASKS["logistic"]), path)
    loaded, model = gg.load_dataset(path), gg.train(FEW, data)
    for other in ({"max_bin": 64}, {"random_state": 1}, {"objective": "softmax"}):
        with pytest.raises(ValueError, match=f"was binned with (an )?{next(iter(other))}"):
            gg.train(FEW | other, loaded)
    for use in (
        lambda: gg.train(FEW | {"validation_fraction": 0.2}, loaded),
        lambda: gg.train(FEW | {"objective": "logistic", "class_weight": "balanced"}, loaded),
        lambda: gg.train(FEW, data, valid=loaded),
        lambda: gg.train(FEW, loaded, init_model=model),
        lambda: gg.cv(FEW, loaded),
        lambda: model.evaluate(loaded),
    ):
        with pytest.raises(ValueError, match="needs the raw table"):
            use()


def test_a_damaged_or_short_file(path):
    content = STORED.read_bytes()
    at = content.index(b"0/columns") + 100
    for broken, message in (
        (content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :], "damaged: Bad CRC"),
        (content[:-30], "cut short"),
        (b"", "no saved dataset"),
    ):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match=f"bins.zip is .*{message}"):
            gg.train(FEW, gg.load_dataset(path))


def test_edited_files_train_or_are_refused(path):
    """Each edit has a right CRC, or lies in the archive's own records."""
    random, outcomes = np.random.default_rng(0), set()
    with zipfile.ZipFile(STORED) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def edited(content):
        content, at = bytearray(content), random.integers(len(content))
        content[at : at + random.choice([1, 1, 1, 8])] = (
            random.choice([0, 1, 2, 48, 57, 127, 255], random.choice([1, 1, 1, 8]))
            .astype(np.uint8)
            .tobytes()
        )
        return bytes(content)

    for _ in range(int(os.environ.get("GBDT_GPU_FUZZ", 300))):
        chosen, made = random.choice([*members, ""]), io.BytesIO()
        with zipfile.ZipFile(made, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, edited(content) if name == chosen else content)
        path.write_bytes(made.getvalue() if chosen else edited(made.getvalue()))
        try:
            gg.train(FEW | {"n_estimators": 1, "n_jobs": 1}, gg.load_dataset(path))
            outcomes.add("trained")
        except ValueError:
            outcomes.add("refused")
    assert outcomes == {"trained", "refused"}
