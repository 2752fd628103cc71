"""`--config`: flags and parameters from a TOML file. What is on the command line wins."""

import tomllib
from typing import Annotated, Any

import typer

from gbdt_gpu.cli.flags import LIST_FLAGS, Location, path_option
from gbdt_gpu.params import SPECS, parse_params, resolve_aliases, suggestion

_PARAMETERS = "gbdt_gpu.parameters"
_ALIASES = {alias: name for name, spec in SPECS.items() for alias in (name, *spec.aliases)}


def _flags(command: Any) -> dict[str, Any]:
    """A command's options, by each of their names as a key in the file."""
    return {
        flag[2:].replace("-", "_"): option
        for option in command.params
        for flag in option.opts
        if flag.startswith("--") and flag != "--config"
    }


def _settings(document: dict[str, Any], command: str, commands: dict[str, Any]) -> dict[str, Any]:
    """The table named after the command, over the keys at the top that it has a use for."""
    tables = {name: document.pop(name) for name in commands if isinstance(document.get(name), dict)}
    shared, specific = (
        {key.replace("-", "_"): value for key, value in table.items()}
        for table in (document, tables.get(command, {}))
    )
    flags = _flags(commands[command])
    usable = {*flags, *(alias for alias, name in _ALIASES.items() if name in flags)}
    anywhere = {*_ALIASES, *(key for other in commands.values() for key in _flags(other))}
    for keys, known in ((shared, anywhere), (specific, usable)):
        for key in keys.keys() - known:
            hint = suggestion(key, known)
            raise ValueError(f"{key!r} is no flag or parameter of {command}{hint}")
    replaced = {_ALIASES.get(key, key) for key in specific}
    inherited = [key for key in shared if key in usable and _ALIASES.get(key, key) not in replaced]
    return {key: shared[key] for key in inherited} | specific


def _as_typed(key: str, value: Any, repeats: bool) -> str | list[str]:
    """As text, so that it is checked just as a flag is."""
    values = value if isinstance(value, list) and repeats else [value]
    if any(isinstance(item, list | dict) for item in values):
        raise ValueError(f"{key} must be {'a list of values' if repeats else 'one value'}")
    return list(map(str, values)) if repeats else str(value)


def _load(context: typer.Context, path: Location | None) -> Location | None:
    if path is None:
        return None
    group: Any = context.find_root().command
    flags, defaults, parameters = _flags(context.command), {}, {}
    try:
        document = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
        for key, value in _settings(document, str(context.info_name), group.commands).items():
            option = flags.get(key) or flags[_ALIASES[key]]
            if option.name in SPECS:
                parameters[key] = value
            else:
                defaults[option.name] = _as_typed(key, value, option.multiple)
        parameters = resolve_aliases(parameters)
        for name, value in parameters.items():
            SPECS[name].check(name, value)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path}: line {line} is not text in UTF-8, as TOML must be; save the file as UTF-8 "
            "(--encoding, such as cp1252 or utf-16, is only for data)"
        ) from error
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from error
    context.default_map, context.meta[_PARAMETERS] = defaults, parameters
    return path


_OPTION = path_option(help="A TOML file of flags and parameters.", callback=_load, is_eager=True)
Config = Annotated[Location | None, _OPTION]


def configured(context: typer.Context, flags: dict[str, Any]) -> dict[str, Any]:
    """Check and return the parameters that flags give, over those of the file."""
    lists = {name: ",".join(flags[name] or ()) or None for name in flags.keys() & LIST_FLAGS}
    params, from_file = flags | lists, context.meta.get(_PARAMETERS, {})
    params |= {name: value for name, value in from_file.items() if params[name] is None}
    parse_params(params)
    return params
