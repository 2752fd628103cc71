"""Where a fit's time goes, for `verbose=2`."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

BINNING, VALIDATION, METRICS = "encoding and binning", "validation scores", "metrics"
_STAGES = {
    "measure_gradients": "gradients",
    "quantise_gradients": "gradients",
    "rank_rows": "sampling",
    "count_digits": "sampling",
    "choose_rows": "sampling",
    "choose_columns": "sampling",
    "partition": "partition",
    "build_histograms": "histograms",
    "subtract_histograms": "histograms",
    "find_splits": "split search",
    "tally_splits": "split search",
    "update_scores": "scores",
    "add_to_scores": "scores",
    "spread": "scores",
    # Of a node table on a device. Its histograms are scanned as they are built.
    "plant_roots": "gradients",
    "sample_rows": "sampling",
    "draw_features": "sampling",
    "divide_nodes": "partition",
    "build_and_scan": "histograms",
    "choose_splits": "split search",
    "share_splits": "split search",
    "add_leaves": "scores",
}


class _TimedWorkspace:
    def __init__(self, workspace: Any, operations: dict[str, Callable[..., Any]]) -> None:
        self._workspace, self._operations = workspace, operations

    def __getattr__(self, name: str) -> Any:
        return self._operations.get(name) or getattr(self._workspace, name)


class Timing:
    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._seconds: dict[str, float] = {}
        self._calls: Counter[str] = Counter()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] = self._seconds.get(name, 0.0) + time.perf_counter() - start
        self._calls[name] += 1

    def watching(self, workspace: Any) -> Any:
        """A workspace or node table that finishes each operation at once, and so is slower."""

        def timed(name: str) -> Callable[..., Any]:
            def call(*arguments: Any, **named: Any) -> Any:
                with self.stage(_STAGES[name]):
                    result = getattr(workspace, name)(*arguments, **named)
                    workspace.wait()
                return result

            return call

        return _TimedWorkspace(workspace, {name: timed(name) for name in _STAGES})

    def report(self, heading: str, in_stages: bool) -> str:
        total = time.perf_counter() - self._start
        lines = [f"{heading} in {total:.3f} s"]
        rest = {"the rest": total - sum(self._seconds.values())}
        for name, seconds in (self._seconds | rest).items() if in_stages else ():
            calls = f"{self._calls[name]:>9,} calls" * (self._calls[name] > 1)
            lines.append(f"  {name:<22}{seconds:9.3f} s{seconds / total:6.0%}{calls}")
        return "\n".join(lines)
