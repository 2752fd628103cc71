"""A flag for each training parameter, from its declaration."""

import inspect
from collections.abc import Callable, Iterable, Mapping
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
# Each value may be a list between commas too.
_LISTS = ("eval_metric", "quantile_alpha")


def path_argument(help: str) -> Any:
    """For a `Location`. Typer's own paths would spoil a URL."""
    return typer.Argument(help=help, parser=files.locate)


def path_option(help: str, **rules: Any) -> Any:
    return typer.Option(help=help, parser=files.locate, **rules)


def _annotation(name: str, help: str | None) -> Any:
    spec = SPECS[name]
    default = f" One of: {spec.bounds}." if spec.choices else ""
    default += "" if spec.default is None else f" Default: {spec.default}."
    default += " May be repeated." * (name in _LISTS)
    option = typer.Option(help=escape(help or spec.help + default), rich_help_panel="Parameters")
    return Annotated[(list[str] if name in _LISTS else spec.kind) | None, option]


def parameter_flags(
    names: Iterable[str], others: Mapping[str, Any] | None = None, **helps: str
) -> Callable[[_Command], _Command]:
    """Give a command these flags in place of its `**params`. One that is not given is None.

    `others` are flags that are no training parameters, each with its annotation.
    """

    def decorate(command: _Command) -> _Command:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added = {**(others or {}), **{name: _annotation(name, helps.get(name)) for name in names}}
        flags = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in added.items()
        ]
        command.__signature__ = signature.replace(parameters=own + flags)  # type: ignore[attr-defined]
        command.__annotations__ |= added
        return command

    return decorate


def with_lists_joined(params: dict[str, Any]) -> dict[str, Any]:
    return params | {name: ",".join(params[name] or ()) or None for name in _LISTS}
