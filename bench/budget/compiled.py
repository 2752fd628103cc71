"""Figures from the compiler's output: instructions in a loop, and occupancy."""

import re
import subprocess
import tempfile
from importlib import metadata
from itertools import product, starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import compiler, histogram, partition, programs
from gbdt_gpu.backends.cuda.binning import PANEL_BYTES
from gbdt_gpu.backends.cuda.programs import Program
from gbdt_gpu.backends.cuda.records import SCALARS
from gbdt_gpu.backends.records import BIN_COUNT, WIDE_BIN
from gbdt_gpu.backends.tables import float_type
from gbdt_gpu.formulas import ranking, survival
from gbdt_gpu.formulas.impurity import CRITERIA
from gbdt_gpu.objectives import OBJECTIVES

_INSTRUCTION = re.compile(r"^\s*/\*[0-9a-f]+\*/\s+(?:@!?\w+\s+)?(.*?)\s*;")


class Limits(NamedTuple):
    """Of one multiprocessor, from the CUDA C++ Programming Guide."""

    warps: int
    blocks: int
    shared_bytes: int
    reserved_bytes: int  # of that, for each block


ARCHITECTURES = {
    75: Limits(32, 16, 64 << 10, 0),
    86: Limits(48, 16, 100 << 10, 1 << 10),
    90: Limits(64, 32, 228 << 10, 1 << 10),
}


def every_program() -> list[Program]:
    floats = np.dtype(np.float32), np.dtype(np.float64)
    bins_and_flag = list(product(BIN_COUNT, (False, True)))
    return [
        programs.plain("fill"),
        programs.with_gains("split"),
        programs.plain("defaults"),
        programs.plain("sparse_histogram"),
        *(programs.plain("packing", bin_type=bin_type) for bin_type in BIN_COUNT),
        *(programs.plain("pages", bin_type=bin_type) for bin_type in BIN_COUNT),
        programs.with_gains("categories"),
        programs.plain("features"),
        *starmap(programs.round_ends, bins_and_flag),
        *(programs.with_gains("symmetric", bin_type=bin_type) for bin_type in BIN_COUNT),
        *starmap(programs.choose, bins_and_flag),
        *starmap(programs.search, product((16, 32), (False, True), (False, True))),
        programs.plain("sampling"),
        programs.plain("wide_histogram", bin_type=WIDE_BIN),
        *starmap(programs.scores, bins_and_flag),
        *(
            programs.partition(stem, bin_type, has_sparse, shape)
            for stem in ("partition", "divide")
            for bin_type, has_sparse in bins_and_flag
            for shape in partition.SHAPES
        ),
        *{
            programs.histogram(width, shape.panels, shape.threads, shape.blocks)
            for width in (16, 32)
            for shape in histogram.shapes(width, 227 << 10)
        },
        *(
            programs.for_values("binning", value, bin_type=bin_type)
            for value in floats
            for bin_type in BIN_COUNT
        ),
        *starmap(programs.for_values, product(("edges", "predict", "shapley"), floats)),
        *{programs.gradients(objective.loss) for objective in OBJECTIVES},
        *map(programs.plain, ("indexing", "sums", "sorting", "quantiles", "by_leaf", "classes")),
        *map(programs.impurity, CRITERIA.values()),
        # The longest formulas stand for all.
        programs.apply(survival.normal_derivatives),
        programs.pairs(ranking.lambda_derivatives),
        *(programs.gather(dtype, float_type(dtype)) for dtype in SCALARS.values()),
    ]


def loops(program: Program, kernel: str, architecture: int = 90) -> list[list[str]]:
    """The instructions from each label to a branch back to it, shortest first."""
    files = metadata.files("nvidia-cuda-nvdisasm") or []
    tool = next(file for file in files if file.name == "nvdisasm").locate()
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "cubin"
        cubin.write_bytes(compiler.compile_program(program, architecture)[0])
        text = subprocess.check_output([str(tool), "-c", str(cubin)], text=True)
    listing = text.partition(f"\n.text.{kernel}:")[2].partition("\n.text.")[0]
    instructions: list[str] = []
    labels, bodies = {}, []
    for line in listing.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(instructions)
        elif match := _INSTRUCTION.match(line):
            instructions.append(match[1])
            if (target := re.match(r"BRA.*`\((\.L\w+)\)", match[1])) and target[1] in labels:
                bodies.append(instructions[labels[target[1]] :])
    return sorted(bodies, key=len)


class HistogramLoop(NamedTuple):
    """What an inner loop takes for each binned value."""

    instructions: float
    atomics: float


def histogram_loops(program: Program, kernel: str) -> tuple[HistogramLoop, HistogramLoop, bool]:
    """The inner loops for narrow and for full gradients, and whether any loop has a CAS."""
    all_loops = loops(program, kernel)
    # By its atomics for a value, the shortest loop. The compiler may repeat one.
    inner: dict[float, HistogramLoop] = {}
    for loop in all_loops:
        atomics = sum(line.startswith("ATOMS") for line in loop)
        # One byte permutation makes each value's address.
        if atomics and (n_values := sum(line.startswith("PRMT") for line in loop)):
            counts = HistogramLoop(len(loop) / n_values, atomics / n_values)
            inner.setdefault(counts.atomics, counts)
    narrow, full = sorted(list(inner.values())[:2])
    return narrow, full, any(".CAS" in line for loop in all_loops for line in loop)


def usual_dynamic_bytes(program: Program) -> int:
    """Of the kernels that a default fit does not launch, the histogram builders have a panel."""
    return PANEL_BYTES * (program.name in ("histogram.cu", "wide_histogram.cu"))


def resources(log: str) -> dict[str, tuple[int, int]]:
    """Each kernel's registers and static shared bytes, from the compiler's log."""
    by_kernel = {}
    for entry in log.split("Compiling entry function")[1:]:
        shared = re.search(r"(\d+) bytes smem", entry)
        registers = re.findall(r"Used (\d+) reg", entry)
        by_kernel[entry.split("'")[1]] = int(registers[0]), int(shared[1]) if shared else 0
    return by_kernel


def occupancy(limits: Limits, threads: int, registers: int, shared_bytes: int) -> float:
    """The share of a multiprocessor's warps that can be resident."""
    warps = threads // 32
    # Each quarter of a multiprocessor has 16,384 registers, given out 256 at a time to a warp.
    by_registers = 4 * (16_384 // (-(-registers // 8) * 256)) // warps
    by_shared = limits.shared_bytes // max(1, -(-shared_bytes // 256) * 256 + limits.reserved_bytes)
    return min(limits.blocks, limits.warps // warps, by_registers, by_shared) * warps / limits.warps
