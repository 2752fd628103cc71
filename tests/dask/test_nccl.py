"""Ranks on emulated cards sum through a stand-in for NCCL, and give the model of one process."""

import inspect
import logging
import threading
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.collective import BrokenOffError, TimedOutError
from gbdt_gpu.backends.cuda import nccl, runtime
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.data.binning.paging import Budget, PagePlan
from gbdt_gpu.training.fit import fit
from gbdt_gpu.training.selftest import verdicts
from tests import tables, workers
from tests.conftest import Place
from tests.emulator import nccl as stand_in
from tests.emulator.device import EmulatedDevice, emulated_gpus

pytestmark = [pytest.mark.nccl, pytest.mark.emulated]

CPU = Place("cpu")
X = tables.features(400, 6)
FEW = {"n_estimators": 2, "max_depth": 3, "learning_rate": 0.3}


@pytest.fixture(autouse=True)
def _ranks_are_processes(monkeypatch):
    monkeypatch.setattr(nccl, "machine_and_process", lambda: ("one", str(threading.get_ident())))
    monkeypatch.setattr(nccl, "POLL", 0.01)
    yield
    assert not stand_in.open_communicators()


def gpus_of(count, kind=EmulatedDevice):
    return [Gpu(ordinal, kind(ordinal)) for ordinal in range(count)]


@contextmanager
def connected(gpu, collective, limit=60, wanted=None, encrypted=False):
    options = {"wanted": wanted, "encrypted": encrypted}
    with nccl.summing_on_devices(gpu, collective, limit, **options) as choice:
        yield choice


def share_for(collective, y):
    """Uneven. Among three or more, the last rank has no rows."""
    n_blocks = max(2, collective.size - 1)
    cuts = 400 * np.arange(1, n_blocks) ** 2 // n_blocks**2
    return workers.dealt({"X": X, "y": y}, cuts, range(n_blocks), collective)


def trained(gpus, params, y, limit=60, choice="NCCL", **options):
    def job(collective):
        gpu = gpus[collective.rank]
        with connected(gpu, collective, limit) as chosen:
            assert choice in chosen
            backend = CudaBackend(gpu) if gpu else CPU.backend
            named = {name: value(collective) for name, value in options.items()}
            return fit(params, share_for(collective, y), backend=backend, **named).ensemble

    models = list(map(gg.Model, workers.together(len(gpus), job)))
    assert len({model.fingerprint() for model in models}) == 1
    return models[0]


@pytest.mark.parametrize(
    ("n_ranks", "params"),
    [
        (2, {"objective": "logistic", "grow_policy": "leafwise", "max_leaves": 6}),
        (2, {"objective": "logistic", "max_depth": 0, "max_leaves": 5, "min_child_samples": 9}),
        (3, {"objective": "softmax", "sampling": "goss", "min_child_samples": 9}),
        (3, {"objective": "l1", "grow_policy": "symmetric", "colsample_bytree": 0.6}),
        (3, {"memory_limit": 12_000, "subsample": 0.7, "max_depth": 1}),
        (8, {"objective": "logistic"}),
    ],
    ids=str,
)
def test_the_model_is_that_of_one_process(n_ranks, params):
    y, gpus = tables.labels(X, params.get("objective", "l1")), gpus_of(n_ranks)
    tables.assert_same_model(trained(gpus, FEW | params, y), CPU.train(X, y, **FEW | params))
    assert all(gpu.device.counts["all-reduce"] > 4 for gpu in gpus)


def test_a_round_has_one_all_reduce_for_each_batch_and_still_one_wait():
    gpus, marks = gpus_of(2), []

    def marking(collective):
        def mark(state):
            if collective.rank == 0:
                marks.append(Counter(gpus[0].device.counts))
            return state.round == 2

        return mark

    trained(gpus, FEW | {"n_estimators": 3}, tables.labels(X), callbacks=marking)
    counts = marks[1] - marks[0]
    # Beside the three depths: the gradients' magnitudes, and the leaves' rows.
    assert (counts["all-reduce"], counts["sync"]) == (3 + 2, 1)
    assert counts["bytes down"] < 3000


def test_dasks_workers_choose_nccl_by_themselves_and_say_so(monkeypatch, caplog):
    import dask.array as da
    from distributed import Client, LocalCluster, get_worker

    from tests.dask.clusters import LOOPBACK

    monkeypatch.setattr(EmulatedDevice, "current", staticmethod(lambda: get_worker().name))
    monkeypatch.setattr(verdicts, "require_card", lambda *_: None)  # which takes minutes
    y, params = tables.labels(X), FEW | {"device": "cuda"}
    with (
        emulated_gpus(),
        LocalCluster(n_workers=2, processes=False, protocol="tcp", **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
        caplog.at_level(logging.INFO, "gbdt_gpu"),
    ):
        halves = [
            [client.scatter(part, workers=[name]) for name, part in enumerate(np.split(rows, 2))]
            for rows in (X, y)
        ]
        arrays = [
            da.concatenate([da.from_delayed(part, rows[:200].shape, rows.dtype) for part in parts])
            for parts, rows in zip(halves, (X, y), strict=True)
        ]
        before = runtime.open_gpu(1).device.counts["all-reduce"]
        model = gg.dask.train(client, params, *arrays)
        assert runtime.open_gpu(1).device.counts["all-reduce"] - before == 2 + 2 * 5
    assert caplog.text.count("add their histograms up by NCCL") == 1
    tables.assert_same_model(model, CPU.train(X, y, **FEW))


class WithoutNccl(EmulatedDevice):
    load_nccl = staticmethod(lambda: None)


@pytest.mark.parametrize(
    ("gpus", "reason"),
    [
        (lambda: [*gpus_of(1), None], "not every worker has a GPU"),
        (lambda: gpus_of(1) + gpus_of(1), "two workers share a GPU"),
        (lambda: [*gpus_of(1), Gpu(1, WithoutNccl(1))], "NCCL needs the extra"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_otherwise_all_ranks_go_through_dask(gpus, reason):
    y, gpus = tables.labels(X), gpus()
    tables.assert_same_model(trained(gpus, FEW, y, choice=reason), CPU.train(X, y, **FEW))
    assert gpus[0].device.counts["all-reduce"] == 0


def choice_of(gpus, **options):
    def job(collective):
        with connected(gpus[collective.rank], collective, **options) as choice:
            assert (collective.on_device is not None) == (choice == "NCCL")
            return choice

    (choice,) = set(workers.together(len(gpus), job))
    return choice


def test_an_encrypted_cluster_stays_encrypted_between_machines(monkeypatch):
    assert choice_of(gpus_of(2), encrypted=True) == "NCCL"
    monkeypatch.setattr(nccl, "machine_and_process", lambda: (str(threading.get_ident()), ""))
    assert "the cluster is encrypted" in choice_of(gpus_of(2), encrypted=True)
    assert choice_of(gpus_of(2), encrypted=True, wanted=True) == choice_of(gpus_of(2)) == "NCCL"
    assert "switched off" in choice_of(gpus_of(2), wanted=False)


def test_a_card_serves_one_fit_with_nccl_and_a_process_one_card(monkeypatch):
    gpus = gpus_of(2)
    with gpus[1].all_reducing:
        assert "another fit is using NCCL" in choice_of(gpus)
    assert choice_of(gpus) == "NCCL"
    monkeypatch.setattr(nccl, "machine_and_process", lambda: ("one", "one"))
    assert "share a process" in choice_of(gpus)


def test_a_start_that_fails_on_one_rank_or_adds_wrongly_leaves_all_with_dask(monkeypatch):
    start, finish = stand_in.NcclCommunicator.__init__, stand_in.NcclCommunicator.finish

    def failing(self, ndev, name, rank):
        if rank:
            raise stand_in.NcclError("NCCL_ERROR_SYSTEM_ERROR")
        time.sleep(0.2)  # waiting for the other
        self.abort = lambda: None

    monkeypatch.setattr(nccl, "START_LIMIT", 0.05)
    monkeypatch.setattr(stand_in.NcclCommunicator, "__init__", failing)
    assert "NCCL could not start (it took over 0.05 s)" in choice_of(gpus_of(2))

    def losing_bits(self, number, out):
        finish(self, number, out)
        out >>= self.rank

    monkeypatch.setattr(nccl, "START_LIMIT", 60)
    monkeypatch.setattr(stand_in.NcclCommunicator, "__init__", start)
    monkeypatch.setattr(stand_in.NcclCommunicator, "finish", losing_bits)
    assert "sums are wrong" in choice_of(gpus_of(2))


class Kept:
    """In place of a checkpoint's file."""

    path, reached = "kept", None

    def open(self, *inputs, **named_inputs):
        return self.reached

    def is_due(self, n_rounds):
        return True

    def write(self, reached):
        self.reached = reached


@pytest.mark.parametrize("fault", ["hangs", "is reported", "is called off"])
def test_a_rank_that_is_lost_ends_the_fit_on_all_and_another_number_resumes(fault, monkeypatch):
    y, params, gpus = tables.labels(X), FEW | {"n_estimators": 4}, gpus_of(3)
    all_reduce, kept, errors = stand_in.NcclCommunicator.allReduce, [Kept() for _ in gpus], {}
    is_lost = threading.Event()

    def stalling(self, *arguments):
        if self.rank == 1 and self.n_calls == 2 + 5 * 3 + 2:  # in the fourth round's second depth
            is_lost.set()
            while not self.is_freed:
                time.sleep(0.01)
        else:
            all_reduce(self, *arguments)

    def raise_once_lost(error):
        if is_lost.is_set():
            raise error

    monkeypatch.setattr(stand_in.NcclCommunicator, "allReduce", stalling)
    if fault == "is reported":
        error = KeyError(8)  # as CuPy reports NCCL's own time-out
        monkeypatch.setattr(
            stand_in.NcclCommunicator, "check_async_error", lambda _: raise_once_lost(error)
        )

    def job(collective):
        gpu, data = gpus[collective.rank], share_for(collective, y)
        if fault == "is called off":
            collective.check = lambda: raise_once_lost(BrokenOffError("called off"))
        try:
            with connected(gpu, collective):
                on_device = collective.on_device

                def hurry(state):  # the kernels are compiled by now
                    on_device.limit = 2 if fault == "hangs" else 60

                options = {"checkpoint": kept[collective.rank], "callbacks": hurry}
                fit(params, data, backend=CudaBackend(gpu), **options)
        except BrokenOffError as error:
            errors[collective.rank] = error

    workers.together(3, job)
    message = {
        "hangs": "not ended in 2 s",
        "is reported": "status 8",
        "is called off": "called off",
    }
    assert [message[fault] in str(error) for error in errors.values()] == [True] * 3
    assert isinstance(errors[0], TimedOutError) == (fault == "hangs")
    assert [store.reached.ensemble.n_rounds for store in kept] == [2, 2, 2]
    monkeypatch.setattr(stand_in.NcclCommunicator, "allReduce", all_reduce)
    is_lost.clear()
    resumed = trained(gpus_of(2), params, y, checkpoint=lambda ranks: kept[ranks.rank])
    tables.assert_same_model(resumed, CPU.train(X, y, **params))


def test_a_sum_that_waits_on_the_stream_is_aborted_and_its_result_refused(monkeypatch):
    """As on hardware, where the call returns at once, and the next download waits."""
    monkeypatch.setattr(EmulatedDevice, "has_passed", lambda device, mark: not device.is_stuck)
    monkeypatch.setattr(EmulatedDevice, "is_stuck", False, raising=False)
    gpus = gpus_of(2)

    def job(collective):
        gpu = gpus[collective.rank]
        with connected(gpu, collective):
            sums = collective.on_device
            gpu.device.is_stuck, sums.limit = True, 0.05
            sums.sum(gpu.zeros(4, np.int64))
            while not sums._handle.is_freed:
                time.sleep(0.01)
            with pytest.raises(TimedOutError):
                sums.check()
            with pytest.raises(TimedOutError):
                sums.sum(gpu.zeros(4, np.int64))

    workers.together(2, job)


def test_a_trial_sum_that_hangs_has_only_the_time_of_a_start(monkeypatch):
    finish = stand_in.NcclCommunicator.finish

    def stuck(self, number, out):
        while not self.is_freed:
            time.sleep(0.01)
        finish(self, number, out)

    monkeypatch.setattr(nccl, "START_LIMIT", 0.5)
    monkeypatch.setattr(stand_in.NcclCommunicator, "finish", stuck)
    assert "could not start (an all-reduce has not ended in 0.5 s)" in choice_of(gpus_of(2))


def test_no_rank_lets_go_while_another_still_sums():
    gpus, order = gpus_of(2), []

    def job(collective):
        with connected(gpus[collective.rank], collective):
            time.sleep(0.2 * collective.rank)
            order.append("summed")
        order.append("left")

    workers.together(2, job)
    assert order == ["summed", "summed", "left", "left"]


@pytest.mark.parametrize("is_called_off", [False, True])
def test_an_error_that_follows_anothers_abort_is_not_the_cause(is_called_off):
    gpus = gpus_of(2)

    def call_off():
        raise BrokenOffError("called off")

    def job(collective):
        with connected(gpus[collective.rank], collective):
            collective.gather(None)
            if is_called_off:
                collective.check = call_off
            raise ValueError("the gradients overflow")

    with pytest.raises(BrokenOffError if is_called_off else ValueError):
        workers.together(2, job)


def test_an_aborted_cutoff_that_samples_every_row_leaves_the_gpu_usable(monkeypatch):
    finish = stand_in.NcclCommunicator.finish

    def losing_counts(self, number, out):
        finish(self, number, out)
        if number > 1 and out.dtype == np.uint32:
            out[:] = 0
        if out.dtype == np.uint32 and number > 2 + 5:  # the leaves' rows, after the five digits
            raise stand_in.NcclError("NCCL_ERROR_REMOTE_ERROR")

    def one_page(budget, backend, layout, n_rows, sparse_per_row):
        return PagePlan([slice(0, n_rows)], 0, np.inf, budget.sample_rows)

    monkeypatch.setattr(stand_in.NcclCommunicator, "finish", losing_counts)
    monkeypatch.setattr(Budget, "plan", one_page)
    with pytest.raises(BrokenOffError, match="REMOTE"):
        trained(gpus_of(2), FEW | {"sampling": "goss", "top_rate": 0.05}, tables.labels(X))


def test_the_stand_in_notices_ranks_whose_calls_differ():
    gpus = gpus_of(2)

    def job(collective):
        gpu = gpus[collective.rank]
        with connected(gpu, collective):
            collective.on_device.limit = 0.5
            collective.on_device.sum(gpu.zeros(4 + collective.rank, np.int64))

    with pytest.raises(stand_in.MisuseError, match="call 2 of rank"):
        workers.together(2, job)


def test_the_stand_in_has_cupys_names_and_numbers():
    real = pytest.importorskip("cupy.cuda.nccl")
    assert real.available, "the CUDA extra brings NCCL"
    for name in "NCCL_SUM", "NCCL_INT64", "NCCL_UINT32":
        assert getattr(stand_in, name) == getattr(real, name)
    assert issubclass(real.NcclError, RuntimeError)
    assert callable(real.get_unique_id)
    for name in "__init__", "allReduce", "check_async_error", "abort":
        ours = list(inspect.signature(getattr(stand_in.NcclCommunicator, name)).parameters)[1:]
        owner = real.NcclCommunicator
        described = (owner if name == "__init__" else getattr(owner, name)).__doc__
        declared = described.partition("(")[2].partition(")")[0].removeprefix("self").split(",")
        assert ours == [part.split()[-1] for part in declared if part and "=" not in part]
