"""Models written to each format, and scored by the library that serves it."""

import warnings
from dataclasses import replace

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import xgboost

import gbdt_gpu as gg
from gbdt_gpu.data.encoding.model_columns import Notation
from gbdt_gpu.ensemble.trees import joined

SMALL = {"n_estimators": 4, "max_depth": 4, "device": "numpy"}


def train(X, y, **params):
    return gg.train(SMALL | params, gg.Dataset(X, y))


def ours(model, X, **options):
    return model.predict(X, device="numpy", **options)


def with_missing_words(model, *words):
    return gg.Model(replace(model.ensemble, notation=Notation(words)))


def with_empty_leaves(model):
    """As if no training row had reached the left one of any two leaves."""
    trees = tuple(tree.copy() for tree in model.ensemble.trees)
    for tree in trees:
        left = tree["left"][tree["left"] > 0]
        left = left[(tree["left"][left] < 0) & (tree["left"][left + 1] < 0)]
        tree["rows"][left + 1] += tree["rows"][left]
        tree["rows"][left] = 0
    return gg.Model(replace(model.ensemble, trees=trees))


def shops(n_rows=600, seed=0):
    """Numbers, and few, many and numbered categories, all with missing values; and a signal."""
    random = np.random.default_rng(seed)
    size = random.normal(size=n_rows).astype(np.float32).astype(float)
    city, shop, floor = (random.integers(0, count, n_rows) for count in (6, 70, 5))
    X = pd.DataFrame(
        {
            "size": size,
            "city": pd.Categorical([f"c{item}" for item in city]),
            "shop": pd.Categorical([f"s{item}" for item in shop]),
            "floor": pd.Categorical(floor),
        }
    )
    gaps = random.random(X.shape) < 0.08
    terms = np.stack([size, city % 2 * 2, shop % 3, floor % 2 * 2], axis=1)
    return X.mask(gaps), np.where(gaps, [2, 2, -1, 0], terms).sum(axis=1) - 3


def around_thresholds(model, X, dtype):
    """X's rows, with each threshold and its neighbours in turn, and the special values."""
    nodes, blocks, limits = joined(model.ensemble.trees), [], np.finfo(dtype)
    for column in range(X.shape[1]):
        with np.errstate(over="ignore"):
            at = np.unique(nodes["threshold"][nodes["feature"] == column]).astype(dtype)
            near = [at, *(np.nextafter(at, dtype(end)) for end in (-np.inf, np.inf))]
        special = [np.nan, np.inf, -np.inf, 0.0, -0.0, limits.max, limits.min]
        values = np.concatenate([*near, np.array(special, dtype)])
        block = np.tile(X.astype(dtype), (len(values), 1))
        block[:, column] = values.repeat(len(X))
        blocks.append(block)
    return np.concatenate(blocks)


class Served:
    """`notes` has the warnings of the export."""

    def __init__(self, model, folder, **options):
        self.path = folder / self.file
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            self.write(model, self.path, **options)
        self.notes = [str(item.message) for item in caught]
        self.loaded = self.load()

    def check(self, model, X):
        actual, wanted = self.predict(X), ours(model, X)
        assert actual.shape == wanted.shape
        np.testing.assert_allclose(actual, wanted, rtol=self.tolerance, atol=self.tolerance)


class LightGBM(Served):
    file, write, tolerance = "model.txt", staticmethod(gg.interop.to_lightgbm), 1e-14

    def load(self):
        return lightgbm.Booster(model_file=self.path)

    def predict(self, X, **options):
        return self.loaded.predict(X, num_threads=1, **options)


class XGBoost(Served):
    file, write, tolerance = "model.json", staticmethod(gg.interop.to_xgboost), 1e-5

    def load(self):
        return xgboost.Booster({"nthread": 1}, model_file=self.path)

    def predict(self, X, **options):
        return self.loaded.inplace_predict(X, **options)


class BinaryXGBoost(XGBoost):
    file = "model.ubj"


class Onnx(Served):
    file, write, tolerance = "model.onnx", staticmethod(gg.interop.to_onnx), 1e-14

    def load(self):
        onnx.checker.check_model(self.path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self.path, options)

    def run(self, X, **more):
        feed = {"X": np.asarray(X, float)} if isinstance(X, np.ndarray) else {}
        for item in self.loaded.get_inputs()[: 0 if feed else X.shape[1]]:
            column = X[item.name].astype(object)
            if item.type == "tensor(string)":
                feed[item.name] = column.fillna("").to_numpy(object)[:, None]
            else:
                feed[item.name] = column.to_numpy(item.type[7:-1])[:, None]
        names = [item.name for item in self.loaded.get_outputs()]
        return dict(zip(names, self.loaded.run(None, feed | more), strict=True))

    def predict(self, X, **more):
        *label, results = self.run(X, **more).values()
        is_binary = label and label[0].ndim == 1 and results.shape[1] == 2
        return results[:, -1] if is_binary or results.shape[1] == 1 else results
