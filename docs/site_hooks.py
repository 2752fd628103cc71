"""MkDocs hooks that add the pages which are not files in docs/.

These are the README, the changelog and the licence, which GitHub expects at the repository's root,
and the API reference, which lists whatever the public modules export.
"""

import inspect
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import gbdt_gpu as gg

ROOT = Path(__file__).parents[1]
_ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "LICENSE": "license.md"}


def _root_page(name: str) -> str:
    """A file from the repository's root, with its links made relative to docs/."""
    text = (ROOT / name).read_text(encoding="utf-8")
    if name == "LICENSE":
        return f"# License\n\n```text\n{text}```\n"
    for root_name, site_name in _ROOT_PAGES.items():
        text = text.replace(f"]({root_name}", f"]({site_name}")
    return re.sub(r'(\]\(|src=")docs/', r"\1", text)


def _reference_pages() -> dict[str, tuple[str, list[str]]]:
    """For each page of the API reference, its title and the dotted names that it documents."""
    core: list[str] = []
    estimators: list[str] = []
    pages = {
        "api/training.md": ("Datasets, training and models", core),
        "api/estimators.md": ("Estimators", estimators),
    }
    for name in gg.__all__:
        if inspect.ismodule(module := getattr(gg, name)):
            members = [f"{module.__name__}.{member}" for member in module.__all__]
            pages[f"api/{name}.md"] = (module.__name__, members)
        else:
            (estimators if name.startswith("GBDT") else core).append(f"gbdt_gpu.{name}")
    return pages


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for root_name, site_name in _ROOT_PAGES.items():
        files.append(File.generated(config, site_name, content=_root_page(root_name)))
    for path, (title, names) in _reference_pages().items():
        blocks = [f"# {title}", *(f"::: {name}" for name in names)]
        files.append(File.generated(config, path, content="\n\n".join(blocks)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """On the site, each name in api.md links to its docstring."""
    if page.file.src_uri != "api.md":
        return markdown
    documented = {name for _, names in _reference_pages().values() for name in names}

    def link(code: re.Match[str]) -> str:
        name = f"gbdt_gpu.{code[1]}"
        return f"[{code[0]}][{name}]" if name in documented else code[0]

    return re.sub(r"`([\w.]+)`", link, markdown)
