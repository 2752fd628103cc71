"""The project as a user gets it: the wheel and its requirements."""

import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]

USE_THE_WHEEL = """
import gbdt_gpu as gg
from gbdt_gpu.backends.cuda import compiler, programs

model = gg.train({"n_estimators": 30, "device": "numpy"}, gg.Dataset([[0], [1]] * 9, [0, 1] * 9))
print(model.predict([[0], [1]], device="numpy").round().tolist())
print(programs.KERNELS)
print(compiler.compile_program(programs.with_gains("split"), 90)[0][:4])
"""


def test_a_wheel_outside_the_checkout_trains_and_finds_its_kernels(tmp_path):
    pytest.importorskip("cuda.bindings.nvrtc")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {
        "gbdt_gpu",
        "gbdt_gpu_launcher.py",
    }
    environment = {**os.environ, "PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", USE_THE_WHEEL], cwd=tmp_path, env=environment, text=True
    )
    assert printed.splitlines() == ["[0.0, 1.0]", str(site / "gbdt_gpu/kernels"), r"b'\x7fELF'"]


def test_libraries_whose_private_parts_are_used_have_upper_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + project["optional-dependencies"]["dask"]
    bounds = {needed.name: needed.specifier for needed in map(Requirement, lines)}
    assert not any("9999" in bounds[name] for name in ("numba", "dask"))
