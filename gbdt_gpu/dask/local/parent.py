"""The line from a local cluster's process to the user's, which shows whatever this one says."""

import io
import logging
import os
import shutil
import sys
import threading
import time
import traceback
import warnings
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import cloudpickle  # type: ignore[import-untyped]

_WATCH_SECONDS = 0.2


class Parent:
    """A message is a word for its kind, and some values."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)  # the parent knows by its closing that we have died
        self._connection, self._sending = Connection(descriptor), threading.RLock()

    def tell(self, kind: str, *values: Any) -> None:
        message = cloudpickle.dumps((kind, *values))
        with self._sending:
            self._connection.send_bytes(message)

    def hear(self) -> Any:
        return self._connection.recv()

    def tell_error(self, error: BaseException) -> None:
        """With its traceback as text, which serves alone if the error cannot be rebuilt."""
        text = "".join(traceback.format_exception(error))
        try:
            error = cloudpickle.loads(cloudpickle.dumps(error))
        except Exception:
            error = RuntimeError(f"{type(error).__name__}: {error}")
        self.tell("error", error, text)


class _Stream(io.TextIOBase):
    """In place of `sys.stdout` or `sys.stderr`, which in a notebook are no files."""

    encoding = "utf-8"

    def __init__(self, parent: Parent, name: str, is_terminal: bool) -> None:
        self._parent, self._name, self._is_terminal = parent, name, is_terminal

    def isatty(self) -> bool:
        return self._is_terminal

    def write(self, text: str) -> int:
        self._parent.tell(self._name, text)
        return len(text)


class _Handler(logging.Handler):
    def __init__(self, parent: Parent) -> None:
        super().__init__()
        self._parent = parent

    def emit(self, record: logging.LogRecord) -> None:
        self._parent.tell("log", record.levelno, record.getMessage())


def speak_through(parent: Parent, shows_bar: bool) -> None:
    """Hand over all output, our logs and Python's warnings. Dask's own logs are dropped."""

    def show_warning(message: Any, category: type[Warning], *_: Any) -> None:
        parent.tell("warning", str(message), category)

    sys.stdout = _Stream(parent, "stdout", is_terminal=False)
    sys.stderr = _Stream(parent, "stderr", is_terminal=shows_bar)
    warnings.showwarning = show_warning  # type: ignore[assignment]
    for name in ("distributed", "tornado", "asyncio"):
        logging.getLogger(name).handlers = [logging.NullHandler()]
        logging.getLogger(name).propagate = False
    logger = logging.getLogger("gbdt_gpu")
    logger.handlers, logger.propagate = [_Handler(parent)], False
    logger.setLevel(logging.INFO)


def end_after(parent_id: int, folder: str) -> NoReturn:
    """Wait for the user's process to die, as it may without a chance to clean up."""
    while os.getppid() == parent_id:
        time.sleep(_WATCH_SECONDS)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
