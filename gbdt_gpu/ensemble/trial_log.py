"""What a model remembers of the trials that chose its parameters."""

from typing import Any, NamedTuple


class Trial(NamedTuple):
    # For the first trial, its parameters. For any other, what it changed in the best one so far.
    change: dict[str, Any]
    # For each judge, the metric at its best round.
    scores: tuple[float, ...]
    n_rounds: int
    is_kept: bool


class TrialLog(NamedTuple):
    # The one or two sets of rows that judged the trials, in words.
    judges: tuple[str, ...]
    metric: str
    trials: tuple[Trial, ...]
    # The final fit's values of the parameters that were chosen.
    chosen: dict[str, Any]
