"""Compile the emulator, and programs for it, with g++."""

import ctypes
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from gbdt_gpu.files import digest

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build" / "emulator"

_COMMON = ["g++", "-std=c++20", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", f"-I{HERE}"]
_HOOKS = [
    "-O1",
    "-fsanitize=thread,bounds,shift,integer-divide-by-zero,signed-integer-overflow",
    "--param=tsan-instrument-func-entry-exit=0",
    "-fno-ipa-sra",  # would move a kernel's loads into its unchecked caller
    "-fno-gnu-unique",
    "-Werror=return-type",
]

COUNTERS = {
    name: f"count_{name.replace(' ', '_')}"
    for name in (
        "shared atomics",
        "bank conflicts",
        "sectors read",
        "sectors changed",
        "busy blocks",
    )
}

_DYNAMIC = re.compile(r"extern __shared__ (?:__align__\((\d+)\) )?(\w+) (\w+)\[\];")
_STATIC = re.compile(r"__shared__ (\w+) (\w+)((?:\[[^\]]+\])*);")


def _place_shared_memory(source):
    """The one rewrite, made in memory: shared variables become references into checked regions."""
    source = _DYNAMIC.sub(
        lambda m: (
            f"{m[2]}* {m[3]} = ({m[2]}*)emulator::dynamic_shared({m[1] or f'alignof({m[2]})'});"
        ),
        source,
    )
    return _STATIC.sub(
        r"auto& \2 = *(\1(*)\3)emulator::static_shared(__COUNTER__, sizeof(\1\3), alignof(\1));",
        source,
    )


def run_compiler(command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"g++ failed:\n{done.stderr}")


@cache
def _emulator_digest():
    return digest(p.read_text() for p in sorted(HERE.iterdir()) if p.suffix in (".h", ".cpp"))


def built(key, make):
    """The library with that key, made in a private folder first, since tests run in parallel."""
    library = BUILD / f"{digest([key, _emulator_digest(), *_COMMON, *_HOOKS])}.so"
    if not library.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            make(Path(folder))
            (Path(folder) / "out.so").replace(library)
    return library


@cache
def _runtime_path():
    sources = HERE / "scheduler.cpp", HERE / "checker.cpp"
    flags = ["-O2", "-shared", "-flto", "-fno-semantic-interposition", "-Wl,-Bsymbolic"]
    return built(
        "runtime",
        lambda folder: run_compiler([*_COMMON, *flags, *sources, "-o", folder / "out.so"]),
    )


@cache
def runtime():
    library = ctypes.CDLL(str(_runtime_path()))
    library.launch.restype = ctypes.c_char_p
    for function in COUNTERS.values():
        getattr(library, function).restype = ctypes.c_ulonglong
    return library


@cache
def compiled(program):
    """A library with `run_KERNEL` and `describe_KERNEL` for each of the program's kernels."""
    exports = "".join(f"EXPORT_KERNEL({name})\n" for name in program.signatures())
    files = {name: _place_shared_memory(text) for name, text in program.headers}
    files[program.name] = f"{_place_shared_memory(program.source)}\n{exports}"

    def make(folder):
        for name, text in files.items():
            (folder / name).write_text(text)
        source = ["-include", "cuda.h", "-xc++", folder / program.name]
        run_compiler([*_COMMON, *_HOOKS, *source, "-c", "-o", folder / "out.o"])
        # Linked apart, so that g++ does not add its own sanitizer libraries.
        link = [
            "-shared",
            "-Wl,-Bsymbolic",
            "-Wl,--no-undefined",
            folder / "out.o",
            _runtime_path(),
        ]
        run_compiler(["g++", *link, "-o", folder / "out.so"])

    return ctypes.CDLL(str(built(repr(files), make)))
