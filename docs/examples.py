"""Run a page's Python examples. As a command, redraw the tutorial's pictures by running its code:

python -m docs.examples
"""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

DOCS = Path(__file__).parent


def code_blocks(page: Path, language: str) -> list[str]:
    """The page's examples, each padded with blank lines so that a traceback names the true line."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


def run_python_examples(page: Path) -> None:
    """Run them in order and in one namespace, as a reader would, in the current folder."""
    namespace: dict[str, Any] = {}
    for code in code_blocks(page, "python"):
        exec(compile(code, page, "exec"), namespace)


def redraw_tutorial() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run_python_examples(DOCS / "tutorial.md")
        for picture in Path().glob("*.png"):
            with Image.open(picture) as image:
                # A palette makes the file about a third of the size.
                palette = image.convert("RGB").quantize(128)
                palette.save(DOCS / "tutorial" / picture.name, optimize=True)


if __name__ == "__main__":
    redraw_tutorial()
