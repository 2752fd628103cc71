"""A flag for each training parameter, from its declaration."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer
from rich.markup import escape

from gbdt_gpu.params import SPECS

Command = Callable[..., None]
# Each value may be a list between commas too.
_LISTS = ("eval_metric", "quantile_alpha")


def _flag(name: str, help: str | None) -> inspect.Parameter:
    spec = SPECS[name]
    default = f" One of: {spec.bounds}." if spec.choices else ""
    default += "" if spec.default is None else f" Default: {spec.default}."
    default += " May be repeated." * (name in _LISTS)
    option = typer.Option(help=escape(help or spec.help + default), rich_help_panel="Parameters")
    annotation: Any = Annotated[(list[str] if name in _LISTS else spec.kind) | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def parameter_flags(names: Iterable[str], **helps: str) -> Callable[[Command], Command]:
    """Give a command these flags in place of its `**params`. One that is not given is None."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        flags = [_flag(name, helps.get(name)) for name in names]
        command.__signature__ = signature.replace(parameters=own + flags)  # type: ignore[attr-defined]
        command.__annotations__ |= {flag.name: flag.annotation for flag in flags}
        return command

    return decorate


def with_lists_joined(params: dict[str, Any]) -> dict[str, Any]:
    return params | {name: ",".join(params[name] or ()) or None for name in _LISTS}
