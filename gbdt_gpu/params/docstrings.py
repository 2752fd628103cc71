"""The parts of public docstrings that are written once and used in many."""

import textwrap
from collections.abc import Mapping

from gbdt_gpu.params.spec import Spec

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
