"""In a build: `precompile.py cpu|cuda CACHE OUT [ARCHITECTURE]...` fills $GBDT_GPU_PRECOMPILED.

CACHE lasts from one build to the next, and only saves time.
"""

import os
import platform
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import joblib

# x86-64-v3, which is Haswell, Zen and later. The features are spelled out because the cache
# compares them with those of the CPU at hand.
_V3 = "avx avx2 bmi bmi2 cmov cx8 cx16 f16c fma fxsr lzcnt mmx movbe popcnt sahf"
_V3 += " sse sse2 sse3 sse4.1 sse4.2 ssse3 xsave"
CPU, FEATURES = ("x86-64-v3", _V3.split()) if platform.machine() == "x86_64" else ("generic", [])


def compile_for_cpus(cache: Path, out: Path) -> None:
    import jobs

    import gbdt_gpu
    from gbdt_gpu.files import digest, source_digest

    # Code of other sources or versions must not pile up in the image.
    package = Path(gbdt_gpu.__file__).parent
    sources = source_digest(*(package / name for name in ("backends", "formulas", "growth")))
    folder = cache / "cpu" / digest([sources, sys.version, metadata.version("numba"), *FEATURES])
    for stale in set(folder.parent.glob("*")) - {folder}:
        shutil.rmtree(stale)
    os.environ["NUMBA_CACHE_DIR"] = str(folder)
    os.environ["NUMBA_CPU_NAME"] = CPU
    os.environ["NUMBA_CPU_FEATURES"] = ",".join(f"+{feature}" for feature in FEATURES)
    assert "numba" not in sys.modules, "Numba has already read its settings"
    jobs.run_jobs("cpu")
    _publish(list(folder.rglob("*.nbc")), out / "cpu")


def programs_in_use() -> set[Any]:
    """Each kernel's variants, and one for each formula that the jobs and the self-test apply."""
    import jobs

    from bench.budget.compiled import every_program
    from gbdt_gpu.backends.cuda import programs
    from gbdt_gpu.backends.reference.backend import ReferenceBackend
    from gbdt_gpu.backends.reference.vectors import ReferenceVectors
    from gbdt_gpu.training.selftest.choosing import of_every_kernel

    def watch(name: str) -> Any:
        method = getattr(ReferenceVectors, name)
        return mock.patch.object(ReferenceVectors, name, autospec=True, side_effect=method)

    with watch("apply") as applied, watch("pair_sums") as paired:
        jobs.run_jobs("numpy")
        for check in of_every_kernel():
            check.work(ReferenceBackend(), check.variant)
    return {
        *every_program(),
        *(programs.apply(call.args[1]) for call in applied.call_args_list),
        *(programs.pairs(call.args[1]) for call in paired.call_args_list),
    }


def compile_for_gpus(cache: Path, out: Path, architectures: list[int]) -> None:
    from gbdt_gpu.backends.cuda import compiler

    if unknown := set(architectures) - set(compiler.architectures()):
        sys.exit(f"ARCHITECTURES has {sorted(unknown)}, but NVRTC knows {compiler.architectures()}")
    os.environ["GBDT_GPU_CACHE"] = str(cache)
    programs, targets = zip(*product(programs_in_use(), architectures), strict=True)
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        _publish(list(pool.map(compiler.cubin_path, programs, targets)), out / "kernels")


def _publish(paths: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True)
    for path in paths:
        shutil.copyfile(path, folder / path.name)
    print(f"{len(paths)} files in {folder}")


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))  # for bench/; the installed package comes first
    kind, cache, out, *architectures = sys.argv[1:]
    if kind == "cpu":
        compile_for_cpus(Path(cache), Path(out))
    else:
        compile_for_gpus(Path(cache), Path(out), list(map(int, architectures)))
