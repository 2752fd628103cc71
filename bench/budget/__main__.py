"""Print the CUDA path's budgets, and fail where one is passed: `make gpu-budget`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from bench.budget import compiled, dry, estimate
from bench.budget.rounds import DEPTH, Rounds, Work, count_leafwise, count_round, waste
from bench.cases import GPU_SHAPES
from bench.tables import Shape
from gbdt_gpu.backends.cuda import compiler, histogram, programs

# What the emulator runs in place of each shape.
SMALL = {
    "tall": replace(GPU_SHAPES["tall"], rows=100_000),
    "wide": replace(GPU_SHAPES["wide"], rows=16_000, features=512),
    "classes": replace(GPU_SHAPES["classes"], rows=30_000),
}
LEAFWISE = Shape(30_000, 16)
# The least time for a round that bandwidth and atomics allow, and the aim, in ms. Both estimated.
FLOORS = {"tall": ("1 to 3", 4), "wide": ("2 to 4", 8), "classes": ("about 1", 2)}
WASTE_LIMIT = 2.0
# Kernels that may touch more: their own limits, and why.
EXCEPTIONS = {
    "build_histograms": (
        2.5,
        "with few columns, a row's bins and gradients each fill part of a sector",
    ),
    "update_scores": (9, "a row's path reads one bin from each of up to eight tiles"),
    "partition_rows": (2.5, "deep in a tree, each row's one-byte bin has a sector to itself"),
    "measure_gradients": (3, "each class reads the labels and norms again, which L2 should hold"),
    "restore_bundles": (
        3,
        "it reads a bundle's few cells twice, for their total and for each feature",
    ),
    "pick_splits": (4, "it reads two fields of each 80-byte candidate; the bytes are few"),
}
ROW_KERNELS = (
    "build_histograms",
    "partition_rows",
    "measure_gradients",
    "quantise_gradients",
    "update_scores",
)


@dataclass(frozen=True)
class Counted:
    counts: Counter[Any]
    work: Work
    host_seconds: float

    @property
    def waste(self) -> dict[str, float]:
        return waste(self.counts, self.work)


class Sheet:
    """Markdown tables, in which a figure beyond its limit is marked and remembered."""

    def __init__(self) -> None:
        self.faults = 0

    def table(self, title: str, heads: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
        heads = list(heads)
        print(f"\n## {title}\n\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
        for row in rows:
            print(f"| {' | '.join(map(str, row))} |", flush=True)

    def cell(self, value: float, within: bool) -> str:
        self.faults += not within
        return f"{value:.4g}" if within else f"**{value:.4g} FAILS**"

    def most(self, value: float, limit: float) -> str:
        return self.cell(value, value <= limit)


def _inner_loop(sheet: Sheet) -> float:
    rows, found = [], []
    for width in (32, 16):
        for shape in dict.fromkeys(each[:3] for each in histogram.shapes(width, 227 << 10)):
            per_cell, has_cas = compiled.histogram_loop(programs.histogram(width, *shape))
            rows.append([width, *shape, sheet.most(per_cell, 12), sheet.most(has_cas, 0)])
            found.append(per_cell)
    heads = "Tile", "Panels", "Threads", "Blocks", "Instructions a cell (limit 12)", "CAS loops (0)"
    sheet.table("The histogram's inner loop on sm_90", heads, rows)
    return found[0]


def _calls(sheet: Sheet, counted: dict[str, Counted]) -> None:
    constant = count_round(Rounds(Shape(3000, 28), constant=True))[0]
    conflicts = "build_histograms", "bank conflicts"

    def row(title: str, limit: float, figure: Any) -> list[Any]:
        return [title, limit, *(sheet.most(figure(each), limit) for each in counted.values())]

    rows = [
        row("Bank conflicts in the histogram", 0, lambda each: each.counts[conflicts]),
        ["The same on constant columns", 0, sheet.most(constant[conflicts], 0), "", ""],
        row(
            "Syncs: the roots, and one for each level", DEPTH + 1, lambda each: each.counts["sync"]
        ),
        row("Launches, for all classes together", 50, lambda each: each.counts["launch"]),
        [
            "Uploads and fills",
            "",
            *(c.counts["upload"] + c.counts["fill"] for c in counted.values()),
        ],
        row("Allocations", 0, lambda each: each.counts["allocate"]),
        row(
            "Host Python for a tree, ms",
            1,
            lambda c: round(c.host_seconds * 1e3 / c.work.outputs, 2),
        ),
    ]
    sheet.table("The second round, at depth 8", ["Count", "Limit", *counted], rows)


def _leafwise(sheet: Sheet) -> None:
    rows = []
    # A batch in which some child may have too few rows is searched again, with counts.
    for least_rows, most_syncs in ((1, 1), (20, 2)):
        counts = count_leafwise(LEAFWISE, least_rows)
        rounds, batches = counts["round"], counts["batch"]
        syncs = round((counts["sync"] - rounds) / batches, 2)
        own = sheet.most(round(batches / rounds, 1), 25), sheet.most(syncs, most_syncs), most_syncs
        rows.append(
            [least_rows, *own, counts["launch"] // rounds, sheet.most(counts["allocate"], 0)]
        )
    heads = "Batches (limit 25)", "Syncs for a batch", "Their limit", "Launches", "Allocations (0)"
    sheet.table(f"A round of 255 leaves on {LEAFWISE}", ["`min_child_samples`", *heads], rows)


def _sectors(sheet: Sheet, counted: dict[str, Counted]) -> None:
    rows = []
    for kernel in counted["classes"].waste:
        limit, reason = EXCEPTIONS.get(kernel, (WASTE_LIMIT, ""))
        wastes = [each.waste.get(kernel) for each in counted.values()]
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
        for program in ({p.name: p for p in reversed(compiled.every_program())} | used).values():
            log = compiler.compile_program(program, architecture)[1]
            for kernel, (registers, static) in compiled.resources(log).items():
                shared = static + dynamic.get(kernel, (64 << 10) * ("wide" in kernel))
                share = compiled.occupancy(
                    limits, program.signatures()[kernel].threads, registers, shared
                )
                rows.setdefault(kernel, []).append(
                    f"{share:.0%} ({registers}, {shared / 1024:.0f})"
                )
    heads = "Kernel", *(f"sm_{each}" for each in compiled.ARCHITECTURES)
    title = "Occupancy (registers, KB of shared memory)"
    sheet.table(title, heads, ([kernel, *cells] for kernel, cells in sorted(rows.items())))


def _blocks(sheet: Sheet, full: dict[str, Work]) -> None:
    levels = {"root": 0, "last": DEPTH - 1}
    found = {
        f"{name}, {title}": dry.blocks_with_work(work, level)
        for name, work in full.items()
        for title, level in levels.items()
    }
    rows = [
        [kernel, *(sheet.cell(n[kernel], n[kernel] >= dry.MULTIPROCESSORS) for n in found.values())]
        for kernel in ROW_KERNELS
    ]
    # These follow the batch's cells, of which a root has too few to fill a GPU.
    for kernel in ("clear_histograms", "restore_bundles", "scan_features", "pick_splits"):
        rows.append([f"{kernel} (no limit)", *(str(n.get(kernel, "")) for n in found.values())])
    sheet.table(
        f"Blocks with work at full size (at least {dry.MULTIPROCESSORS})", ["Kernel", *found], rows
    )


def _estimate(
    sheet: Sheet, counted: dict[str, Counted], full: dict[str, Work], per_cell: float
) -> None:
    scan, parts = compiled.scan_loop(programs.split()), {}
    for name, each in counted.items():
        calls = sum(each.counts[kind] for kind in ("launch", "upload", "fill"))
        costs = estimate.Costs(
            each.waste, per_cell, scan, calls, each.counts["sync"], each.host_seconds
        )
        parts[name] = estimate.terms(full[name], costs, 32 if full[name].columns > 16 else 16)
    rows = [[term, *(f"{own[term] * 1e3:.2f}" for own in parts.values())] for term in parts["tall"]]
    rows.append(["Sum", *(f"{sum(own.values()) * 1e3:.1f}" for own in parts.values())])
    rows.append(["Floor; aim", *("{}; {}".format(*FLOORS[name]) for name in parts)])
    heads = "Part", *(str(GPU_SHAPES[name]) for name in parts)
    sheet.table("ESTIMATE, not measured: ms for a round on an H100", heads, rows)


def main() -> None:
    print(
        "# The CUDA path's budgets\n\nFrom NVRTC and the CPU emulator. Nothing here ran on a GPU."
    )
    print("Emulated:", "; ".join(f"{name} is {shape}" for name, shape in SMALL.items()) + ".")
    sheet, counted, full = Sheet(), {}, {}
    per_cell = _inner_loop(sheet)
    for name, shape in SMALL.items():
        counts, work, downloads = count_round(rounds := Rounds(shape))
        counted[name] = Counted(counts, work, dry.host_seconds(rounds, downloads))
        full[name] = work.at_size(GPU_SHAPES[name].rows, GPU_SHAPES[name].features / shape.features)
    _calls(sheet, counted)
    _leafwise(sheet)
    _sectors(sheet, counted)
    _occupancy(sheet, full["tall"])
    _blocks(sheet, full)
    _estimate(sheet, counted, full, per_cell)
    if sheet.faults:
        raise SystemExit(f"\n{sheet.faults} figures are beyond their limits")


if __name__ == "__main__":
    main()
