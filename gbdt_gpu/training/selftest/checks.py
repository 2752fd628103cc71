"""Small pieces of work that a GPU and NumPy must do alike. Each returns what is to be compared."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda import foreign, gradients
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import NARROW_BIN, NONE, SIBLING_PAIR, WIDE_BIN, Problem
from gbdt_gpu.backends.reference.backend import ReferenceBackend
from gbdt_gpu.backends.vectors import Formula, Runs
from gbdt_gpu.boosting import loop
from gbdt_gpu.boosting.rounding import HIGHEST_NARROW_RATE
from gbdt_gpu.data.binning.paging import Budget, PagePlan
from gbdt_gpu.data.encoding.encoder import encode
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.ensemble.trees import Ensemble, forest_of
from gbdt_gpu.explain.shapley import interaction_values
from gbdt_gpu.explain.traversal import plan_traversal
from gbdt_gpu.formulas import ranking
from gbdt_gpu.formulas.elementary import exp
from gbdt_gpu.formulas.impurity import ENTROPY, Criterion
from gbdt_gpu.formulas.losses import SQUARED_ERROR, Loss
from gbdt_gpu.formulas.random import random_bits
from gbdt_gpu.formulas.tracing import outline
from gbdt_gpu.growth.widths import MIN_NARROW_ROWS
from gbdt_gpu.params import Params
from gbdt_gpu.training.in_training import ModelInTraining
from gbdt_gpu.training.prepare import prepare

_DOUBLE = np.dtype(np.float64)
_FEW_ROWS, _MANY_ROWS = 600, 5000
_CATEGORIES: list[int | str] = [4, 5]


@dataclass(frozen=True)
class Variant:
    """Which of its compiled forms a check is to run of each kernel. See `Program.traits`."""

    value: np.dtype = _DOUBLE
    source: np.dtype = _DOUBLE
    bin_type: np.dtype = NARROW_BIN
    loss: Loss = SQUARED_ERROR
    criterion: Criterion = ENTROPY
    formula: Formula | None = None
    tile_width: int = 16
    sparse: bool = False
    bundled: bool = False
    counted: bool = False
    categories: bool = False
    log_link: bool = False
    # The first fields of the launch shape, if it is not the default.
    shape: tuple[int, ...] = ()
    # Whether the node table is on the device.
    resident: bool = True
    # More parameters for a fit.
    params: tuple[tuple[str, Any], ...] = ()


def _uniform(*shape: int, seed: int = 0) -> np.ndarray:
    return (random_bits(seed, np.arange(np.prod(shape))) >> 11).reshape(shape) / 2.0**53


def _table(variant: Variant, n_rows: int) -> tuple[Any, np.ndarray]:
    """Features with ties, missing values and a sentinel, and a signal to learn from them."""
    X = _uniform(n_rows, 35 if variant.tile_width > 16 else 8)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + X[:, -1] + (X[:, 5] // 0.2 % 2) / 2
    X[:, 4:-1] = np.floor(X[:, 4:-1] * 5)
    X[:, 5] += 5 * (X[:, 3] > 0.5)
    X[:, 1] = np.maximum(X[:, 1] - 0.3, 0)
    X[::7, ::2], X[3, 3] = np.nan, -999
    if variant.bundled:
        X = np.hstack([X, X[:, 6:7] == np.arange(5)])
        signal += X[:, -2] / 3
    if not variant.sparse:
        return X.astype(variant.value), signal
    from scipy.sparse import csr_array  # slow to import

    rare = _uniform(n_rows, 12 * X.shape[1], seed=1)
    rare = np.where(rare < 0.02, np.ceil(rare * 200), 0)
    return csr_array(np.hstack([X, rare])), signal + rare[:, :4].sum(axis=1)


def _fit(
    backend: Backend, params: dict[str, Any], data: RawData, budget: Budget | None = None
) -> Ensemble:
    """A fit without trials, for parameters that leave no default to be chosen."""
    prepared = prepare(params, data)
    model = ModelInTraining(backend, prepared, budget)
    loop.run(model, prepared.params, callbacks=())
    return model.result()


def _max_bin(variant: Variant) -> int:
    return 1000 if variant.bin_type == WIDE_BIN else 256


def _is_basic(variant: Variant) -> bool:
    return variant.resident and not (variant.params or variant.sparse)


def growth(backend: Backend, variant: Variant) -> list[np.ndarray]:
    """A basic fit has rows enough that blocks share some nodes, and not others."""
    return _two_rounds(backend, variant, n_rows=_MANY_ROWS if _is_basic(variant) else _FEW_ROWS)


def both_widths(backend: Backend, variant: Variant) -> list[np.ndarray]:
    """Growth on narrow gradients, and on a table too short for them."""
    many = _MANY_ROWS if _is_basic(variant) else MIN_NARROW_ROWS + _FEW_ROWS
    return _two_rounds(backend, variant, many) + _two_rounds(backend, variant, _FEW_ROWS)


class _InPages(Budget):
    """One page stays on the device, three take turns there, and a sample is gathered."""

    def plan(
        self, backend: Backend, layout: BinLayout, n_rows: int, sparse_per_row: float
    ) -> PagePlan:
        rows = [slice(n_rows * page // 4, n_rows * (page + 1) // 4) for page in range(4)]
        capacity = n_rows * backend.bin_bytes(layout) / 3
        return PagePlan(rows, capacity, host_capacity=np.inf, sample_rows=n_rows)


def sampled_pages(backend: Backend, variant: Variant) -> list[np.ndarray]:
    budget = _InPages(limit=None, host=np.inf) if isinstance(backend, CudaBackend) else None
    plain = Variant(bin_type=variant.bin_type, tile_width=32, params=(("subsample", 0.3),))
    return _two_rounds(backend, plain, _MANY_ROWS, budget)


def _two_rounds(
    backend: Backend, variant: Variant, n_rows: int, budget: Budget | None = None
) -> list[np.ndarray]:
    X, signal = _table(variant, n_rows)
    objective = "gamma" if variant.loss.is_given or variant.log_link else variant.loss.name
    labels = {"logistic": signal > 1.5, "softmax": np.minimum(np.floor(signal), 2)}
    labels["gamma"] = signal + 0.5
    params = {
        "objective": objective,
        "n_estimators": 2,
        "learning_rate": HIGHEST_NARROW_RATE,
        "max_delta_step": 0.7 if variant.loss.is_given and not variant.log_link else None,
        # Trees without a limit on their depth cannot be queued.
        **({"max_depth": 3} if variant.resident else {"max_depth": 0, "max_leaves": 6}),
        "max_bin": _max_bin(variant),
        "enable_bundle": variant.bundled,
        "min_child_samples": len(signal) // 20 if variant.counted else 1,
        "categorical_features": _CATEGORIES if variant.categories else None,
        "max_cat_to_onehot": 5,
        "monotone_constraints": {0: 1},
        "reg_alpha": 0.1,
        "verbose": 0,
        "n_jobs": 1,
    }
    weights = 0.5 + _uniform(len(signal), seed=2)
    data = RawData.read(X, labels.get(objective, signal), weight=weights)
    return list(_fit(backend, params | dict(variant.params), data, budget).trees)


def binning(backend: Backend, variant: Variant) -> list[np.ndarray]:
    outcome = []
    X, signal = _table(Variant(value=variant.value, tile_width=32, bundled=True), n_rows=1100)
    for weights in (None, 1 + signal):
        data = RawData.read(X[:, -12:] if weights is None else X[:, :6], signal, weights)
        binned = data.binned(backend, Params(max_bin=_max_bin(variant), n_jobs=1)).table
        columns = tiled = binned.bins.columns
        if isinstance(backend, CudaBackend):
            columns = backend.gpu.download(columns).reshape(-1, len(X))
            tiles = backend.gpu.download(binned.bins.tiles)
            tiled = np.hstack(list(tiles.reshape(-1, len(X), binned.bins.tile_width))).T
        outcome += [*binned.layout.arrays, columns, tiled[: len(columns)]]
    return outcome


def filling(backend: Backend, variant: Variant) -> list[np.ndarray]:
    values = _uniform(3)
    if not isinstance(backend, CudaBackend):
        return [values.repeat(1000)]
    return [backend.gpu.download(gradients.filled(backend.gpu, values, 1000))]


def gathering(backend: Backend, variant: Variant) -> list[np.ndarray]:
    """From a table stored by column, as another library might hand it over, to both layouts."""
    X, rows = (_uniform(70, 40) * 100).astype(variant.source), np.arange(69, 0, -2)
    if not isinstance(backend, CudaBackend):
        return [X[rows].astype(variant.value).ravel(order) for order in ("C", "F")]
    gpu, outcome = backend.gpu, []
    array = foreign.ForeignArray(gpu.ordinal, gpu.upload(X.T), 0, X.shape, (1, len(X)))
    for strides in ((X.shape[1], 1), (1, len(rows))):
        out = gpu.empty(len(rows) * X.shape[1], variant.value)
        foreign.gather(gpu, array, rows, 0.0, out, strides)
        outcome.append(gpu.download(out))
    return outcome


def _model(variant: Variant) -> tuple[Ensemble, np.ndarray]:
    X, signal = _table(Variant(value=variant.value), n_rows=400)
    params: dict[str, Any] = {"n_estimators": 5, "learning_rate": 0.3, "max_depth": 3, "verbose": 0}
    params["categorical_features"] = _CATEGORIES
    ensemble = _fit(ReferenceBackend(), params, RawData.read(X, signal))
    return ensemble, encode(as_input(X), ensemble.encoding).read(slice(None)).astype(variant.value)  # type: ignore[union-attr]


def prediction(backend: Backend, variant: Variant) -> list[np.ndarray]:
    """Several trees, which a small batch shares out among threads, and one."""
    ensemble, X = _model(variant)
    features: Any = X
    if variant.sparse:
        from scipy.sparse import csr_array  # slow to import

        features = csr_array(X)
    forests = (
        forest_of(trees, ensemble.base_scores) for trees in (ensemble.trees, ensemble.trees[:1])
    )
    return [backend.predict(as_input(features).table, forest, None) for forest in forests]


def explanation(backend: Backend, variant: Variant) -> list[np.ndarray]:
    """Of several trees, which a small batch divides among blocks, and of one."""
    ensemble, X = _model(variant)
    table, sources = as_input(X[:150]).table, np.arange(X.shape[1])
    traversals = (
        plan_traversal(ensemble.trees[:n], ensemble.base_scores, sources, X.shape[1] + 1)
        for n in (5, 1)
    )
    return [interaction_values(backend, table, traversal, X.shape[1]) for traversal in traversals]


def response(backend: Backend, variant: Variant) -> list[np.ndarray]:
    vectors = backend.vectors
    return [vectors.get(vectors.respond(variant.loss, vectors.put(20 * _uniform(900) - 10), 3))]


def applying(backend: Backend, variant: Variant) -> list[np.ndarray]:
    vectors, formula = backend.vectors, variant.formula or exp
    operands = map(vectors.put, 2 * _uniform(outline(formula).n_arguments, 600))
    results = vectors.apply(formula, *operands)
    return list(map(vectors.get, results if isinstance(results, tuple) else [results]))


def _runs(backend: Backend) -> Runs:
    return Runs(backend.vectors.put(np.array([0, 1, 40, 300, 600])), longest=300)


def indexing(backend: Backend, variant: Variant) -> list[np.ndarray]:
    vectors = backend.vectors
    values = vectors.put(_uniform(600))
    index = vectors.put(np.arange(600) * 7 % 600)
    out = vectors.empty(600)
    vectors.scatter(values, index, out)
    return [vectors.get(vectors.take(values, index)), vectors.get(out)]


def sums(backend: Backend, variant: Variant) -> list[np.ndarray]:
    vectors = backend.vectors
    values, groups = vectors.put(_uniform(600) - 0.3), vectors.put(np.arange(600) % 3)
    in_order = vectors.running(values), vectors.run_sums(values, _runs(backend))
    return [vectors.totals(values), vectors.totals(values, groups, 3), *map(vectors.get, in_order)]


def by_leaf(backend: Backend, variant: Variant) -> list[np.ndarray]:
    vectors, scales = backend.vectors, np.array([2.0**40, 2.0**30, 2.0**50])
    values, weights = vectors.put(_uniform(3, 600) - 0.3), vectors.put(_uniform(600, seed=1))
    leaves = vectors.put(np.arange(1200) % 7)
    results = [
        vectors.get(vectors.project(values, np.array([1.0, -1.0, 0.3]))),
        vectors.largest_by_output(values, weights, n_outputs=3),
        vectors.leaf_sums(values, weights, leaves[:600], n_leaves=7, scales=scales),
    ]
    vectors.add_by_leaf(values, leaves, vectors.put(_uniform(7, 3)), n_outputs=3)
    return [*results, vectors.get(values)]


def sorting(backend: Backend, variant: Variant) -> list[np.ndarray]:
    vectors, runs = backend.vectors, _runs(backend)
    order = vectors.order(vectors.put(np.floor(50 * _uniform(600))), runs)
    return list(map(vectors.get, (order, *vectors.ties(vectors.put(np.arange(600) // 7), runs))))


def quantiles(backend: Backend, variant: Variant) -> list[np.ndarray]:
    vectors = backend.vectors
    values, weights = vectors.put(_uniform(600) - 0.5), vectors.put(1 + np.arange(600) % 5)
    return [vectors.quantiles(values, weights, vectors.put(np.arange(600) % 3), 3, 0.4)]


def pairs(backend: Backend, variant: Variant) -> list[np.ndarray]:
    vectors, formula = backend.vectors, variant.formula or ranking.lambda_derivatives
    scores, discounts = vectors.put(np.linspace(3, 0, 600)), vectors.put(1 / np.arange(1, 601))
    gains = vectors.put(np.floor(4 * _uniform(600)))
    totals = vectors.pair_sums(formula, scores, gains, discounts, _runs(backend), 10)
    return list(map(vectors.get, totals))


def classic(backend: Backend, variant: Variant) -> list[np.ndarray]:
    """The root of a classic tree, with its rows counted."""
    X = (random_bits(2, np.arange(900)) % 70).reshape(300, 3) - 1.0
    labels, weights = X.sum(axis=1) // 70 % 3, 2 + X[:, 0]
    data = RawData.read(np.where(X < 3, np.nan, X).astype(variant.value), labels, weights)
    n_classes, n_channels = (3, 2) if variant.criterion.of_classes else (0, 1)
    problem = Problem(
        loss=SQUARED_ERROR,
        labels=labels,
        weights=weights,
        base_scores=np.zeros(1),
        max_nodes=1,
        n_slots=n_channels + 1,
        count_channel=True,
        criterion=variant.criterion,
        n_classes=n_classes,
    )
    workspace = backend.workspace(data.binned(backend, Params(n_jobs=1)).table.bins, problem)
    impurity = workspace.impurity()
    if n_classes:
        impurity.quantise_classes(backend.vectors.put(weights), 8.0)
    else:
        workspace.quantise_gradients(np.array([[8.0, 8.0]]))
    sibling_pairs = np.zeros(n_channels + 1, SIBLING_PAIR)
    sibling_pairs["slot"] = sibling_pairs["channel"] = np.arange(n_channels + 1)
    sibling_pairs[["sibling", "count_slot", "min_rows", "min_hessian"]] = NONE, n_channels, 20, 1
    borders = np.array([0, n_channels])
    examined = impurity.examine(sibling_pairs, borders, np.arange(2), np.array([2]), False)
    return [impurity.sum_rows(sibling_pairs), *examined]
