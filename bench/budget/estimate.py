"""An estimate of a round's time on an H100, from counts. No GPU has confirmed it."""

from typing import NamedTuple

from bench.budget.dry import MULTIPROCESSORS
from bench.budget.rounds import FLUSH, Work

# NVIDIA's figures for the SXM card: memory bandwidth, and a clock below its boost.
BYTES_PER_SECOND = 3.35e12
_LANE_CYCLES = MULTIPROCESSORS * 32 * 1.75e9
_SCHEDULERS = 4
# Assumed.
_CYCLES_PER_ATOMIC = 2
_CALL_SECONDS, _SYNC_SECONDS = 5e-6, 10e-6


class Costs(NamedTuple):
    # Bytes touched for each byte needed, by kernel.
    waste: dict[str, float]
    histogram_instructions: float
    scan_instructions: int
    device_calls: int
    syncs: int
    host_seconds: float


def terms(work: Work, costs: Costs, tile_width: int) -> dict[str, float]:
    """Seconds for each part. A kernel takes its slowest of memory, instructions and atomics."""
    needed = work.needed_bytes()
    seconds = {name: needed[name] * waste / BYTES_PER_SECOND for name, waste in costs.waste.items()}
    added = work.rows * work.built * -(-work.columns // tile_width) * tile_width
    cycles = max(costs.histogram_instructions / _SCHEDULERS, 4 * _CYCLES_PER_ATOMIC)
    scanned = (work.outputs + 2 * work.pairs) * work.cells * costs.scan_instructions / _SCHEDULERS
    histograms = max(seconds.pop("build_histograms"), added * cycles / _LANE_CYCLES)
    # A flush reads each sector that it changes, and a large table's nodes fill all their cells.
    histograms += 2 * max(seconds.pop(FLUSH), needed[FLUSH] / BYTES_PER_SECOND)
    search = max(seconds.pop("scan_features"), scanned / _LANE_CYCLES) + seconds.pop("pick_splits")
    return {
        "Histograms": histograms
        + seconds.pop("clear_histograms")
        + seconds.pop("restore_bundles", 0),
        "Search": search,
        "Partition": seconds.pop("partition_rows"),
        "Gradients and scores": sum(seconds.values()),
        "Calls and syncs": costs.device_calls * _CALL_SECONDS + costs.syncs * _SYNC_SECONDS,
        "Host Python": costs.host_seconds,
    }
