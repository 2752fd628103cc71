"""What a model remembers of the trials that chose its parameters."""

from typing import Any, NamedTuple


class Trial(NamedTuple):
    # For the first trial, its parameters. For any other, what it changed in the best one so far.
    change: dict[str, Any]
    # The metric on the judging rows, at the best of its rounds.
    score: float
    n_rounds: int
    is_kept: bool


class TrialLog(NamedTuple):
    # The rows that judged the trials, in words.
    judge: str
    metric: str
    trials: tuple[Trial, ...]
    # The final fit's values of the parameters that were chosen.
    chosen: dict[str, Any]
