"""The optional packages, and the command that installs one that is missing.

The command names an extra's packages, and not `gbdt-gpu[extra]`: the project is in no index, and
the wheel or the clone that it came from may be gone.
"""

import importlib
import importlib.util
import re
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

CUPY_PACKAGES = ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")


def installed(packages: Iterable[str]) -> dict[str, str]:
    """The versions of those of the packages that are installed."""
    versions = {}
    for name in packages:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _requirements(extra: str) -> list[str]:
    try:
        lines = metadata.requires("gbdt-gpu") or ()
    except metadata.PackageNotFoundError:  # a clone that is only on the path
        return [f"{Path(__file__).parents[1]}[{extra}]"]
    pattern = rf"(.+?) *(?:;| and) *extra == ['\"]{extra}['\"]"  # any other marker is kept
    matches = (re.fullmatch(pattern, line) for line in lines)
    return [match[1] for match in matches if match]


def install_command(extra: str) -> str:
    """The shell command that installs an extra for the Python that is running."""
    # An environment that uv made has no pip.
    steps = [] if importlib.util.find_spec("pip") else [["ensurepip", "--upgrade"]]
    # CuPy's packages all install the same folder, so any other must go first.
    cupies = installed(CUPY_PACKAGES)
    if extra.startswith("cuda") and cupies.keys() - {f"cupy-{extra}x"}:
        steps.append(["pip", "uninstall", "-y", *cupies])
    steps.append(["pip", "install", *_requirements(extra)])
    return " && ".join(shlex.join([sys.executable, "-m", *step]) for step in steps)


def advice(extra: str, user: str) -> str:
    """What to say when `user`, such as "plotting", lacks an extra."""
    return f"{user} needs the extra gbdt-gpu[{extra}]; run: {install_command(extra)}"


def require(module: str, extra: str, user: str) -> Any:
    """Import a module that an extra brings."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{error}: {advice(extra, user)}") from error
