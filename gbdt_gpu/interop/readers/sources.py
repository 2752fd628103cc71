"""Where a model's bytes come from, and what to say of those that are something else."""

import os
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gbdt_gpu.ensemble.checks import require
from gbdt_gpu.files import PathLike, locate

_XGBOOST, _LIGHTGBM, _CATBOOST = "XGBoost", "LightGBM", "CatBoost"
_SAVE_AGAIN = "load it where it was made, and write it with the booster's save_model"
# How a file begins; the library whose reader takes it, if any; and what to tell the others.
_KINDS = (
    (rb"tree[\r\n]", _LIGHTGBM, "it is LightGBM's; use from_lightgbm"),
    (rb'\{\s*"format":\s*"gbdt_gpu"', None, "it is a gbdt_gpu model already; use gbdt_gpu.load"),
    (
        rb'\{\s*"name":\s*"tree"|\[\s*\{\s*"nodeid"|booster\[0\]:',
        None,
        f"it is the output of dump_model, which is not a whole model; {_SAVE_AGAIN}",
    ),
    (rb'\{(\s*"|L\0{7}.)(learner|Config|version)', _XGBOOST, "it is XGBoost's; use from_xgboost"),
    (rb'\{\s*"(ctr_data|features_info)"', _CATBOOST, "it is CatBoost's; use from_catboost"),
    (
        rb"CBM1",
        None,
        "it has CatBoost's binary format; pass catboost.CatBoost().load_model(path) to "
        "from_catboost, or write that with save_model('model.json', format='json')",
    ),
    (
        rb"\x80[\x02-\x05][\x95c}\]]|c(copy_reg|xgboost|lightgbm|catboost)",
        None,
        f"it is a pickle, which can run any code and is never opened here; {_SAVE_AGAIN}",
    ),
    (
        rb"binf|bs64|CONFIG-offset|.{136}.\0{7}[a-z]+:[a-z]",
        None,
        "it has XGBoost's old binary format; load it in XGBoost 3.0 or earlier, "
        "and write it with save_model('model.json')",
    ),
    (
        rb"\x1f\x8b|PK\x03\x04|BZh|\xfd7zXZ|x[\x01^\x9c\xda]",
        None,
        f"it is compressed; unpack it, or if it is joblib's pickle, {_SAVE_AGAIN}",
    ),
)


def _read_file(path: PathLike, library: str) -> bytes:
    content = locate(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
    for start, owner, fault in _KINDS:
        if re.match(start, content, re.DOTALL):
            require(owner == library, fault)
            break
    return content


def _require_booster(booster: Any, method: str, library: str) -> None:
    if not hasattr(booster, method):
        raise TypeError(
            f"the model must be a file's path, or a booster or fitted estimator of {library}, "
            f"got {type(booster).__name__}"
        )


def xgboost_content(source: Any) -> bytes:
    if isinstance(source, str | os.PathLike):
        return _read_file(source, _XGBOOST)
    booster = source.get_booster() if hasattr(source, "get_booster") else source
    _require_booster(booster, "save_raw", _XGBOOST)
    return bytes(booster.save_raw("ubj"))


def lightgbm_content(source: Any) -> bytes:
    if isinstance(source, str | os.PathLike):
        return _read_file(source, _LIGHTGBM)
    booster = source.booster_ if hasattr(type(source), "booster_") else source
    _require_booster(booster, "model_to_string", _LIGHTGBM)
    return booster.model_to_string().encode()  # type: ignore[no-any-return]


def catboost_content(source: Any) -> bytes:
    if isinstance(source, str | os.PathLike):
        return _read_file(source, _CATBOOST)
    _require_booster(source, "get_text_feature_indices", _CATBOOST)
    require(hasattr(source, "is_fitted") and source.is_fitted(), "it is not a fitted model")
    for kind in ("text", "embedding"):  # with which it cannot write JSON
        names = [
            source.feature_names_[at] for at in getattr(source, f"get_{kind}_feature_indices")()
        ]
        require(not names, f"its {kind} features, {names[:10]}, have no equal here")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        source.save_model(str(path), format="json")
        return path.read_bytes()


@contextmanager
def importing(source: Any) -> Iterator[list[str]]:
    """Name the source in any fault. Notes added to the list become warnings if there is none."""
    is_path = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_path else f"the {type(source).__name__}"
    notes: list[str] = []
    try:
        with np.errstate(all="ignore"):  # what must be finite is checked
            yield notes
    except (ValueError, ArithmeticError) as error:
        raise ValueError(f"{name} cannot be imported: {error}") from error
    for note in notes:
        warnings.warn(f"{name}: {note}", stacklevel=4)
