"""Every way that a library stores a column gives the same numbers or levels, or a named error."""

import datetime as dt
import pickle
import tracemalloc
import uuid
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbdt_gpu as gg
from gbdt_gpu.data.table import columns
from gbdt_gpu.data.table.inputs import as_input
from tests import tables
from tests.conftest import Place

CPU = Place("cpu")


def table(column):
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"c": column})
    if isinstance(column, pl.Series):
        return pl.DataFrame({"c": column})
    if isinstance(column, list):
        return [[cell] for cell in column]
    return column[:, None] if isinstance(column, np.ndarray) else pd.DataFrame({"c": column})


def read(column):
    """Each row's number or level, with None for a missing one; and the kind of time."""
    given = as_input(table(column))
    given.require_readable()
    if coded := given.coded.get(0):
        cells = [(*coded.categories, None)[code] for code in coded.codes]
    else:
        cells = [None if x != x else x for x in given.table.read(slice(None))[:, 0].tolist()]
    return cells, given.times.get(0)


def objects(cells):
    return pd.Series(cells, dtype=object)


WHOLE = [3, None, 0, 7]
NUMBERS = {
    **{
        name: pd.Series(WHOLE, dtype=name)
        for name in ("Int8", "UInt64", "Float32", "int32[pyarrow]")
    },
    "sparse zeros": pd.Series(WHOLE, dtype=pd.SparseDtype(float, 0)),
    "sparse gaps": pd.Series(WHOLE, dtype=pd.SparseDtype(float)),
    "objects": objects([np.int8(3), pd.NA, False, Fraction(7)]),
    "decimals": objects([Decimal(3), Decimal("NaN"), Decimal("0.0"), Decimal(7)]),
    "masked": np.ma.array([3, 9, 0, 7], ">i2", mask=[0, 1, 0, 0]),
    "long double": np.array(WHOLE, np.longdouble),
    "arrow half": pa.array(np.array(WHOLE, np.float16)),
    "arrow slice": pa.array([1, None, *WHOLE, 5])[2:6],
    "arrow chunks": pa.chunked_array([[], WHOLE[:1], WHOLE[1:]], pa.uint8()),
    "arrow decimal": pa.array(WHOLE, pa.decimal256(50, 2)),
    "arrow runs": pc.run_end_encode(pa.array(WHOLE)),
    **{f"polars {own}": pl.Series(WHOLE, dtype=own) for own in (pl.Int128, pl.Decimal, pl.Object)},
}


@pytest.mark.parametrize("form", NUMBERS)
def test_numbers(form):
    assert read(NUMBERS[form]) == (WHOLE, None)


def test_a_decimal_is_the_nearest_float():
    texts = [f"{number / 7:.5f}" for number in range(300)]
    assert read(pa.array(map(Decimal, texts)))[0] == list(map(float, texts))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([True, None, False], dtype="boolean"),
        pa.array([False, True, None, False])[1:],
        pa.array([1, None, 0], pa.int8()).cast(pa.bool8()),
        pl.Series([True, None, False]),
        [True, np.nan, np.False_],
    ],
)
def test_booleans(column):
    assert read(column) == ([1, None, 0], None)


WORDS = ["b", None, "я", "b", ""]
BYTES = [word if word is None else word.encode() for word in WORDS]
TEXTS = {
    "list": WORDS,
    "numpy": np.array(WORDS, np.dtypes.StringDType(na_object=None)),
    "masked": np.ma.array([word or "" for word in WORDS], mask=[0, 1, 0, 0, 0]),
    "objects": objects(["b", pd.NaT, np.str_("я"), b"b", ""]),
    "python strings": pd.Series(WORDS, dtype="string[python]"),
    "bytes": pa.array(BYTES),
    "views": pa.array(WORDS, pa.string_view()),
    "byte views": pa.array(BYTES, pa.binary_view()),
    "dictionaries": pa.chunked_array(
        [pa.array(w).dictionary_encode() for w in (WORDS[:2], WORDS[2:])]
    ),
    "a null level": pa.array(WORDS).dictionary_encode(null_encoding="encode"),
    "enum": pl.Series(WORDS, dtype=pl.Enum(["я", "unused", "", "b"])),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text(form):
    assert read(TEXTS[form]) == (WORDS, None)


def test_intervals_and_uuids_are_their_text():
    spans, name = pd.arrays.IntervalArray.from_breaks([0, 1, 2]), uuid.UUID(int=7)
    for column in (spans, pd.Categorical(spans), pa.array(spans)):
        assert read(column)[0] == ["(0, 1]", "(1, 2]"]
    for column in (objects([name]), pa.array([name.bytes], pa.uuid())):
        assert read(column)[0] == [str(name)]


def test_declared_categories_may_be_anything():
    assert read(pd.Categorical(["a", 1, None, (2, 3)]))[0] == ["a", "1", None, "(2, 3)"]


DAYS = [dt.date(1969, 12, 31), None, dt.date(2024, 2, 1)]
STAMPS = pd.Series(pd.to_datetime(DAYS))
DATES = {
    **{unit: STAMPS.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")},
    "numpy days": np.array(DAYS, ">M8[D]"),
    "numpy hours": np.array(DAYS, "M8[D]").astype("M8[6h]"),
    "periods": STAMPS.dt.to_period("D"),
    "arrow periods": pa.array(STAMPS.dt.to_period("D")),
    "category": STAMPS.astype("category"),
    "objects": objects([DAYS[0], pd.NaT, dt.datetime(2024, 2, 1)]),
    "stamps": STAMPS.astype(object),
    "date32": pa.array(DAYS, pa.date32()),
    "date64": pa.array(DAYS, pa.date64()),
    "polars": pl.Series(DAYS),
}


@pytest.mark.parametrize("form", DATES)
def test_dates(form):
    assert read(DATES[form]) == ([-86_400, None, 1_706_745_600], "datetime")


def test_a_moment_is_the_same_in_every_zone():
    utc = STAMPS.dt.tz_localize("UTC")
    far = utc.dt.tz_convert("Asia/Kathmandu")
    for column in (utc, far, far.astype(object), pa.array(far), pl.from_pandas(far)):
        assert read(column) == (read(STAMPS)[0], "zoned")


def test_durations_and_times_of_day():
    spans, clock = [dt.timedelta(-1, 0, 250_000), None], [dt.time(1, 0, 2, 500_000), None]
    for make in (list, pd.Series, pa.array, pl.Series):
        assert read(make(spans)) == ([-86_399.75, None], "duration")
        assert read(make(clock)) == ([3602.5, None], "time")


@given(st.integers(-(9 * 10**12), 9 * 10**12))
def test_the_unit_changes_no_bit(milliseconds):
    stamp = np.array([milliseconds], "M8[ms]")
    assert read(stamp) == read(stamp.astype("M8[ns]")) == read(stamp.tolist())


FAR_DAY, FAR_SECONDS = np.datetime64("9999-12-01"), 253_399_622_400
FAR_DATES = {
    "beside nanoseconds": [FAR_DAY, np.datetime64(1, "ns")],
    "objects": objects([pd.Timestamp(FAR_DAY), pd.Timestamp(1)]),
    "steps of 100 ns": np.array([FAR_SECONDS * 10**7], "M8[100ns]"),
    "months": np.array([FAR_DAY], "M8[M]"),
    "periods": pd.Series([pd.Period("9999-12", "M")]),
    "period objects": objects([pd.Period("9999-12", "M")]),
}


@pytest.mark.parametrize("form", FAR_DATES)
def test_far_dates_do_not_wrap_round(form):
    assert read(FAR_DATES[form])[0][0] == FAR_SECONDS


def test_times_that_do_not_compare_are_refused():
    with pytest.raises(TypeError, match=r"'c' mixes .*zone \(row 0\) .*zone \(row 1\)"):
        read(objects([dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)]))
    with pytest.raises(TypeError, match="months"):
        read(np.array([1], "m8[M]"))


def test_dates_are_learned_and_their_kind_is_kept(place, spec, tmp_path):
    X = pd.DataFrame({"n": 1, "when": pd.date_range("2024-01-01", periods=40, freq="s")})
    y, params = np.arange(40) >= 17, {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0}
    place.train(X, y, **params).save(tmp_path / "m")
    model = gg.load(tmp_path / "m")
    tables.assert_same_model(model, spec.train(X, y, **params))
    assert model.predict(pl.from_pandas(X), **place.params) == pytest.approx(y * 1.0, abs=1e-8)
    when = X["when"]
    for other, kind in [
        (when.dt.tz_localize("UTC"), "dates with a"),
        (when.astype("int64"), "numbers"),
        (when.dt.day_name(), "text"),
        (when - when[0], "durations"),
    ]:
        with pytest.raises(TypeError, match=f"'when' held dates without a .* but holds {kind}"):
            model.predict(X.assign(when=other))
    with pytest.raises(TypeError, match="'n' held numbers in training, but holds dates"):
        model.predict(X.assign(n=when))


@pytest.mark.parametrize("dtype", [object, float, "str", "category", "M8[s]", "m8[s]", "boolean"])
def test_an_empty_column_may_have_any_type(dtype):
    X = pd.DataFrame({"n": [1, 2, None], "word": WORDS[:3], "day": STAMPS})
    model = CPU.train(X, [0, 1, 2], n_estimators=2)
    empty = pd.DataFrame({name: pd.Series([None], dtype=dtype) for name in X})
    assert model.predict(empty) == model.predict([[None] * 3])
    for form in (X[:0], pa.table(X).schema.empty_table(), pl.from_pandas(X)[:0]):
        assert model.predict(form).shape == (0,)


def mixed(n_rows):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "number": random.normal(size=n_rows),
            "count": pd.Series(random.integers(0, 9, n_rows), dtype="Int32").replace(3, None),
            "word": random.choice([*"abcde"], n_rows),
            "day": pd.to_datetime(random.integers(0, 900, n_rows), unit="D"),
        }
    )


def test_a_mixed_table_gives_one_model_in_every_form(monkeypatch):
    monkeypatch.setattr("gbdt_gpu.data.table.values._LEAST_CHUNK_ROWS", 1)
    monkeypatch.setattr("gbdt_gpu.data.binning.sample.SAMPLE_ROWS", 150)
    monkeypatch.setattr("gbdt_gpu.backends.cpu.binning.PAGE_BYTES", 2000)
    X, weight = mixed(400), np.arange(400) % 3
    y = X["number"] + X["count"].fillna(9) + X["word"].map(ord) + X["day"].dt.year
    pieces = pa.Table.from_batches(pa.table(X).to_batches(max_chunksize=70))
    forms = [
        pieces,
        pl.from_arrow(pieces, rechunk=False),
        pieces.to_pandas(types_mapper=pd.ArrowDtype),
        X.to_numpy(),
        X.to_numpy().tolist(),
        X.to_records(index=False),
    ]
    expected, before = CPU.train(X, y, weight, n_estimators=4), X.copy()
    assert {0, 1, 2, 3} <= {f for tree in tables.trees(expected) for f in tree["feature"]}
    for form in forms:
        data = pickle.loads(pickle.dumps(gg.Dataset(form, y, weight)))
        tables.assert_same_model(gg.train({"n_estimators": 4}, data), expected)
        assert (expected.predict(form) == expected.predict(X)).all()
    pd.testing.assert_frame_equal(X, before)


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=5), min_size=1), st.data())
def test_lazy_columns_read_as_arrays_do(parts, data):
    whole = np.concatenate(parts)
    places = np.flatnonzero(whole != 1)
    bound = st.integers(0, len(whole))
    listed = data.draw(st.lists(st.integers(0, len(whole) - 1)))
    for column in (
        columns.ChunkedColumn(list(map(np.array, parts))),
        columns.SparseColumn(np.append(whole[places], 1), places, len(whole)),
    ):
        for rows in (slice(*sorted([data.draw(bound), data.draw(bound)])), np.array(listed, int)):
            assert column[rows].tolist() == whole[rows].tolist()


@pytest.mark.parametrize("library", ["pandas", "arrow", "polars"])
def test_a_frame_is_never_copied_whole(library):
    values = np.random.default_rng(0).integers(0, 50, (60, 40_000))
    chunks = [pa.chunked_array([pa.array(h, mask=h == 0) for h in np.split(c, 2)]) for c in values]
    X = pa.table(chunks, [f"c{i}" for i in range(60)])
    if library == "pandas":
        X = X.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    X = pl.from_arrow(X, rechunk=False) if library == "polars" else X
    CPU.train(X[:99], values[0, :99], n_estimators=1).predict(X[:99])
    in_arrow = pa.total_allocated_bytes()
    tracemalloc.start()
    data = gg.Dataset(X, values[0])
    gg.train({"n_estimators": 1, "max_depth": 1, **CPU.params}, data)
    peak = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - in_arrow
    tracemalloc.stop()
    assert peak < 0.9 * values.nbytes


def test_labels_that_are_no_text_are_names_too():
    X = pd.DataFrame(tables.features(80, 4))
    y = tables.labels(X.to_numpy())
    some = CPU.train(X[[3, 0]], y, n_estimators=3)
    assert (some.predict(X) == some.predict(X[[3, 0]].to_numpy())).all()
    with pytest.raises(ValueError, match="numbered out of order"):
        CPU.train(X, y, n_estimators=1).predict(X[[1, 0, 2, 3]])
    X.columns = pd.MultiIndex.from_product([["a", "b"], [1, 2]])
    nested = CPU.train(X, y, n_estimators=3)
    assert (nested.predict(X.iloc[:, ::-1]) == nested.predict(X.to_numpy())).all()


@pytest.mark.parametrize("make", [np.array, list, pa.array, pd.Series])
def test_integers_that_float64_would_merge_are_refused(make):
    X, y = table(make([2**60 + row % 2 for row in range(20)])), np.arange(20) % 2
    with pytest.raises(ValueError, match=f"{2**60 + 1}, which float64 cannot tell apart"):
        CPU.train(X, y)
    assert CPU.train(X, y, categorical_features=[0]).predict(X) == pytest.approx(y, abs=1e-3)


LONG = {
    "past int64": lambda steps: table(objects([10**19 + step for step in steps])),
    "past uint64": lambda steps: table(objects([10**20 + step for step in steps])),
    "beside a fraction": lambda steps: table(objects([2**60 + s if s else 0.5 for s in steps])),
    "beside a null": lambda steps: table(objects([-(10**20) - s if s else None for s in steps])),
    "decimals": lambda steps: table(pa.array([Decimal(10**20 + step) for step in steps])),
    "rows with floats": lambda steps: [[2**62 + step, 0.5] for step in steps],
}


@pytest.mark.parametrize("form", LONG)
def test_integers_of_no_common_type_are_refused_or_kept_apart(form):
    y = np.arange(40) % 4
    X = LONG[form](y.tolist())
    with pytest.raises(ValueError, match="float64 cannot tell apart"):
        CPU.train(X, y)
    model = pickle.loads(pickle.dumps(CPU.train(X, y, categorical_features=[0])))
    assert model.predict(X) == pytest.approx(y, abs=0.01)
