"""How another library's names are written down."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


def spellings(table: str) -> dict[str, str]:
    """From words such as `name=alias=alias`, each spelling with its main name."""
    groups = [group.split("=") for group in table.split()]
    return {spelling: group[0] for group in groups for spelling in group}


def meanings(table: str) -> dict[str, str]:
    """From words such as `ours=theirs=theirs`, or a word that both use, each with our name."""
    groups = [group.split("=") for group in table.split()]
    return {word: group[0] for group in groups for word in group[1:] or group}


def decoded(value: Any) -> Any:
    """The number that some text stands for, or else the value itself."""
    for kind in (int, float) if isinstance(value, str) else ():
        try:
            return kind(value)
        except ValueError:
            continue
    return value


@dataclass(frozen=True)
class Library:
    name: str
    # Every spelling of a parameter, with its main name.
    names: Mapping[str, str]
    # By its name for an objective: ours; or, for one that we lack, advice.
    objectives: Mapping[str, str]
    refused_objectives: Mapping[str, str]
    # Picks the spelling that counts, from those given for one main name and the whole dict.
    choose: Callable[[str, list[str], Mapping[str, Any]], str]
