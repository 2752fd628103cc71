"""The flags that say how a table is written, and which of its columns are no features."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer

from gbdt_gpu.api.model import Model, load
from gbdt_gpu.cli.flags import Location, flag
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.roles import Roles

_role, _hint = partial(flag, "Columns"), partial(flag, "Files")
_DROP_OPTION = typer.Option(
    "--drop-missing-labels", help="Leave out the rows without a label.", rich_help_panel="Columns"
)
OFFSET_FLAGS = {
    "base_margin": _role(str, "A column to add to the raw scores."),
    "exposure": _role(str, "A column that multiplies the predictions, under a log link."),
}
ROLE_FLAGS = {
    "target": _role(list[str], "The column to predict. May be repeated. Not for a LibSVM file."),
    "weight": _role(str, "A column of row weights."),
    **OFFSET_FLAGS,
    "qid": _role(str, "A column that names each row's query."),
    "event": _role(str, "A column with 0 where a survival time is censored, else 1."),
    "drop_missing_labels": Annotated[bool | None, _DROP_OPTION],
}
HINT_FLAGS = {
    "sheet": _hint(str, "The name of a workbook's sheet. Default: the only one with a table."),
    "separator": _hint(str, "The character between fields, or tab or space."),
    "decimal": _hint(str, "The decimal mark: point or comma. The other then groups thousands."),
    "encoding": _hint(str, "Such as cp1252 or utf-16. Default: UTF-8."),
    "header_line": _hint(int, "The line with the columns' names; 0 if there is none.", min=0),
    "missing": _hint(list[str], "One more spelling of a missing value. May be repeated."),
    "date_order": _hint(str, "How to read 01/02/2024: dmy, mdy or ymd."),
    "date_format": _hint(list[str], "COLUMN=FORMAT, such as day=%Y%m%d. May be repeated."),
}


def _date_format(pair: str) -> tuple[str, str]:
    column, sign, form = pair.rpartition("=")
    if not sign or "%" not in form:
        raise ValueError(f"--date-format must look like day=%Y%m%d, got {pair!r}")
    return column, form


def take_table_flags(flags: dict[str, Any]) -> tuple[Hints, Roles]:
    """Remove these flags from a command's arguments, and check them."""
    hints = {name: flags.pop(name) for name in HINT_FLAGS}
    hints["date_formats"] = dict(map(_date_format, hints.pop("date_format") or ()))
    roles = {name: flags.pop(name, None) for name in ROLE_FLAGS}
    given = {name: value for name, value in roles.items() if value is not None}
    return Hints(**hints).checked(), Roles(**given)


def load_for_files(path: Location, hints: Hints) -> tuple[Model, Hints]:
    """Load a model. It and the hints each learn the other's spellings of a missing value."""
    ensemble = load(path).ensemble
    hints = hints.following(ensemble.notation)
    return Model(replace(ensemble, notation=hints.notation)), hints
