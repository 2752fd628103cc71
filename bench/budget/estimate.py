"""An estimate of a fit's time on an H100, from counts. No GPU has confirmed it."""

from typing import NamedTuple

from bench.budget.compiled import HistogramLoop
from bench.budget.rounds import MULTIPROCESSORS, STORES, Work
from gbdt_gpu.data.binning.sample import SAMPLE_ROWS

# NVIDIA's figures for the SXM card: memory bandwidth, and a clock below its boost.
BYTES_PER_SECOND = 3.35e12
_LANE_CYCLES = MULTIPROCESSORS * 32 * 1.75e9
_SCHEDULERS = 4
# Assumed.
_CYCLES_PER_ATOMIC = 2
_CALL_SECONDS, _SYNC_SECONDS = 5e-6, 10e-6
_UPLOAD_BYTES_PER_SECOND = 20e9
_SECONDS_TO_CUT_A_FEATURE = 10e-3  # by one block, which mostly waits for memory
_CYCLES_TO_BIN_A_VALUE = 40
_VALUE_BYTES = 4


class Costs(NamedTuple):
    # Bytes touched for each byte needed, by kernel.
    waste: dict[str, float]
    # On narrow gradients.
    histogram_loop: HistogramLoop
    scan_instructions: int
    device_calls: float
    syncs: float
    # Python and CuPy.
    host_seconds: float


def terms(work: Work, costs: Costs, tile_width: int) -> dict[str, float]:
    """A round's seconds. A kernel takes its slowest of memory, instructions and atomics."""
    needed = work.needed_bytes()
    seconds = {name: needed[name] * waste / BYTES_PER_SECOND for name, waste in costs.waste.items()}
    added = work.rows * work.built * -(-work.columns // tile_width) * tile_width
    instructions, atomics = costs.histogram_loop
    cycles = max(instructions / _SCHEDULERS, atomics * _CYCLES_PER_ATOMIC)
    scanned = (work.outputs + 2 * work.pairs) * work.bins * costs.scan_instructions / _SCHEDULERS
    # A large table's nodes fill all their bins, whatever a small one's do.
    stores = max(seconds.pop(STORES), needed[STORES] / BYTES_PER_SECOND)
    return {
        "Histograms": max(seconds.pop("build_and_search"), added * cycles / _LANE_CYCLES) + stores,
        "Search": scanned / _LANE_CYCLES + seconds.pop("choose_splits"),
        "Partition": seconds.pop("divide_nodes"),
        "Gradients and scores": sum(seconds.values()),
        "The driver's calls and syncs": costs.device_calls * _CALL_SECONDS
        + costs.syncs * _SYNC_SECONDS,
        "Python and CuPy": costs.host_seconds,
    }


def set_up_terms(work: Work, host_seconds: float) -> dict[str, float]:
    """The seconds from a float32 array on the host to the first round."""
    uploaded_rows = work.rows + min(work.rows, SAMPLE_ROWS)
    return {
        "Upload": uploaded_rows * work.features * _VALUE_BYTES / _UPLOAD_BYTES_PER_SECOND,
        "Bin edges": -(-work.features // MULTIPROCESSORS) * _SECONDS_TO_CUT_A_FEATURE,
        "Binning": work.rows * work.features * _CYCLES_TO_BIN_A_VALUE / _LANE_CYCLES,
        "Python and CuPy": host_seconds,
    }
