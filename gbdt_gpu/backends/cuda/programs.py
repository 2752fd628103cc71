"""The text that gets compiled: a file from kernels/, its headers, and one generated header."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda.records import C_NAMES, SCALARS, structs
from gbdt_gpu.backends.records import NARROW_BIN, WIDE_BIN
from gbdt_gpu.backends.vectors import MAX_ARGUMENTS, Formula
from gbdt_gpu.formulas.elementary import exp
from gbdt_gpu.formulas.gain import (
    bounded_split_score,
    bounded_weight,
    log_link_step,
    split_score,
    unsplit_score,
)
from gbdt_gpu.formulas.impurity import Criterion
from gbdt_gpu.formulas.losses import Loss
from gbdt_gpu.formulas.tracing import cuda_function, outline

_PACKAGE = Path(__file__).parents[2]
# Inside the package in a wheel, and beside it in a checkout.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

_KERNEL = re.compile(
    r'extern "C" __global__ void __launch_bounds__\((\w+)[^)]*\)\s+(\w+)\(([^)]*)\)'
)
_PARAMETER = re.compile(r"\s*(?:const )?(\w+)(\*?)(?: __restrict__)?\s+(\w+)\s*")
_CONSTANT = re.compile(r"^constexpr int (\w+) = (\d+);$", re.MULTILINE)
_TYPEDEF = re.compile(r"^typedef (.+) (\w+);$", re.MULTILINE)


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype
    is_pointer: bool


@dataclass(frozen=True)
class Signature:
    """A kernel is always launched with as many threads as its `__launch_bounds__` name."""

    threads: int
    parameters: tuple[Parameter, ...]


@dataclass(frozen=True)
class Program:
    name: str
    source: str
    headers: tuple[tuple[str, str], ...]
    bin_type: np.dtype = NARROW_BIN
    # What sets it apart from the other variants of its file, so that the self-test can run it.
    traits: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def definitions(self) -> str:
        return self.headers[-1][1]

    @cached_property
    def _hash(self) -> int:
        return hash((self.name, self.headers[-1]))

    def __hash__(self) -> int:
        """Every launch looks its program up, so this leaves out the headers that all share."""
        return self._hash

    def signatures(self) -> dict[str, Signature]:
        generated = self.definitions
        aliases, constants = _TYPEDEF.findall(generated), dict(_CONSTANT.findall(generated))
        dtypes = {**SCALARS, **structs(self.bin_type), "bin_t": self.bin_type}
        dtypes |= {alias: SCALARS[name] for name, alias in aliases}
        signatures = {}
        for threads, kernel, declared in _KERNEL.findall(self.source):
            parameters = []
            for text in declared.split(","):
                match = _PARAMETER.fullmatch(text)
                assert match, f"cannot read the parameter {text!r} of {kernel}"
                parameters.append(Parameter(match[3], dtypes[match[1]], bool(match[2])))
            signatures[kernel] = Signature(int(constants.get(threads, threads)), tuple(parameters))
        return signatures


@cache
def _layout_checks(bin_type: np.dtype) -> str:
    """Assertions that each struct's size, and its fields' order and sizes, are as in NumPy."""
    lines = []
    for name, dtype in structs(bin_type).items():
        fields = dtype.names or ()
        lines.append(f'static_assert(sizeof({name}) == {dtype.itemsize}, "{name}");')
        for index, member in enumerate(fields):
            # NVRTC has no offsetof, so the order shows by which field an initialiser reaches.
            marked = ", ".join(["{}"] * index + ["{1}"])
            inner = "".join(f".{first}" for first in (dtype[member].names or ())[:1])
            reached = f"{name}{{{marked}}}.{member}{inner}{'[0]' * dtype[member].ndim} == 1"
            sized = f"sizeof({name}::{member}) == {dtype[member].itemsize}"
            lines.append(f'static_assert({reached} && {sized}, "{name}::{member}");')
    return "\n".join(lines)


@cache
def _shared_headers() -> tuple[tuple[str, str], ...]:
    return tuple((path.name, path.read_text("utf-8")) for path in sorted(KERNELS.glob("*.cuh")))


def program(stem: str, definitions: str = "", **traits: Any) -> Program:
    bin_type = traits.get("bin_type", NARROW_BIN)
    opening = "#pragma once\n" + "#define WIDE_BINS\n" * (bin_type == WIDE_BIN)
    generated = f'{opening}#include "records.cuh"\n{_layout_checks(bin_type)}\n{definitions}\n'
    headers = *_shared_headers(), ("generated.cuh", generated)
    source = (KERNELS / f"{stem}.cu").read_text("utf-8")
    return Program(f"{stem}.cu", source, headers, bin_type, traits)


def _typedefs(**dtypes: np.dtype) -> str:
    return "\n".join(f"typedef {C_NAMES[dtype]} {alias};" for alias, dtype in dtypes.items())


def _constants(**values: int) -> str:
    return "".join(f"constexpr int {name} = {int(value)};\n" for name, value in values.items())


@cache
def plain(stem: str, **traits: Any) -> Program:
    """The program of a file that needs no generated definitions."""
    return program(stem, **traits)


@cache
def for_values(stem: str, value: np.dtype, **traits: Any) -> Program:
    """The program of a file that reads a table's raw values, which have the type `value`."""
    return program(stem, _typedefs(value_t=value), value=value, **traits)


@cache
def with_gains(stem: str, **traits: Any) -> Program:
    """The program of a file that needs only the formulas of a split's gain."""
    return program(stem, _gain_formulas(), **traits)


@cache
def apply(formula: Formula) -> Program:
    names, arity = "abcdef"[:MAX_ARGUMENTS], outline(formula)
    call = f"formula({', '.join(names[: arity.n_arguments])})"
    head = f"double2 applied({', '.join(f'double {name}' for name in names)})"
    body = f"return {call};" if arity.n_results > 1 else f"return {{{call}, 0.0}};"
    wrapper = f"__device__ __forceinline__ {head} {{ {body} }}"
    return program("apply", cuda_function("formula", formula) + wrapper, formula=formula)


@cache
def pairs(formula: Formula) -> Program:
    return program("pairs", cuda_function("pair_derivatives", formula), formula=formula)


@cache
def gather(source: np.dtype, value: np.dtype) -> Program:
    return program("gather", _typedefs(source_t=source, value_t=value), source=source, value=value)


@cache
def gradients(loss: Loss) -> Program:
    formulas: dict[str, Any] = {
        "derivatives": loss.derivatives,
        "response": loss.response,
        "portable_exp": exp,
    }
    functions = "".join(cuda_function(name, formula) for name, formula in formulas.items())
    definitions = f"constexpr bool SOFTMAX = {int(loss.softmax)};\n{functions}"
    return program("gradients", definitions, loss=loss)


@cache
def histogram(tile_width: int, panels: int, threads: int, blocks: int) -> Program:
    constants = _constants(TILE_WIDTH=tile_width, PANELS=panels, THREADS=threads, BLOCKS=blocks)
    return program("histogram", constants, tile_width=tile_width, shape=(panels, threads, blocks))


@cache
def _gain_formulas() -> str:
    formulas = split_score, bounded_split_score, unsplit_score, bounded_weight
    return "".join(cuda_function(formula.__name__, formula) for formula in formulas)


@cache
def search(tile_width: int, counted: bool, bundled: bool) -> Program:
    """The scan needs so many registers that a multiprocessor can hold just 512 threads."""
    constants = _constants(TILE_WIDTH=tile_width, PANELS=tile_width // 16, THREADS=512, BLOCKS=1)
    definitions = constants + _constants(COUNTED=counted, BUNDLED=bundled) + _gain_formulas()
    return program("search", definitions, tile_width=tile_width, counted=counted, bundled=bundled)


@cache
def round_ends(bin_type: np.dtype, log_link: bool = False) -> Program:
    formulas = _gain_formulas() + cuda_function("log_link_step", log_link_step)
    definitions = _constants(LOG_LINK=log_link) + formulas
    return program("round", definitions, bin_type=bin_type, log_link=log_link)


@cache
def choose(bin_type: np.dtype, categories: bool) -> Program:
    definitions = _constants(CATEGORIES=categories) + _gain_formulas()
    return program("choose", definitions, bin_type=bin_type, categories=categories)


@cache
def impurity(criterion: Criterion) -> Program:
    term = cuda_function("term", criterion.term)
    definitions = _constants(OF_CLASSES=criterion.of_classes) + term
    return program("impurity", definitions, criterion=criterion)


@cache
def partition(stem: str, bin_type: np.dtype, sparse: bool, shape: tuple[int, int]) -> Program:
    """partition.cu or divide.cu, the two files that include partition.cuh."""
    definitions = _constants(SPARSE=sparse, THREADS=shape[0], ROWS_PER_LANE=shape[1])
    definitions += _gain_formulas() if stem == "divide" else ""
    return program(stem, definitions, bin_type=bin_type, sparse=sparse, shape=shape)


@cache
def scores(bin_type: np.dtype, sparse: bool) -> Program:
    definitions = _constants(SPARSE=sparse) + cuda_function("portable_exp", exp)
    return program("scores", definitions, bin_type=bin_type, sparse=sparse)
