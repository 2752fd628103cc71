"""What every writer starts from and ends with."""

import warnings
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.encoder import Lookup
from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.hashed_categories import are_hashed
from gbdt_gpu.data.table.sentinels import numbers_among
from gbdt_gpu.ensemble.additive import as_booster
from gbdt_gpu.ensemble.trees import TREE_NODE, Ensemble, with_values
from gbdt_gpu.explain.columns import name_of
from gbdt_gpu.files import PathLike, atomic_write
from gbdt_gpu.interop.annotations import Annotations
from gbdt_gpu.interop.constraints import by_position
from gbdt_gpu.objectives import STORED

_MOST_NAMES = 10
_UNITS = {
    times.DATETIME: "seconds since 1970",
    times.ZONED: "seconds since 1970 in UTC",
    times.DURATION: "seconds",
    times.TIME: "seconds since midnight",
}


def sentinels(ensemble: Ensemble) -> list[float]:
    """The numbers that `--missing` named. They are missing in every column but those of times."""
    return sorted({float(number) for number in numbers_among(ensemble.notation.missing_words)})


def zeros_missing(ensemble: Ensemble) -> np.ndarray:
    """For each column, whether it holds numbers of which zero is missing."""
    flags = np.full(ensemble.n_features, 0 in sentinels(ensemble))
    flags[list(ensemble.encoding.times)] = False
    flags |= ensemble.encoding.zero_as_missing
    flags[list(ensemble.encoding.categories)] = False
    return flags


def missing_categories(ensemble: Ensemble, column: int) -> np.ndarray:
    """For each of a column's categories, whether `--missing` named it."""
    encoding, words = ensemble.encoding, ensemble.notation.missing_words
    marks = set() if column in encoding.times else {*words, *numbers_among(words)}
    return np.array([category in marks for category in encoding.categories[column]], bool)


def _nan_if_missing(lookup: Lookup, ensemble: Ensemble) -> Lookup:
    is_missing = missing_categories(ensemble, lookup.column)
    is_missing |= ensemble.encoding.zero_as_missing & (lookup.values == 0)
    return replace(lookup, values=np.where(is_missing, np.nan, lookup.values))


def exportable(trained: Any, keep_replaced_base: bool = False) -> Ensemble:
    """A booster of at least one round, whose lookups have NaN for each missing category.

    The first round's values include the base scores. LightGBM has no other place for them, and
    XGBoost's own is rounded through the link, and dropped when there are offsets. With
    `keep_replaced_base`, base scores that offsets are meant to replace stay apart.
    """
    model = getattr(trained, "model_", trained)
    if not isinstance(model, Model):
        kind = type(trained).__name__
        raise TypeError(f"model must be a Model or a fitted estimator, got {kind}")
    ensemble = as_booster(model.ensemble)
    if hashed := [at for at, known in ensemble.encoding.categories.items() if are_hashed(known)]:
        raise ValueError(
            f"the model knows the categories of {named(ensemble, hashed)} only by CatBoost's "
            "hashes; import it again with categories="
        )
    if texts := [column for column, words in ensemble.encoding.texts.items() if words]:
        raise ValueError(
            f"the model splits the words of {named(ensemble, texts)}, which only its own file can "
            "hold; use Model.save, or train again with text_features=[]"
        )
    if columns := ensemble.encoding.respelled_columns:
        raise ValueError(
            "an export matches categories exactly, but the model's training rows spell some in "
            f"more than one way, such as OSLO beside Oslo or 7 beside '7', in "
            f"{named(ensemble, columns)}; give each category one spelling, as with "
            ".str.strip().str.lower() or as any init_model has it, and train again"
        )
    bases = ensemble.base_scores * (not (keep_replaced_base and ensemble.offsets_replace_base))
    leaf = np.zeros(1, TREE_NODE)
    leaf["left"] = leaf["feature"] = NONE
    trees = ensemble.trees or (leaf,) * len(bases)
    first = [with_values(t, base + t["value"]) for t, base in zip(trees, bases, strict=False)]
    lookups = tuple(_nan_if_missing(lookup, ensemble) for lookup in ensemble.encoding.lookups)
    return replace(
        ensemble,
        trees=(*first, *trees[len(bases) :]),
        base_scores=ensemble.base_scores - bases,
        encoding=replace(ensemble.encoding, lookups=lookups),
    )


def objective_among(known: Container[str], ensemble: Ensemble, target: str) -> str:
    """The model's objective if a writer knows it, or else one that predicts in the same way."""
    if ensemble.objective in known:
        return ensemble.objective
    loss = STORED[ensemble.objective].loss
    for name in ("squared_error", "poisson", "logistic", "softmax"):
        if (loss.response, loss.softmax) == (STORED[name].loss.response, STORED[name].loss.softmax):
            return name
    raise ValueError(f"{target} does not have the link of objective {ensemble.objective!r}")


def named(ensemble: Ensemble, columns: Iterable[int]) -> str:
    """Some columns, for a message."""
    positions = sorted(set(columns))
    names = ", ".join(repr(name_of(ensemble, at)) for at in positions[:_MOST_NAMES])
    more = len(positions) - _MOST_NAMES
    return f"column{'s' * (len(positions) > 1)} {names}" + f" and {more:,} more" * (more > 0)


def styles_by_column(ensemble: Ensemble) -> dict[int, str]:
    """The decimal marks and the orders of dates, by position."""
    if not (styles := ensemble.notation.styles):
        return {}
    names = ensemble.feature_names or map(str, range(ensemble.n_features))
    return {at: styles[name] for at, name in enumerate(names) if name in styles}


def converted_columns(ensemble: Ensemble) -> list[int]:
    """Those that an export takes as numbers, and that training had as times or as text."""
    encoding = ensemble.encoding
    columns = {*encoding.times, *encoding.parsed_columns, *styles_by_column(ensemble)}
    return sorted(columns - encoding.categories.keys())


def conversion_notes(ensemble: Ensemble, target: str) -> Iterator[str]:
    if columns := [at for at in converted_columns(ensemble) if at not in ensemble.encoding.times]:
        yield (
            f"{target} reads no numbers from text: pass {named(ensemble, columns)} as numbers, "
            "and not as text or a category"
        )
    for kind, unit in _UNITS.items():
        if columns := [at for at, held in ensemble.encoding.times.items() if held == kind]:
            yield f"{target} has no dates or times: pass {named(ensemble, columns)} as {unit}"


def annotations_of(ensemble: Ensemble) -> Annotations:
    """Numbers that are missing are left out, since the exported trees see to those."""
    words, params = ensemble.notation.missing_words, Model(ensemble).params
    return Annotations(
        classes=ensemble.classes or (),
        has_offsets=ensemble.has_offsets,
        times=ensemble.encoding.times,
        parsed=ensemble.encoding.parsed_columns,
        styles=styles_by_column(ensemble),
        missing_words=tuple(word for word in words if not numbers_among([word])),
        constraints=by_position(params, ensemble.n_features, ensemble.feature_names),
    )


def distinct_name(wanted: str, taken: set[str]) -> str:
    """`wanted`, numbered if it is among `taken`, which then has it too."""
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    taken.add(name)
    return name


def publish(content: bytes, notes: Iterable[str], path: PathLike) -> None:
    """The warnings come first, so that nothing is written where they are errors."""
    for note in list(notes):
        warnings.warn(note, stacklevel=3)
    with atomic_write(path) as file:
        file.write(content)
