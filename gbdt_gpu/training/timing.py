"""Where a fit's time goes, for `verbose=2`."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

BINNING, VALIDATION, METRICS = "encoding and binning", "validation scores", "metrics"
# Each stage's operations: those of a workspace, and then those of a node table on a device.
# The latter scans its histograms as it builds them.
_OPERATIONS = {
    "gradients": "measure_gradients quantise_gradients plant_roots",
    "sampling": "rank_rows count_digits choose_rows choose_columns sample_rows draw_features",
    "partition": "partition divide_nodes",
    "histograms": "build_histograms subtract_histograms build_and_scan",
    "split search": "find_splits find_shared_splits tally_splits choose_splits share_splits",
    "scores": "update_scores add_to_scores values_by_row add_leaves",
}
_STAGES = {name: stage for stage, names in _OPERATIONS.items() for name in names.split()}


class _TimedWorkspace:
    def __init__(self, workspace: Any, timing: "Timing") -> None:
        self._workspace, self._timing = workspace, timing

    def __getattr__(self, name: str) -> Any:
        return partial(self._timed, name) if name in _STAGES else getattr(self._workspace, name)

    def _timed(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        with self._timing.stage(_STAGES[name]):
            result = getattr(self._workspace, name)(*args, **kwargs)
            self._workspace.wait()
        return result


class Timing:
    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._calls: Counter[str] = Counter()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] += time.perf_counter() - start
        self._calls[name] += 1

    def watching(self, workspace: Any) -> Any:
        """A workspace or node table that finishes each operation at once, and so is slower."""
        return _TimedWorkspace(workspace, self)

    def report(self, heading: str, in_stages: bool) -> str:
        total = time.perf_counter() - self._start
        lines = [f"{heading} in {total:.3f} s"]
        rest = {"the rest": total - sum(self._seconds.values())}
        for name, seconds in (self._seconds | rest).items() if in_stages else ():
            calls = f"{self._calls[name]:>9,} calls" * (self._calls[name] > 1)
            lines.append(f"  {name:<22}{seconds:9.3f} s{seconds / total:6.0%}{calls}")
        return "\n".join(lines)
