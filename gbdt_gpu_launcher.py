"""Start the `gbdt-gpu` command, and turn its death under a memory cap into one line.

When memory runs out, LLVM, Arrow, OpenBLAS and Python itself may abort or hang, and nothing in
their process can catch that. So under `ulimit -v` or `ulimit -d` the command runs in a child
process. This module lies outside the package, because importing that loads OpenBLAS already.
"""

import importlib
import os
import re
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

_PR_SET_PDEATHSIG = 1
# By default these reserve much more address space than they use, and that is what a cap counts.
_THRIFTY_SETTINGS = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
# SciPy's OpenBLAS tries for ever to get its buffer as it loads. With this much, it can load first.
_LEAST_CAP = 256 << 20
_CRASHES = signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS
_STUCK_SECONDS = 5


def memory_cap() -> tuple[int, str] | None:
    """The lower of the caps in bytes, and the command that sets it. Only Linux enforces them."""
    if sys.platform != "linux":
        return None
    import resource

    kinds = {"ulimit -v": resource.RLIMIT_AS, "ulimit -d": resource.RLIMIT_DATA}
    caps = [(resource.getrlimit(kind)[0], command) for command, kind in kinds.items()]
    return min((cap for cap in caps if cap[0] != resource.RLIM_INFINITY), default=None)


def out_of_memory(detail: str) -> str:
    """The message. `detail` is what the library that failed had to say, if anything."""
    fault, advice = "out of memory", "give it more"
    if cap := memory_cap():
        fault, advice = f"{fault} under a cap of {cap[0] >> 20:,} MiB", f"raise it ({cap[1]})"
    detail = " ".join(re.sub(r"/\S*/", "", detail).split())[:200]  # without folders
    fault += f" ({detail})" if detail and detail.isprintable() and "Error" not in detail else ""
    return f"{fault}; {advice}, or use fewer rows or --n-jobs, or train with --memory-limit"


def report(status: int, message: str) -> int:
    """Print the message of an error, if there is one, and return the exit status."""
    if message:
        print("error:", message, file=sys.stderr)
    return status


def _run_command() -> tuple[int, str]:
    from gbdt_gpu.cli import run_process

    return run_process()


def _note_ignored(fault: Any) -> None:
    """In place of the traceback of another thread, or of a finalizer."""
    os.write(2, f"warning: {fault.exc_value!r} was ignored\n".encode(errors="replace"))


def _be_child(noise_file: int, outcome_file: int, parent: int) -> NoReturn:
    """What native code prints goes to `noise_file`. A finished command writes its outcome."""
    if sys.stderr:
        sys.stderr = open(os.dup(2), "w", encoding=sys.stderr.encoding)  # noqa: SIM115
    os.dup2(noise_file, 2)
    threading.excepthook = sys.unraisablehook = _note_ignored
    try:
        import ctypes
        import resource

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.environ.update(_THRIFTY_SETTINGS)
        importlib.import_module("scipy.linalg")
        status, message = _run_command()
        os.write(outcome_file, bytes([status]) + message.encode(errors="replace"))
    except KeyboardInterrupt:
        os.write(outcome_file, bytes([status := 130]) + b"interrupted")
    except BaseException as error:
        try:
            os.write(2, f"\n{error}".encode(errors="replace"))
        finally:
            os._exit(1)
    if status:
        os._exit(status)  # a pool whose threads could not start may wait for them for ever
    sys.exit(0)


def _stuck_state(child: int) -> list[str] | None:
    """Counts that any progress would change, if the child looks stuck.

    Python can loop for ever when it lacks the memory to handle an error. And a thread that dies for
    lack of memory leaves the others waiting for it.
    """
    with suppress(OSError):  # it has just ended
        process, (cap, command) = Path("/proc", str(child)), memory_cap() or (0, "")
        field = "VmSize" if command == "ulimit -v" else "VmData"
        used = re.search(rf"{field}:\s*(\d+) kB", (process / "status").read_text())
        n_page_faults = (process / "stat").read_text().rpartition(")")[2].split()[7]
        if used and cap - 1024 * int(used[1]) < 2 << 20:
            return [n_page_faults]
        threads = sorted((process / "task").iterdir())
        if all("futex" in (thread / "wchan").read_text() for thread in threads):
            return [(thread / "status").read_text() for thread in threads]  # counts its wakings
    return None


def _wait_for(child: int, signals: set[signal.Signals]) -> int:
    """Pass signals on until it ends. Returns its exit status, or a signal's negated number."""
    last_state = None
    while True:
        if (caught := signal.sigtimedwait(signals, _STUCK_SECONDS)) is None:
            if (state := _stuck_state(child)) and state == last_state:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
                return -signal.SIGABRT
            last_state = state
        elif caught.si_signo == signal.SIGCHLD:
            ended, wait_status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(wait_status)
        elif caught.si_signo != signal.SIGINT or caught.si_code <= 0:  # Ctrl-C reaches both
            os.kill(child, caught.si_signo)


def _content(file: int) -> bytes:
    return os.pread(file, os.fstat(file).st_size, 0)


def _supervise() -> int:
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # a closed standard stream's number must go to no other file
    os.close(spare)
    noise_file, outcome_file = os.memfd_create("noise"), os.memfd_create("outcome")
    signals = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    earlier_mask, parent = signal.pthread_sigmask(signal.SIG_BLOCK, signals), os.getpid()
    if not (child := os.fork()):
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)
        _be_child(noise_file, outcome_file, parent)
    ending = _wait_for(child, signals)
    noise = _content(noise_file).decode(errors="replace")
    if outcome := _content(outcome_file):
        if outcome[0] == 0 and noise:
            print(noise, end="", file=sys.stderr)
        return report(outcome[0], outcome[1:].decode())
    if ending < 0 and -ending not in _CRASHES:
        if -ending != signal.SIGKILL:
            signal.signal(-ending, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)
        signal.raise_signal(-ending)
        return 128 - ending  # a container's first process survives the signal
    return report(1, out_of_memory(detail=noise.strip().rpartition("\n")[2]))


def main() -> NoReturn:
    if (cap := memory_cap()) is None:
        sys.exit(report(*_run_command()))
    if cap[0] < _LEAST_CAP:
        sys.exit(report(1, out_of_memory(detail="too little to load the libraries")))
    sys.exit(_supervise())
