import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

import gbdt_gpu as gg
from tests import tables
from tests.tasks import TASKS

PARAMS = {"objective": "logistic", "n_estimators": 3, "max_depth": 3}
X, Y = TASKS["logistic"].arrays(200).values()
DATA = gg.Dataset(X, Y)


def assert_each_row_is_held_out_once(folds, n_rows=200):
    assert sorted(np.concatenate([valid for _, valid in folds])) == list(range(n_rows))
    assert all(sorted(np.concatenate(fold)) == list(range(n_rows)) for fold in folds)


def test_it_is_a_fit_for_each_fold(place):
    weights = np.arange(200) % 4 * 0.5
    params = PARAMS | {"eval_metric": ["auc", "logloss"]}
    result, curves = gg.cv(params | place.params, gg.Dataset(X, Y, weights), 3), []
    for model, fold in zip(result.models, result.folds, strict=True):
        sets = (gg.Dataset(X[rows], Y[rows], weights[rows]) for rows in fold)
        expected = gg.train(params | {"device": "numpy"}, *sets)
        tables.assert_same_model(model, expected)
        curves.append(expected.history["valid_0"]["auc"])
        assert (result.predictions[fold[1]] == expected.predict(X[fold[1]])).all()
    assert (np.isnan(result.predictions) == (weights == 0)).all()
    assert result.mean["auc"] == pytest.approx(np.mean(curves, axis=0))
    assert result.std["auc"] == pytest.approx(np.std(curves, axis=0))


def test_out_of_fold_predictions_have_offsets_and_average_over_repeats():
    rows, offsets = np.arange(200), np.stack([X[:, 0], 0 * Y, X[:, 1]], axis=1)
    offsets = np.nan_to_num(offsets)
    folds = [(rows[:100], rows[100:180]), (rows[:120], rows[179:149:-1])]
    data = gg.Dataset(X, rows % 3, base_margin=offsets)
    result = gg.cv(PARAMS | {"objective": "softmax"}, data, folds)
    first, second = (model.predict(X, base_margin=offsets) for model in result.models)
    assert (result.predictions[100:150] == first[100:150]).all()
    assert (result.predictions[150:180] == (first + second)[150:180] / 2).all()
    assert np.isnan(np.delete(result.predictions, rows[100:180], axis=0)).all()


def test_classes_are_stratified_unless_told_otherwise_and_the_seed_decides():
    rare = np.arange(200) < 10

    def folds(seed=0, **how):
        return gg.cv(PARAMS | {"random_state": seed}, gg.Dataset(X, rare), **how).folds

    assert_each_row_is_held_out_once(folds())
    assert [(len(valid), rare[valid].sum()) for _, valid in folds()] == [(40, 2)] * 5
    assert {rare[valid].sum() for _, valid in folds(stratified=False)} != {2}
    assert folds()[0][1].tolist() == folds()[0][1].tolist() != folds(1)[0][1].tolist()


def test_numeric_labels_are_stratified_by_rank():
    result = gg.cv({"n_estimators": 1}, gg.Dataset(X, np.arange(200) ** 2), stratified=True)
    assert all((valid // 5 == np.arange(40)).all() for _, valid in result.folds)


@pytest.mark.parametrize("by", ["groups", "qid"])
def test_groups_and_queries_stay_whole(by):
    groups = np.random.default_rng(0).integers(0, 23, 200).astype(str)
    if by == "groups":
        result = gg.cv(PARAMS, DATA, 4, groups=groups)
    else:
        result = gg.cv(PARAMS | {"objective": "lambdarank"}, gg.Dataset(X, Y, qid=groups), 4)
    assert_each_row_is_held_out_once(result.folds)
    for training, valid in result.folds:
        assert not set(groups[training]) & set(groups[valid])
        assert 40 <= len(valid) <= 60


def test_groups_may_not_divide_a_query():
    with pytest.raises(ValueError, match="must not divide a query"):
        gg.cv(PARAMS, gg.Dataset(X, Y, qid=np.arange(200) // 10), groups=np.arange(200) % 7)


def test_given_folds():
    pairs = list(TimeSeriesSplit(3).split(X))
    by_splitter, by_lists = (gg.cv(PARAMS, DATA, folds) for folds in (TimeSeriesSplit(3), pairs))
    assert by_splitter.mean == by_lists.mean
    assert [tables.trees(model)[0]["rows"][0] for model in by_lists.models] == [50, 100, 150]


def test_early_stopping_goes_by_the_mean():
    result = gg.cv(PARAMS | {"n_estimators": 200, "early_stopping_rounds": 3}, DATA)
    curve = result.mean["logloss"]
    assert result.best_round == np.argmin(curve) + 1 == len(curve) - 3
    assert {model.n_rounds for model in result.models} == {result.best_round}


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"folds": 1}, "from 2 to the number of rows"),
        ({"groups": np.arange(200) % 3}, "number of groups, 3"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"folds": [([0, 1], [200])]}, "from 0 to 199"),
        ({"folds": [[1, 2, 3]]}, "must be a pair"),
        ({"folds": []}, "empty"),
        ({"folds": 2.5}, "a number, a splitter"),
    ],
)
def test_bad_folds(how, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gg.cv(PARAMS, DATA, **how)


@pytest.mark.parametrize("words", [["high", "low"], ["high", "low", "mid"]])
def test_a_files_text_labels_are_classes_as_in_train(tmp_path, words):
    lines = (f"{row},{words[row * len(words) // 90]}\n" for row in range(90))
    (tmp_path / "table.csv").write_text("x,y\n" + "".join(lines))
    data = gg.read_dataset(tmp_path / "table.csv", target="y")
    params = {"n_estimators": 2, "class_weight": {"low": 2}}
    result, model = gg.cv(params, data, folds=3), gg.train(params, data)
    assert list(result.mean) == list(model.evaluate(data))
    assert (result.models[0].objective, result.models[0].classes) == (model.objective, tuple(words))
