import datetime as dt
import enum
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gbdt_gpu as gg

CODES = np.arange(40) % 2
X = CODES[:, None]
Colour = enum.Enum("Colour", "RED GREEN", module=__name__)
STAMPS = pd.to_datetime(["2020-01-01 10:00", "2021-01-01 10:00"])
PAIRS = [
    ["no", "yes"],
    [False, True],
    [-1, 10**12],
    [2**64, 2**64 + 1],
    [1.0, 5.0],
    [b"\x00", b"\xff"],
    [Decimal("0.5"), Decimal("2")],
    [dt.date(2020, 1, 1), dt.date(2021, 1, 1)],
    [dt.time(1), dt.time(2, 30)],
    [dt.timedelta(-1), dt.timedelta(0, 1, 1)],
    list(STAMPS),
    list(STAMPS.tz_localize("Europe/Paris")),
]


def fit(y, **arguments):
    return gg.GBDTClassifier(n_estimators=2, device="numpy", **arguments).fit(
        X, y, eval_set=[(X, y)]
    )


@pytest.mark.parametrize("pair", PAIRS, ids=str)
def test_labels_come_back_from_the_estimator_and_from_the_file(pair, tmp_path):
    y = [pair[1 - code] for code in CODES]
    fitted = fit(y, class_weight={pair[0]: 2})
    assert fitted.predict(X).tolist() == y
    assert list(map(type, fitted.classes_.tolist())) == list(map(type, pair))
    fitted.model_.save(tmp_path / "m")
    assert gg.load(tmp_path / "m").classes == tuple(pair)
    later = gg.GBDTClassifier(n_estimators=1).fit(X, y, init_model=tmp_path / "m")
    assert later.predict(X).tolist() == y


@pytest.mark.parametrize(
    "pair", [list(Colour), [(1, 2), (0, 3)], [pd.Interval(0, 1), pd.Interval(1, 2)]]
)
def test_other_labels_are_kept_by_the_estimator_and_are_text_in_the_file(pair):
    y = pd.Series([pair[code] for code in CODES])
    fitted = pickle.loads(pickle.dumps(fit(y)))
    assert fitted.predict(X).tolist() == y.tolist()
    assert set(fitted.model_.classes) == set(map(str, pair))


@pytest.mark.parametrize("dtype", ["u1", "f4", "?", "U1", "S1", "M8[ns]", "M8[D]", "m8[s]"])
def test_an_arrays_type_is_kept(dtype):
    y = (CODES * 1000).astype(dtype)
    predicted = fit(y).predict(X)
    assert (predicted.dtype, predicted.tolist()) == (y.dtype, y.tolist())


@pytest.mark.parametrize("make", [pd.Series, pd.Categorical, pd.array, pa.array, pl.Series])
@pytest.mark.parametrize("pair", [*PAIRS[:3], PAIRS[-1]], ids=str)
def test_any_librarys_column(make, pair):
    y = [pair[code] for code in CODES]
    assert fit(make(y)).predict(X).tolist() == y
    with pytest.raises(ValueError, match="row 39"):
        fit(make([*y[:-1], None]))


@pytest.mark.parametrize(
    ("error", "y", "message"),
    [
        (ValueError, np.array([*STAMPS.to_numpy().repeat(20)[:-1], "NaT"], "M8[s]"), "row 39"),
        (ValueError, np.ma.array(CODES, mask=np.arange(40) == 5), "missing, but row 5"),
        (ValueError, [np.inf, 1] * 20, "row 0 has inf"),
        (TypeError, [dt.date(2020, 1, 1), "b"] * 20, "mixture"),
        (TypeError, pd.Series([[1], [2]] * 20), "single values"),
    ],
)
def test_what_is_no_label(error, y, message):
    with pytest.raises(error, match=message):
        fit(y)
