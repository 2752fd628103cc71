import errno
import os
import pickle
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import gbdt_gpu as gg
from gbdt_gpu.data.digests import digest_of
from gbdt_gpu.data.table import temporary_files as spool

PARAMS = {"n_estimators": 3, "max_depth": 4, "min_child_samples": 2, "device": "numpy"}
N = 120
CUTS = [slice(*ends) for ends in pairwise([0, 0, 1, 40, 40, 85, N])]
RANDOM = np.random.default_rng(0)
NUMBERS, Y = RANDOM.normal(size=(N, 3)), RANDOM.normal(size=N)
LATE = np.arange(N) >= 85


def assert_same(batches, whole, **params):
    """The digest covers every cell and level, which a small model need not use."""
    found = gg.dataset_from_batches(batches)
    assert digest_of(found.training_data.features, found.training_data.targets) == digest_of(
        whole.training_data.features, whole.training_data.targets
    )
    one, other = (gg.train(PARAMS | params, data).fingerprint() for data in (found, whole))
    assert one == other


def cells(values, absent):
    return [None if gap else value for value, gap in zip(values.tolist(), absent, strict=True)]


COLUMNS = {
    "levels that come late": np.where(LATE, "a", RANDOM.choice(["z", "m", "é"], N)).tolist(),
    "many levels": [f"id{each}" for each in RANDOM.integers(0, 50, N)],
    "text after nulls": cells(RANDOM.choice(["u", "v"], N), ~LATE),
    "dates, then nulls": cells(np.datetime64("2024-01-01") + RANDOM.integers(0, 99, N), LATE),
    "late gaps": cells(RANDOM.integers(0, 9, N), LATE & (Y > 0)),
    "integers, then floats": [*range(85), *NUMBERS[85:, 0].tolist()],
    "booleans": cells(Y > 0, LATE & (Y > 1)),
    "nothing": [None] * N,
    "long": cells(2**60 + RANDOM.integers(0, 4, N), np.arange(N) < 41),
}


@pytest.mark.parametrize("form", [pa.table, lambda own: pd.DataFrame(own, dtype=object)])
def test_each_batch_may_find_its_own_types_and_levels(form):
    weight = RANDOM.integers(0, 3, N) * (np.arange(N) >= 40)

    def batch(rows):
        columns = [(name, own[rows]) for name, own in COLUMNS.items()]
        return form(dict(columns[:: -1 if rows.start else 1])), Y[rows], weight[rows]

    whole = gg.Dataset(form(COLUMNS), Y, weight)
    assert_same(map(batch, CUTS), whole, categorical_features=["long"], max_cat_to_sets=8)


def test_batches_give_numpys_model_on_every_device(place):
    frame = pd.DataFrame(NUMBERS, columns=list("abc")).assign(text=COLUMNS["many levels"])
    data = gg.dataset_from_batches((frame[rows], Y[rows]) for rows in CUTS)
    expected = gg.train(PARAMS, gg.Dataset(frame, Y)).fingerprint()
    assert gg.train(PARAMS | place.params, data).fingerprint() == expected


def test_categories_go_by_value_and_not_by_each_batchs_codes():
    frame = pd.DataFrame({"text": COLUMNS["many levels"], "number": np.arange(N) // 30})
    batches = [(frame[rows].astype("category"), Y[rows]) for rows in CUTS]
    assert_same(batches, gg.Dataset(frame.astype("category"), Y))


@pytest.mark.parametrize("last", [0.5, 2**70])
def test_long_integers_stay_distinct_beside_a_batch_of_floats(last):
    X = [[2**60 + row % 3] for row in range(N - 1)] + [[last]]
    batches = [(X[:-1], Y[:-1]), (X[-1:], Y[-1:])]
    assert_same(batches, gg.Dataset(X, Y), categorical_features=[0])
    with pytest.raises(ValueError, match="float64 cannot tell apart"):
        gg.train(PARAMS, gg.dataset_from_batches(batches))


def test_sparse_batches_of_several_types_and_formats():
    X = np.where(NUMBERS > 0.5, np.where(LATE[:, None], NUMBERS, 2), 0)
    forms = [sparse.csr_array, sparse.coo_matrix, sparse.csc_array] * 2
    batches = [
        (form(X[rows] if rows.stop == N else X[rows].astype(np.int8)), Y[rows])
        for form, rows in zip(forms, CUTS, strict=True)
    ]
    assert_same(batches, gg.Dataset(sparse.csr_array(X), Y))
    matrix = gg.dataset_from_batches(batches).training_data.features.table.matrix
    assert not any(own.flags.writeable for own in (matrix.data, matrix.indices))  # so not copied


@pytest.mark.parametrize("role", ["qid", "group", "event"])
def test_dicts_take_all_of_datasets_arguments(role):
    y, qid = RANDOM.integers(1, 4, N), [f"q{row % 11}" for row in range(N)]
    columns = {"X": NUMBERS, "y": y, "base_margin": Y}
    columns |= {"qid": {"qid": qid}, "event": {"event": Y > 0}}.get(role, {})
    batches = [{name: own[rows] for name, own in columns.items()} for rows in CUTS]
    if role == "group":
        batches = [batch | {"group": [len(batch["y"])]} for batch in batches]
        columns["group"] = [1, 39, 45, 35]
    objective = "aft" if role == "event" else "lambdarank"
    assert_same(batches, gg.Dataset(**columns), objective=objective)


def test_the_source_is_read_once_and_may_reuse_its_arrays():
    class Source:
        passes = 0

        def __iter__(self):
            self.passes += 1
            X, y = np.empty((40, 3)), np.empty(40)
            for low in range(0, N, 40):
                X[:], y[:] = NUMBERS[low : low + 40], Y[low : low + 40]
                yield X, y

    assert_same(source := Source(), gg.Dataset(NUMBERS, Y))
    assert source.passes == 1


FRAME, TWO = pd.DataFrame({"a": [1.0, 2.0], "b": ["u", "v"]}), [0, 1]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ((FRAME[["a"]], TWO), "X lacks column 'b', unlike batch 0"),
        ((FRAME.assign(c=1), TWO), "X has column 'c', unlike batch 0"),
        ((FRAME.assign(b=1), TWO), "column 'b' holds numbers, but in batch 0 it holds text"),
        ((FRAME.assign(a=pd.Timestamp(0)), TWO), "column 'a' holds dates without a time zone"),
        ((FRAME.astype("category"), TWO), "column 'a' holds categories of numbers"),
        ((sparse.eye(2), TWO), "X is sparse, but in batch 0 it has named columns"),
        ((FRAME, TWO, TWO), "it has weight, unlike batch 0"),
        ((FRAME, [0]), "X has 2 rows, but y has 1"),
        ((FRAME[:0], TWO), "X has no rows, but y has"),
        ((FRAME, [TWO, TWO]), "y has 2 columns, but in batch 0 it has 1"),
        ({"X": FRAME, "y": TWO, "weights": TWO}, "'weights' is no argument.*'weight'"),
        (FRAME, r"it must be \(X, y\)"),
    ],
)
def test_a_batch_that_disagrees_is_named(second, message):
    with pytest.raises((ValueError, TypeError), match=f"^batch 1: {message}"):
        gg.dataset_from_batches([(FRAME, TWO), second])


def test_arrays_must_have_one_width_and_some_rows():
    with pytest.raises(ValueError, match="batch 1: X has 2 columns, but in batch 0 it has 3"):
        gg.dataset_from_batches([(NUMBERS, Y), (NUMBERS[:, :2], Y)])
    with pytest.raises(ValueError, match="no rows"):
        gg.dataset_from_batches([([], [])])


def test_an_unreadable_column_matters_only_if_it_is_needed():
    data = gg.dataset_from_batches([(FRAME, TWO), (FRAME.assign(b=[[1], [2]]), TWO)])
    assert gg.train(PARAMS, gg.Dataset(FRAME[["a"]], TWO)).evaluate(data, device="numpy")
    with pytest.raises(TypeError, match="batch 1: column 'b'"):
        gg.train(PARAMS, data)


def test_memory_does_not_grow_with_rows_times_columns():
    X = np.ma.masked_equal(RANDOM.integers(0, 99, (5000, 60)), 7)
    gg.dataset_from_batches([(X[:9], X.data[:9, 0])])  # for the imports
    tracemalloc.start()
    data = gg.dataset_from_batches((X, X.data[:, 0]) for _ in range(20))
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    n_bins = np.prod(data.training_data.features.table.shape)
    assert left < n_bins / 5
    assert peak < n_bins


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_many_columns_share_a_file_that_has_no_name_and_goes_with_them(tmp_path, monkeypatch):
    def n_open():
        return sum(
            str(tmp_path) in os.path.realpath(f"/proc/self/fd/{each}")
            for each in os.listdir("/proc/self/fd")
        )

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    data = gg.dataset_from_batches([([["a", 1] * 50] * 2, TWO)])
    assert 1 <= n_open() <= 2
    assert not list(tmp_path.iterdir())
    del data
    assert n_open() == 0


def test_a_full_disk_a_short_read_and_pickling_are_clear_errors(monkeypatch):
    data = gg.dataset_from_batches([(NUMBERS, Y)])
    with pytest.raises(TypeError, match="temporary file, and cannot be pickled"):
        pickle.dumps(data)
    data.training_data.features.table.source[0].file._file.truncate(100)
    with pytest.raises(OSError, match="temporary copy of the input ends early"):
        gg.train(PARAMS, data)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwrite", full)
    with pytest.raises(ValueError, match=f"{tempfile.gettempdir()} has no room.*TMPDIR"):
        gg.dataset_from_batches([(NUMBERS, Y)])


def test_a_spooled_column_reads_as_an_array_does_even_if_the_system_moves_few_bytes(monkeypatch):
    write, read = os.pwrite, os.preadv
    monkeypatch.setattr(os, "pwrite", lambda file, own, at: write(file, own[:50], at))
    monkeypatch.setattr(os, "preadv", lambda file, own, at: read(file, [own[0][:50]], at))
    monkeypatch.setattr(spool, "_WINDOW_BYTES", 64)
    file = spool.ColumnFile()
    file.add([b"odd"])
    column = file.column([Y[:7], Y[7:]], Y.dtype)
    picks = [np.array(own, np.int32) for own in ([], [0, 7, 8, 8, N - 1], RANDOM.permutation(N))]
    wanted = [slice(None), slice(5, 5), slice(100, 999), slice(None, None, -7), *picks]
    with ThreadPoolExecutor(3) as pool:
        for rows, found in zip(wanted, pool.map(column.__getitem__, wanted), strict=True):
            assert np.array_equal(found, Y[rows])
    with pytest.raises(IndexError):
        column[np.array([N])]
