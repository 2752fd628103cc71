"""The command that an error gives for a missing extra."""

import importlib.util
import shlex
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from gbdt_gpu import extras
from gbdt_gpu.cli import run

ROOT = Path(__file__).parents[1]
DECLARED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def packages_of(extra):
    """An extra may include others, as in gbdt-gpu[dask,plot]."""
    packages = set()
    for package in map(Requirement, DECLARED[extra]):
        is_included = package.name == "gbdt-gpu"
        packages.update(*map(packages_of, package.extras) if is_included else [{package}])
    return packages


def last_step(extra):
    return shlex.split(extras.install_command(extra).split(" && ")[-1])


@pytest.mark.parametrize("extra", sorted(DECLARED.keys() - {"dev"}))
def test_it_gives_this_python_the_packages_of_the_extra(extra):
    words = last_step(extra)
    assert words[:4] == [sys.executable, "-m", "pip", "install"]
    assert set(map(Requirement, words[4:])) == packages_of(extra)


def test_a_clone_that_is_not_installed_is_named_by_its_path(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "requires", absent)
    assert last_step("plot")[4:] == [f"{ROOT}[plot]"]


def test_pip_comes_first_where_there_is_none(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert "-m ensurepip --upgrade && " in extras.install_command("plot")


@pytest.mark.parametrize(("extra", "clashes"), [("cuda12", True), ("cuda13", False), ("s3", False)])
def test_only_a_cupy_that_clashes_is_removed(extra, clashes, monkeypatch):
    monkeypatch.setattr(extras, "installed", lambda packages: {"cupy-cuda13x": "14"})
    assert ("uninstall -y cupy-cuda13x && " in extras.install_command(extra)) == clashes


def test_the_demo_names_its_extra(monkeypatch, capsys):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert run(["demo"]) == 1
    assert capsys.readouterr().err.endswith(f"[demo]; run: {extras.install_command('demo')}\n")
