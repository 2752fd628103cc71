"""Before a GPU is trusted, it must give NumPy's models and predictions on a small table."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.running import fit
from gbdt_gpu.backends.cuda import driver, programs
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.tuning import Trial
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import FAMILY, NONE, Problem
from gbdt_gpu.backends.reference.backend import ReferenceBackend
from gbdt_gpu.data.encoding import encode
from gbdt_gpu.data.tables import for_backend
from gbdt_gpu.ensemble.trees import fingerprint, to_forest
from gbdt_gpu.explain.shapley import shap_values
from gbdt_gpu.explain.tour import plan_tour
from gbdt_gpu.files import atomic_write, cache_directory, digest, source_digest
from gbdt_gpu.formulas.impurity import ENTROPY
from gbdt_gpu.formulas.losses import SQUARED_ERROR
from gbdt_gpu.formulas.random import random_bits
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import Params

PASSED = "passed"
_FAILED = "failed: "
_ROWS = 2500

# The verdicts known to this process, by the GPU's identity.
_verdicts: dict[str, str] = {}


Case = tuple[Params, Any, dict[str, Any]]


def _cases() -> list[Case]:
    """Every kernel, both tile widths, both value types, ties, missing values, bundles, pages."""
    from scipy.sparse import csr_array  # slow to import

    X = (random_bits(0, np.arange(_ROWS * 35)) >> 11).reshape(_ROWS, 35) / 2.0**53
    signal = X[:, 0] + X[:, 1] * X[:, 2] + X[:, -1] + (X[:, 5] // 0.2 % 2) / 2
    weight = 0.5 + X[:, 3]
    X[:, 4:32] = np.floor(X[:, 4:32] * 5)
    X[::7, ::2] = np.nan
    X[:, 20:25] = X[:, 19:20] == np.arange(5)
    small = Params(n_estimators=2, max_depth=3, verbose=0)
    sampled = replace(small, objective="softmax", sampling="goss", colsample_bytree=0.5)
    limited = replace(small, min_child_samples=200, reg_alpha=0.1, monotone_constraints={0: 1})
    thin = np.hstack([X[:600, 4:5] == np.arange(5), X[:600, 32:], *[X[:600, :4]] * 10])
    thin[:, 5:][random_bits(1, np.arange(600 * 43)).reshape(600, 43) % 30 > 0] = 0
    few = replace(small, n_estimators=1, validation_fraction=0.3)
    ranked = {"y": np.floor(2 * signal[:200]), "qid": np.arange(200) % 9}
    return [
        (replace(small, objective="logistic"), X.astype(np.float32), {"y": signal > 1.2}),
        (replace(sampled, categorical_features=[4, 5, 6]), X[:, :8], {"y": np.floor(signal)}),
        (
            replace(limited, grow_policy="symmetric", max_bin=1000),
            X[:, :6],
            {"y": signal, "weight": weight},
        ),
        (small, csr_array(thin), {"y": np.nansum(thin[:, 1:8], axis=1)}),
        (replace(few, objective="l1"), X[:200, :6], {"y": signal[:200]}),
        (replace(few, objective="lambdarank", eval_metric=["map"]), X[:200, :6], ranked),
        # In pages, which the limit leaves room to pin.
        (
            replace(small, n_estimators=1, max_depth=2, memory_limit=21_000),
            X[:400, :6],
            {"y": signal[:400]},
        ),
    ]


class _Transposed:
    """A table on the GPU, stored by column, as another library might hand it over."""

    def __init__(self, backend: CudaBackend, X: np.ndarray) -> None:
        self._memory = backend.gpu.upload(X.T)
        self.__cuda_array_interface__ = {
            "shape": X.shape,
            "strides": (X.itemsize, X.itemsize * len(X)),
            "typestr": X.dtype.str,
            "data": (self._memory.address, True),
            "version": 3,
        }


def _outcome(backend: Backend, params: Params, data: Dataset) -> tuple[Any, ...]:
    ensemble = fit(backend, params, data)
    loss = find_objective(params.objective).loss
    table = for_backend(encode(data._input, ensemble.encoding), backend)
    predictions = backend.predict(table, to_forest(ensemble), loss)
    sources = ensemble.encoding.sources(ensemble.n_features)
    tour = plan_tour(ensemble.trees, ensemble.base_scores, sources)
    values = shap_values(backend, table.select(np.arange(40)), tour, ensemble.n_features)
    results = (each.tobytes() for each in (np.concatenate(ensemble.trees), predictions, values))
    return fingerprint(ensemble), *results, ensemble.history


def _classic_outcome(backend: Backend) -> list[bytes]:
    """The root of a classic tree of three classes, with its rows counted."""
    X = (random_bits(2, np.arange(900)) % 70).reshape(300, 3) - 1.0
    data = Dataset(np.where(X < 3, np.nan, X), X.sum(axis=1) // 70 % 3, 2 + X[:, 0])
    labels, weights = data._targets.labels[0], backend.vectors.put(2 + X[:, 0])
    problem = Problem(SQUARED_ERROR, labels, None, np.zeros(1), 1, 3, True, ENTROPY, 3)
    impurity = backend.workspace(data._binned(backend, Params())[1].bins, problem).impurity()
    impurity.quantise_classes(weights, 8.0)
    families = np.zeros(3, FAMILY)
    families["slot"] = families["plane"] = np.arange(3)
    families[["sibling", "count_slot", "min_rows", "min_hessian"]] = NONE, 2, 20, 1
    found = impurity.examine(families, np.array([0, 2]), np.arange(2), np.array([2]), False)
    return [each.tobytes() for each in (impurity.sum_rows(families), *found)]


def _compare(backend: CudaBackend) -> str:
    for index, (params, X, targets) in enumerate(_cases()):
        given = _Transposed(backend, X) if index and isinstance(X, np.ndarray) else X
        # The first case has batches enough for each launch shape to have the last word in one.
        tried = backend if index else CudaBackend(backend.gpu, Trial)
        found = _outcome(tried, params, Dataset(given, **targets))
        if found != _outcome(
            ReferenceBackend(), replace(params, memory_limit=None), Dataset(X, **targets)
        ):
            return f"{_FAILED}its {params.objective} model or predictions differ from NumPy's"
    if _classic_outcome(backend) != _classic_outcome(ReferenceBackend()):
        return f"{_FAILED}its classic splits differ from NumPy's"
    return PASSED


def _verdict_path(backend: CudaBackend) -> Path:
    build = source_digest(Path(__file__).parents[1], programs.KERNELS)
    key = digest([backend.gpu.properties.identity, driver.release(), build])
    return cache_directory() / "selftest" / key


def run_self_test(backend: CudaBackend) -> str:
    """Test now, and remember the verdict: PASSED, or a sentence that begins "failed"."""
    try:
        verdict = _compare(backend)
    except Exception as error:
        # This may pass later, as when another program holds the memory, so it is not remembered.
        return f"{_FAILED}{type(error).__name__}: {error}"
    _verdicts[backend.gpu.properties.identity] = verdict
    with suppress(OSError):
        path = _verdict_path(backend)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(verdict.encode())
    return verdict


def self_test_verdict(backend: CudaBackend) -> str:
    """The verdict for this GPU, driver and build; the test runs only if there is none yet."""
    identity = backend.gpu.properties.identity
    if identity not in _verdicts:
        with suppress(OSError, UnicodeError):
            stored = _verdict_path(backend).read_text("utf-8")
            if stored == PASSED or stored.startswith(_FAILED):
                _verdicts[identity] = stored
    return _verdicts.get(identity) or run_self_test(backend)
