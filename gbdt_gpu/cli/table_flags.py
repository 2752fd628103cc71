"""The flags that say how a table is written, and which of its columns are no features."""

from typing import Annotated, Any

import typer

from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.roles import Roles


def _role(kind: Any, help: str) -> Any:
    return Annotated[kind | None, typer.Option(help=help, rich_help_panel="Columns")]


def _hint(kind: Any, help: str, **rules: Any) -> Any:
    return Annotated[kind | None, typer.Option(help=help, rich_help_panel="Text files", **rules)]


OFFSET_FLAGS = {
    "base_margin": _role(str, "A column to add to the raw scores."),
    "exposure": _role(str, "A column that multiplies the predictions, under a log link."),
}
ROLE_FLAGS = {
    "target": _role(
        list[str], "The column to predict. May be repeated. A LibSVM file has its own."
    ),
    "weight": _role(str, "A column of row weights."),
    **OFFSET_FLAGS,
    "qid": _role(str, "A column that names each row's query."),
    "event": _role(str, "A column with 0 where a survival time is censored, else 1."),
}
HINT_FLAGS = {
    "separator": _hint(str, "The character between cells, or tab or space."),
    "decimal": _hint(str, "The decimal mark: point or comma. The other then groups thousands."),
    "encoding": _hint(str, "Such as cp1252 or utf-16. Default: UTF-8."),
    "header_line": _hint(int, "The line with the columns' names; 0 if there is none.", min=0),
    "missing": _hint(list[str], "One more spelling of a missing value. May be repeated."),
    "date_order": _hint(str, "How to read 01/02/2024: dmy, mdy or ymd."),
    "date_format": _hint(list[str], "COLUMN=FORMAT, such as day=%Y%m%d. May be repeated."),
}


def _date_formats(pairs: list[str]) -> dict[str, str]:
    formats = {}
    for pair in pairs:
        column, sign, form = pair.rpartition("=")
        if not sign or "%" not in form:
            raise ValueError(f"--date-format must look like day=%Y%m%d, got {pair!r}")
        formats[column] = form
    return formats


def take_table_flags(flags: dict[str, Any]) -> tuple[Hints, Roles]:
    """Remove them from a command's arguments, and check them."""
    hints = {name: flags.pop(name) for name in HINT_FLAGS}
    hints["date_format"] = _date_formats(hints["date_format"] or [])
    roles = {name: flags.pop(name, None) for name in ROLE_FLAGS}
    roles["target"] = roles["target"] or ()
    return Hints.parse(**hints), Roles(**roles)
