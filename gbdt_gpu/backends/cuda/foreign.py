"""Users' arrays that are already on a GPU, read in place through the CUDA Array Interface."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda import programs, runtime
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.records import C_NAMES
from gbdt_gpu.backends.tables import float_type

_PATCH = 32  # the side of what a block transposes
_DLPACK_CUDA_DEVICES = (2, 13)  # ordinary and managed memory


def picked(rows: slice | np.ndarray, n_rows: int) -> range | np.ndarray:
    """The numbers of the rows that `rows` picks out of `n_rows`."""
    return range(n_rows)[rows] if isinstance(rows, slice) else rows


@dataclass(frozen=True)
class ForeignArray:
    """Element [i, j] is `memory[origin + i * strides[0] + j * strides[1]]`."""

    ordinal: int
    memory: DeviceArray
    origin: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def is_by_column(self) -> bool:
        return abs(self.strides[0]) < abs(self.strides[1])

    def columns(self, columns: slice) -> "ForeignArray":
        run = range(self.shape[1])[columns]
        origin = self.origin + run.start * self.strides[1]
        return replace(self, origin=origin, shape=(self.shape[0], len(run)))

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
        # Most versions of pyarrow raise if an array of text is asked where it is.
        is_on_host = isinstance(array, np.ndarray) or getattr(array, "is_cpu", False)
        if is_on_host or not locate or locate()[0] not in _DLPACK_CUDA_DEVICES:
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
    device_type = runtime.device_class()
    if 0 in shape:
        no_memory = DeviceArray(0, 0, dtype, array)
        return ForeignArray(device_type.current(), no_memory, 0, shape, strides)
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    origin = -sum(reach for reach in reaches if reach < 0)
    first_address, size = address - origin * dtype.itemsize, 1 + sum(map(abs, reaches))
    memory = DeviceArray(first_address, size, dtype, array)
    if (ordinal := device_type.holding(address)) < 0:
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
        page = gpu.empty(array.shape[0], stored if stored.itemsize == 8 else float_type(stored))
        gather(gpu, array.columns(slice(position, position + 1)), slice(None), 0.0, page, (1, 1))
        return gpu.download(page)

    @property
    def is_by_column(self) -> bool:
        return self.array.is_by_column

    def copy_into(self, out: np.ndarray, rows: slice | np.ndarray, columns: slice) -> None:
        out[...] = self.read(rows)[:, columns]

    def page(self, gpu: runtime.Gpu, rows: slice | np.ndarray) -> DeviceArray:
        """Some rows as a contiguous page of `dtype`: the array's own memory where possible."""
        array, (n_rows, width) = self.array, self.shape
        count = len(picked(rows, n_rows))
        has_page_layout = (array.strides, array.memory.dtype) == ((width, 1), self.dtype)
        is_unchanged = self.kept is None and self.blank == 0 and not self.made
        if isinstance(rows, slice) and has_page_layout and is_unchanged:
            return array.memory.part(rows.indices(n_rows)[0] * width, count * width)
        page = gpu.empty(count * width, self.dtype)
        self.gather_into(gpu, rows, slice(None), page, by_column=False)
        return page

    def gather_into(
        self,
        gpu: runtime.Gpu,
        rows: slice | np.ndarray,
        columns: slice,
        out: DeviceArray,
        by_column: bool,
    ) -> None:
        """Fill the start of `out`, row after row or column after column."""
        wanted, array = range(self.shape[1])[columns], self.array.columns(columns)
        count = len(picked(rows, self.shape[0]))
        strides = (1, count) if by_column else (len(wanted), 1)
        gather(gpu, array, rows if self.kept is None else self.kept[rows], self.blank, out, strides)
        for feature in self.made.keys() & wanted:
            column = gpu.upload(self.made[feature][rows])
            source = ForeignArray(array.ordinal, column, 0, (count, 1), (1, 1))
            target = out[(feature - wanted.start) * strides[1] :]
            gather(gpu, source, slice(None), self.blank, target, strides)


def gather(
    gpu: runtime.Gpu,
    array: ForeignArray,
    rows: slice | np.ndarray,
    blank: float,
    out: DeviceArray,
    out_strides: tuple[int, int],
) -> None:
    """Copy some rows to `out`, in its type, with `blank` for zeros."""
    numbers, n_columns = picked(rows, array.shape[0]), array.shape[1]
    if not (n_values := len(numbers) * n_columns):
        return
    transposes = array.is_by_column != (out_strides[0] < out_strides[1])
    by_patches = transposes and min(len(numbers), n_columns) >= _PATCH // 4
    program = programs.gather(array.memory.dtype, out.dtype)
    kernel = gpu.kernel(program, "transpose_rows" if by_patches else "gather_rows")
    kernel(
        gpu.grid(-(-n_values // _PATCH**2)) if by_patches else gpu.grid_over(kernel, n_values),
        source=array.memory,
        origin=array.origin,
        row_stride=array.strides[0],
        column_stride=array.strides[1],
        rows=None if isinstance(numbers, range) else gpu.upload(numbers.astype(np.int64)),
        first_row=numbers.start if isinstance(numbers, range) else 0,
        n_rows=len(numbers),
        n_columns=n_columns,
        blank=float(blank),
        out=out,
        out_row_stride=out_strides[0],
        out_column_stride=out_strides[1],
    )
