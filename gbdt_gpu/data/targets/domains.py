"""The labels that objectives and metrics take. An error names the `asker` and the first bad row."""

from collections.abc import Callable

import numpy as np

from gbdt_gpu.data.targets.numeric import refuse_first_row
from gbdt_gpu.data.targets.targets import Targets

Domain = Callable[[Targets, str], None]
MAX_RELEVANCE = 31
# So many bounds are not all 1 by chance.
_MANY_ONES = 10


def anything(targets: Targets, asker: str) -> None:
    """Has no rule."""


def one_column(targets: Targets, asker: str) -> None:
    finite(targets, asker)
    if len(targets.labels) > 1:
        raise ValueError(
            f"{asker} takes one label per row, but y has {len(targets.labels)} columns"
        )


def finite(targets: Targets, asker: str) -> None:
    if targets.censored:
        raise ValueError(f"{asker} takes no event; for survival times, use objective aft or cox")
    if np.isinf(targets.extremes).any():
        refuse_first_row(np.isinf(targets.labels), targets.labels, f"{asker} needs finite labels")


def _within(rule: str, holds: Callable[[np.ndarray], np.ndarray]) -> Domain:
    """The rule `holds` in an interval, and so for all labels if for the extremes."""

    def check(targets: Targets, asker: str) -> None:
        finite(targets, asker)
        if not holds(targets.extremes).all():
            refuse_first_row(~holds(targets.labels), targets.labels, f"{asker} needs {rule}")

    return check


shares = _within("labels from 0 to 1", lambda y: (y >= 0) & (y <= 1))
not_negative = _within("labels of 0 or more", lambda y: y >= 0)
not_zero = _within("labels other than 0", lambda y: y != 0)
positive = _within("labels above 0", lambda y: y > 0)


def whole_below(limit: int) -> Domain:
    def check(targets: Targets, asker: str) -> None:
        one_column(targets, asker)
        labels = targets.labels
        is_bad = (labels < 0) | (labels >= limit) | (labels != np.floor(labels))
        refuse_first_row(is_bad, labels, f"{asker} needs whole labels from 0 to {limit - 1}")

    return check


def in_queries(targets: Targets, asker: str) -> None:
    one_column(targets, asker)
    not_negative(targets, asker)
    if targets.queries is None:
        raise ValueError(f"{asker} needs each row's query: pass qid")


def relevance(targets: Targets, asker: str) -> None:
    in_queries(targets, asker)
    _within(f"labels up to {MAX_RELEVANCE}", lambda y: y <= MAX_RELEVANCE)(targets, asker)


def _looks_like_events(targets: Targets) -> bool:
    """Whether two columns of labels may well be events and times, in either order."""
    labels = targets.labels
    tests = labels == 0, labels == 1, (labels != 0) & (labels != 1), np.isinf(labels)
    has_zero, has_one, has_other, has_infinity = targets.collective.max(np.any(tests, axis=2))
    are_flags = has_one & ~has_other & (has_zero | (targets.n_total >= _MANY_ONES))
    return bool(are_flags.any() and not has_infinity.any())


def _intervals(targets: Targets, asker: str) -> np.ndarray:
    labels = targets.labels
    if len(labels) > 2:
        raise ValueError(f"{asker} takes a time or its two bounds, but y has {len(labels)} columns")
    if len(labels) == 2:
        refuse_first_row(labels[0] < 0, labels, f"{asker} needs times of 0 or more")
        rule = f"{asker} reads two columns as a lower and an upper bound (for events, pass event)"
        if not targets.censored and _looks_like_events(targets):
            raise ValueError(f"{rule}, but one of them holds only 0 and 1")
        refuse_first_row(labels[0] > labels[1], labels, rule)
    return targets.bounds()


def time_bounds(targets: Targets, asker: str) -> None:
    _intervals(targets, asker)
    refuse_first_row(targets.labels[-1] <= 0, targets.labels, f"{asker} needs times above 0")


def right_censored(targets: Targets, asker: str) -> None:
    lower, upper = _intervals(targets, asker)
    rule = f"{asker} needs times that are exact or censored on the right"
    refuse_first_row((lower < upper) & (upper < np.inf), targets.labels, rule)
    seen = np.isfinite(upper if targets.weights is None else upper[targets.weights > 0])
    if not targets.collective.max(seen.any()):
        raise ValueError(f"{asker} needs at least one event, but every row is censored")


def require_events(targets: Targets) -> None:
    """Refuse times without events, where the training times had them. All would count as events."""
    if len(targets.labels) == 1 and not targets.collective.max((targets.labels < 0).any()):
        raise ValueError(
            "the training times came with events or bounds, so these need them too "
            "(an event of 1 in every row, if none is censored)"
        )
