"""Docstrings' descriptions of the training parameters, made from their table."""

import inspect
import sys
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import replace

from gbdt_gpu.params.spec import Spec
from gbdt_gpu.params.table import CHOSEN

_INDENT = "    "
_WIDTH = 88


def _describe(name: str, spec: Spec) -> str:
    type_name = spec.type_name or spec.kind.__name__
    if spec.choices:
        type_name = "{" + ", ".join(map(repr, dict.fromkeys(spec.choices.values()))) + "}"
    is_fixed = spec.default is not None and name != "learning_rate"  # whose 0.3 is only a limit
    default = f"default={spec.default!r}" if is_fixed else "optional"
    text = spec.help
    if spec.kind in (int, float) and spec.low > -sys.float_info.max:
        text += f" Range: {spec.bounds}."
    if spec.aliases:
        text += f" Aliases: {', '.join(spec.aliases)}."
    wrapped = textwrap.fill(text, _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT)
    return f"{name} : {type_name}, {default}\n{wrapped}"


def parameter_docs(specs: Mapping[str, Spec]) -> str:
    """The body of a NumPy-style "Parameters" section: unindented, with no final newline."""
    return "\n".join(_describe(name, spec) for name, spec in specs.items())


def describe_parameters(documented: Callable[..., object], specs: Mapping[str, Spec]) -> None:
    """Describe a booster's parameters in place of "{parameters}" in an object's docstring."""
    if documented.__doc__:  # a user's subclass may have none, and python -OO drops them all
        marked = {name: replace(specs[name], help=f"{specs[name].help} †") for name in CHOSEN}
        text = parameter_docs({**specs, **marked})
        documented.__doc__ = inspect.cleandoc(documented.__doc__).replace("{parameters}", text)
        inspect.unwrap(documented).__doc__ = documented.__doc__  # which the manual's site shows
