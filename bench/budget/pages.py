"""What a round in pages, or among ranks, waits for and copies. It is counted on the emulator."""

import math
import threading
from collections import Counter
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from bench.budget.sheet import Sheet
from gbdt_gpu.backends.cuda import nccl
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.records import GROWING_NODE
from gbdt_gpu.data.binning.paging import Budget, PagePlan
from gbdt_gpu.training.fit import fit
from tests import workers
from tests.emulator.device import EmulatedDevice

DEPTH, ROWS, COLUMNS = 8, 12_000, 28
# A node table of depth 8, with its leaves' rows.
_TREE_KB = math.ceil(2 ** (DEPTH + 1) * (GROWING_NODE.itemsize + 4) / 1e3)


class Case(NamedTuple):
    params: dict[str, Any]
    n_ranks: int
    # Those in pinned memory, and the most times that a round may copy each.
    n_pages: int
    passes: int
    all_reduces: int


CASES = {
    "4 pages": Case({}, n_ranks=1, n_pages=4, passes=DEPTH + 1, all_reduces=0),
    "The same, subsample 0.2": Case({"subsample": 0.2}, 1, n_pages=4, passes=2, all_reduces=0),
    "2 ranks": Case({}, n_ranks=2, n_pages=0, passes=0, all_reduces=DEPTH + 2),
    "8 ranks": Case({}, n_ranks=8, n_pages=0, passes=0, all_reduces=DEPTH + 2),
    "2 ranks, GOSS": Case({"sampling": "goss"}, 2, n_pages=0, passes=0, all_reduces=DEPTH + 7),
}


def _own_process() -> tuple[str, str]:
    return "here", str(threading.get_ident())


def count_round(case: Case) -> Counter[Any]:
    """The first rank's second round."""
    X = np.random.default_rng(0).normal(size=(ROWS, COLUMNS)).astype(np.float32)
    y = (X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1) / 4 > 0) * 1.0
    params = {"objective": "logistic", "max_depth": DEPTH, "n_estimators": 3, "verbose": 0}
    cuts = ROWS * np.arange(1, case.n_ranks) // case.n_ranks

    def plan(budget: Budget, backend: Any, layout: Any, n_rows: int, _: float) -> PagePlan:
        if not case.n_pages:
            return PagePlan([slice(0, n_rows)], np.inf, 0)
        ends = np.linspace(0, n_rows, case.n_pages + 1, dtype=int).tolist()
        return PagePlan(list(map(slice, ends, ends[1:])), 0, np.inf, budget.sample_rows)

    def job(collective: Any) -> Counter[Any]:
        gpu, marks = Gpu(collective.rank, EmulatedDevice(2 * collective.rank + 1)), []
        data = workers.dealt({"X": X, "y": y}, cuts, range(case.n_ranks), collective)

        def mark_and_stop(state: Any) -> bool:
            marks.append(gpu.device.counts.copy())
            return bool(state.round == 2)  # so that the third is queued, as the second was

        with nccl.summing_on_devices(gpu, collective, 600, wanted=None, encrypted=False):
            fit(params | case.params, data, callbacks=mark_and_stop, backend=CudaBackend(gpu))
        return marks[1] - marks[0]  # type: ignore[no-any-return]

    with (
        mock.patch.object(nccl, "machine_and_process", _own_process),
        mock.patch.object(Budget, "plan", plan),
    ):
        return workers.together(case.n_ranks, job)[0]  # type: ignore[no-any-return]


def table(sheet: Sheet) -> None:
    rows = []
    for name, case in CASES.items():
        counts = count_round(case)
        rows.append(
            [
                name,
                sheet.most(counts["page"], case.passes * case.n_pages),
                sheet.most(counts["sync"] - counts["page"], 1),
                counts["launch"],
                f"{counts['bytes up'] / 1e3:,.0f}",
                sheet.most(round(counts["bytes down"] / 1e3), _TREE_KB),
                sheet.most(counts["all-reduce"], case.all_reduces),
                f"{counts['bytes reduced'] / 1e6:.1f}",
            ]
        )
    heads = (
        *("Round", "Pages copied, each with a wait", "Other syncs (limit 1)", "Launches", "kB up"),
        *(f"kB down (limit {_TREE_KB})", "All-reduces", "MB in them"),
    )
    sheet.table(f"Pages and ranks: a round of depth {DEPTH} on {ROWS:,} x {COLUMNS}", heads, rows)
