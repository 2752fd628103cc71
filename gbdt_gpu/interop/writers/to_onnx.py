"""ONNX: a graph from the user's columns to predictions, in float64 throughout."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdt_gpu.data.targets.classes import WRITTEN, as_array, written_type
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import PathLike
from gbdt_gpu.formulas.elementary import exp
from gbdt_gpu.formulas.losses import sigmoid
from gbdt_gpu.interop.writers import source
from gbdt_gpu.interop.writers.onnx_features import features
from gbdt_gpu.interop.writers.onnx_graph import ML, Graph
from gbdt_gpu.interop.writers.onnx_trees import tree_attributes
from gbdt_gpu.objectives import STORED

# As in our own exp, so that results are finite.
_EXP_LIMIT = 700.0


def _linked(graph: Graph, ensemble: Ensemble, scores: str) -> str:
    loss = STORED[source.objective_among((), ensemble, "ONNX")].loss
    count = len(ensemble.base_scores)
    if loss.softmax:
        return graph.add("Softmax", scores, axis=1)
    if ensemble.objective == "quantile" and count > 1:
        return graph.add("TopK", scores, [count], results=2, axis=1, largest=0)
    if loss.response not in (exp, sigmoid):
        return scores
    held = graph.add("Clip", scores, -_EXP_LIMIT, _EXP_LIMIT)
    if loss.response is exp:
        return graph.add("Exp", held)
    # onnxruntime's own Sigmoid loses small probabilities.
    return graph.add("Div", 1.0, graph.add("Add", 1.0, graph.add("Exp", graph.add("Neg", held))))


def _labels(classes: Sequence[Any]) -> np.ndarray:
    """Numbers and booleans as they are, and any other as its text in a model file."""
    if (typed := as_array(classes)).dtype != object:
        return typed
    write = WRITTEN[name][1] if (name := written_type(classes[0])) else str
    return np.array(list(map(write, classes)), object)


def _add_classes(graph: Graph, ensemble: Ensemble, shares: str) -> None:
    count = len(ensemble.base_scores)
    if ensemble.objective == "logistic" and count > 1:
        chosen = graph.add("Where", graph.add("Greater", shares, 0.5), 1, 0)
        graph.output("label", chosen, np.int64, count)
    else:
        if ensemble.objective == "logistic":
            shares, count = graph.add("Concat", graph.add("Sub", 1.0, shares), shares, axis=1), 2
        labels = _labels(ensemble.classes or range(count))
        chosen = graph.add("Gather", labels, graph.add("ArgMax", shares, axis=1, keepdims=0))
        graph.output("label", chosen, labels.dtype)
    graph.output("probabilities", shares, np.float64, count)


def to_onnx(model: Any, path: PathLike) -> None:
    """Write a model as an ONNX file, which holds the encoding of its columns too.

    A model with column names or text takes an input of shape (rows, 1) for each column. Any other
    model takes one matrix, `X`. A classifier gives `label` and `probabilities`, and any other model
    gives `prediction`. This needs the `onnx` package: `pip install 'gbdt-gpu[onnx]'`.

    Parameters
    ----------
    model : Model or fitted estimator
        The model to write.
    path : str or path-like
        Where to write it.

    Raises
    ------
    ValueError
        If the model would score differently in ONNX. The message says what to do instead.

    Examples
    --------
    >>> import onnxruntime, pathlib, tempfile
    >>> import gbdt_gpu as gg
    >>> model = gg.GBDTRegressor(n_estimators=50).fit([[0.0], [1.0]] * 20, [2.0, 6.0] * 20)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gg.interop.to_onnx(model, path := pathlib.Path(folder, "model.onnx"))
    ...     session = onnxruntime.InferenceSession(path)
    >>> session.run(["prediction"], {"X": [[0.0], [1.0]]})[0].round().tolist()
    [[2.0], [6.0]]
    """
    ensemble = source.exportable(model)
    graph, count = Graph(ensemble.feature_names or ()), len(ensemble.base_scores)
    matrix, positions = features(graph, ensemble)
    scores = graph.add("TreeEnsemble", matrix, domain=ML, **tree_attributes(ensemble, positions))
    if ensemble.has_offsets:
        offsets = graph.input(graph.free_name("base_margin"), np.float64, count)
        scores = graph.add("Add", scores, offsets)
    results = _linked(graph, ensemble, scores)
    if STORED[ensemble.objective].classifies:
        _add_classes(graph, ensemble, results)
    else:
        graph.output("prediction", results, np.float64, count)
    content = graph.to_bytes({"objective": ensemble.objective})
    source.publish(content, source.conversion_notes(ensemble, "ONNX"), path)
