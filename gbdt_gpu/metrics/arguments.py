"""Which argument of a user's function takes the labels.

Libraries differ, and with the two swapped an objective would climb its loss without a word.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any

_SCORES = re.compile(r"pred|score|prob|margin|raw|logit|hat|output|^[fpsz]$", re.IGNORECASE)
_LABELS = re.compile(r"true|truth|label|target|actual|observed|^y$", re.IGNORECASE)


def takes_labels_first(function: Callable[..., Any], usually: bool) -> bool:
    """By the names of its first two arguments, if they tell."""
    try:
        names = [*inspect.signature(function).parameters, "", ""][:2]
    except (ValueError, TypeError):
        return usually
    first, second = (bool(_LABELS.search(n)) - bool(_SCORES.search(n)) for n in names)
    if names[0] == "y" and names[1] and not second and not usually:
        raise ValueError(
            f"of the arguments ({', '.join(names)}), either may be the labels; "
            "name them (scores, labels) or (labels, scores)"
        )
    return usually if first == second else first > second
