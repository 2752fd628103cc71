"""A Dask preload that puts a worker's process on the emulated cards."""

from contextlib import ExitStack
from unittest import mock

from gbdt_gpu.training.selftest import verdicts
from tests.emulator.device import EmulatedDevice, emulated_gpus

_for_good = ExitStack()


def dask_setup(worker):
    _for_good.enter_context(emulated_gpus())
    _for_good.enter_context(mock.patch.object(verdicts, "require_card"))  # which takes minutes
    # The stand-in for NCCL joins only the threads of one process.
    _for_good.enter_context(mock.patch.object(EmulatedDevice, "load_nccl", return_value=None))
