"""Where a fit's time goes, for `verbose=2`."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gbdt_gpu.backends.protocol import Workspace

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
}


class _Overlaid:
    def __init__(self, workspace: Workspace, operations: dict[str, Callable[..., Any]]) -> None:
        vars(self).update(operations, _workspace=workspace)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._workspace, name)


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

    def watching(self, workspace: Workspace) -> Any:
        """A workspace that finishes each operation at once, which makes a fit a little slower."""

        def timed(name: str) -> Callable[..., Any]:
            def call(*arguments: Any) -> Any:
                with self.stage(_STAGES[name]):
                    result = getattr(workspace, name)(*arguments)
                    workspace.wait()
                return result

            return call

        return _Overlaid(workspace, {name: timed(name) for name in _STAGES})

    def report(self, heading: str, in_stages: bool) -> str:
        total = time.perf_counter() - self._start
        lines = [f"{heading} in {total:.3f} s"]
        rest = {"the rest": total - sum(self._seconds.values())}
        for name, seconds in (self._seconds | rest).items() if in_stages else ():
            calls = f"{self._calls[name]:>9,} calls" * (self._calls[name] > 1)
            lines.append(f"  {name:<22}{seconds:9.3f} s{seconds / total:6.0%}{calls}")
        return "\n".join(lines)
