"""Real CuPy over a stand-in for CUDA, with our kernels on the emulator. It is never a GPU run.

The C++ files here make a library whose soname is `libcuda.so.1`, so it answers CuPy's calls to the
driver. Its calls to the runtime are redirected to ours, in memory only.
NVRTC compiles real cubins, whose paths lead to the emulator's builds of the same programs.

It shows that the host code uses CuPy rightly, and what that costs the host. It cannot show a
kernel's speed, the driver's own time, an overrun within one block of CuPy's pool, or CuPy's own
kernels. `activate` changes the process for good, so tests go through `process.py`.
"""

import ctypes
import mmap
import platform
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from gbdt_gpu.backends.cuda import compiler
from tests.emulator import build

HERE = Path(__file__).parent
MEMORY_BYTES = 2 << 30
_WORK_WITHOUT_A_DRIVER = ("cudaGetErrorName", "cudaGetErrorString")
_JUMP_TO_NEXT_WORD = b"\xff\x25\0\0\0\0"  # x86-64: jmp *0(%rip)

# By the path of their cubin.
programs = {}
_set_up_seconds = []


class Mode(IntEnum):
    RUN = 0
    # Keep every download.
    RECORD = 1
    # Serve those again, and do none of the device's work, so that only the host's is left.
    REPLAY = 2


class _Counts(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_long)
        for name in (
            *("launches", "syncs", "uploads", "bytes_up", "downloads", "bytes_down", "fills"),
            *("allocations", "set_device_calls", "used_bytes", "peak_bytes"),
            "emulated_nanoseconds",
        )
    )


class _Kernel(ctypes.Structure):
    _fields_ = (
        ("entry", ctypes.c_void_p),
        ("max_threads", ctypes.c_int),
        ("parameters", ctypes.c_char * 128),
        ("element_bytes", ctypes.c_ubyte * 64),
    )


_Resolver = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.POINTER(_Kernel))


class _Setup(ctypes.Structure):
    _fields_ = (
        ("resolve", _Resolver),
        ("launch", ctypes.c_void_p),
        ("multiprocessors", ctypes.c_long),
        ("memory_bytes", ctypes.c_long),
    )


def _installed_file(package, name):
    try:
        return next((f.locate() for f in metadata.files(package) if f.name == name), None)
    except metadata.PackageNotFoundError:
        return None


def _cuda_header():
    return _installed_file("nvidia-cuda-runtime", "cuda_runtime_api.h")


def why_unavailable():
    """None if it can run here."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the stand-in for CUDA needs Linux on x86-64"
    if not (shutil.which("g++") and shutil.which("nm")):
        return "the stand-in for CUDA needs g++ and nm"
    if not (_installed_file("cupy-cuda13x", "METADATA") and _cuda_header()):
        return "the stand-in for CUDA needs the cuda13 extra"
    return None


def _address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


@contextmanager
def _timed():
    start = time.perf_counter()
    yield
    _set_up_seconds.append(time.perf_counter() - start)


@_Resolver
@_timed()
def _resolve(cubin_path, name, out):
    """From a kernel in a cubin to the emulator's build of the same source."""
    program, name, kernel = programs[cubin_path.decode()], name.decode(), out.contents
    signature, library = program.signatures()[name], build.compiled(program)
    describe = library[f"describe_{name}"]
    describe.restype = ctypes.c_char_p
    kernel.parameters, kernel.max_threads = describe(), signature.threads
    for index, parameter in enumerate(signature.parameters):
        kernel.element_bytes[index] = min(parameter.dtype.itemsize, 8)
    kernel.entry = _address(library[f"run_{name}"])


@cache
def _library():
    """Once it is loaded, its soname answers every later `dlopen("libcuda.so.1")`."""
    header, sources = _cuda_header(), sorted(HERE.glob("*.cpp"))
    flags = ["-std=c++20", "-O2", "-Wall", "-fPIC", "-shared", "-Wl,-Bsymbolic"]
    # The emulator has a cuda.h too, and so is searched for quoted names only.
    includes = ["-isystem", HERE, "-isystem", header.parent, "-iquote", build.HERE]

    def make(folder):
        link = ["-Wl,-soname,libcuda.so.1", "-o", folder / "out.so"]
        build.run_compiler(["g++", *flags, *includes, *sources, *link])

    key = "".join(path.read_text() for path in (*sources, HERE / "cards.h", header))
    return ctypes.CDLL(str(build.built(key, make)))


def _overwrite_code(address, code):
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    page = address - address % mmap.PAGESIZE
    length = address + len(code) - page
    if protect(page, length, mmap.PROT_READ | mmap.PROT_WRITE):
        raise OSError("CuPy's code cannot be made writable")
    ctypes.memmove(address, code, len(code))
    if protect(page, length, mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError("CuPy's code cannot be made executable again")


def _replacement(library, name):
    """The address of our function for one of the runtime's; None for any other name."""
    if re.match("cuda[A-Z]", name) and name not in _WORK_WITHOUT_A_DRIVER:
        return _address(getattr(library, name, library.stand_in_unsupported))
    return None


def _redirect_linked_runtime(library):
    """Before 14.3, CuPy has the runtime linked in."""
    package = Path(find_spec("cupy_backends").origin).parent
    path = next(package.glob("cuda/api/runtime.*.so"))
    symbols = subprocess.check_output(["nm", path], text=True)
    offsets = {name: int(at, 16) for at, name in re.findall(r"(?m)^(\w+) [tT] (\w+)$", symbols)}
    base = _address(ctypes.CDLL(str(path)).PyInit_runtime) - offsets["PyInit_runtime"]
    for name, offset in offsets.items():
        if ours := _replacement(library, name):
            _overwrite_code(base + offset, _JUMP_TO_NEXT_WORD + ours.to_bytes(8, "little"))


def _redirect_imported_runtime(library):
    """From 14.3 on, it imports pointers to the runtime's functions from cuda-bindings."""
    from cuda.bindings import cyruntime

    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for name, capsule in cyruntime.__pyx_capi__.items():
        if ours := _replacement(library, name):
            set_pointer(capsule, ours)


def setup():
    """Its `memory_bytes` may be changed at any time."""
    return _Setup.in_dll(_library(), "stand_in_setup")


@_timed()
def activate(multiprocessors=3):
    """From now on this process has two cards with an H100's shared memory."""
    if "cupy" in sys.modules:
        raise RuntimeError("activate the stand-in before CuPy is imported")
    cards = setup()
    cards.resolve, cards.launch = _resolve, _address(build.runtime().launch)
    cards.multiprocessors, cards.memory_bytes = multiprocessors, MEMORY_BYTES
    _redirect_linked_runtime(_library())
    _redirect_imported_runtime(_library())
    cubin_path = compiler.cubin_path

    def noting_the_program(program, architecture):
        path = cubin_path(program, architecture)
        programs[str(path)] = program
        return path

    compiler.cubin_path = noting_the_program


def _counts():
    return _Counts.in_dll(_library(), "stand_in_counts")


def counts():
    """Since the process began."""
    return Counter({name: getattr(_counts(), name) for name, _ in _Counts._fields_})


def own_seconds():
    """Those spent on emulating, and on building for it: time that a real card would not take."""
    return sum(_set_up_seconds) + _counts().emulated_nanoseconds / 1e9


def restart_peak():
    _counts().peak_bytes = _counts().used_bytes


@contextmanager
def mode(wanted):
    _library().stand_in_set_mode(wanted)
    try:
        yield
    finally:
        _library().stand_in_set_mode(Mode.RUN)
