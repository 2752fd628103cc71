"""The processes of a local cluster, as the user's process sees them."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Pipe, wait
from typing import Any

# The name of the process that runs the scheduler and the client. Each worker has its device's.
SCHEDULER = "scheduler"
# Not multiprocessing's `spawn`, which would run the user's script again in each process.
_PROGRAM = "from gbdt_gpu.dask.local.serving import main; main()"
_IS_INSIDE = "GBDT_GPU_IN_LOCAL_CLUSTER"


class Process:
    def __init__(
        self, name: str, folder: str, descriptors: Collection[int], environment: Mapping[str, str]
    ) -> None:
        self.name = name
        self._connection, other_end = Pipe()
        with other_end:
            arguments = name, folder, str(other_end.fileno()), str(os.getpid())
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *arguments],
                stdin=subprocess.DEVNULL,
                env=environment,
                pass_fds=[other_end.fileno(), *descriptors],
                start_new_session=True,  # Ctrl-C is for the user's process alone
            )

    def fileno(self) -> int:
        return self._connection.fileno()

    def tell(self, message: Any) -> None:
        with suppress(ConnectionError):  # `hear` reports it
            self._connection.send(message)

    def hear(self) -> Any:
        try:
            message = self._connection.recv_bytes()
        except (EOFError, OSError):
            raise self._death() from None
        return pickle.loads(message)

    def _death(self) -> RuntimeError:
        self.end()
        code = self._process.returncode
        how = f"has ended with status {code}"
        if code < 0:
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
            how += ", as happens when the machine runs out of memory" * (code == -signal.SIGKILL)
        who = "the scheduler" if self.name == SCHEDULER else f"the worker for {self.name}"
        return RuntimeError(f"the fit on several GPUs has stopped: {who} {how}")

    def kill(self) -> None:
        """With any compiler that it runs. It holds nothing that would be worth a slower end."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def end(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()


def messages(processes: Sequence[Process], seconds: float) -> Iterator[tuple[Process, Any]]:
    """What is said first within that time. A death is a RuntimeError."""
    speaking: list[Any] = wait(processes, seconds)  # type: ignore[arg-type]
    # The workers are heard out first: the scheduler's model would cut their last output off, and
    # its error says less than the death that has caused it.
    for process in [process for process in speaking if process.name != SCHEDULER] or speaking:
        yield process, process.hear()


def _environment(n_threads: int) -> dict[str, str]:
    """CUDA_VISIBLE_DEVICES stays, so that the cards have the same numbers in every process."""
    return {
        "OMP_NUM_THREADS": str(n_threads),
        **os.environ,
        _IS_INSIDE: "1",
        # The user's objective may be in any module that they could import.
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        # NCCL's ranks meet over TCP. It would also serve reports on a port.
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_RAS_ENABLE": "0",
    }


@contextmanager
def started(
    devices: Sequence[str], n_threads: int, descriptors: Collection[int]
) -> Iterator[list[Process]]:
    """The scheduler's process, and a worker for each device, which inherits the `descriptors`."""
    if _IS_INSIDE in os.environ:  # or each would start more of them, without end
        raise RuntimeError(
            "each GPU's worker imports the module that has your objective or metric, and that "
            "module starts a fit when it is imported; move the function to a module of its own"
        )
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gbdt-gpu-"))
        processes, environment = [], _environment(n_threads)
        for name in (SCHEDULER, *devices):
            processes.append(Process(name, folder, descriptors, environment))
            stack.callback(processes[-1].end)
        try:
            yield processes
        finally:
            for process in processes:  # all at once, since a GPU takes a while to let go
                process.kill()
