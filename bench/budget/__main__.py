"""Print the CUDA path's budgets, and fail where one is passed: `make gpu-budget`."""

import argparse
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from bench.budget import compiled, dry, host_tables, pages, vector_leaves
from bench.budget.rounds import DEPTH, Work, count_round, waste
from bench.budget.sheet import Sheet
from bench.cases import GPU_SHAPES
from bench.tables import Shape
from gbdt_gpu.backends.cuda import compiler, histogram, programs
from tests.emulator import stand_in

# What the emulator runs in place of each shape.
SMALL = {
    "tall": replace(GPU_SHAPES["tall"], rows=100_000),
    "wide": replace(GPU_SHAPES["wide"], rows=16_000, features=512),
    "classes": replace(GPU_SHAPES["classes"], rows=30_000),
}
# The last release, whose host time and device memory are to be beaten.
RELEASE = "1c0ed3b"
# Instructions and shared atomics for each value in a histogram.
NARROW_LOOP_LIMITS, FULL_LOOP_LIMITS = (5, 2), (9, 4)
WASTE_LIMIT = 2.0
# Kernels that may touch more: their own limits, and why.
EXCEPTIONS = {
    "build_and_search": (
        2.5,
        "with few columns, a row's bins and gradients each fill part of a sector",
    ),
    "update_scores": (9, "a row's path reads one bin from each of up to eight tiles"),
    "divide_nodes": (2.5, "deep in a tree, each row's one-byte bin has a sector to itself"),
    "choose_splits": (4, "it reads two fields of each 80-byte candidate; the bytes are few"),
}
ROW_KERNELS = "build_and_search", "divide_nodes", "compute_gradients", "update_scores"


@dataclass(frozen=True)
class Counted:
    counts: Counter[Any]
    work: Work

    @property
    def waste(self) -> dict[str, float]:
        return waste(self.counts, self.work)


def _inner_loop(sheet: Sheet) -> None:
    rows = []
    for width in (32, 16):
        shapes = dict.fromkeys(shape[:3] for shape in histogram.shapes(width, 227 << 10))
        variants = [
            ("build_and_search", programs.search(width, False, False), (width // 16, 512, 1))
        ]
        for panels, threads, blocks in shapes:
            program = programs.histogram(width, panels, threads, blocks)
            variants.append(("build_histograms", program, (panels, threads, blocks)))
        for kernel, program, shape in variants:
            narrow, full, has_cas = compiled.histogram_loops(program, kernel)
            figures = map(sheet.most, (*narrow, *full), NARROW_LOOP_LIMITS + FULL_LOOP_LIMITS)
            rows.append([kernel, width, *shape, *figures, sheet.most(has_cas, 0)])
    heads = ["Kernel", "Tile", "Panels", "Threads", "Blocks"]
    for name, (instructions, atomics) in {
        "Narrow": NARROW_LOOP_LIMITS,
        "Full": FULL_LOOP_LIMITS,
    }.items():
        heads += [f"{name}: instructions (limit {instructions})", f"Atomics ({atomics})"]
    sheet.table(
        "The histogram's inner loop on sm_90, for each value", [*heads, "CAS loops (0)"], rows
    )


def _kernel_counts(sheet: Sheet, counted: dict[str, Counted]) -> None:
    constant = count_round(Shape(3000, 28), constant=True)[0]
    conflicts = "build_and_search", "bank conflicts"

    def row(title: str, key: Any) -> list[Any]:
        return [title, 0, *(sheet.most(round_.counts[key], 0) for round_ in counted.values())]

    passes = (f"{round_.work.gradient_passes:.2g}" for round_ in counted.values())
    rows = [
        row("Bank conflicts in the histogram", conflicts),
        ["The same on constant columns", 0, sheet.most(constant[conflicts], 0), "", ""],
        row("Allocations", "allocate"),
        ["Times that a gradient is computed", "", *passes],
    ]
    sheet.table("The second round, at depth 8", ["Count", "Limit", *counted], rows)


def _sectors(sheet: Sheet, counted: dict[str, Counted]) -> None:
    rows = []
    for kernel in counted["classes"].waste:
        limit, reason = EXCEPTIONS.get(kernel, (WASTE_LIMIT, ""))
        wastes = [round_.waste.get(kernel) for round_ in counted.values()]
        rows.append(
            [kernel, limit, *(sheet.most(round(w, 2), limit) if w else "" for w in wastes), reason]
        )
    heads = "Kernel", "Limit", *counted, "Why it may pass 2"
    sheet.table("Bytes of global memory's sectors touched, for each byte needed", heads, rows)


def _occupancy(sheet: Sheet, work: Work) -> None:
    rows: dict[str, list[str]] = {}
    for architecture, limits in compiled.ARCHITECTURES.items():
        device = dry.DryDevice(shared_bytes=limits.shared_bytes - limits.reserved_bytes)
        dry.blocks_with_work(work, 0, device)
        dynamic = {kernel: size for (_, kernel), size in device.loaded.items()}
        used = {program.name: program for program, _ in device.loaded}
        first = histogram.shapes(16, 0)[0]
        used["histogram.cu"] = programs.histogram(16, first.panels, first.threads, first.blocks)
        for program in ({p.name: p for p in reversed(compiled.every_program())} | used).values():
            log = compiler.compile_program(program, architecture)[1]
            for kernel, (registers, static) in compiled.resources(log).items():
                shared = static + dynamic.get(kernel, compiled.usual_dynamic_bytes(program))
                share = compiled.occupancy(
                    limits, program.signatures()[kernel].threads, registers, shared
                )
                rows.setdefault(kernel, []).append(
                    f"{share:.0%} ({registers}, {shared / 1024:.0f})"
                )
    heads = "Kernel", *(f"sm_{number}" for number in compiled.ARCHITECTURES)
    title = "Occupancy (registers, KB of shared memory)"
    sheet.table(title, heads, ([kernel, *shares] for kernel, shares in sorted(rows.items())))


def _blocks(sheet: Sheet, full: dict[str, Work]) -> None:
    depths = {"root": 0, "last": DEPTH - 1}
    blocks = {
        f"{name}, {title}": dry.blocks_with_work(work, depth)
        for name, work in full.items()
        for title, depth in depths.items()
    }
    rows = [
        [
            kernel,
            *(sheet.marked(n[kernel], n[kernel] >= dry.MULTIPROCESSORS) for n in blocks.values()),
        ]
        for kernel in ROW_KERNELS
    ]
    # It follows the batch's nodes, of which there are few near the root.
    rows.append(["choose_splits (no limit)", *(str(n["choose_splits"]) for n in blocks.values())])
    sheet.table(
        f"Blocks with work at full size (at least {dry.MULTIPROCESSORS})", ["Kernel", *blocks], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", default=RELEASE, help="the commit to compare with")
    commit = parser.parse_args().beside
    if reason := stand_in.why_unavailable():
        raise SystemExit(reason)
    print("# The CUDA path's budgets\n\nFrom NVRTC, CuPy and the CPU emulator, without a GPU.")
    print("Emulated:", "; ".join(f"{name} is {shape}" for name, shape in SMALL.items()) + ".")
    sheet, counted, full = Sheet(), {}, {}
    # The timed figures come first: only they need an idle machine.
    host_tables.set_up(sheet)
    host_tables.beside(sheet, commit)
    host_tables.calls(sheet)
    _inner_loop(sheet)
    for name, shape in SMALL.items():
        counts, work = count_round(shape)
        counted[name] = Counted(counts, work)
        wider = GPU_SHAPES[name].features / shape.features
        full[name] = work.at_size(GPU_SHAPES[name].rows, wider)
    _kernel_counts(sheet, counted)
    _sectors(sheet, counted)
    vector_leaves.table(sheet)
    pages.table(sheet)
    _occupancy(sheet, full["tall"])
    _blocks(sheet, full)
    if sheet.faults:
        raise SystemExit(f"\n{sheet.faults} figures are beyond their limits")


if __name__ == "__main__":
    main()
