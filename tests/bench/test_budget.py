"""The counts of `make gpu-budget` that must not regress, and the means of counting them."""

import numpy as np
import pytest

from bench.budget import compiled, dry, estimate
from bench.budget.__main__ import EXCEPTIONS, ROW_KERNELS, WASTE_LIMIT, Sheet
from bench.budget.rounds import DEPTH, Recorder, Rounds, Work, count_leafwise, count_round, waste
from bench.cases import GPU_SHAPES
from bench.tables import Shape
from gbdt_gpu.backends.cuda import histogram, programs
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.runtime import Gpu
from tests.backends.workspaces import families, with_gradients

pytestmark = pytest.mark.emulated


@pytest.mark.parametrize("shape", [Shape(20_000, 28), Shape(3000, 24, 3, 14)], ids=str)
def test_a_round_of_depth_8_keeps_within_its_counts(shape):
    counts, work, downloads = count_round(rounds := Rounds(shape))
    assert counts["build_histograms"] == DEPTH
    assert counts["launch"] <= 50
    assert counts["sync"] <= DEPTH + 1
    assert counts["allocate"] == counts["build_histograms", "bank conflicts"] == 0
    for kernel, ratio in waste(counts, work).items():
        assert 0 < ratio <= EXCEPTIONS.get(kernel, [WASTE_LIMIT])[0], kernel
    assert rounds.run(dry.DryDevice(downloads), int)[2] == work  # so the replay is that round


@pytest.mark.parametrize(("least_rows", "most_syncs"), [(1, 1), (5, 2)])
def test_leafwise_rounds_sync_by_the_batch_and_allocate_nothing(least_rows, most_syncs):
    counts = count_leafwise(Shape(2000, 3), least_rows, rounds=3)
    assert counts["batch"] < counts["sync"] <= most_syncs * counts["batch"] + counts["round"]
    assert counts["allocate"] == 0


@pytest.mark.parametrize("width", [16, 32])
def test_the_inner_loop_has_at_most_12_instructions_a_cell(width):
    pytest.importorskip("cuda.bindings.nvrtc")
    for shape in histogram.shapes(width, 227 << 10):
        per_cell, has_cas = compiled.histogram_loop(programs.histogram(width, *shape[:3]))
        assert 4 < per_cell <= 12
        assert not has_cas


@pytest.mark.parametrize("level", [0, DEPTH - 1])
@pytest.mark.parametrize("shape", GPU_SHAPES.values(), ids=str)
def test_full_sizes_fill_an_h100(shape, level):
    columns, outputs = shape.features - max(0, shape.indicators - 1), shape.classes % 2 * 6 + 1
    work = Work(shape.rows, outputs, columns, shape.features, 256 * columns, 0, 0, 0, 0)
    blocks = dry.blocks_with_work(work, level)
    assert min(blocks[kernel] for kernel in ROW_KERNELS) >= 132


@pytest.mark.parametrize("n_rows", [5, 1500, 9000])
def test_busy_blocks_and_sectors_are_counted_rightly(n_rows):
    device = Recorder()
    X = np.arange(n_rows)[:, None] % 2
    space, _ = with_gradients(CudaBackend(Gpu(0, device)), X, np.ones(n_rows))
    space.build_histograms(families({"node": 0, "slot": 0}))
    blocks = device.properties.multiprocessors
    expected = dry.busy_blocks(np.array([n_rows]), dry.FLUSH_COST, blocks)
    assert device.counts["build_histograms", "busy blocks"] == expected
    assert device.counts["clear_histograms", "sectors changed"] == 2  # three cells of 16 bytes


def test_occupancy_by_registers_shared_memory_and_warps():
    h100 = compiled.ARCHITECTURES[90]
    assert compiled.occupancy(h100, 256, 32, 0) == 1
    assert compiled.occupancy(h100, 256, 64, 0) == 0.5
    assert compiled.occupancy(h100, 256, 32, 100 << 10) == 0.25
    assert compiled.occupancy(compiled.ARCHITECTURES[86], 1024, 32, 0) == 2 / 3


def test_the_estimate_follows_the_bytes():
    work = Work(10**6, 1, 32, 32, 8192, 0, 127, 4, 7)
    costs = estimate.Costs(dict.fromkeys(work.needed_bytes(), 2), 9, 100, 0, 0, 0.001)
    terms = estimate.terms(work, costs, 32)
    assert terms["Partition"] == pytest.approx(2 * 7e6 * 9 / estimate.BYTES_PER_SECOND)


def test_a_figure_past_its_limit_is_a_fault():
    sheet = Sheet()
    assert (sheet.most(50, 50), sheet.faults) == ("50", 0)
    assert (sheet.most(51, 50), sheet.faults) == ("**51 FAILS**", 1)
