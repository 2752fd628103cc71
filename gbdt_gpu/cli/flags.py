"""Paths as arguments, and a flag for each training parameter, made from its declaration."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.markup import escape

from gbdt_gpu import files
from gbdt_gpu.params import SPECS

if TYPE_CHECKING:
    Location = files.Location
else:
    Location = type("path", (), {})  # Typer takes no union, and shows this name in the help

_Command = Callable[..., None]
# These may be repeated, and each value may be a list between commas too.
LIST_FLAGS = ("eval_metric", "quantile_alpha")
# Typer's own type for paths would spoil a URL.
path_option = partial(typer.Option, parser=files.locate)
_path_argument = partial(typer.Argument, parser=files.locate)
ModelPath = Annotated[Location, _path_argument(help="A model file.")]
DataPath = Annotated[Location, _path_argument(help="A file, a folder or a pattern of files.")]


def flag(panel: str, kind: Any, help: str, **rules: Any) -> Any:
    """The annotation of a flag that the help shows in this `panel`. It is None if not passed."""
    return Annotated[kind | None, typer.Option(help=help, rich_help_panel=panel, **rules)]


def _annotation(name: str, help: str | None) -> Any:
    spec = SPECS[name]
    default = f" One of: {spec.bounds}." if spec.choices else ""
    default += "" if spec.default is None else f" Default: {spec.default}."
    default += " May be repeated." * (name in LIST_FLAGS)
    kind = list[str] if name in LIST_FLAGS else spec.kind
    return flag("Parameters", kind, escape(help or spec.help + default))


def parameter_flags(
    names: Iterable[str], others: Mapping[str, Any] | None = None, **helps: str
) -> Callable[[_Command], _Command]:
    """Give a command these flags in place of its `**params`. One that is not given is None.

    `others` are flags that are no training parameters, each with its annotation.
    """

    def decorate(command: _Command) -> _Command:
        signature = inspect.signature(command)
        *explicit, _ = signature.parameters.values()
        added = {**(others or {}), **{name: _annotation(name, helps.get(name)) for name in names}}
        flags = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in added.items()
        ]
        command.__signature__ = signature.replace(parameters=explicit + flags)  # type: ignore[attr-defined]
        command.__annotations__ |= added
        return command

    return decorate
