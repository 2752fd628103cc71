"""Checked launches.

CuPy checks no kernel argument, and turns an empty grid into one block. So every launch is checked
here against the signature in the kernel's source, which also lets arguments be passed by name.
"""

import numbers
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.errors import GpuError
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.programs import Parameter, Program

Grid = tuple[int, int]
# Values for kernels' parameters, by the parameters' names.
Arguments = dict[str, Any]
MAX_GRID = (2**31 - 1, 65_535)


@cache
def _scalar_maker(dtype: np.dtype) -> Any:
    """Looking a NumPy scalar up is quicker than making one."""
    return lru_cache(1024)(dtype.type)


class Launch:
    """A kernel with checked arguments. It keeps their memory allocated."""

    def __init__(self, kernel: "Kernel", grid: Grid, arguments: list[Any], start: Any) -> None:
        self.kernel, self._grid, self._arguments, self._start = kernel, grid, arguments, start

    def __call__(self, grid: Grid | None = None) -> None:
        grid = grid or self._grid
        if not (0 < grid[0] <= MAX_GRID[0] and 0 < grid[1] <= MAX_GRID[1]):
            raise ValueError(f"{self.kernel.name} cannot be launched on a grid of {grid}")
        try:
            self._start((int(grid[0]), int(grid[1])))
        except RuntimeError as error:
            raise GpuError(f"the GPU failed to launch {self.kernel.name}", error) from error
        self.kernel.has_run = True


class Kernel:
    def __init__(self, device: Any, program: Program, name: str, shared_bytes: int) -> None:
        if shared_bytes > device.properties.shared_bytes:
            raise ValueError(f"{name} asks for {shared_bytes} bytes of shared memory: too many")
        signature = program.signatures()[name]
        self.name, self.has_run = name, False
        self.threads = signature.threads
        self._parameters = signature.parameters
        self._names = [parameter.name for parameter in signature.parameters]
        self._pointers: list[tuple[int, np.dtype]] = []
        self._scalars: list[tuple[int, Any]] = []
        for index, (_, dtype, is_pointer) in enumerate(signature.parameters):
            if is_pointer:
                self._pointers.append((index, dtype))
            else:
                self._scalars.append((index, dtype.kind in "iu" and _scalar_maker(dtype)))
        self._device = device
        self._shared_bytes = shared_bytes
        self._function = device.load(program, name, shared_bytes)

    def _checked(self, parameter: Parameter, value: Any) -> DeviceArray | np.generic | None:
        if parameter.is_pointer:
            if value is None or (isinstance(value, DeviceArray) and value.dtype == parameter.dtype):
                return value
        elif isinstance(value, numbers.Integral if parameter.dtype.kind in "iu" else float):
            # From a Python number, NumPy raises an OverflowError rather than wrap around.
            return parameter.dtype.type(value.item() if isinstance(value, np.generic) else value)
        wanted = f"{'a device array of ' * parameter.is_pointer}{parameter.dtype}"
        actual = f"{type(value).__name__} {getattr(value, 'dtype', '')}"
        raise TypeError(f"{self.name}: {parameter.name} must be {wanted}, got {actual}")

    def __call__(self, grid: Grid, /, *arguments: Any, **named: Any) -> None:
        self._bind(grid, arguments, named)()

    def bind(self, grid: Grid, /, *arguments: Any, **named: Any) -> Launch:
        """Check the arguments once, for a launch that can be repeated in every round.

        The names are those of the kernel's parameters in kernels/. Any that it does not have are
        ignored, so that a group such as `Histograms.arguments` can be passed whole.
        """
        return self._bind(grid, arguments, named)

    def _bind(self, grid: Grid, arguments: tuple[Any, ...], named: Arguments) -> Launch:
        if len(arguments) > len(self._names):
            raise TypeError(f"{self.name} takes {len(self._names)} arguments, got {len(arguments)}")
        try:
            checked = [*arguments, *map(named.__getitem__, self._names[len(arguments) :])]
        except KeyError as name:
            raise TypeError(f"{self.name} is missing its argument {name}") from None
        # The two usual cases skip `_checked`, for speed.
        for index, dtype in self._pointers:
            if type(value := checked[index]) is not DeviceArray or value.dtype is not dtype:
                checked[index] = self._checked(self._parameters[index], value)
        for index, integer in self._scalars:
            value = checked[index]
            if integer and type(value) is int:
                checked[index] = integer(value)
            else:
                checked[index] = self._checked(self._parameters[index], value)
        start = self._device.bind(self._function, self.threads, self._shared_bytes, checked)
        return Launch(self, grid, checked, start)
