"""The step of gpu_check.py for NCCL: one fit on all the machine's cards, with a process for each.

It needs no Dask: the few messages that go through the hosts pass through queues.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

import gbdt_gpu as gg
from bench.libraries import Settings, our_params
from bench.tables import Shape, generate
from gbdt_gpu.backends.cuda import nccl, runtime
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.training.fit import fit
from tests import workers

# In a first round, one rank may compile and test the kernels that another finds done.
_TIME_LIMIT = 120.0
_TREES: dict[str, dict[str, Any]] = {
    "depth 8": {},
    "GOSS": {"sampling": "goss"},
    "31 leaves": {"grow_policy": "leafwise", "max_leaves": 31},
}
# In a rank's process: the queues from each rank to each other.
_queues: list[Any] = []


class Timed(NamedTuple):
    fingerprint: str
    round_seconds: float


def _fits(data: RawData, backend: CudaBackend, rounds: int) -> list[Timed]:
    results = []
    for params in _TREES.values():
        ends: list[float] = []
        fitted = fit(
            our_params(Settings(rounds)) | params | {"verbose": 0},
            data,
            callbacks=lambda _, ends=ends: ends.append(time.perf_counter()),
            backend=backend,
        )
        seconds = float(np.median(np.diff(ends)))
        results.append(Timed(gg.Model(fitted.ensemble).fingerprint(), seconds))
    return results


def _on_rank(collective: Any, shape: Shape, rounds: int) -> list[Timed]:
    X, y, _, _ = generate(shape)
    gpu, size = runtime.open_gpu(collective.rank), collective.size
    cuts = len(X) * np.arange(1, size) // size
    data = workers.dealt({"X": X, "y": y}, cuts, range(size), collective)
    with ExitStack() as held:
        # Alone too, which a fit would not bother with: it still runs NCCL's calls.
        if (library := gpu.device.load_nccl()) is None:
            raise SystemExit("NCCL is not installed")
        if obstacle := nccl.start(gpu, library, collective, _TIME_LIMIT, held):
            raise SystemExit(obstacle)
        return _fits(data, CudaBackend(gpu), rounds)


def _in_process(rank: int, shape: Shape, rounds: int) -> list[Timed]:
    return _on_rank(workers.Threads(rank, _queues), shape, rounds)


def _take_queues(queues: list[Any]) -> None:
    _queues[:] = queues


def _on_all_cards(n_cards: int, shape: Shape, rounds: int, rehearse: bool) -> list[list[Timed]]:
    if rehearse:  # the stand-in for NCCL joins threads
        return workers.together(n_cards, lambda ranks: _on_rank(ranks, shape, rounds))  # type: ignore[no-any-return]
    context = multiprocessing.get_context("spawn")
    queues = [[context.Queue() for _ in range(n_cards)] for _ in range(n_cards)]
    with ProcessPoolExecutor(n_cards, context, _take_queues, (queues,)) as pool:
        ranks = [pool.submit(_in_process, rank, shape, rounds) for rank in range(n_cards)]
        return [rank.result() for rank in ranks]


def check(shape: Shape, rounds: int, rehearse: bool) -> None:
    n_cards = runtime.device_class().count()
    by_rank = _on_all_cards(n_cards, shape, rounds, rehearse)
    alone = _fits(RawData.read(*generate(shape)[:2]), CudaBackend(runtime.open_gpu(0)), rounds)
    print(f"{shape}, with NCCL among {n_cards} card(s).\n")
    print("| Trees | Model | A round on one card, ms | With NCCL, ms |\n|---|---|---|---|")
    all_equal = True
    for name, expected, *shared in zip(_TREES, alone, *by_rank, strict=True):
        is_equal = all(timed.fingerprint == expected.fingerprint for timed in shared)
        times = (f"{1e3 * timed.round_seconds:.2f}" for timed in (expected, shared[0]))
        print(f"| {name} | {'equal' if is_equal else '**DIFFER**'} | {' | '.join(times)} |")
        all_equal &= is_equal
    if not all_equal:
        raise SystemExit(1)
