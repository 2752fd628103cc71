"""Training parameters. Each is declared once, in `table`.

Validation, the estimators' arguments, the docstrings, the command's flags and the manual's table of
parameters all derive from that.
"""

from gbdt_gpu.params.parsing import given_params, parse_params, resolve_aliases
from gbdt_gpu.params.spec import suggestion
from gbdt_gpu.params.table import MAX_CLASSES, PLACEMENT, SPECS, Params

__all__ = [
    "MAX_CLASSES",
    "PLACEMENT",
    "SPECS",
    "Params",
    "given_params",
    "parse_params",
    "resolve_aliases",
    "suggestion",
]
