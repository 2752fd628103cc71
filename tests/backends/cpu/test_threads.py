"""Many threads each get enough to do, and change no bit."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import joblib
import numba
import numpy as np
import pytest

from gbdt_gpu.backends.cpu.histograms import dense
from gbdt_gpu.backends.cpu.histograms.rows import Rows
from gbdt_gpu.backends.cpu.runtime import thread_pool
from gbdt_gpu.backends.cpu.runtime.parallel import AWAKE, dispatch, this_call, worker_range
from gbdt_gpu.params import Params, cpus
from tests import tables
from tests.backends.workspaces import sibling_pairs
from tests.conftest import Place


@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((30_000, 5), {"max_depth": 4}),
        ((1000, 700), {"max_depth": 3}),
        ((30_000, 5), {"num_leaves": 100}),
    ],
    ids=["tall", "wide", "deep"],
)
def test_64_threads(spec, shape, params, monkeypatch):
    monkeypatch.setattr(thread_pool, "WORK_PER_THREAD", 1)
    X = tables.features(*shape)
    y, params = tables.labels(X), {"n_estimators": 1, **params}
    tables.assert_same_model(Place("cpu", 64).train(X, y, **params), spec.train(X, y, **params))


@pytest.mark.parametrize("sizes", [[6_400_000], [3_200_000, 100_000], [400_000] * 7])
def test_no_piece_of_a_batch_is_more_than_a_threads_share(sizes):
    n_threads = 64
    spans = np.zeros((n_threads, len(sizes), 2), np.int64)
    spans[:, :, 1] = np.array(sizes) // n_threads
    rows = Rows._make([0] * len(Rows._fields))._replace(
        tiles=np.empty((1, 0, 28)),
        offsets=np.array([[0, 7000]]),
        spans=spans,
        work_per_thread=thread_pool.WORK_PER_THREAD,
    )
    pieces = dense.new_pieces(rows, len(sizes), n_threads)
    pairs = sibling_pairs(*({"node": node} for node in range(len(sizes))))
    numba.njit(dense.cut_into_pieces.py_func)(rows, pairs, sum(sizes), n_threads, pieces)
    largest = max(np.array(sizes) / np.maximum(np.diff(pieces.first), 1))
    assert largest <= sum(sizes) / n_threads


def note_parts(call, count, out):
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, count)
    out[start:stop] += 1 + call.worker + np.zeros(2**55 if count < 0 and call.worker else 1)[0]


NOTE_PARTS = numba.njit(note_parts, nogil=True)


@pytest.mark.parametrize("can_start", [True, False])
def test_each_worker_makes_each_call_once_with_or_without_helpers(can_start, monkeypatch):
    monkeypatch.setattr(thread_pool, "_helpers", thread_pool._Helpers())
    if not can_start:
        monkeypatch.setattr(thread_pool, "_pool", closed := ThreadPoolExecutor(1))
        closed.shutdown()
    out = np.zeros(6)
    for _ in range(20_000):
        NOTE_PARTS(thread_pool.shared_call(3), 6, out)
    assert (out / 20_000).tolist() == [1, 1, 2, 2, 3, 3]


def test_a_workers_failed_allocation_reaches_the_caller_and_spoils_no_later_call():
    for _ in range(200):
        with pytest.raises(MemoryError):
            NOTE_PARTS(thread_pool.shared_call(2), -1, np.zeros(0))
        NOTE_PARTS(thread_pool.shared_call(2), 2, out := np.zeros(2))
        assert out.tolist() == [1, 2]


def test_idle_helpers_leave_their_cores(monkeypatch):
    monkeypatch.setattr(thread_pool, "_helpers", thread_pool._Helpers())
    monkeypatch.setattr(thread_pool, "_pool", pool := ThreadPoolExecutor(2))
    NOTE_PARTS(call := thread_pool.shared_call(3), 3, np.zeros(3))
    pool.shutdown()  # waits for them
    assert not call.mailboxes[:, AWAKE].any()


def pause_then_note_who_is_awake(call, n_steps, out):
    if dispatch(call, this_call()):
        return
    if call.worker == 0:
        was_awake = call.mailboxes[1, AWAKE]
        for _ in range(n_steps):
            out[0] = np.sqrt(out[0] + 2)
        out[1] = was_awake - call.mailboxes[1, AWAKE]


def test_a_helper_that_finishes_early_stays_for_the_next_call(monkeypatch):
    """Compiled code cannot wake it, so the rest of a tree would grow on one thread."""
    monkeypatch.setattr(thread_pool, "_helpers", thread_pool._Helpers())
    uneven, fell_asleep = numba.njit(pause_then_note_who_is_awake, nogil=True), 0
    for _ in range(20):
        uneven(thread_pool.shared_call(2), 1_000_000, out := np.zeros(2))
        fell_asleep += out[1]
    assert fell_asleep <= 5  # one may be leaving just as a call begins


def test_the_default_follows_a_quota_without_reading_it_for_every_call(monkeypatch):
    count, clock = mock.Mock(side_effect=[7, 5]), mock.Mock()
    monkeypatch.setattr(joblib, "cpu_count", count)
    monkeypatch.setattr(cpus, "time", clock)
    clock.monotonic.side_effect = [-3.1, -3.2, -2.1]
    assert [Params(n_jobs=n_jobs).threads for n_jobs in (0, -1, 3, 0)] == [7, 7, 3, 5]
