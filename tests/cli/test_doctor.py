import os
import sys

import pytest

from gbdt_gpu import extras
from gbdt_gpu.backends.cuda import compiler, driver, runtime
from gbdt_gpu.cli import run

doctor = sys.modules["gbdt_gpu.cli.doctor"]


def test_no_driver_is_no_fault(monkeypatch, capsys):
    monkeypatch.setattr(driver, "cuda_version", lambda: None)
    assert run(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert "none found" in printed
    assert "ubuntu-drivers install" in printed


def test_a_working_gpu(cuda, capsys):
    assert run(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert cuda.backend.gpu.properties.name in printed
    assert "Self-test: passed" in printed
    assert "To mend" not in printed


@pytest.mark.parametrize(
    ("version", "architecture", "extra"),
    [(12, 90, "cuda12"), (13, 90, "cuda13"), (13, 70, "cuda12")],
)
def test_missing_packages_come_with_the_command_for_this_driver_and_card(
    version, architecture, extra, monkeypatch, capsys
):
    def absent():
        raise ImportError("No module named 'cuda'")

    monkeypatch.setattr(driver, "cuda_version", lambda: (version, 0))
    monkeypatch.setattr(driver, "_first_architecture", lambda: architecture)
    monkeypatch.setattr(compiler, "nvrtc_version", absent)
    assert run(["doctor"]) == 1
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.endswith(extras.install_command(extra))


def test_the_wrong_cupy_is_removed_first(monkeypatch, capsys):
    def broken():
        raise runtime.NoGpuError("CUDA finds no GPU (cudaErrorInsufficientDriver)")

    monkeypatch.setattr(driver, "cuda_version", lambda: (12, 4))
    monkeypatch.setattr(runtime, "device_class", broken)
    monkeypatch.setattr(extras, "installed", lambda packages: {"cupy-cuda13x": "14"})
    assert run(["doctor"]) == 1
    assert "uninstall -y cupy-cuda13x && " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("error", "visible", "remedy"),
    [
        ("NoDevice", "", "unset"),
        ("NoDevice", None, "sudo reboot"),
        ("SystemDriverMismatch", "", "sudo reboot"),
    ],
)
def test_a_fault_below_the_packages_is_not_blamed_on_them(error, visible, remedy, monkeypatch):
    monkeypatch.setattr(os, "environ", {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    assert doctor._start_remedy(f"CUDA finds no GPU (cudaError{error})").startswith(remedy)
