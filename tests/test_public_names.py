"""What programs may rely on. A line of public_names.txt is never changed or removed.

`python -m tests.test_public_names` prints today's lines, from which to add new ones.
"""

import dataclasses
import inspect
from pathlib import Path

import typer

import gbdt_gpu as gg
from gbdt_gpu.cli import app
from gbdt_gpu.metrics.table import METRICS
from gbdt_gpu.objectives import OBJECTIVES
from gbdt_gpu.params import SPECS


def _arguments(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        if (
            parameter.name not in SPECS
            or parameter.kind is not parameter.KEYWORD_ONLY
            or ".classic." in name
        ):
            place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{position}:"
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name}({place}{parameter.name}{default})"


def _is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("gbdt_gpu")


def _names(name, value):
    yield name
    if inspect.ismodule(value):
        for inner in value.__all__:
            yield from _names(f"{name}.{inner}", getattr(value, inner))
    elif inspect.isclass(value):
        if value is not gg.Model:  # made by train and load
            yield from _arguments(name, value.__init__) if _is_ours(value.__init__) else ()
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        yield from (f"{name}.{field.name}" for field in fields)
        for inner, member in inspect.getmembers(value):
            if not inner.startswith("_") and _is_ours(getattr(member, "fget", member)):
                yield from _names(f"{name}.{inner}", member)
    elif callable(value):
        yield from _arguments(name, value)


def public_names():
    yield from _names("gg", gg)
    for name, spec in SPECS.items():
        yield from (f"parameter {alias} is {name}" for alias in (name, *spec.aliases))
        yield from (f"parameter {name} takes {word}" for word in spec.choices)
    for objective in OBJECTIVES:
        aliases = objective.name, *objective.aliases
        yield from (f"objective {alias} is {objective.name}" for alias in aliases)
    for metric in METRICS:
        aliases = metric.name, *metric.aliases.split()
        yield from (f"metric {alias} is {metric.name}" for alias in aliases)
    for name, command in typer.main.get_command(app).commands.items():
        yield f"gbdt-gpu {name}"
        for position, option in enumerate(command.params):
            for flag in (*option.opts, *option.secondary_opts):
                yield f"gbdt-gpu {name} {flag if flag[0] == '-' else f'{position}:{flag}'}"


def test_no_public_name_has_gone_and_none_has_come_unnoticed():
    pinned = Path(__file__).with_name("public_names.txt").read_text().splitlines()
    assert set(pinned) == set(public_names())


if __name__ == "__main__":
    print("\n".join(sorted(set(public_names()))))
