"""Run functions in another process, where CuPy has the stand-in for its GPUs."""

import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache, wraps

import pytest

from tests.emulator import build, stand_in


def _start():
    # Cubins outlast a run there, as the emulator's builds do.
    os.environ["GBDT_GPU_CACHE"] = str(build.BUILD.parent / "stand_in")
    stand_in.activate()


@cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_start)


def _call(module, name, arguments):
    return getattr(importlib.import_module(module), name).__wrapped__(**arguments)


def require_stand_in():
    """Skip where it cannot run; but in CI, fail."""
    if reason := stand_in.why_unavailable():
        (pytest.fail if os.environ.get("GBDT_GPU_STAND_IN_REQUIRED") else pytest.skip)(reason)


def through_cupy(test):
    """Decorates a test, which may have parameters but no fixtures."""

    @wraps(test)
    def in_the_other_process(**arguments):
        require_stand_in()
        _process().submit(_call, test.__module__, test.__name__, arguments).result()

    return pytest.mark.cupy(in_the_other_process)
