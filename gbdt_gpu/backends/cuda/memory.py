"""What the rest of the backend knows of a device and of arrays on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Properties:
    name: str
    architecture: int  # 75 for compute capability 7.5
    multiprocessors: int
    shared_bytes: int  # the most that one block may ask for
    # The same for all cards of one model, with the same driver and libraries.
    identity: str
    # Tells it apart from the machine's other cards.
    address: str = ""


@dataclass(eq=False, slots=True)  # not frozen, which would slow every launch
class DeviceArray:
    """A flat, contiguous run of device memory. `owner` keeps it allocated."""

    address: int
    size: int
    dtype: np.dtype
    owner: Any

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def part(self, start: int, size: int) -> "DeviceArray":
        if not 0 <= start <= start + size <= self.size:
            raise IndexError(f"{size} elements from {start} do not fit in {self.size}")
        address = self.address + int(start) * self.dtype.itemsize
        return DeviceArray(address, int(size), self.dtype, self.owner)

    def __getitem__(self, span: slice) -> "DeviceArray":
        if not isinstance(span, slice) or span.step is not None:
            raise TypeError("the host cannot index device memory; only slices without a step work")
        start, stop, _ = span.indices(self.size)
        return self.part(start, stop - start)

    def view(self, dtype: Any) -> "DeviceArray":
        dtype = np.dtype(dtype)
        return DeviceArray(self.address, self.nbytes // dtype.itemsize, dtype, self.owner)
