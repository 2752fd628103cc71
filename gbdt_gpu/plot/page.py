"""Pieces of a web page that runs and fetches nothing. All text goes in escaped."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from typing import Any

from gbdt_gpu.explain.text import printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: white;
       max-width: 52rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ccc }
table { border-collapse: collapse }
th, td { text-align: left; vertical-align: top; padding: .2rem 1.2rem .2rem 0; min-width: 4.5em;
         border-bottom: 1px solid #eee; white-space: pre-wrap }
td:first-child { min-width: 6em }
img { display: block; max-width: 100%; margin: 1rem 0 }
p, summary { color: #555 }
summary { cursor: pointer; margin: .5rem 0 }
"""
# Without a script, a frame cannot take its content's height, so it scrolls.
_FRAME_STYLE = "width: 100%; height: 640px; border: 1px solid #ccc; box-sizing: border-box"


def tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(printable(text))}</{name}>"


def table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> str:
    lines = [[tag("th", text) for text in header]] * bool(header)
    lines += [[tag("td", text) for text in row] for row in rows]
    return "<table>" + "\n".join(f"<tr>{''.join(line)}</tr>" for line in lines) + "</table>"


def folded(title: str, content: str) -> str:
    return f"<details>{tag('summary', title)}{content}</details>"


def picture(figure: Any, description: str) -> str:
    """As an image, a drawing can run no script, and its ids cannot clash with another's."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"
    return f'<img alt="{html.escape(printable(description))}" src="{source}">'


def framed(title: str, document: str) -> str:
    """For use within another page, such as a notebook. Neither's styles reach the other."""
    names = f'title="{html.escape(printable(title))}" style="{_FRAME_STYLE}"'
    return f'<iframe sandbox="" {names} srcdoc="{html.escape(document)}"></iframe>'


def document(title: str, parts: Iterable[str]) -> str:
    head = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"{tag('title', title)}<style>{_STYLE}</style></head><body>{tag('h1', title)}",
    ]
    return "\n".join([*head, *parts, "</body></html>\n"])
