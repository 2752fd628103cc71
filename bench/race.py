"""Run a case: the libraries take turns, each run in a new process."""

import pickle
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.cases import MEMORY, Case
from bench.libraries import OURS
from bench.sources import load_tables
from bench.worker import run_worker

LOSS_MARGIN = 1.01
# A run that takes longer than this is not repeated.
ONCE_OVER_SECONDS = 45


@dataclass
class Result:
    case: Case
    source: str
    runs: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    # Why a library has no runs.
    faults: dict[str, str] = field(default_factory=dict)

    def values(self, library: str, figure: str) -> list[float]:
        return [run[figure] for run in self.runs[library]]

    def median(self, library: str, figure: str) -> float:
        return statistics.median(self.values(library, figure))

    def loss_over_ours(self, library: str) -> float:
        """Averaged over the seeds that both have run."""
        pairs = zip(self.values(library, "loss"), self.values(OURS, "loss"), strict=False)
        return statistics.mean(theirs / ours for theirs, ours in pairs)

    def best_rival(self, figure: str) -> str | None:
        finished = [name for name in self.case.rivals if name in self.runs]
        return min(finished, key=lambda name: self.median(name, figure), default=None)

    def ratio(self, library: str, figure: str) -> float | None:
        """The peer's figure over ours; None without one, or if our loss is over 1% worse."""
        if library not in self.runs or OURS not in self.runs:
            return None
        fair = LOSS_MARGIN * self.loss_over_ours(library) >= 1
        return self.median(library, figure) / self.median(OURS, figure) if fair else None

    @property
    def figure(self) -> str:
        return "memory" if self.case.kind == MEMORY else "seconds"


@contextmanager
def stored(tables: tuple[Any, ...]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tables"
        with path.open("wb") as file:
            pickle.dump(tables, file, pickle.HIGHEST_PROTOCOL)
        yield path


def _take_turn(result: Result, library: str, data: Path, limit: float) -> bool:
    """Return whether the library is to run again."""
    case, own_limit = result.case, None if library == OURS else limit
    outcome = run_worker(library, case.kind, case.settings, data, own_limit)
    print(f"{case.name}, {library}: {outcome}", file=sys.stderr, flush=True)
    if isinstance(outcome, str):
        result.faults[library] = outcome
        result.runs.pop(library, None)
        return False
    result.runs.setdefault(library, []).append(outcome)
    return outcome["seconds"] <= ONCE_OVER_SECONDS


def race(case: Case, repeats: int, limit: float, folder: Path | None = None) -> Result:
    """Each repeat has another seed. A peer is stopped after `limit` seconds in its process."""
    result, waiting = Result(case, source=""), list(case.libraries)
    for seed in range(repeats):
        if not waiting:
            break
        tables, result.source = load_tables(case.shape, folder, seed)
        # A file may have fewer rows.
        result.case = replace(case, shape=replace(case.shape, rows=len(tables[1])))
        with stored(tables) as data:
            del tables
            waiting = [name for name in waiting if _take_turn(result, name, data, limit)]
    return result
