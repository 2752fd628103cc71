"""Input that is already on the device."""

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.cuda.foreign import on_device
from gbdt_gpu.backends.cuda.records import SCALARS
from gbdt_gpu.data.table.inputs import as_input
from tests import tables
from tests.conftest import require_gpu
from tests.emulator.device import KernelFault


class OnDevice:
    """`view(host)`, in a device's memory, as any library would offer it."""

    def __init__(self, place, host, view=lambda array: array):
        self.memory, self.host = place.backend.gpu.upload(host), view(host)
        self.__cuda_array_interface__ = {
            "shape": self.host.shape,
            "typestr": host.dtype.str,
            "strides": None if self.host.flags.c_contiguous else self.host.strides,
            "data": (self.memory.address + self.host.ctypes.data - host.ctypes.data, True),
            "version": 3,
        }


VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "stepped": lambda a: a[3::2, 1:30:3],
    "reversed": lambda a: a[::-1, ::-2],
    "broadcast": lambda a: np.broadcast_to(a[:, :1], (len(a), 3)),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("zero_weights", [False, True])
def test_any_layout_gives_the_model_of_the_host_array(cuda, spec, view, zero_weights, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.backends.cuda.pages.PAGE_BYTES", 4000)
    X = OnDevice(cuda, tables.features(60, 40).astype(np.float32), VIEWS[view])
    y, weight = tables.labels(X.host), 1.0 + np.arange(len(X.host)) % 3 - zero_weights
    model = cuda.train(X, OnDevice(cuda, y), OnDevice(cuda, weight), n_estimators=2, max_depth=2)
    expected = spec.train(X.host, y, weight, n_estimators=2, max_depth=2)
    tables.assert_same_model(model, expected)
    tables.assert_same_model(spec.train(X, y, weight, n_estimators=2, max_depth=2), expected)
    assert (model.predict(X) == expected.predict(X.host, device="numpy")).all()


@pytest.mark.parametrize("dtype", SCALARS.values(), ids=str)
def test_any_type_is_read_exactly(cuda, dtype):
    bits = np.random.default_rng(0).integers(0, 2 if dtype.kind == "b" else 256, 4096, np.uint8)
    host = (np.arange(2**16, dtype=np.uint16) if dtype == np.float16 else bits).view(dtype)
    X = OnDevice(cuda, host.reshape(4, -1), VIEWS["transposed"])
    with np.errstate(invalid="ignore"):
        read, expected = (as_input(array).table.read(slice(None)) for array in (X, X.host))
        assert read.dtype == expected.dtype
        assert np.array_equal(read, expected, equal_nan=True)


def test_no_row_leaves_the_device_or_goes_up(emulated):
    X = OnDevice(emulated, np.random.default_rng(0).random((6000, 16)))
    counts = emulated.backend.gpu.device.counts
    before = counts.copy()
    gg.train({"n_estimators": 1, "max_depth": 1}, gg.Dataset(X, X.host[:, 0]))  # auto follows X
    moved = counts - before
    assert moved["bin_page"] == 1
    assert moved["bytes up"] + moved["bytes down"] < X.host.nbytes / 4


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_declared_categories_in_a_device_array(cuda, spec, dtype, zero_as_missing, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.backends.cuda.pages.PAGE_BYTES", 4000)
    host = np.random.default_rng(0).integers(0, [3, 9, 50, 9, 40], (200, 5)).astype(dtype)
    y, weight = tables.labels(host), np.arange(200) % 3
    if dtype is np.int64:
        host[:, 0] += 2**60
    X = OnDevice(cuda, host, VIEWS["whole"])
    params = {"categorical_features": [0, 2], "zero_as_missing": zero_as_missing, "max_depth": 3}
    expected = spec.train(host, y, weight, n_estimators=2, **params)
    for place in (cuda, spec):
        tables.assert_same_model(place.train(X, y, weight, n_estimators=2, **params), expected)
        assert (expected.predict(X, **place.params) == expected.predict(host)).all()


def test_only_declared_categories_leave_the_device(emulated):
    host = np.random.default_rng(0).integers(0, 5, (2000, 40)) * 1.0
    model = emulated.train(host[:50], host[:50, 0], categorical_features=[0], n_estimators=1)
    X, counts = OnDevice(emulated, host), emulated.backend.gpu.device.counts
    before = counts.copy()
    model.predict(X)
    assert (counts - before)["bytes down"] == 2 * host[:, 0].nbytes  # and the predictions


def test_an_array_with_dlpack_alone(emulated):
    view = OnDevice(emulated, tables.features(9, 2))

    class Tensor:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self):
            return view

    assert np.array_equal(as_input(Tensor()).table.read(slice(None)), view.host, equal_nan=True)


def test_arrays_that_cannot_be_read_are_refused(cuda):
    with pytest.raises(TypeError, match="complex"):
        as_input(OnDevice(cuda, np.zeros((2, 2), complex)))
    with pytest.raises(ValueError, match="2-dimensional"):
        as_input(OnDevice(cuda, np.zeros(4)))


def test_a_pointer_to_the_host_is_refused(cuda):
    host = np.zeros((2, 2))
    X = OnDevice(cuda, host)
    X.__cuda_array_interface__["data"] = host.ctypes.data, True
    with pytest.raises(ValueError, match="no GPU holds"):
        as_input(X)


def test_another_librarys_array_is_read_only_after_its_stream(emulated):
    backend, host = emulated.backend, np.arange(4.0)[:, None]
    array = on_device(OnDevice(emulated, host))
    with pytest.raises(KernelFault, match="another library"):
        backend.gpu.download(array.memory)
    assert backend.vectors.get(backend.vectors.adopt(array)).tolist() == [0, 1, 2, 3]


@pytest.mark.gpu
def test_a_cudf_frame_gives_the_model_of_pandas(spec):
    require_gpu()
    cudf, pd = pytest.importorskip("cudf"), pytest.importorskip("pandas")
    X = pd.DataFrame(tables.features(300, 3), columns=list("abc"))
    y = tables.labels(X.to_numpy())
    X = X.assign(word=list("xyz") * 100, day=pd.date_range("2020", periods=300))
    model = gg.train({"n_estimators": 3}, gg.Dataset(cudf.from_pandas(X), cudf.Series(y)))
    tables.assert_same_model(model, spec.train(X, y, n_estimators=3))


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_real_libraries(library, spec):
    require_gpu()
    module = pytest.importorskip(library)
    if library == "torch" and not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    move = module.asarray if library == "cupy" else lambda a: module.as_tensor(a, device="cuda")
    X = tables.features(3000, 20).astype(np.float32)
    y = tables.labels(X, "softmax").astype(int)
    fitted = gg.GBDTClassifier(n_estimators=3, device="cuda").fit(move(X)[:, ::2], move(y))
    expected = spec.train(X[:, ::2], y, objective="softmax", n_estimators=3)
    tables.assert_same_model(fitted.model_, expected)
    assert (fitted.predict_proba(move(X)[:, ::2]) == expected.predict(X[:, ::2])).all()
