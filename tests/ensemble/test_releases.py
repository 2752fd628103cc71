"""What a release stored opens, whole, in every later one."""

import json
import zipfile
from pathlib import Path

import pytest
from sklearn.base import clone

import gbdt_gpu as gg
from tests.ensemble import releases
from tests.ensemble.releases import AMOUNTS, FRAME, NAMES, RESUMED

ARCHIVES = [Path(__file__).with_name("stored") / "release_1c0ed3b.zip"]


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def folder(request, tmp_path):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_every_model_and_pickle_scores_as_it_did_and_again_once_saved(folder):
    expected = json.loads((folder / "expected").read_text())
    assert len(expected) == len([*folder.glob("*.json"), *folder.glob("*.pickle")]) > 30
    for name, recorded in expected.items():
        stored = releases.open_stored(folder / name)
        model = getattr(stored, "model_", stored)
        assert releases.scores(name, stored) == recorded["scores"], name
        assert model.fingerprint() == recorded["fingerprint"], name
        model.save(folder / "again")
        again = gg.load(folder / "again")
        assert releases.scores(name, again) == releases.scores(name, model), name
        assert (again.params, again.history) == (model.params, model.history), name


@pytest.mark.parametrize("name", ["classifier", "c45", "cart", "adaboost"])
def test_a_pickled_estimator_can_be_cloned_and_fitted_again(folder, name):
    estimator = releases.open_stored(folder / f"{name}.pickle")
    assert estimator.classes_.tolist() == ["low", "mid", "top"]
    refitted = clone(estimator).fit(FRAME, NAMES)
    assert refitted.score(FRAME, NAMES) > estimator.score(FRAME, NAMES) - 0.1


@pytest.mark.parametrize("is_saved", [False, True], ids=["raw", "saved dataset"])
def test_a_checkpoint_goes_on_from_its_round(folder, is_saved):
    checkpoint, rounds = folder / "checkpoint.json", []
    before = gg.load(checkpoint).predict(FRAME)
    data = gg.load_dataset(folder / "dataset.bins") if is_saved else gg.Dataset(FRAME, AMOUNTS)
    model = gg.train(
        RESUMED, data, checkpoint=checkpoint, callbacks=lambda state: rounds.append(state.round)
    )
    assert rounds == [4, 5]
    assert (model.predict(FRAME, iteration_range=(0, 3)) == before).all()


def test_a_saved_dataset_trains_and_a_model_trains_on(folder):
    many_rounds = RESUMED | {"n_estimators": 40}
    from_bins = gg.train(many_rounds, gg.load_dataset(folder / "dataset.bins"))
    data = gg.Dataset(FRAME, AMOUNTS)
    continued = gg.train(many_rounds, data, init_model=folder / "squared_error.json")
    from_rows = gg.train(many_rounds, data).evaluate(data)["rmse"]
    assert from_rows < 0.65 * AMOUNTS.std()
    for model in (from_bins, continued):
        assert model.evaluate(data)["rmse"] < 1.02 * from_rows
