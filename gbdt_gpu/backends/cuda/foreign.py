"""Users' arrays that are already on a GPU, read in place through the CUDA Array Interface."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda import programs, runtime
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.records import C_NAMES
from gbdt_gpu.backends.protocol import Table, float_type, pages

PAGE_BYTES = 128 << 20
_DLPACK_CUDA_DEVICES = (2, 13)  # plain and managed memory


@dataclass(frozen=True)
class ForeignArray:
    """Element [i, j] is `memory[origin + i * strides[0] + j * strides[1]]`."""

    ordinal: int
    memory: DeviceArray
    origin: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def ready_gpu(self) -> runtime.Gpu:
        """The array's GPU, once whatever the user has queued to write the array has finished."""
        gpu = runtime.open_gpu(self.ordinal)
        gpu.device.wait_for_others()
        return gpu

    def to_host(self) -> np.ndarray:
        flat = self.ready_gpu().download(self.memory)
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat[self.origin :], self.shape, strides)


def on_device(array: Any) -> ForeignArray | None:
    """Describe `array` if it is in a GPU's memory."""
    if not hasattr(array, "__cuda_array_interface__"):
        locate = getattr(array, "__dlpack_device__", None)
        if isinstance(array, np.ndarray) or not locate or locate()[0] not in _DLPACK_CUDA_DEVICES:
            return None
        array = runtime.device_class().from_dlpack(array)
    interface = array.__cuda_array_interface__
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    if dtype not in C_NAMES:
        raise TypeError(f"a device array must hold real numbers in native byte order, got {dtype}")
    if interface.get("mask") is not None:
        raise TypeError("a device array must not be masked; put NaN where values are missing")
    packed = [dtype.itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    address, byte_strides = int(interface["data"][0]), interface.get("strides") or packed
    if any(number % dtype.itemsize for number in (address, *byte_strides)):
        raise ValueError("a device array must be aligned to its element size; pass a copy of it")
    strides = tuple(int(stride) // dtype.itemsize for stride in byte_strides)
    kind = runtime.device_class()
    if 0 in shape:
        return ForeignArray(kind.current(), DeviceArray(0, 0, dtype, array), 0, shape, strides)
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    origin = -sum(reach for reach in reaches if reach < 0)
    memory = DeviceArray(
        address - origin * dtype.itemsize, 1 + sum(map(abs, reaches)), dtype, array
    )
    return ForeignArray(kind.holding(address), memory, origin, shape, strides)


@dataclass(frozen=True)
class DeviceTable:
    """A `Table` over a two-dimensional ForeignArray."""

    array: ForeignArray
    kept: np.ndarray | None = None
    blank: float = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape[0] if self.kept is None else len(self.kept), self.array.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return float_type(self.array.memory.dtype)

    def select(self, rows: np.ndarray) -> "DeviceTable":
        return replace(self, kept=rows if self.kept is None else self.kept[rows])

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        gpu = self.array.ready_gpu()
        return gpu.download(self.page(gpu, rows)).reshape(-1, self.shape[1])

    def page(self, gpu: runtime.Gpu, rows: slice | np.ndarray) -> DeviceArray:
        """Some rows as a contiguous page of `dtype`: the array's own memory where possible."""
        array, width = self.array, self.shape[1]
        rows = rows if self.kept is None else self.kept[rows]
        if isinstance(rows, slice):
            first, stop, _ = rows.indices(array.shape[0])
            count, listed = stop - first, None
            if (array.strides, array.memory.dtype, self.blank) == ((width, 1), self.dtype, 0):
                return array.memory.part(first * width, count * width)
        else:
            first, count, listed = 0, len(rows), gpu.upload(rows.astype(np.int64))
        page = gpu.empty(count * width, self.dtype)
        kernel = gpu.kernel(programs.gather(array.memory.dtype, self.dtype), "gather_rows")
        source = array.memory, array.origin, *array.strides
        kernel(gpu.each(kernel, page.size), *source, listed, first, count, width, self.blank, page)
        return page


def device_pages(gpu: runtime.Gpu, table: Table) -> Iterator[tuple[DeviceArray, int, int]]:
    """Each page of any table on the device, with its number of rows and its first row."""
    if isinstance(table, DeviceTable):
        table.array.ready_gpu()
    for rows in pages(table, PAGE_BYTES):
        page = (
            table.page(gpu, rows)
            if isinstance(table, DeviceTable)
            else gpu.upload(table.read(rows))
        )
        yield page, rows.stop - rows.start, rows.start
