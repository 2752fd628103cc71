"""The manual's examples run, its links lead somewhere, and its site builds."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import gbdt_gpu as gg
from docs.examples import DOCS, run_examples

ROOT = DOCS.parent
README, TUTORIAL = ROOT / "README.md", DOCS / "tutorial.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != TUTORIAL], ids=lambda page: page.stem
)
def test_the_examples_run(page):
    run_examples(page)


@pytest.mark.parametrize(
    ("language", "code", "error"),
    [("python", "1 / 0", ZeroDivisionError), ("sh", "false\ntrue", subprocess.CalledProcessError)],
)
def test_a_broken_example_fails(language, code, error, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```{language}\n{code}\n```\n")
    with pytest.raises(error):
        run_examples(page)


def test_the_tutorial_runs_and_says_what_happens(tmp_path):
    with pytest.warns(UserWarning, match="pass column 'time_hour' as seconds"):
        variables = run_examples(TUTORIAL)
    text, scores = " ".join(text_of(TUTORIAL).split()), variables["scores"]
    assert f"The AUC is {scores['auc']:.2f}." in text
    assert f"wrong about {scores['error']:.0%} of the flights" in text
    assert f"is wrong about {variables['y_test'].mean():.0%}." in text
    drawn = {picture.name for picture in tmp_path.glob("*.png")}
    assert drawn == {picture.name for picture in (DOCS / "tutorial").iterdir()}


def test_each_page_opens_with_an_example():
    for page in set(PAGES) - {DOCS / "architecture.md"}:
        introduction, fence, _ = text_of(page).partition("```")
        assert fence, page.name
        assert len(introduction.split()) < 80, page.name


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", text_of(README), re.MULTILINE))
    assert linked == {page.name for page in DOCS.glob("*.md")}


def test_the_pages_that_the_code_names_exist():
    for source in (ROOT / "gbdt_gpu").rglob("*.py"):
        for name in re.findall(r"\bdocs/[\w-]+\.md", text_of(source)):
            assert (ROOT / name).is_file(), source


def exported_names():
    for name in gg.__all__:
        if inspect.ismodule(module := getattr(gg, name)):
            yield from (f"{name}.{member}" for member in module.__all__)
        else:
            yield name


def test_the_site_builds_but_for_planted_faults(tmp_path):
    """One build shows that the manual has no broken link, and that any would fail `make docs`."""
    shutil.copytree(DOCS, "docs")
    for name in ("mkdocs.yml", "README.md", "CHANGELOG.md", "LICENSE"):
        shutil.copy(ROOT / name, name)
    faults = {
        "docs/usage.md": "no-page.md",
        "docs/tuning.md": "usage.md#no-anchor",
        "docs/growth.md": "#no-anchor-here",
        "README.md": "docs/no-picture.png",
        "CHANGELOG.md": "docs/gpu.md#no-heading",
    }
    for page, target in faults.items():
        with open(page, "a") as file:
            file.write(f"\n[broken]({target})\n")

    environment = {**os.environ, "PYTHONPATH": str(ROOT), "NO_MKDOCS_2_WARNING": "1"}
    command = [sys.executable, "-m", "mkdocs", "build"]
    build = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert build.returncode != 0
    assert f"Aborted with {len(faults)} warnings" in build.stdout + build.stderr, build.stderr
    for target in faults.values():
        assert re.search(f"WARNING .*'{target.removeprefix('docs/')}'", build.stderr)

    site = tmp_path / "build/site"
    searchable = json.loads(text_of(site / "search/search_index.json"))["docs"]
    anchors = {section["location"].partition("#")[2] for section in searchable}
    # Methods too, which the estimators inherit.
    for name in (*exported_names(), "Model.save", "GBDTRanker.fit", "classic.C45Classifier.fit"):
        assert f"gbdt_gpu.{name}" in anchors
    for name in exported_names():
        assert f'#gbdt_gpu.{name}"' in text_of(site / "api/index.html"), f"add {name} to api.md"
