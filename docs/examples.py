"""Run a page's examples. As a command, redraw the tutorial's pictures by running its code:

    python -m docs.examples

Blocks marked `python` or `sh` are run. Those marked `bash` are not, since they need Docker, a
cluster, a GPU or many minutes.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

DOCS = Path(__file__).parent
_EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def run_examples(page: Path) -> dict[str, Any]:
    """Run them in order in the current folder, as a reader would, and return their variables."""
    text = page.read_text(encoding="utf-8")
    variables: dict[str, Any] = {}
    # `gbdt-gpu` is installed beside this Python.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for example in _EXAMPLE.finditer(text):
        language, code = example.groups()
        if language == "sh":
            subprocess.run(["sh", "-ec", code], env={**os.environ, "PATH": path}, check=True)
        else:
            # Blank lines make a traceback name the page's true line.
            padding = "\n" * text.count("\n", 0, example.start(2))
            exec(compile(padding + code, page, "exec"), variables)
    return variables


def redraw_tutorial() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run_examples(DOCS / "tutorial.md")
        for picture in Path().glob("*.png"):
            with Image.open(picture) as image:
                # A palette makes the file much smaller.
                palette = image.convert("RGB").quantize(128)
                palette.save(DOCS / "tutorial" / picture.name, optimize=True)


if __name__ == "__main__":
    redraw_tutorial()
