"""The `gbdt-gpu` command."""

import sys
from collections.abc import Sequence

import typer

from gbdt_gpu.cli.demo import demo
from gbdt_gpu.cli.doctor import doctor
from gbdt_gpu.cli.evaluate import evaluate
from gbdt_gpu.cli.export import export
from gbdt_gpu.cli.inspect import inspect
from gbdt_gpu.cli.predict import predict
from gbdt_gpu.cli.streams import forgive_closed_streams
from gbdt_gpu.cli.train import train
from gbdt_gpu.io.roles import NoTargetError
from gbdt_gpu.io.terminal import one_line

app = typer.Typer(
    help="Gradient-boosted trees that come out the same on GPUs and CPUs.", add_completion=False
)
for _command in (train, predict, evaluate, inspect, export, doctor, demo):
    app.command()(_command)


def _fail(message: str, status: int) -> int:
    print("error:", one_line(message), file=sys.stderr)
    return status


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. An error that a user can mend takes one line."""
    command = typer.main.get_command(app)
    try:
        return command.main(list(arguments) or ["--help"], "gbdt-gpu", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        return _fail("interrupted", 130)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except NoTargetError as error:
        return _fail(str(error), 2)
    except (ValueError, TypeError, RuntimeError, MemoryError, ImportError) as error:
        return _fail(str(error) or type(error).__name__, 1)
    except Exception as error:
        # The class of usage errors has moved between Typer's versions, but not this method.
        if not hasattr(error, "format_message"):
            raise
        return _fail(error.format_message(), 2)


def main() -> None:
    output = forgive_closed_streams()
    status = run(sys.argv[1:])
    sys.stdout.flush()
    if output.failure and not status:
        status = _fail(f"standard output: {output.failure.strerror}", 1)
    sys.exit(status)
