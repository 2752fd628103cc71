"""Prints docs/parameters.md from the declarations. `make docs` runs it."""

from gbdt_gpu.objectives import OBJECTIVES
from gbdt_gpu.params.table import CHOSEN, SPECS

_INTRODUCTION = """\
# Parameters

<!-- Written by `make docs` from gbdt_gpu/params/table.py. -->

Set a parameter as a key for `train`, an estimator's argument, or a flag such as `--max-depth`:

```python
import gbdt_gpu as gg

classifier = gg.GBDTClassifier(n_estimators=200, max_depth=4)
```

Names that XGBoost has too mean the same. `None` stands for the default.
Aliases work in Python, not as flags. An unknown name is an error, and so is `alpha`, which means
one thing to XGBoost and another to LightGBM.

The table shows the *fixed defaults*, which hold when you give `n_estimators`; only
[the learning rate](defaults.md#with-only-the-rounds-given) then follows from the rounds. Without
`n_estimators`, short trials [choose](defaults.md) the parameters marked † that you leave unset.
See also [tuning](tuning.md).
"""


def _code(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def page() -> str:
    lines = [
        _INTRODUCTION,
        "| Name | Default | Range | Meaning | Aliases |",
        "|---|---|---|---|---|",
    ]
    for name, spec in SPECS.items():
        default = "" if spec.default is None else spec.default
        default = f"{default} †".lstrip() if name in CHOSEN else default
        lines.append(
            f"| `{name}` | {default} | {spec.bounds} | {spec.help} | {_code(spec.aliases)} |"
        )
    lines += ["", "| Objective | Aliases |", "|---|---|"]
    lines += [f"| `{objective.name}` | {_code(objective.aliases)} |" for objective in OBJECTIVES]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
