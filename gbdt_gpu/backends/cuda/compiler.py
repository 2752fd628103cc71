"""Compile programs to cubins with NVRTC, which needs no GPU, and keep them on disk.

CuPy's own compiler is not used: it forces denormals to zero, and its cache ignores headers.
"""

import atexit
import hashlib
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from gbdt_gpu.backends.cuda.programs import Program
from gbdt_gpu.files import atomic_write, cache_directory, digest, precompiled, say_compiling

OPTIONS = (
    "--std=c++17",
    # Without this, NVRTC 12.9 and 13.0 take a lambda with an `auto` parameter for host code.
    "--device-as-default-execution-space",
    # Fused multiply-adds round once where NumPy and Numba round twice.
    "--fmad=false",
    "--ftz=false",
    "--prec-div=true",
    "--ptxas-options=-v",
)


def _call(function: str, *arguments: Any) -> Any:
    from cuda.bindings import nvrtc

    status, *results = getattr(nvrtc, function)(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"{function} failed with {status.name}")
    return results[0] if len(results) == 1 else results


def nvrtc_version() -> tuple[int, int]:
    major, minor = _call("nvrtcVersion")
    return major, minor


def architectures() -> list[int]:
    """The compute capabilities that this NVRTC compiles for, as 75 for 7.5."""
    return list(_call("nvrtcGetSupportedArchs"))


def _fetch(handle: Any, what: str) -> bytes:
    content = bytearray(_call(f"nvrtcGet{what}Size", handle))
    _call(f"nvrtcGet{what}", handle, content)
    return bytes(content)


def compile_program(program: Program, architecture: int) -> tuple[bytes, str]:
    """The cubin, and the compiler's log, which gives each kernel's registers and memory."""
    names = [name.encode() for name, _ in program.headers]
    texts = [text.encode() for _, text in program.headers]
    source, name = program.source.encode(), program.name.encode()
    handle = _call("nvrtcCreateProgram", source, name, len(names), texts, names)
    options = [option.encode() for option in (f"--gpu-architecture=sm_{architecture}", *OPTIONS)]
    try:
        _call("nvrtcCompileProgram", handle, len(options), options)
        return _fetch(handle, "CUBIN"), _fetch(handle, "ProgramLog").decode().rstrip("\0")
    except RuntimeError as error:
        log = _fetch(handle, "ProgramLog").decode().rstrip("\0")
        raise RuntimeError(f"cannot compile {program.name} for sm_{architecture}: {log}") from error
    finally:
        _call("nvrtcDestroyProgram", handle)


@cache
def _temporary_directory() -> Path:
    folder = tempfile.mkdtemp(prefix="gbdt_gpu-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _checksum(cubin: bytes) -> str:
    return hashlib.sha256(cubin).hexdigest()[:20]


def _store(folder: Path, key: str, cubin: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{key}.{_checksum(cubin)}.cubin"
    with atomic_write(path) as file:
        file.write(cubin)
    return path


def cubin_path(program: Program, architecture: int) -> Path:
    """A file that holds the compiled program. A damaged or unwritable cache only costs time."""
    key = digest([repr(program), repr((architecture, OPTIONS, nvrtc_version()))])
    folder = cache_directory() / "kernels"
    with suppress(OSError):
        for path in chain(precompiled(f"kernels/{key}.*.cubin"), folder.glob(f"{key}.*.cubin")):
            if path.name == f"{key}.{_checksum(path.read_bytes())}.cubin":
                return path
    say_compiling("GPU")
    cubin, _ = compile_program(program, architecture)
    try:
        return _store(folder, key, cubin)
    except OSError:
        return _store(_temporary_directory(), key, cubin)
