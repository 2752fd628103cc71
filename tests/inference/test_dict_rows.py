"""Rows as dicts give what the same rows give as a frame, by the short cut or without it."""

import datetime as dt
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from functools import cache
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbdt_gpu as gg
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.encoding.encoder import encode
from gbdt_gpu.data.encoding.model_columns import Notation
from gbdt_gpu.data.encoding.row_encoder import MOST_ROWS
from gbdt_gpu.data.encoding.tokens import tokens_of, words_in
from gbdt_gpu.inference.prediction import encoded_request
from gbdt_gpu.training import devices

WORDS = ["good", "Bad", "room", "the", "view", "café", "手机好", "👍", "$5", "x_y"]
START = dt.datetime(1965, 3, 1)


def orders(n_rows=400):
    random = np.random.default_rng(0)
    moments = [START + dt.timedelta(seconds=s) for s in random.uniform(0, 2e9, n_rows).round(3)]
    X = pd.DataFrame(
        {
            "size": random.normal(size=n_rows).round(2),
            "item count": random.integers(0, 5, n_rows),
            "is_new": random.random(n_rows) < 0.5,
            "town": random.choice(["Oslo", "Lyon", "LYON", "Straße", "(0, 5]", None], n_rows),
            "shop": [f"shop {number}" for number in random.integers(0, 40, n_rows)],
            "postcode": random.choice(["01067", "75001", "10115", "010115"], n_rows),
            "floor": pd.Categorical(random.choice([-1, 0, 2, 2**60 + 1], n_rows)),
            "price": [f"{price:.2f}" for price in random.uniform(0, 2000, n_rows)],
            "day": [moment.date().isoformat() for moment in moments],
            "sent": pd.to_datetime(moments, utc=True),
            "clock": [moment.time() for moment in moments],
            "wait": pd.to_timedelta(random.integers(0, 10**6, n_rows), "s"),
            "season": pd.Categorical(random.choice(moments[:3], n_rows)),
            "remark": [" ".join(random.choice(WORDS, 6)) for _ in range(n_rows)],
        }
    )
    return X, X["size"] + X.remark.str.count("good") + random.normal(0, 2, n_rows)


X, Y = orders()
ROWS = X.astype(object).where(X.notna(), None).to_dict("records")
EVERY_FEATURE = {
    "n_estimators": 20,
    "colsample_bytree": 0.3,
    "calendar_parts": True,
    "max_cat_pairs": 6,
    "max_cat_to_sets": 8,
    "arithmetic_features": [("size", "/", "item count"), ("sent", "-", "day")],
    "text_features": ["remark"],
}
FOR_PEERS = X[["size", "item count", "town", "floor"]].astype({"town": "category"})
FOR_PEERS["floor"] = pd.Categorical(X["floor"].cat.codes)


def with_missing_words():
    notation = Notation(missing_words=("-999", "2", "Oslo", "good", "1970-01-01"))
    return gg.Model(replace(model_of("every feature").ensemble, notation=notation))


def with_other_spellings():
    written = X.assign(
        price=X.price.str.replace(".", ","), day=pd.to_datetime(X.day).dt.strftime("%d/%m/%Y")
    )
    return gg.train(EVERY_FEATURE, gg.Dataset(written, Y))


def with_units():
    written = X.assign(price="£" + X.price, size=X["size"].map("{:.2%}".format))
    return gg.train(EVERY_FEATURE, gg.Dataset(written, Y))


def from_lightgbm():
    import lightgbm

    peer = lightgbm.LGBMRegressor(n_estimators=5, min_data_per_group=5, n_jobs=1, verbose=-1)
    return gg.interop.from_lightgbm(peer.fit(FOR_PEERS, Y))


def from_xgboost_with_codes():
    import xgboost

    codes = FOR_PEERS.drop(columns="town").astype(float)
    data = xgboost.DMatrix(codes, Y, feature_types=["q", "q", "c"], enable_categorical=True)
    with pytest.warns(UserWarning, match="so it takes codes"):
        return gg.interop.from_xgboost(xgboost.train({"nthread": 1}, data, 5))


def trained(**params):
    return gg.train(EVERY_FEATURE | params, gg.Dataset(X, Y))


MODELS = {
    "every feature": trained,
    "zero as missing": lambda: trained(zero_as_missing=True),
    "unused columns": lambda: trained(n_estimators=1, max_depth=1),
    "missing words": with_missing_words,
    "other spellings": with_other_spellings,
    "units": with_units,
    "three classes": lambda: (
        gg.GBDTClassifier(n_estimators=3).fit(X, np.digitize(Y, [0, 2])).model_
    ),
    "CART": lambda: gg.classic.CARTClassifier(max_depth=5).fit(X, Y > 0).model_,
    "LightGBM": from_lightgbm,
    "XGBoost": from_xgboost_with_codes,
}


@cache
def model_of(name):
    return MODELS[name]()


ODD_VALUES = [
    *(None, np.nan, pd.NA, pd.NaT, "", " ", "n/a", [1], {"a": 1}, b"Oslo", "\ud800", 1j),
    *(0, -0.0, 2, 2.5, True, -999, 1e308, np.inf, 2**60, 2**60 + 1, 2.0**60, 10**400, 75001, 10115),
    *(np.int64(2), np.uint8(0), np.float64(0.1), np.float32(0.1), np.True_, Decimal("2.5")),
    *("2", "2.0", "-0", "007", "1.234", "1,234", "0,5", "1e3", " 3 ", "-999", "-999.0", "true"),
    *("oslo ", "lyon", "STRASSE", "(0.0, 5.0]", "Paris", "SHOP 7", np.str_("Lyon"), "good", "1067"),
    *("1970-01-01", "2024-02-29", "2023-02-29", "0001-01-01", "01/02/2024", "2024-02", "7:05"),
    *("1969-12-31T23:59:59.999999", "2024-02-29 12:30", "2024-02-29T12:30:00Z", "23:59:59.5"),
    *("2024-02-29T12:30:00.25-03:30", "2024-02-29T24:00:00", "2024-02-29T12:30:00.123456789"),
    *(START, START.date(), START.time(), START.replace(tzinfo=dt.UTC), dt.timedelta(-1.5)),
    *(pd.Timestamp("2001-02-03 04:05:06.000000789", tz="Asia/Tokyo"), np.datetime64("2001-02-03")),
    *("GOOD, good!! Cafe\u0301 手机👍👍", "x" * 41 + " room", "12%", "£3"),
]


def as_frame(rows):
    """Each column has the type that pandas finds for it, unless that would change a value."""
    columns = {key: pd.Series([row[key] for row in rows], dtype=object) for key in rows[0]}
    for key, column in columns.items():
        if set(map(type, column)) - {type(None)} == {np.float32}:
            columns[key] = column.astype(np.float32)
    return pd.DataFrame(columns)


def outcome(function, rows):
    try:
        return function(rows).tobytes()
    except (TypeError, ValueError) as error:
        return type(error), str(error)


def features_of(model, frame):
    table = encode(model.ensemble.columns.read(frame), model.ensemble.encoding)
    if not isinstance(table, SparseTable):
        return table.read(slice(None))
    matrix = table.matrix.toarray()
    return np.where(matrix == 0, table.blank, matrix)


def takes_the_short_cut(model, rows):
    """If it does, then every feature must be right, whether or not it decides these rows."""
    if (table := encoded_request(model.ensemble, rows)) is not None:
        np.testing.assert_array_equal(table.read(slice(None)), features_of(model, as_frame(rows)))
    return table is not None


def test_the_main_model_has_every_kind_of_feature():
    encoding = model_of("every feature").ensemble.encoding
    assert {"sets", "target", "rarity", "word", "/"} <= set(encoding.kinds(X.shape[1]).values())
    assert encoding.pairs
    assert encoding.calendars


@pytest.mark.parametrize("name", MODELS)
def test_usual_rows_equal_their_frame(name):
    model, frame = model_of(name), X[:40]
    rows = frame.to_dict("records")
    if name == "other spellings":
        rows = [row | {"price": float(row["price"])} for row in rows]
        frame = pd.DataFrame(rows)
    if name == "XGBoost":
        frame = FOR_PEERS[:40].astype({"floor": int})
        rows = frame.to_dict("records")
    assert takes_the_short_cut(model, rows)
    expected = model.predict(frame)
    assert np.array_equal(model.predict(rows), expected)
    assert np.array_equal(np.concatenate(list(map(model.predict, rows))), expected)


@pytest.mark.parametrize("name", MODELS)
def test_odd_values_give_a_frames_features_or_go_its_way(name):
    """Each column gets an odd value if the short cut takes it, so one frame tests many."""
    model, random = model_of(name), np.random.default_rng(len(name))
    keys = [key for key in X if {key, key.replace(" ", "_")} & set(model.feature_names)]
    usual = ROWS[0] | {"price": 3.5, "floor": 2}
    for _ in range(25):
        rows = [dict(usual) for _ in range(random.integers(1, 3))]
        for key in random.permutation(keys).tolist():
            for row in rows:
                before, row[key] = row[key], ODD_VALUES[random.integers(len(ODD_VALUES))]
                if encoded_request(model.ensemble, rows) is None:
                    row[key] = before
        assert takes_the_short_cut(model, rows)


@settings(max_examples=60)
@given(st.sampled_from(list(X)), st.lists(st.sampled_from(ODD_VALUES), min_size=1, max_size=2))
def test_any_values_give_a_frames_predictions_or_its_error(key, values):
    predict = model_of("every feature").predict
    rows = [row | {key: value} for row, value in zip(ROWS, values, strict=False)]
    assert outcome(predict, rows) == outcome(predict, as_frame(rows))


@given(st.text(st.characters(max_codepoint=0x1FFFF) | st.sampled_from("a1 $ー手机ก\u0e31\ufe0f⺀")))
def test_one_text_has_the_words_that_a_column_has(text):
    words, counts = tokens_of([text])
    assert Counter(words_in(text)) == dict(zip(words, counts.toarray()[0], strict=True))


def test_every_device_takes_dicts(place):
    model, options = model_of("every feature"), {"base_margin": 1.5, "iteration_range": (1, 9)}
    expected = model.predict(X[:3], device="numpy", **options)
    assert np.array_equal(model.predict(ROWS[:3], **options, **place.params), expected)


def test_a_few_rows_are_not_sent_to_a_gpu_unasked(monkeypatch):
    model = model_of("every feature")
    expected = model.predict(X[:1])
    monkeypatch.setattr(devices, "_trusted_gpu", lambda *args: pytest.fail("it looked for a GPU"))
    assert model.predict(ROWS[0]) == expected


def test_everything_that_takes_rows_takes_dicts():
    model = gg.Model(model_of("every feature").ensemble).calibrate(ROWS, Y)
    for method in (model.contributions, model.predict_leaves, model.predict_interval):
        assert np.array_equal(method(ROWS[:3]), method(X[:3]))
        assert np.array_equal(method(ROWS[0]), method(X[:1]))
    assert len(ROWS) > MOST_ROWS
    assert np.array_equal(model.predict(ROWS), model.predict(X))
    assert model.predict([]).shape == (0,)


@pytest.mark.parametrize("estimator_type", [gg.GBDTClassifier, gg.classic.AdaBoostClassifier])
def test_an_estimator_learns_from_dicts_and_predicts_them(estimator_type):
    frame, y = X[["size", "town", "day"]], np.where(Y > 0, "high", "low")
    rows = frame.to_dict("records")
    estimator, expected = (estimator_type(n_estimators=3).fit(table, y) for table in (rows, frame))
    assert np.array_equal(estimator.predict_proba(rows[:9]), expected.predict_proba(frame[:9]))
    assert estimator.predict(rows[0]).tolist() == expected.predict(frame[:1]).tolist()


def test_other_keys_their_order_and_the_kind_of_mapping_do_not_matter():
    model, row = model_of("every feature"), ROWS[0]
    alike = [dict(reversed(row.items())), row | {"tags": ["a"], 7: None}, MappingProxyType(row)]
    for method in (model.predict, model.predict_leaves):
        assert np.array_equal(method(alike), method(X.iloc[[0, 0, 0]]))


def test_a_key_that_is_left_out_or_misspelt_is_an_error():
    model = model_of("every feature")
    misspelt = {key.replace("town", "Town"): value for key, value in ROWS[0].items()}
    for row in (misspelt, defaultdict(float, misspelt)):
        with pytest.raises(ValueError, match="lacks columns that the model needs: 'town'"):
            model.predict(row)
    with pytest.raises(ValueError, match="row 1 of X lacks the key 'town'; give None"):
        model.predict([ROWS[0], misspelt])
    with pytest.raises(TypeError, match=r"row 0 of X is a dict, but row 1 is \[1\]"):
        model.predict([ROWS[0], [1]])
    with pytest.raises(TypeError, match="dict of columns"):
        model.predict(X.to_dict("list"))


def test_a_model_without_names_takes_only_positions_as_keys():
    matrix = X[["size", "item count"]].to_numpy()
    model = gg.train({"n_estimators": 3}, gg.Dataset(matrix, Y))
    for row in ({1: 4, 0: 0.5}, {"1": 4, "0": 0.5}):
        assert model.predict(row) == model.predict([[0.5, 4]])
    for method in (model.predict, lambda rows: model.refit(rows, [1.0])):
        with pytest.raises(ValueError, match="no column names to match their keys by"):
            method([{"item count": 4, "size": 0.5}])


def test_threads_may_share_a_model_from_its_first_row_on():
    model = gg.Model(replace(model_of("every feature").ensemble))
    rows = [row | {"shop": row["shop"].upper()} for row in ROWS]
    with ThreadPoolExecutor(8) as pool:
        predictions = np.concatenate(list(pool.map(model.predict, rows)))
    assert np.array_equal(predictions, model.predict(X))


def test_serving_needs_no_pandas(tmp_path):
    model = model_of("every feature")
    model.save(tmp_path / "model.json")
    row = dict.fromkeys(X) | {"size": 1, "town": "oslo", "day": "2001-02-03", "remark": "good"}
    rows = [row, row | {"day": "3 Feb 2001"}]  # by the short cut, and without it
    (tmp_path / "pandas.py").write_text("raise ModuleNotFoundError('pandas')")
    program = (
        "import gbdt_gpu as gg; model = gg.load('model.json'); "
        f"print([model.predict(row, device='numpy').item() for row in {rows!r}])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.strip() == str(2 * model.predict(as_frame([row])).tolist())
