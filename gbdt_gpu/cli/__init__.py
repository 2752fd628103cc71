"""The `gbdt-gpu` command."""

import sys
from collections.abc import Sequence

import typer

from gbdt_gpu.cli.demo import demo
from gbdt_gpu.cli.doctor import doctor
from gbdt_gpu.cli.evaluate import evaluate
from gbdt_gpu.cli.export import export
from gbdt_gpu.cli.inspect import inspect
from gbdt_gpu.cli.memory_errors import memory_message, raise_memory_warnings
from gbdt_gpu.cli.predict import predict
from gbdt_gpu.cli.streams import forgive_closed_streams
from gbdt_gpu.cli.train import train
from gbdt_gpu.io.roles import NoTargetError
from gbdt_gpu.io.terminal import one_line
from gbdt_gpu_launcher import report

_MENDABLE = OSError, ValueError, TypeError, RuntimeError, MemoryError, ImportError

app = typer.Typer(
    help="Gradient-boosted trees that come out the same on GPUs and CPUs.", add_completion=False
)
for _command in (train, predict, evaluate, inspect, export, doctor, demo):
    app.command()(_command)


def _outcome(arguments: Sequence[str]) -> tuple[int, str]:
    """The exit status, and the message of an error that a user can mend."""
    command = typer.main.get_command(app)
    try:
        status = command.main(list(arguments) or ["--help"], "gbdt-gpu", standalone_mode=False)
        return status or 0, ""
    except (KeyboardInterrupt, typer.Abort):
        return 130, "interrupted"
    except Exception as error:
        if message := memory_message(error):
            return 1, message
        if isinstance(error, OSError) and error.filename:
            return 1, f"{error.filename}: {error.strerror}"
        if isinstance(error, _MENDABLE):
            return 2 if isinstance(error, NoTargetError) else 1, str(error) or type(error).__name__
        # The class of usage errors has moved between Typer's versions, but not this method.
        if not hasattr(error, "format_message"):
            raise
        return 2, error.format_message()


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. An error that a user can mend takes one line."""
    status, message = _outcome(arguments)
    return report(status, one_line(message))


def run_process() -> tuple[int, str]:
    """For `gbdt_gpu_launcher`, which reports the exit status and the message that this returns."""
    output = forgive_closed_streams()
    raise_memory_warnings()
    status, message = _outcome(sys.argv[1:])
    sys.stdout.flush()
    if output.failure and not status:
        return 1, f"standard output: {output.failure.strerror}"
    return status, one_line(message)
