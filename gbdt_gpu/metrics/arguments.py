"""Which argument of a user's function takes the labels.

Libraries differ, and with the two swapped an objective would silently make its loss worse.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_SCORES = re.compile(r"pred|score|prob|margin|raw|logit|hat|output|^[fpsz]$", re.IGNORECASE)
_LABELS = re.compile(r"true|truth|label|target|actual|observed|^y$", re.IGNORECASE)


def takes_labels_first(function: Callable[..., Any], default: bool) -> bool:
    """Judge by the names of its first two arguments. If they do not tell, return `default`."""
    try:
        names = [*inspect.signature(function).parameters, "", ""][:2]
    except (ValueError, TypeError):
        return default
    # 1 for a name that suggests labels, and -1 for one that suggests scores.
    first, second = (bool(_LABELS.search(name)) - bool(_SCORES.search(name)) for name in names)
    if names[0] == "y" and names[1] and not second and not default:
        raise ValueError(
            f"of the arguments ({', '.join(names)}), either may be the labels; "
            "name them (scores, labels) or (labels, scores)"
        )
    return default if first == second else first > second


@contextmanager
def given_arrays(subject: str, arguments: str) -> Iterator[None]:
    """Explain the failure of a function that expects a `Dataset` of XGBoost's or LightGBM's."""
    try:
        yield
    except AttributeError as error:
        if error.name not in ("get_label", "get_weight", "label"):
            raise
        raise TypeError(
            f"{subject} is given two arrays, {arguments}, and no Dataset; leave out .{error.name}"
        ) from error
