"""Docstrings' descriptions of the training parameters, made from their table."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from gbdt_gpu.params.spec import Spec
from gbdt_gpu.params.table import CHOSEN

Documented = TypeVar("Documented")

_INDENT = "    "
_WIDTH = 88


def _describe(name: str, spec: Spec) -> str:
    type_name = spec.type_name or spec.kind.__name__
    if spec.choices:
        type_name = "{" + ", ".join(map(repr, dict.fromkeys(spec.choices.values()))) + "}"
    default = "optional" if spec.default is None else f"default={spec.default!r}"
    text = spec.help
    if spec.kind in (int, float):
        text += f" Range: {spec.bounds}."
    if spec.aliases:
        text += f" Aliases: {', '.join(spec.aliases)}."
    wrapped = textwrap.fill(text, _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT)
    return f"{name} : {type_name}, {default}\n{wrapped}"


def parameter_docs(specs: Mapping[str, Spec]) -> str:
    """The body of a NumPy-style "Parameters" section: unindented, with no final newline."""
    return "\n".join(_describe(name, spec) for name, spec in specs.items())


def lists_parameters(specs: Mapping[str, Spec]) -> Callable[[Documented], Documented]:
    """A decorator that describes a booster's parameters where a docstring says "{parameters}"."""
    marked = {
        name: replace(spec, help=spec.help + " †" * (name in CHOSEN))
        for name, spec in specs.items()
    }

    def decorate(documented: Documented) -> Documented:
        text = inspect.cleandoc(documented.__doc__ or "")  # python -OO drops docstrings
        documented.__doc__ = text.replace("{parameters}", parameter_docs(marked))
        return documented

    return decorate
