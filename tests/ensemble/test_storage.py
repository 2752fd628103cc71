import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbdt_gpu as gg
from gbdt_gpu.ensemble import checkpoints, storage
from tests import tables
from tests.ensemble import stored_fits

X = np.array([[0, np.inf], [1, -np.inf], [2, np.nan], [np.nan, 1], [4, 2], [5, 2]] * 3)
Y = ["a", "б", "c", "a", "c", "б"] * 3


def small_model(device="numpy"):
    frame = pd.DataFrame(X, columns=['x, "y"', "[я]"])
    estimator = gg.GBDTClassifier(
        categorical_features=[0], n_estimators=2, max_depth=2, min_child_weight=0, device=device
    )
    return estimator.fit(frame, Y).model_


@pytest.fixture
def path(tmp_path):
    small_model().save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_a_model_comes_back_whole(path):
    model = small_model()
    json.loads(path.read_text(), parse_constant=pytest.fail)  # strict JSON
    for copy in (gg.load(path), gg.load(str(path)), pickle.loads(pickle.dumps(model))):
        tables.assert_same_model(copy, model)
        assert (copy.feature_names, copy.classes) == (('x, "y"', "[я]"), ("a", "c", "б"))
        assert (copy.predict(X) == model.predict(X)).all()


def test_every_place_writes_the_same_file(place, path):
    other = path.with_name("other.json")
    small_model(place.device).save(other)
    assert other.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("name", "rows"),
    [("model_1", X), ("model_2", X), ("statistics_1", stored_fits.SHOPS)]
    + [(name, stored_fits.X) for name in ("checkpoint_1", "checkpoint_2", "c45_1", "adaboost_1")],
)
def test_a_stored_file_opens_and_predicts_as_it_did(place, name, rows):
    expected = json.loads((stored_fits.FOLDER / f"{name}.predictions.json").read_text())
    model = gg.load(stored_fits.FOLDER / f"{name}.json")
    assert model.predict(rows[:6], **place.params).tolist() == expected


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_checkpoint_resumes(place, path, version):
    path.write_bytes((stored_fits.FOLDER / f"checkpoint_{version}.json").read_bytes())
    kept, rounds = gg.load(path), []
    model = stored_fits.fit(
        place.device, checkpoint=path, callbacks=lambda s: rounds.append(s.round)
    )
    assert (rounds, model.classes) == ([4, 5], kept.classes)
    assert (model.predict_leaves(stored_fits.X)[:, :9] == kept.predict_leaves(stored_fits.X)).all()


@pytest.mark.parametrize("is_saved", [False, True])
def test_version_1_statistics_resume_without_their_rows_own_labels(path, is_saved):
    path.write_bytes((stored_fits.FOLDER / "statistics_1.json").read_bytes())
    kept, X, y = gg.load(path), stored_fits.SHOPS, stored_fits.SALES
    data = (
        gg.load_dataset(stored_fits.FOLDER / "statistics_1.bins") if is_saved else gg.Dataset(X, y)
    )
    model = gg.train(stored_fits.SHOP_PARAMS, data, checkpoint=path)
    assert (model.predict(X, iteration_range=(0, 3)) == kept.predict(X)).all()
    # The roots' values follow from the scores that the first three rounds left.
    expected = json.loads((stored_fits.FOLDER / "statistics_1.fourth_root.json").read_text())
    assert tables.trees(model)[3]["value"][0] == expected


def test_a_version_1_dataset_gives_a_model_without_singletons(path):
    data = gg.load_dataset(stored_fits.FOLDER / "statistics_1.bins")
    gg.train(stored_fits.SHOP_PARAMS | {"n_estimators": 30}, data).save(path)
    assert "once" not in path.read_text()
    assert gg.load(path).predict(stored_fits.SHOPS) == pytest.approx(stored_fits.SALES, abs=0.5)


def test_each_format_version_has_a_stored_file():
    for kind, module in [("model", storage), ("checkpoint", checkpoints)]:
        for version in range(1, module.VERSION + 1):
            assert (stored_fits.FOLDER / f"{kind}_{version}.json").exists()


def test_a_file_cut_at_any_point_is_refused(path):
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"model\.json"):
            gg.load(path)


def edited(path, keys, value):
    document = inner = json.loads(path.read_text())
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = value
    other = path.with_name("edited.json")
    other.write_text(json.dumps(document))
    return other


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["format"], "other", "not a gbdt_gpu model"),
        (["version"], 3, "upgrade"),
        (["trees", 0, "left", 0], 0, "links"),
        (["trees", 0, "left", 0], 999, "links"),
        (["trees", 0, "left", 0], 2**40, "damaged"),
        (["trees", 0, "feature", 0], 2, "'feature' is out of range"),
        (["trees", 0, "feature", 0], -1, "'feature' is out of range"),
        (["trees", 0, "threshold", 0], float("nan"), "NaN"),
        (["trees", 0, "threshold", 0], 0.123, "fingerprint"),
        (["trees", 0, "value", -1], 0.123, "fingerprint"),
        (["trees", 0, "rows"], [1], "length"),
        (["base_scores"], [0.0] * 4, "last round"),
        (["classes"], ["a", "b"], "3 distinct"),
    ],
)
def test_damage_is_named(path, keys, value, message):
    with pytest.raises(ValueError, match=message):
        gg.load(edited(path, keys, value))


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@settings(max_examples=400)
@given(data=st.data(), value=ANY_JSON)
def test_any_edit_is_refused_or_changes_no_prediction(path, data, value):
    keys, inner = [], json.loads(path.read_text())
    while isinstance(inner, dict | list) and (not keys or data.draw(st.integers(0, 5))):
        choices = (
            list(inner) + ["trees"] * 9 * (not keys)
            if isinstance(inner, dict)
            else range(len(inner))
        )
        keys.append(data.draw(st.sampled_from(choices)))
        inner = inner[keys[-1]]
    try:
        model = gg.load(edited(path, keys, value))
    except ValueError:
        return
    assert (model.predict(X) == gg.load(path).predict(X)).all()


def test_a_pickle_is_no_model_file(path):
    path.write_bytes(pickle.dumps(small_model()))
    with pytest.raises(ValueError, match="not a model file"):
        gg.load(path)


def test_a_failed_write_leaves_the_earlier_file_and_no_litter(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        gg.train({"n_estimators": 0}, gg.Dataset([[1]], [1])).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


WITHOUT_MSGSPEC = """
import pickle, sys
sys.modules["msgspec"] = None
import bench.gpu_steps, gbdt_gpu as gg

params, data = {"n_estimators": 2, "device": "numpy"}, gg.Dataset([[0], [1]] * 9, [0, 1] * 9)
model = gg.train(params, data, checkpoint="checkpoint.json")
model = gg.train(params, data, init_model=model)
model.save("model.json")
pickle.dumps(model)
gg.save_dataset(data, "rows.bins", params)
gg.interop.to_xgboost(model, "model.ubj")
"""


def test_only_reading_a_file_needs_msgspec(tmp_path):
    """A machine with a GPU may lack it, and must still run bench/gpu_check.py."""
    environment = os.environ | {"PYTHONPATH": str(Path(gg.__file__).parents[1])}
    command = [sys.executable, "-c", WITHOUT_MSGSPEC]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
