"""Users' arrays that are already on a GPU, read in place through the CUDA Array Interface."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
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
        gpu.wait_for_others()
        return gpu

    def to_host(self) -> np.ndarray:
        flat = self.ready_gpu().download(self.memory)
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat[self.origin :], self.shape, strides)


def detached(array: Any) -> Any:
    """PyTorch shares no tensor that tracks gradients, and NumPy lacks its shortest floats."""
    if not issubclass(type(array), getattr(sys.modules.get("torch"), "Tensor", ())):
        return array
    return array.detach().float() if "bfloat" in str(array.dtype) else array.detach()


def on_device(array: Any) -> ForeignArray | None:
    """Describe `array` if it is in a GPU's memory."""
    array = detached(array)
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
    if (ordinal := kind.holding(address)) < 0:
        raise ValueError("a device array points to memory that no GPU holds; pass a NumPy array")
    return ForeignArray(ordinal, memory, origin, shape, strides)


@dataclass(frozen=True)
class DeviceTable:
    """A `Table` over a two-dimensional ForeignArray."""

    array: ForeignArray
    kept: np.ndarray | None = None
    blank: float = 0.0
    # Columns on the host, of the kept rows, that replace some of the array's or follow its last.
    made: Mapping[int, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, width = self.array.shape
        width = max(width, max(self.made, default=0) + 1)
        return n_rows if self.kept is None else len(self.kept), width

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64) if self.made else float_type(self.array.memory.dtype)

    def select(self, rows: np.ndarray) -> "DeviceTable":
        made = {feature: column[rows] for feature, column in self.made.items()}
        return replace(self, kept=rows if self.kept is None else self.kept[rows], made=made)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        gpu = self.array.ready_gpu()
        return gpu.download(self.page(gpu, rows)).reshape(-1, self.shape[1])

    def whole_column(self, position: int) -> np.ndarray:
        """On the host, with the rows that are not kept. Long integers are not rounded."""
        array, gpu, stored = self.array, self.array.ready_gpu(), self.array.memory.dtype
        origin = array.origin + position * array.strides[1]
        own = replace(array, origin=origin, shape=(array.shape[0], 1))
        page = gpu.empty(array.shape[0], stored if stored.itemsize == 8 else float_type(stored))
        if page.size:
            gather(gpu, own, (None, 0, page.size), 0.0, page, 1)
        return gpu.download(page)

    def page(self, gpu: runtime.Gpu, rows: slice | np.ndarray) -> DeviceArray:
        """Some rows as a contiguous page of `dtype`: the array's own memory where possible."""
        array, width = self.array, self.shape[1]
        stored = rows if self.kept is None else self.kept[rows]
        if isinstance(stored, slice):
            first, stop, _ = stored.indices(array.shape[0])
            count, listed = stop - first, None
            as_needed = (array.strides, array.memory.dtype) == ((width, 1), self.dtype)
            if as_needed and self.blank == 0 and not self.made:
                return array.memory.part(first * width, count * width)
        else:
            first, count, listed = 0, len(stored), gpu.upload(stored.astype(np.int64))
        page = gpu.empty(count * width, self.dtype)
        gather(gpu, array, (listed, first, count), self.blank, page, width)
        for feature, column in self.made.items():
            values = ForeignArray(array.ordinal, gpu.upload(column[rows]), 0, (count, 1), (1, 1))
            gather(gpu, values, (None, 0, count), self.blank, page[feature:], width)
        return page


def gather(
    gpu: runtime.Gpu,
    array: ForeignArray,
    rows: tuple[DeviceArray | None, int, int],
    blank: float,
    page: DeviceArray,
    page_width: int,
) -> None:
    """`rows` is a list of them or None, the first of them without a list, and their number."""
    kernel = gpu.kernel(programs.gather(array.memory.dtype, page.dtype), "gather_rows")
    source, width = (array.memory, array.origin, *array.strides), array.shape[1]
    kernel(gpu.each(kernel, rows[2] * width), *source, *rows, width, blank, page, page_width)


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
