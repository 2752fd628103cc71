"""Exports of models that read text otherwise than it is written."""

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.interop import from_lightgbm, from_xgboost
from tests.interop.served import SMALL, LightGBM, Onnx, XGBoost, ours, train, with_missing_words

Y = np.resize([0.0, 5, 1, 9], 120)
DAYS = pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-02", "2024-04-03"])
SECONDS = (DAYS - pd.Timestamp(0)).total_seconds()
TEXTS = {
    "points": (["10.5", "9.5", "100.25", "2.0"], [10.5, 9.5, 100.25, 2]),
    "commas": (["1.234", "9,5", "2.100,25", "2"], [1234, 9.5, 2100.25, 2]),
    "whole": (["10", "-9", "n/a", "200"], [10, -9, np.nan, 200]),
    "iso": (DAYS.strftime("%Y-%m-%d"), SECONDS),
    "dmy": (DAYS.strftime("%d/%m/%Y"), SECONDS),
}


def column(values):
    return pd.DataFrame({"x": list(values) * 30})


def reloaded(model, folder):
    model.save(folder / "ours.json")
    return gg.load(folder / "ours.json")


@pytest.mark.parametrize("declared", [[], ["unused"]])
@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize(("target", "read"), [(LightGBM, from_lightgbm), (XGBoost, from_xgboost)])
def test_parsed_text_is_refused_by_the_peer_and_read_by_an_import(
    target, read, kind, declared, tmp_path
):
    text, numbers = (column(values).assign(unused=0) for values in TEXTS[kind])
    if declared and target is XGBoost:
        text, numbers = text.astype({"unused": "category"}), numbers.to_numpy()
    model = reloaded(train(text, Y, categorical_features=declared), tmp_path)
    served, wanted = target(model, tmp_path), ours(model, text)
    assert "pass column 'x' as" in served.notes[0]
    np.testing.assert_allclose(served.predict(numbers), wanted, atol=1e-5)
    for dtype in (object, "string", "category"):
        with pytest.raises(ValueError, match=r"dtypes|do not match|doesn't match"):
            served.predict(text.astype({"x": dtype}))
    again = reloaded(read(served.path), tmp_path)
    for rows in (slice(None), slice(0, 1), slice(1, 2)):  # alone, these are ambiguous
        np.testing.assert_allclose(ours(again, text[rows]), wanted[rows], atol=1e-5)
    assert target(again, tmp_path).notes[0] == served.notes[0]


def test_onnx_takes_parsed_text_as_numbers(tmp_path):
    text, numbers = map(column, TEXTS["commas"])
    served = Onnx(model := train(text, Y), tmp_path)
    assert "pass column 'x' as numbers" in served.notes[0]
    assert served.loaded.get_inputs()[0].type == "tensor(double)"
    served.check(model, numbers)


@pytest.mark.parametrize(("target", "read"), [(LightGBM, from_lightgbm), (XGBoost, from_xgboost)])
def test_dates_and_missing_words_come_back_under_other_names(target, read, tmp_path):
    X = column(TEXTS["commas"][0]).assign(day=column(DAYS).x.sample(frac=1, random_state=0).values)
    model = with_missing_words(train(X, Y + X.day.dt.month), "dunno")
    again = read(target(model, tmp_path).path, feature_names=["p", "q"])
    X.loc[1, "x"] = "dunno"
    actual = ours(again, X[:2].set_axis(["p", "q"], axis=1))
    np.testing.assert_allclose(actual, ours(model, X[:2]), atol=1e-5)


def towns(*last):
    names = [f"Town{number}" for number in range(40)] * 3
    return pd.DataFrame({"town": [*names[len(last) :], *last], "size": Y})


LABELS = np.resize(np.arange(40.0), 120)


@pytest.mark.parametrize("target", [LightGBM, XGBoost, Onnx])
def test_respelled_training_rows_are_refused(target, tmp_path):
    def longer(model, X):
        return gg.train(SMALL, gg.Dataset(X, LABELS), init_model=model)

    clean, lone = train(towns(), LABELS), train(towns(" TOWN39"), LABELS)
    digits = pd.DataFrame({"town": pd.Categorical(Y.astype(int))})
    for model in (
        lone,
        longer(lone, towns()),
        longer(clean, towns("TOWN39", "TOWN39")),
        longer(train(digits, Y), digits.astype(str)),
        longer(train(digits.astype(str), Y), digits),
        gg.classic.CARTRegressor().fit(towns("TOWN39"), LABELS).model_,
    ):
        with pytest.raises(ValueError, match="column 'town'; give each category one spelling"):
            target(reloaded(model, tmp_path), tmp_path)
        assert "TOWN" not in (tmp_path / "ours.json").read_text()


@pytest.mark.parametrize("target", [LightGBM, XGBoost, Onnx])
def test_other_spellings_are_exported_if_none_was_folded_or_no_split_reads_them(target, tmp_path):
    for X, y in (
        (towns("TOWN39", "TOWN39"), LABELS),
        (towns("Elsewhere"), LABELS),
        (towns("TOWN39")[["size", "town"]], Y > 2),
    ):
        model = train(X, y * 1.0, max_depth=1 if y.dtype == bool else 4)
        target(model, tmp_path).check(model, X.astype({"town": "category"}))
