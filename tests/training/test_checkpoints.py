"""A fit that is cut off and run again ends as an unbroken one does."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse

import gbdt_gpu as gg
from gbdt_gpu.files import _new_draft
from tests import tables
from tests.conftest import Place
from tests.tasks import SAMPLED, TASKS, WAYS, fit, with_words

CPU = Place("cpu")
PLAIN = TASKS["squared_error"]


class Crash(Exception):
    pass


class Counter(gg.Callback):
    """Notes the rounds that are grown, and calls `act` after round `at`."""

    def __init__(self, at=None, act=None):
        self.rounds, self.at, self.act = [], at, act

    def after_round(self, state):
        self.rounds.append(state.round)
        if state.round == self.at:
            if self.act is None:
                raise Crash
            self.act()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.json"


def crash(path, task, data, valid=None, at=4, callbacks=(), **params):
    """Leaves the rounds before `at` in the file."""
    arguments = {"checkpoint": path, "checkpoint_every": 1, "n_estimators": 6, **params}
    with pytest.raises(Crash):
        fit(CPU, task, data, valid, callbacks=[*callbacks, Counter(at)], **arguments)


def check_resumed(place, path, task, data, valid=None, at=4, callbacks=(), **params):
    params = {"n_estimators": 6, **params}
    expected = fit(CPU, task, data, valid, callbacks=callbacks, **params)
    crash(path, task, data, valid, at, callbacks, **params)
    assert gg.load(path).n_rounds == at - 1
    for first in ([at], []):  # the last run finds the fit finished
        counter = Counter()
        arguments = {"checkpoint": path, "callbacks": [*callbacks, counter], **params}
        model = fit(place, task, data, valid, **arguments)
        assert counter.rounds[:1] == first
        assert model.__reduce__() == expected.__reduce__()
    return expected


@pytest.mark.parametrize("way", WAYS)
def test_another_place_resumes(place, path, way):
    task = TASKS["softmax"]
    data, valid = (with_words(task, 250, weighted=True, offsets=True, seed=s) for s in (0, 1))
    check_resumed(place, path, task, data, valid, n_estimators=4, max_depth=2, **WAYS[way])


@pytest.mark.parametrize("name", TASKS)
def test_every_objective_resumes(path, name):
    check_resumed(CPU, path, TASKS[name], with_words(TASKS[name]), **SAMPLED)


@pytest.mark.parametrize("seed", range(12))
def test_any_way_to_grow_resumes_on_sparse_data(path, seed):
    X = tables.sparse_features(600, seed)
    params = tables.random_params(np.random.default_rng(seed), X.shape[1])
    params |= {"n_estimators": 6, "max_conflict_rate": 0.05 * (seed % 2)}
    data = gg.Dataset(sparse.csr_array(X), tables.sparse_labels(X, params["objective"]))
    check_resumed(CPU, path, PLAIN, data, **params)


@pytest.mark.parametrize("booster", ["gbtree", "dart"])
@pytest.mark.parametrize("late", [0, 3], ids=["before the best round", "after it"])
def test_early_stopping_and_a_changing_rate(path, booster, late):
    def decay(state):
        state.learning_rate *= 0.99

    data = with_words(PLAIN)
    params = {"n_estimators": 99, "early_stopping_rounds": 4, "booster": booster, "eta": 0.8}
    best = fit(CPU, PLAIN, data, callbacks=[decay], **params).best_round
    assert 1 < best < 90
    check_resumed(CPU, path, PLAIN, data, at=best + late, callbacks=[decay], **params)


@pytest.mark.parametrize("way", ["sampled", "dart", "rf"])
def test_after_an_initial_model(path, way):
    first = fit(CPU, PLAIN, with_words(PLAIN, seed=2), **WAYS[way])
    sets = with_words(PLAIN), with_words(PLAIN, seed=1)
    check_resumed(CPU, path, PLAIN, *sets, at=6, init_model=first, **WAYS[way])


def test_trees_on_other_bins_are_still_taken_up(path, monkeypatch):
    data = PLAIN.arrays(2000)
    crash(path, PLAIN, gg.Dataset(**data))
    kept = gg.load(path)
    monkeypatch.setattr("gbdt_gpu.data.binning.sample.SAMPLE_ROWS", 700)
    model = fit(CPU, PLAIN, gg.Dataset(**data), checkpoint=path, n_estimators=6)
    tables.assert_same_model(model, fit(CPU, PLAIN, gg.Dataset(**data), init_model=kept))


@pytest.mark.parametrize("kind", [gg.GBDTClassifier, gg.GBDTRegressor, gg.GBDTRanker])
def test_estimators(path, kind):
    X, y = TASKS["softmax"].arrays(200).values()
    y = np.array([*"abc"])[y] if kind is gg.GBDTClassifier else y
    queries = {"qid": np.arange(200) // 10} if kind is gg.GBDTRanker else {}
    expected = kind(n_estimators=7).fit(X, y, **queries)
    with pytest.raises(Crash):
        kind(n_estimators=7).fit(
            X, y, **queries, checkpoint=path, checkpoint_every=2, callbacks=Counter(6)
        )
    assert (gg.load(path).n_rounds, gg.load(path).classes) == (4, expected.model_.classes)
    fitted = kind(n_estimators=7).fit(X, y, **queries, checkpoint=path)
    assert (fitted.predict(X) == expected.predict(X)).all()


def test_another_fit_is_refused_and_the_file_is_kept(path):
    columns, valid = PLAIN.arrays(100), PLAIN.data(50, seed=1)
    data = gg.Dataset(**columns)
    crash(path, PLAIN, data, valid)
    content, nudged = path.read_bytes(), columns["X"].copy()
    nudged[-1, -1] = 7
    for message, arguments in [
        ("max_depth=3, not 4", {"max_depth": 4}),
        ("n_estimators=6, not 7", {"n_estimators": 7}),
        ("other training data", {"data": gg.Dataset(nudged, columns["y"])}),
        ("other training data", {"data": gg.Dataset(columns["X"], columns["y"][::-1])}),
        ("other training data", {"data": gg.Dataset(**columns, weight=np.full(100, 2))}),
        ("other validation data", {"valid": data}),
        ("other init_model", {"init_model": fit(CPU, PLAIN, data)}),
    ]:
        with pytest.raises(ValueError, match=f"{message}; delete it"):
            fit(
                CPU,
                PLAIN,
                **{"data": data, "valid": valid, "n_estimators": 6} | arguments,
                checkpoint=path,
            )
    assert path.read_bytes() == content


def test_a_file_that_is_no_checkpoint_is_never_overwritten(path):
    data = PLAIN.data(50)
    fit(CPU, PLAIN, data).save(path)
    for content, message in [(path.read_bytes(), "init_model"), (b"a,b\n1,2", "not a model")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            fit(CPU, PLAIN, data, checkpoint=path)
        assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d["checkpoint"].update(version=3), "upgrade"),
        (lambda d: d["checkpoint"]["rates"].pop(), "does not suit"),
        (lambda d: d["checkpoint"]["rates"].insert(0, -1), "not positive"),
        (lambda d: d["history"].clear(), "does not suit"),
    ],
)
def test_damage_is_named(path, edit, message):
    data = PLAIN.data(50)
    crash(path, PLAIN, data, data)
    edit(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        fit(CPU, PLAIN, data, data, n_estimators=6, checkpoint=path)


def test_what_cannot_work_is_said_before_training(path):
    for error, message, arguments in [
        (ValueError, "folder does not exist", {"checkpoint": path / "inner"}),
        (ValueError, "it is a folder", {"checkpoint": path.parent}),
        (ValueError, "needs a file", {"checkpoint_every": 5}),
        (ValueError, "at least 1", {"checkpoint": path, "checkpoint_every": 0}),
        (TypeError, "number of rounds", {"checkpoint": path, "checkpoint_every": 0.5}),
        (TypeError, "path", {"checkpoint": True}),
    ]:
        with pytest.raises(error, match=message):
            fit(CPU, PLAIN, PLAIN.data(50), callbacks=Counter(1), **arguments)


def test_a_full_disk_keeps_the_earlier_checkpoint_and_the_fit(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    _new_draft(path).write_text("left by a killed process")
    filling = Counter(3, lambda: monkeypatch.setattr(os, "fsync", full_disk))
    arguments = {"checkpoint": path, "checkpoint_every": 1, "callbacks": filling, "n_estimators": 6}
    with pytest.warns(UserWarning, match="not written.*No space"):
        assert fit(CPU, PLAIN, PLAIN.data(50), **arguments).n_rounds == 6
    assert (gg.load(path).n_rounds, list(path.parent.iterdir())) == (2, [path])


def test_by_default_it_is_written_when_some_time_has_passed(path, monkeypatch):
    crash(path, PLAIN, PLAIN.data(50), checkpoint_every=None)
    assert not path.exists()
    monkeypatch.setattr("gbdt_gpu.training.checkpointing._USUAL_SECONDS", 0)
    crash(path, PLAIN, PLAIN.data(50), checkpoint_every=None)
    assert gg.load(path).n_rounds == 3


@pytest.fixture
def handlers():
    earlier = (
        signal.signal(signal.SIGINT, signal.default_int_handler),
        signal.getsignal(signal.SIGTERM),
    )
    yield
    assert signal.signal(signal.SIGINT, earlier[0]) is signal.default_int_handler
    signal.signal(signal.SIGTERM, earlier[1])


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_saves_the_round_unless_it_is_pressed_again(path, handlers, presses):
    counter = Counter(2, lambda: [signal.raise_signal(signal.SIGINT) for _ in range(presses)])
    with pytest.raises(KeyboardInterrupt):
        fit(CPU, PLAIN, PLAIN.data(50), checkpoint=path, callbacks=counter, n_estimators=6)
    assert counter.rounds == [1, 2]
    assert gg.load(path).n_rounds == 2 if presses == 1 else not path.exists()


def test_a_programs_own_handler_runs_after_the_checkpoint(path, handlers):
    seen = []
    signal.signal(signal.SIGTERM, lambda *_: seen.append(gg.load(path).n_rounds))
    counter = Counter(2, lambda: signal.raise_signal(signal.SIGTERM))
    assert fit(CPU, PLAIN, PLAIN.data(50), checkpoint=path, callbacks=counter).n_rounds == 3
    assert seen == [2]


def test_in_another_thread(path):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(check_resumed, CPU, path, PLAIN, PLAIN.data(50)).result()


def _asymmetric(factor):
    def loss(scores, labels):
        slope = np.where(scores > labels, factor, 1.0)
        return slope * (scores - labels), slope

    return loss


def _power_error(power):
    def own_error(labels, predictions):
        return np.mean(np.abs(labels - predictions) ** power)

    return own_error


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_changed_function_of_the_same_name_is_refused(tmp_path, is_finished):
    X = tables.features(200, 3)
    data, path = gg.Dataset(X, 1000 + tables.labels(X)), tmp_path / "fit.json"

    def train(factor=2, power=1, **others):
        params = {"objective": _asymmetric(factor), "eval_metric": _power_error(power)}
        return gg.train(params | {"n_estimators": 4, "device": "cpu"}, data, data, **others)

    with nullcontext() if is_finished else pytest.raises(ZeroDivisionError):
        crash = [lambda state: 1 / (state.round - 3 or is_finished)]
        train(callbacks=crash, checkpoint=path, checkpoint_every=1)
    with pytest.raises(ValueError, match="made with another objective of the same name"):
        train(factor=2.01, checkpoint=path)
    with pytest.raises(ValueError, match="made with another metric 'own_error'"):
        train(power=2, checkpoint=path)
    tables.assert_same_model(train(checkpoint=path), train())
