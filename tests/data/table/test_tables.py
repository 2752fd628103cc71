import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gbdt_gpu as gg
from tests import tables, workers
from tests.conftest import Place, import_torch

WHOLE = np.random.default_rng(0).integers(0, 9, (60, 3))
Y = tables.labels(WHOLE)
NAMES = ["a b", "a_b", 'Цена, "$"']


def fit(X, y=Y, **params):
    return gg.train({"n_estimators": 2, "device": "cpu", **params}, gg.Dataset(X, y))


def polars(columns):
    return pytest.importorskip("polars").DataFrame(columns)


FORMS = {
    "list": WHOLE.tolist,
    "uint8": lambda: WHOLE.astype(np.uint8),
    "float16": lambda: WHOLE.astype(np.float16),
    "big-endian": lambda: WHOLE.astype(">f4"),
    "fortran": lambda: np.asfortranarray(WHOLE, float),
    "strided": lambda: WHOLE.astype(float).repeat(2, axis=1)[:, ::2],
    "object": lambda: WHOLE.astype(object),
    "pandas": lambda: pd.DataFrame(WHOLE, columns=NAMES),
    "pandas, unnamed": lambda: pd.DataFrame(WHOLE),
    "arrow": lambda: pa.table(list(WHOLE.T), NAMES),
    "polars": lambda: polars(dict(zip(NAMES, WHOLE.T, strict=True))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_one_model(form):
    X, expected = FORMS[form](), fit(WHOLE)
    assert fit(X).fingerprint() == expected.fingerprint()
    assert (expected.predict(X) == expected.predict(WHOLE)).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_tensor_that_tracks_gradients(dtype):
    torch = import_torch()
    X = torch.tensor(WHOLE, dtype=getattr(torch, dtype), requires_grad=True)
    assert fit(X, torch.tensor(Y, requires_grad=True)).fingerprint() == fit(WHOLE).fingerprint()


def test_every_form_of_missing_is_nan():
    gaps = WHOLE == 3
    X = np.where(gaps, np.nan, WHOLE > 4)
    kinds = dict(zip(NAMES, ["Int64", "boolean", "Float32"], strict=True))
    frame = pd.DataFrame(X, columns=NAMES).astype(kinds)
    forms = [
        frame,
        pa.table(frame),
        np.ma.array(WHOLE > 4, mask=gaps),
        list(np.ma.array(WHOLE > 4, mask=gaps)),
        np.where(gaps, None, X).tolist(),
    ]
    assert {fit(form).fingerprint() for form in forms} == {fit(X).fingerprint()}


def test_huge_integers_beside_nulls():
    column = [1_700_000_000_000_000_001, None, 5] * 20
    assert (
        fit(pa.table({"t": column})).fingerprint()
        == fit(np.array(column, float)[:, None]).fingerprint()
    )


def test_columns_are_matched_by_name():
    frame = FORMS["pandas"]()
    model = fit(frame)
    assert model.feature_names == tuple(NAMES)
    shuffled = frame[NAMES[::-1]].assign(remark="text")
    assert (model.predict(shuffled) == model.predict(WHOLE)).all()
    with pytest.raises(ValueError, match="'a_b'"):
        model.predict(frame.drop(columns="a_b"))
    batch = pa.RecordBatch.from_pandas(shuffled)
    assert (model.predict(batch) == model.predict(WHOLE)).all()
    mixed = frame.rename(columns={"a_b": 0})
    with pytest.raises(ValueError, match="'a_b'"):
        model.predict(mixed)
    assert fit(mixed).feature_names == (NAMES[0], "0", NAMES[2])
    with pytest.raises(ValueError, match=r"2 features.* 3"):
        model.predict(WHOLE[:, :2])


@pytest.mark.parametrize("start", [20_000_000, 1_700_000_000, 2**53 - 2])
def test_large_integers_stay_apart(place, start):
    X = start + np.arange(40)[:, None] % 2
    model = place.train(X, X[:, 0] - start, n_estimators=1, learning_rate=1, reg_lambda=0)
    assert model.predict(X[:2], **place.params).tolist() == [0, 1]


def test_input_is_left_as_it_was(place):
    X, y, weight = tables.features(80, 3), Y.repeat(2)[:80], np.arange(80.0)
    before = [each.tobytes() for each in (X, y, weight)]
    place.train(X, y, weight, n_estimators=1).predict(X, **place.params)
    assert [each.tobytes() for each in (X, y, weight)] == before
    assert X.flags.writeable


ONE = [[1.0], [2.0]]


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (ValueError, "2-dimensional", ([1.0, 2.0], [0, 1])),
        (ValueError, "2-dimensional", (np.zeros((2, 1, 1)), [0, 1])),
        (ValueError, "same length", ([[1.0], [1.0, 2.0]], [0, 1])),
        (ValueError, "0 feature", (np.zeros((2, 0)), [0, 1])),
        (ValueError, "rows, got 0", (np.zeros((0, 2)), [])),
        (TypeError, "column 0 mixes .* row 1 has '2'", ([[1], ["2"]], [0, 1])),
        (ValueError, "complex", ([[1j], [2j]], [0, 1])),
        (TypeError, "NoneType", (None, [0, 1])),
        (TypeError, "'tags' holds list", (pa.table({"tags": [[1], [2]]}), [0, 1])),
        (TypeError, r"'tags'.* row 0 has \[1\]", (pd.DataFrame({"tags": [[1], [2]]}), [0, 1])),
        (TypeError, "dict", ({"a": [1, 2]}, [0, 1])),
        (ValueError, "too large", ([[10**400], [1]], [0, 1])),
        (ValueError, "'c'.* Unicode", (pd.DataFrame({"c": ["\ud800", "a"]}, dtype=object), [0, 1])),
        (ValueError, "named 'a'", (pa.table([[1], [2]], ["a", "a"]), [0])),
        (ValueError, "named '1'", (pd.DataFrame([[1, 2]], columns=[1, "1"]), [0])),
        (TypeError, "'city'", (pd.DataFrame({"city": ["a", 1]}), [0, 1])),
        (ValueError, "named 'a'", (pd.DataFrame([[1, 2]], columns=["a", "a"]), [0])),
        (ValueError, "2 rows, but y has 3", (ONE, [0, 1, 2])),
        (ValueError, "one value per row", (ONE, np.zeros((2, 2, 2)))),
        (ValueError, "labels .* row 1 has nan", (ONE, [0, np.nan])),
        (ValueError, "labels .* row 0 has inf", (ONE, [np.inf, 0])),
        (TypeError, "y must .* text", (ONE, ["a", "b"])),
        (TypeError, "has no labels", (ONE, None)),
        (ValueError, "weight has 1", (ONE, [0, 1], [1])),
        (ValueError, "weights .* row 1 has -1", (ONE, [0, 1], [1, -1])),
        (ValueError, "weights .* nan", (ONE, [0, 1], [1, np.nan])),
        (ValueError, "weights .* inf", (ONE, [0, 1], [1, np.inf])),
        (ValueError, "all weights are zero", (ONE, [0, 1], [0, 0])),
    ],
)
def test_bad_data_is_refused_by_its_cause(error, message, arguments):
    with pytest.raises(error, match=message):
        gg.train({}, gg.Dataset(*arguments))


def test_numbered_columns_in_any_order_are_names():
    whole = pd.DataFrame(WHOLE)
    X, y = whole[[2, 0, 1]], WHOLE[:, 0]
    model = gg.train({"n_estimators": 2}, gg.Dataset(X, y))
    assert (model.predict(X) == model.predict(X.to_numpy())).all()
    assert (model.predict(X) == model.predict(whole)).all()
    assert model.evaluate(gg.Dataset(whole, y)) == model.evaluate(gg.Dataset(X, y))


def test_workers_match_numbered_columns_by_label():
    whole = pd.DataFrame(WHOLE)
    training, valid = {"X": whole[[2, 0, 1]], "y": Y}, {"X": whole, "y": Y}
    model = workers.trained(
        [Place("cpu")] * 2, {"n_estimators": 2}, training, [9], [0, 1], (valid, [], [0])
    )
    assert model.history["valid_0"]["rmse"][-1] == model.evaluate(gg.Dataset(whole, Y))["rmse"]


NAMING_A_COLUMN = {
    "monotone": lambda X, c: fit(X, monotone_constraints={c: -1}).fingerprint(),
    "series": lambda X, c: fit(X, monotone_constraints=pd.Series({c: -1})).fingerprint(),
    "interaction": lambda X, c: fit(X, interaction_constraints=[[c]]).fingerprint(),
    "categorical": lambda X, c: fit(X, categorical_features=[c]).fingerprint(),
    "dependence": lambda X, c: fit(X).partial_dependence(X, c).means.tolist(),
}


@pytest.mark.parametrize("use", NAMING_A_COLUMN)
def test_a_number_is_a_label_or_a_position_but_never_a_guess(use):
    result, X = NAMING_A_COLUMN[use], pd.DataFrame(WHOLE, columns=[1, 2024, 7])
    assert result(X, "1") == result(X, 0) == result(WHOLE, 0)
    assert result(X, 2024) == result(WHOLE, 1)
    with pytest.raises(ValueError, match=r"label and another's position.* '1', or '2024'"):
        result(X, 1)


def test_plots_take_a_numbered_column_by_its_label():
    pytest.importorskip("matplotlib")
    X = pd.DataFrame(WHOLE, columns=[1, 2, 0])
    assert gg.plot.dependence(fit(X), X, "0").get_xlabel() == "0"


@pytest.mark.parametrize("cells", [[1, "a"], [[1], [2]], [1j, 2j]])
def test_a_validation_set_may_have_extra_columns_of_any_kind(cells):
    X, y = pd.DataFrame({"a": [0, 1] * 5}), [0, 1] * 5
    wider = X.assign(j=cells * 5)[["j", "a"]]
    model = gg.GBDTRegressor(n_estimators=2).fit(X, y, eval_set=[(X, y), (wider, y)]).model_
    assert model.history["valid_0"] == model.history["valid_1"]
    assert model.evaluate(gg.Dataset(wider, y)) == model.evaluate(gg.Dataset(X, y))
    with pytest.raises((TypeError, ValueError), match="'j'"):
        gg.GBDTRegressor().fit(wider, y)
    with pytest.raises((TypeError, ValueError), match=r"valid_0.*'a'"):
        gg.GBDTRegressor().fit(X, y, eval_set=[(X.assign(a=cells * 5), y)])
