"""The counts of `make gpu-budget` that must not regress, and the means of counting them."""

from dataclasses import replace

import numpy as np
import pytest

import gbdt_gpu as gg
from bench.budget import compiled, dry, host, pages, vector_leaves
from bench.budget.__main__ import EXCEPTIONS, ROW_KERNELS, WASTE_LIMIT
from bench.budget.host_tables import MOST_SET_UP_DOWNLOAD
from bench.budget.rounds import DEPTH, Work, count_round, waste
from bench.budget.sheet import Sheet
from bench.cases import GPU_SHAPES
from bench.tables import Shape, generate
from gbdt_gpu.backends.cuda import histogram, programs
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.runtime import Gpu
from tests.backends.workspaces import sibling_pairs, with_gradients
from tests.emulator.device import EmulatedDevice
from tests.emulator.stand_in.process import require_stand_in, through_cupy


@pytest.mark.emulated
@pytest.mark.parametrize("shape", [Shape(20_000, 28), Shape(3000, 24, 3, 14)], ids=str)
def test_a_round_of_depth_8_keeps_within_its_counts(shape):
    counts, work = count_round(shape)
    assert counts["build_and_search"] == DEPTH
    assert counts["allocate"] == counts["build_and_search", "bank conflicts"] == 0
    for kernel, ratio in waste(counts, work).items():
        assert 0 < ratio <= EXCEPTIONS.get(kernel, [WASTE_LIMIT])[0], kernel


@pytest.mark.emulated
@pytest.mark.parametrize("name", ["The same, subsample 0.2", "2 ranks, GOSS"])
def test_a_round_in_pages_or_among_ranks_keeps_within_its_counts(name, monkeypatch, capsys):
    monkeypatch.setattr(pages, "CASES", {name: pages.CASES[name]})
    monkeypatch.setattr(pages, "ROWS", 1000)
    monkeypatch.setattr(pages, "COLUMNS", 3)
    pages.table(sheet := Sheet())
    assert sheet.faults == 0
    assert f"| {name} |" in capsys.readouterr().out


@pytest.mark.emulated
def test_a_round_of_vector_leaves_keeps_within_its_counts():
    limits = vector_leaves.LIMITS | {vector_leaves.ROUND: vector_leaves.ROUND_LIMITS}
    for name, found in vector_leaves.figures(n_rows=2000, n_classes=30).items():
        assert all(0 < figure <= most for figure, most in zip(found, limits[name], strict=True)), (
            name
        )


@through_cupy
@pytest.mark.parametrize("name", host.ROUND_CASES)
def test_a_round_through_cupy_keeps_within_its_calls(name):
    """On fewer rows and columns than the budget's. Only leaf-wise counts depend on the data."""
    case = host.ROUND_CASES[name]
    shape = replace(case.shape, rows=600, classes=min(3, case.shape.classes))
    if "max_leaves" in case.params:
        shape = Shape(12_000, 3)
    case = case._replace(shape=shape, params=case.params | {"n_estimators": 2})
    counts, model = host.count_round(case)
    assert 0 < counts["syncs"] <= case.syncs
    assert 3 * DEPTH <= counts["launches"] <= (case.launches or np.inf)
    assert counts["set_device_calls"] <= host.MOST_SET_DEVICE_CALLS
    on_numpy = host.params_of(case) | {"device": "numpy"}
    X, y = generate(shape)[:2]
    assert model.fingerprint() == gg.train(on_numpy, gg.Dataset(X, y)).fingerprint()


@through_cupy
def test_what_a_set_up_downloads_is_little_and_the_same_for_any_rows():
    short, long = (host.set_up(n_rows, 50, on_device=True)[0] for n_rows in (1000, 400_000))
    assert 0 < short["bytes_down"] == long["bytes_down"] < MOST_SET_UP_DOWNLOAD * 50 / 2000


@pytest.mark.cupy
def test_first_use_compiles_only_what_a_default_fit_needs():
    require_stand_in()
    first_use = host.in_new_process("first_use")
    assert first_use["programs"] <= 10
    assert not first_use["imports_numba"]


@pytest.mark.parametrize("width", [16, 32])
def test_the_inner_loop_keeps_within_its_instructions_and_atomics(width):
    pytest.importorskip("cuda.bindings.nvrtc")
    kernels = {programs.search(width, False, False): "build_and_search"}
    for shape in histogram.shapes(width, 227 << 10):
        program = programs.histogram(width, shape.panels, shape.threads, shape.blocks)
        kernels[program] = "build_histograms"
    for program, kernel in kernels.items():
        narrow, full, has_cas = compiled.histogram_loops(program, kernel)
        assert (narrow.atomics, full.atomics) == (2, 4)
        assert 2 < narrow.instructions <= 5
        assert 4 < full.instructions <= 9
        assert not has_cas


@pytest.mark.parametrize("level", [0, DEPTH - 1])
@pytest.mark.parametrize("shape", GPU_SHAPES.values(), ids=str)
def test_full_sizes_fill_an_h100(shape, level):
    columns, outputs = shape.features - max(0, shape.indicators - 1), shape.classes % 2 * 6 + 1
    work = Work(shape.rows, outputs, columns, shape.features, 256 * columns, 0, 0, 0, 0, 0)
    blocks = dry.blocks_with_work(work, level)
    assert min(blocks[kernel] for kernel in ROW_KERNELS) >= 132


@pytest.mark.emulated
@pytest.mark.parametrize("n_rows", [5, 1500, 9000])
def test_busy_blocks_and_sectors_are_counted_rightly(n_rows):
    device = EmulatedDevice(1)
    X = np.arange(n_rows)[:, None] % 2
    space, _ = with_gradients(CudaBackend(Gpu(0, device)), X, np.ones(n_rows))
    space.build_histograms(sibling_pairs({"node": 0, "slot": 0}))
    blocks = device.properties.multiprocessors
    expected = dry.busy_blocks(np.array([n_rows]), dry.FLUSH_COST, blocks)
    assert device.counts["build_histograms", "busy blocks"] == expected
    assert device.counts["clear_histograms", "sectors changed"] == 2  # three bins of 16 bytes


def test_occupancy_by_registers_shared_memory_and_warps():
    h100 = compiled.ARCHITECTURES[90]
    assert compiled.occupancy(h100, 256, 32, 0) == 1
    assert compiled.occupancy(h100, 256, 64, 0) == 0.5
    assert compiled.occupancy(h100, 256, 32, 100 << 10) == 0.25
    assert compiled.occupancy(compiled.ARCHITECTURES[86], 1024, 32, 0) == 2 / 3


def test_a_figure_past_its_limit_is_a_fault():
    sheet = Sheet()
    assert (sheet.most(50, 50), sheet.faults) == ("50", 0)
    assert (sheet.most(51, 50), sheet.faults) == ("**51 FAILS**", 1)
