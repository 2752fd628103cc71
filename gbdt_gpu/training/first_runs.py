"""Small fits on NumPy, for as long as that costs less than to compile for the CPU would.

Compiling takes half a minute, once. NumPy gives the same model, and needs a fraction of a second
for a table that is only tried out. So until the CPU's code is in its cache, `device="auto"` has an
allowance of time to spend on NumPy. It lasts from process to process, so that a script which is run
again and again does come to compile.
"""

import math
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import NamedTuple

from gbdt_gpu.backends.collective import ALONE
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.reference.backend import ReferenceBackend
from gbdt_gpu.boosting import defaults
from gbdt_gpu.boosting.search import SHAPING_ROWS
from gbdt_gpu.data.encoding.words import free_text_columns
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.files import cache_directory
from gbdt_gpu.growth.compiling import interpreted
from gbdt_gpu.metrics import Kind
from gbdt_gpu.params import Params
from gbdt_gpu.training.prepare import PreparedFit

ALLOWANCE_SECONDS = 15.0
# What NumPy takes, roughly. In a fit: for a node, for each of its features, and for each value at
# each depth. In a prediction: for a tree, and for each row in it.
_NODE_SECONDS, _FEATURE_SECONDS, _VALUE_SECONDS = 1e-4, 1.2e-5, 1e-8
_TREE_SECONDS, _ROW_SECONDS = 1e-4, 1e-7
# What the trials and the final fit come to, where the rounds are not given: (rounds, depth).
_WITH_FEW_TRIALS, _WITH_ALL_TRIALS = (2500, 4), (3000, 6)
_DEEPEST, _USUAL_BINS = 20, 256
# With its metrics, a row of a validation set costs so many times one that is only predicted.
_SCORING_FACTOR = 5
# The file of what has been spent grows by a byte for so many seconds. Any process may append.
_SECONDS_PER_BYTE = 0.01


class FirstRunBackend(ReferenceBackend):
    description = "numpy (too small a task to compile for)"


class TaskCost(NamedTuple):
    """About how long some work would take on NumPy."""

    seconds: float
    is_prediction: bool


def steps_for(backend: Backend) -> AbstractContextManager[None]:
    """The grower's steps would have to be compiled too."""
    return interpreted() if isinstance(backend, FirstRunBackend) else nullcontext()


def _rounds_and_depth(params: Params, n_rows: int) -> tuple[int, int]:
    depth = min(params.max_depth if params.max_depth > 0 else _DEEPEST, _DEEPEST)
    if "n_estimators" not in params.unset:
        return params.n_estimators, depth
    usual = _WITH_FEW_TRIALS if n_rows < SHAPING_ROWS else _WITH_ALL_TRIALS
    if n_rows < defaults.LEAST_ROWS:
        usual = defaults.WITHOUT_TRIALS["n_estimators"], defaults.WITHOUT_TRIALS["max_depth"]
    return usual[0], usual[1] if "max_depth" in params.unset else depth


def cost_of_fit(prepared: PreparedFit) -> TaskCost | None:
    """None unless the fit is a plain one, whose time is that of growing and scoring its trees."""
    params, objective, n_rows = prepared.params, prepared.objective, prepared.data.targets.n_total
    is_plain = params.booster == "gbtree" and params.algorithm == "newton" and objective.pointwise
    if not is_plain or objective.kind is Kind.QUANTILES or prepared.init_model:
        return None
    data = prepared.data
    if isinstance(data, RawData) and free_text_columns(data.features, params, ALONE):
        return None  # its words may be thousands of features
    rounds, depth = _rounds_and_depth(params, n_rows)
    n_nodes = 2 * min(2**depth, params.max_leaves or n_rows, n_rows)
    # A column of text may become a feature for each output.
    n_features = prepared.data.n_columns * (1 + objective.n_outputs) / 2
    scan_seconds = _FEATURE_SECONDS * max(1, min(params.max_bin, n_rows) / _USUAL_BINS)
    seconds = n_nodes * (_NODE_SECONDS + n_features * scan_seconds)
    seconds += n_rows * n_features * math.log2(n_nodes) * _VALUE_SECONDS
    for valid in prepared.valid.values():
        seconds += _TREE_SECONDS + valid.targets.n_total * _SCORING_FACTOR * _ROW_SECONDS
    return TaskCost(rounds * objective.n_outputs * seconds, is_prediction=False)


class Allowance:
    def __init__(self) -> None:
        # By this process, which is all that is known if the cache cannot be written.
        self._spent = 0.0

    def cost_of_prediction(self, n_rows: int, n_trees: int) -> TaskCost | None:
        """None unless this process has fitted on NumPy, since a server should compile at once."""
        if not self._spent:
            return None
        return TaskCost(n_trees * (_TREE_SECONDS + n_rows * _ROW_SECONDS), is_prediction=True)

    def spend(self, seconds: float, code_name: str) -> bool:
        """Take `seconds` from the allowance for some uncompiled code, if so many are left."""
        path, spent = cache_directory() / "first-runs" / code_name, self._spent
        with suppress(OSError):
            spent = max(spent, path.stat().st_size * _SECONDS_PER_BYTE)
        if spent + seconds > ALLOWANCE_SECONDS:
            return False
        self._spent += seconds
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(b"." * math.ceil(seconds / _SECONDS_PER_BYTE))
        return True


allowance = Allowance()
