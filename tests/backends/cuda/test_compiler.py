"""What NVRTC makes of the kernels, for every architecture. None of this needs a GPU."""

import re
import subprocess
from dataclasses import replace
from importlib import metadata

import pytest

from bench.budget.compiled import every_program, resources
from gbdt_gpu.backends.cuda import compiler, programs
from gbdt_gpu.backends.cuda.binning import PANEL_BYTES
from tests import tables
from tests.conftest import Place
from tests.emulator import device as emulator

pytest.importorskip("cuda.bindings.nvrtc")

# The most shared memory for one block, in KB, from the CUDA C++ Programming Guide.
SHARED_KB = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}
REGISTERS_PER_BLOCK = 65_536


def launches_on(architecture):
    """The threads and dynamic shared bytes that the real launch code asks of such a card."""
    seen = {}

    class Card(emulator.EmulatedDevice):
        def __init__(self, ordinal):
            super().__init__(ordinal)
            shared_bytes = SHARED_KB[architecture] << 10
            self.properties = replace(self.properties, shared_bytes=shared_bytes)

        def load(self, program, kernel, shared_bytes):
            function = super().load(program, kernel, shared_bytes)
            seen[program, kernel] = function.threads, shared_bytes
            return function

    with emulator.emulated_gpus(Card):
        for n_features, max_bin in ((3, 256), (20, 256), (1, 4096)):
            X = tables.features(400, n_features)
            Place("cuda:0").train(X, tables.labels(X), n_estimators=1, max_bin=max_bin)
    return seen


def test_every_file_and_kernel_is_covered():
    assert {p.name for p in every_program()} == {p.name for p in programs.KERNELS.glob("*.cu")}
    for program in every_program():
        assert len(program.signatures()) == program.source.count("__global__")


@pytest.mark.parametrize("architecture", SHARED_KB)
def test_kernels_compile_without_spills_and_launches_fit(architecture):
    launches = launches_on(architecture)
    widest = max(shared_bytes for _, shared_bytes in launches.values())
    assert widest == PANEL_BYTES * (2 if SHARED_KB[architecture] >= 128 else 1)
    # Every variant for the oldest and the newest; elsewhere, the last of each file.
    last_variants = {program.name: program for program in every_program()}.values()
    for program in every_program() if architecture in (75, 120) else last_variants:
        _, log = compiler.compile_program(program, architecture)
        assert "warning" not in log.lower()
        assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", log)) == {"0"}, log
        used = resources(log)
        assert used.keys() == program.signatures().keys()
        for kernel, (registers, static_bytes) in used.items():
            declared = program.signatures()[kernel].threads, 0
            threads, dynamic_bytes = launches.get((program, kernel), declared)
            assert threads <= 1024
            assert -(-registers // 8) * 8 * threads <= REGISTERS_PER_BLOCK
            assert static_bytes <= 48 << 10
            assert static_bytes + dynamic_bytes <= SHARED_KB[architecture] << 10


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_histogram_atomics_are_native(architecture, tmp_path):
    try:
        files = metadata.files("nvidia-cuda-nvdisasm")
    except metadata.PackageNotFoundError:
        pytest.skip("nvdisasm is not installed")
    tool = next(file for file in files if file.name == "nvdisasm").locate()
    (tmp_path / "cubin").write_bytes(
        compiler.compile_program(programs.histogram(16, 1, 1024, 1), architecture)[0]
    )
    assembly = subprocess.check_output([tool, "-c", tmp_path / "cubin"], text=True)
    assert set(re.findall(r"\bATOM\S*", assembly)) == {"ATOMS.ADD"}


def test_a_struct_that_drifts_from_its_numpy_twin_does_not_compile():
    program = programs.with_gains("split")
    right, wrong = "i32 node, left, column;", "i32 left, node, column;"
    headers = tuple((name, text.replace(right, wrong)) for name, text in program.headers)
    drifted = replace(program, headers=headers)
    with pytest.raises(RuntimeError, match="Route::node"):
        compiler.compile_program(drifted, 90)


def test_the_cache_follows_headers_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("GBDT_GPU_CACHE", str(tmp_path))
    program = programs.plain("fill")
    path = compiler.cubin_path(program, 90)
    cubin, written = path.read_bytes(), path.stat().st_ino
    assert compiler.cubin_path(program, 90).stat().st_ino == written
    assert compiler.cubin_path(program, 80) != path
    assert compiler.cubin_path(programs.program("fill", "// changed"), 90) != path
    path.write_bytes(cubin[:100])
    assert compiler.cubin_path(program, 90).read_bytes() == cubin
    monkeypatch.setenv("GBDT_GPU_CACHE", str(path))  # a file, so no folder can be made
    assert compiler.cubin_path(program, 90).read_bytes() == cubin


def test_a_precompiled_kernel_is_used_unless_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("GBDT_GPU_CACHE", str(tmp_path / "image"))
    path = compiler.cubin_path(programs.plain("fill"), 90)
    monkeypatch.setenv("GBDT_GPU_CACHE", str(tmp_path / "user"))
    monkeypatch.setenv("GBDT_GPU_PRECOMPILED", str(tmp_path / "image"))
    assert compiler.cubin_path(programs.plain("fill"), 90) == path
    path.write_bytes(b"cut")
    assert compiler.cubin_path(programs.plain("fill"), 90).is_relative_to(tmp_path / "user")
