"""Under a memory limit, or on a GPU that is too small, the model is the same."""

import errno
import gc
import io
import logging
import os
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.backends import host_memory, spill
from gbdt_gpu.backends.cuda import store
from gbdt_gpu.objectives import make_objective
from gbdt_gpu.params import parse_params
from gbdt_gpu.training.setting_up import memory_budget
from tests import tables, workers
from tests.conftest import Place
from tests.emulator import device as emulator
from tests.tasks import TASKS, WAYS, fit, with_words

CPU = Place("cpu")
X = tables.features(1500, 6)
Y = tables.labels(X)
FEW = {"n_estimators": 2, "max_depth": 4}


@pytest.fixture(autouse=True)
def _few_pages(monkeypatch):
    monkeypatch.setattr("gbdt_gpu.data.binning.paging._MOST_PAGES", 4)


def places_of(data):
    return {
        name
        for name, size in data.training_data.cache.binned.table.pages.store.places.items()
        if size
    }


@pytest.mark.parametrize("name", TASKS)
def test_every_objective(name):
    task, data = TASKS[name], with_words(TASKS[name], weighted=True)
    found = fit(CPU, task, data, data, memory_limit="9kB")
    assert places_of(data) == {"disk"}
    assert pickle.dumps(found) == pickle.dumps(fit(CPU, task, data, data))


@pytest.mark.parametrize("way", WAYS)
def test_every_device_and_way_and_training_on(place, way):
    task = TASKS["softmax" if way in ("dart", "friedman") else "logistic"]
    data, params = (
        with_words(task, offsets=True),
        WAYS[way] | {"n_estimators": 1},
    )
    first = fit(CPU, task, data, **params)
    found = fit(place, task, data, data, memory_limit=9000, init_model=first, **params)
    assert pickle.dumps(found) == pickle.dumps(
        fit(CPU, task, data, data, init_model=first, **params)
    )


@pytest.mark.parametrize("seed", range(12))
def test_every_way_to_grow(seed):
    params = tables.random_params(np.random.default_rng(seed), 6) | {"validation_fraction": 0.2}
    given, place = (X, tables.labels(X, params["objective"])), Place("cpu", 1 + seed % 2)
    limit = 2 * 10**6 if seed % 3 else 50_000
    tables.assert_same_model(
        place.train(*given, memory_limit=limit, **params), CPU.train(*given, **params)
    )
    tables.assert_same_model(
        place.train(*given, memory_limit=1, **params), CPU.train(*given, **params)
    )


def test_sparse_rows_with_bundles_and_strays(place, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.data.binning.sample.SAMPLE_ROWS", 300)
    dense = tables.sparse_features(700)
    given, params = (csr_array(dense), tables.sparse_labels(dense)), FEW | {"min_child_samples": 4}
    data = gg.Dataset(*given, tables.weights(700))
    found = gg.train(params | place.params | {"memory_limit": 1}, data)
    assert data.training_data.cache.binned.table.layout.n_sparse
    tables.assert_same_model(found, CPU.train(*given, tables.weights(700), **params))


def test_only_what_does_not_fit_goes_to_disk(monkeypatch):
    monkeypatch.setattr("gbdt_gpu.data.binning.paging._MOST_PAGES", 16)
    wide = tables.features(2000, 100, levels=5)
    data = gg.Dataset(wide, tables.labels(wide))
    gg.train(FEW | CPU.params | {"memory_limit": "0.4 MB"}, data)
    assert places_of(data) == {"memory", "disk"}
    gg.train(FEW | CPU.params | {"memory_limit": "1MiB"}, data)
    assert data.training_data.cache.binned.table.pages is None


@pytest.fixture
def tiny_card(emulated, monkeypatch):
    """A table whose bins alone would fill the card."""
    wide = tables.features(20_000, 64, levels=5).astype(np.float32)
    emulated.train(X[:9], Y[:9], n_estimators=1)  # the self-test needs more
    gc.collect()
    monkeypatch.setattr(emulator, "MEMORY_BYTES", emulator.live_bytes() + 2 * wide.size)
    monkeypatch.setattr("gbdt_gpu.data.binning.paging._MOST_PAGES", 9)
    monkeypatch.setattr("gbdt_gpu.backends.cuda.pages.PAGE_BYTES", 30_000)
    monkeypatch.setattr("gbdt_gpu.backends.cuda.binning._STRAY_CAPACITY", 100)
    data, params = gg.Dataset(wide, tables.labels(wide)), {"n_estimators": 1, "max_depth": 2}
    return lambda **more: gg.train(params | emulated.params | more, data), data


def test_a_table_too_large_for_the_gpu_streams_through_it(tiny_card, emulated, caplog):
    (train, data), device = tiny_card, emulated.backend.gpu.device
    device.counts.clear()
    with caplog.at_level(logging.WARNING, "gbdt_gpu"):
        found = train()
    assert "stream through cuda" in caplog.text
    assert places_of(data) == {"device memory", "pinned host memory"}
    assert device.counts["launch beside a copy"] > device.counts["page"] > 0
    tables.assert_same_model(found, train(device="cpu"))


def test_the_workers_of_one_machine_divide_its_memory_as_they_do_the_rows():
    def job(collective):
        share = workers.dealt({"X": X, "y": Y}, [500], [0, 1], collective)
        return memory_budget(CPU.backend, make_objective(parse_params({}), 1), share.targets).host

    shares = np.array(workers.together(2, job)) / host_memory.host_bytes()
    assert shares == pytest.approx([1 / 3, 2 / 3])


def test_a_gpus_pages_leave_room_for_the_histograms_of_a_depth(emulated):
    """They take a fifth of the limit, and their batch a tenth."""
    data = gg.Dataset(X, Y).training_data
    backend, layout = emulated.backend, data.binned(CPU.backend, parse_params({})).table.layout
    wanted = 128 * layout.histogram_bytes
    objective = make_objective(parse_params({"max_depth": 8, "memory_limit": 5 * wanted}), 1)
    budget = memory_budget(backend, objective, data.targets)
    assert budget.for_histograms(backend) >= wanted
    n_rows = 3 * wanted // budget.row_bytes
    plan = budget.plan(backend, layout, n_rows, sparse_per_row=0)
    buffers = 3 * backend.bin_bytes(layout) * n_rows / len(plan.rows)
    assert plan.capacity + buffers == pytest.approx((5 - 3 - 1.5) * wanted)


def test_the_gpus_pages_go_to_disk_past_the_limit(cuda):
    data = gg.Dataset(X, Y)
    found = gg.train(FEW | cuda.params | {"memory_limit": 5000}, data)
    assert places_of(data) == {"pinned host memory", "disk"}
    tables.assert_same_model(found, CPU.train(X, Y, **FEW))


@pytest.mark.parametrize("operation", ["update_scores", "values_by_row"])
def test_an_interrupted_fit_leaves_its_pages_free_for_the_next(emulated, operation, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    data = gg.Dataset(X, Y)
    emulated.train(X[:9], Y[:9], n_estimators=1)
    monkeypatch.setattr(f"gbdt_gpu.backends.cuda.workspace.CudaWorkspace.{operation}", interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:
        gg.train(FEW | emulated.params | {"objective": "l1", "memory_limit": 1}, data)
    assert kept.traceback
    assert not data.training_data.cache.binned.table.pages.store._visiting.locked()


def _without_waiting(self, turn, source):
    if source is not None:
        return self._gpu.device.start_copy(self._buffers[turn % 2].part(0, len(source)), source)
    return None


@pytest.mark.parametrize("message", ["used before its copy", "host buffer is reused"])
def test_the_emulator_catches_one_buffer_in_place_of_two(emulated, message, monkeypatch):
    seal = store.DeviceStore.seal
    emulated.train(X[:9], Y[:9], n_estimators=1)

    def planted(self):
        if "host" not in message:
            one, empty = self._gpu.empty(10**5, np.uint8), self._gpu.empty
            buffers = iter([one, one])
            self._gpu.empty = lambda *arguments: next(buffers, None) or empty(*arguments)
        seal(self)
        vars(self._gpu).pop("empty", None)
        if "host" in message:
            self._staging = self._staging[:1] * 2

    monkeypatch.setattr(store.DeviceStore, "seal", planted)
    with pytest.raises(emulator.KernelFault, match=message):
        emulated.train(X, Y, memory_limit=1, **FEW)


def test_the_emulator_catches_a_copy_over_work_that_may_still_run(emulated, monkeypatch):
    emulated.train(X[:9], Y[:9], n_estimators=1)
    monkeypatch.setattr(store.DeviceStore, "_start", _without_waiting)
    with pytest.raises(emulator.KernelFault, match="earlier work"):
        emulated.train(X, Y, memory_limit=1, objective="l1", **FEW)


def test_pages_on_disk_have_no_name_and_go_with_their_dataset(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    data, seen = gg.Dataset(X, Y), []
    gg.train(
        FEW | {"memory_limit": 1}, data, callbacks=lambda _: seen.extend(Path(tmp_path).iterdir())
    )
    file = data.training_data.cache.binned.table.pages.store._file._file
    assert (seen, file.closed) == ([], False)
    del data
    assert file.closed


@pytest.mark.parametrize("offset", [0, 5000], ids=["in a whole block", "near the end"])
def test_a_damaged_page_is_found_before_its_sums_reach_a_tree(fast, offset, tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_THREAD_BYTES", 0)
    many = np.tile(X, (3, 1))
    data, rounds = gg.Dataset(many, np.tile(Y, 3)), []

    def damage(state):
        rounds.append(state.round)
        file = data.training_data.cache.binned.table.pages.store._file._file.fileno()
        os.pwrite(file, bytes([os.pread(file, 1, offset)[0] ^ 1]), offset)

    params = FEW | {"n_estimators": 3}
    kept = {"checkpoint": tmp_path / "fit.json", "checkpoint_every": 1}
    with pytest.raises(OSError, match=r"page .* is damaged"):
        gg.train(params | fast.params | {"memory_limit": 1}, data, callbacks=damage, **kept)
    assert rounds == [1]
    resumed = gg.train(params | CPU.params, gg.Dataset(many, np.tile(Y, 3)), **kept)
    tables.assert_same_model(resumed, CPU.train(many, np.tile(Y, 3), **params))


def test_a_damaged_column_is_found_once_a_split_needs_it():
    """The CPU builds histograms from its other copy of the bins."""
    data = gg.Dataset(X, X[:, 3] > 0)
    params = CPU.params | {"n_estimators": 1, "max_depth": 1, "memory_limit": 1}
    sound = gg.train(params, data)
    columns = data.training_data.cache.binned.table.pages.store.pages[2].columns
    columns[2, 5] ^= 1
    tables.assert_same_model(gg.train(params, data), sound)
    columns[3, 5] ^= 1
    with pytest.raises(OSError, match=r"page .* is damaged"):
        gg.train(params, data)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named(monkeypatch):
    monkeypatch.setattr(spill.tempfile, "TemporaryFile", lambda **_: io.FileIO("/dev/full", "w"))
    with pytest.raises(OSError, match="TMPDIR") as caught:
        CPU.train(X, Y, memory_limit=1)
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize(
    ("given", "n_bytes"),
    [("1GB", 10**9), ("1.5 gib", 3 << 29), ("200k", 200_000), ("77", 77), (5e8, 5 * 10**8)],
)
def test_sizes(given, n_bytes):
    assert gg.params.parse_params({"memory_limit": given}).memory_limit == n_bytes


@pytest.mark.parametrize("given", ["lots", "-1GB", 0, np.inf, np.nan, True, [1]])
def test_bad_sizes(given):
    with pytest.raises((ValueError, TypeError), match="memory_limit must"):
        CPU.train(X, Y, memory_limit=given)
