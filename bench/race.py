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

    def ratio(self, library: str, figure: str) -> float | None:
        """The peer's figure over ours; None without one, or if our loss is over 1% worse."""
        if library not in self.runs or OURS not in self.runs:
            return None
        fair = self.median(OURS, "loss") <= LOSS_MARGIN * self.median(library, "loss")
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


def race(case: Case, repeats: int, limit: float, folder: Path | None = None) -> Result:
    """A peer is stopped once its process has taken `limit` seconds."""
    tables, source = load_tables(case.shape, folder)
    case = replace(case, shape=replace(case.shape, rows=len(tables[1])))  # a file may have fewer
    result, waiting = Result(case, source), list(case.libraries)
    with stored(tables) as data:
        del tables
        for library in list(case.libraries) * repeats:
            if library not in waiting:
                continue
            own_limit = None if library == OURS else limit
            outcome = run_worker(library, case.kind, case.settings, data, own_limit)
            if isinstance(outcome, str):
                result.faults[library] = outcome
                result.runs.pop(library, None)
            else:
                result.runs.setdefault(library, []).append(outcome)
            if isinstance(outcome, str) or outcome["seconds"] > ONCE_OVER_SECONDS:
                waiting.remove(library)
            print(f"{case.name}, {library}: {outcome}", file=sys.stderr, flush=True)
    return result
