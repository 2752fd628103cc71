"""The project as a user gets it: the wheel, and the manual's examples."""

import os
import re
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
print(compiler.compile_program(programs.split(), 90)[0][:4])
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
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"gbdt_gpu"}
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


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```py" in page.read_text()], ids=lambda page: page.name
)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {}
    examples = list(re.finditer(r"^```py(?:thon)?\n(.*?)^```$", text, re.DOTALL | re.MULTILINE))
    assert len(examples) == text.count("```py")
    for example in examples:
        # A traceback then shows the page's own line.
        lines_above = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(lines_above + example[1], page, "exec"), names)


def _prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", _prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_links_between_pages_lead_somewhere():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", _prose(page)):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in _anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\) \|", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(ROOT / name for name in listed) == PAGES[1:]
