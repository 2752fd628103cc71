"""Keep a fit's state in a file, and take it up again if it is that of the same fit."""

import json
import logging
import numbers
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from gbdt_gpu.ensemble import checkpoints
from gbdt_gpu.ensemble.storage import TreeTexts
from gbdt_gpu.ensemble.trees import Ensemble, fingerprint
from gbdt_gpu.files import atomic_write, digest, locate, remove_drafts, require_writable
from gbdt_gpu.params import SPECS, Params

logger = logging.getLogger("gbdt_gpu")

_USUAL_SECONDS = 60.0
ADVICE = "delete it to start afresh, or choose another file"


def _function_name(value: Any) -> str:
    """What a function does is compared later, in `signatures`."""
    function = getattr(value, "function", value)
    return str(getattr(function, "__name__", type(function).__name__))


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(value, default=_function_name))


class Digestible(Protocol):
    def digest(self) -> str: ...


def _digests(data: Digestible, valid: Mapping[str, Digestible]) -> dict[str, Any]:
    return {
        "training data": data.digest(),
        "validation data": [[name, rows.digest()] for name, rows in valid.items()],
    }


class CheckpointStore(Protocol):
    """Where a fit is kept between rounds: a file, or a Dask worker's memory."""

    # What messages call it.
    path: Any

    def open(
        self,
        params: Params,
        data: Digestible,
        valid: Mapping[str, Digestible],
        *,
        init_model: Ensemble | None,
        classes: Sequence[Any] | None,
    ) -> checkpoints.Checkpoint | None:
        """What an earlier run of this fit left."""

    def is_due(self, n_rounds: int) -> bool: ...

    def write(self, reached: checkpoints.Checkpoint) -> None: ...


class CheckpointFile:
    def __init__(self, path: Any, every: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be a file's path, got {path!r}")
        if every is not None and (not isinstance(every, numbers.Integral) or every is True):
            raise TypeError(f"checkpoint_every must be a number of rounds, got {every!r}")
        if every is not None and every < 1:
            raise ValueError(f"checkpoint_every must be at least 1, got {every}")
        self.path, self._every, self._texts = locate(path).absolute(), every, TreeTexts()
        require_writable(self.path)
        if self.path.exists() and not self.path.is_file():
            raise ValueError(f"checkpoint must be an ordinary file, and {path} is not")

    @classmethod
    def wanted(cls, path: Any, every: Any) -> "CheckpointFile | None":
        if path is None and every is not None:
            raise ValueError("checkpoint_every needs a file to write to: pass checkpoint")
        return None if path is None else cls(path, every)

    def open(
        self,
        params: Params,
        data: Digestible,
        valid: Mapping[str, Digestible],
        *,
        init_model: Ensemble | None,
        classes: Sequence[Any] | None,
        as_version_1: Callable[[], tuple[Digestible, Mapping[str, Digestible]]] | None = None,
    ) -> checkpoints.Checkpoint | None:
        """What an earlier run of this fit left. Any other file is refused, and not touched.

        `as_version_1` gives `data` and `valid`, if that version of the file has other digests.
        """
        self._unset = params.unset
        self._params = _as_stored(params.values() | dict.fromkeys(params.unset))
        self._inputs = _digests(data, valid)
        self._inputs["init_model"] = init_model and fingerprint(init_model)
        if not (init_model and init_model.classes):
            self._inputs["class labels"] = classes and digest(map(str, classes))
        stored = None
        if self.path.exists() and self.path.stat().st_size:
            try:
                stored = checkpoints.load(self.path)
                older = _digests(*as_version_1()) if as_version_1 and stored.version == 1 else {}
                self._require_same(stored, self._inputs | older)
            except ValueError as error:
                raise ValueError(f"{error}; {ADVICE}") from error
            if params.verbose is None or params.verbose > 0:
                state = "is finished" if stored.is_finished else "goes on"
                rounds = stored.ensemble.n_rounds
                logger.warning("gbdt_gpu: the fit in %s %s at round %d", self.path, state, rounds)
        remove_drafts(self.path)
        self._written = time.monotonic()
        return stored

    def _require_same(self, stored: checkpoints.Checkpoint, inputs: Mapping[str, Any]) -> None:
        for name, value in inputs.items():
            if stored.inputs.get(name) != value:
                raise ValueError(f"checkpoint {self.path} was made with other {name}")
        for name, value in self._params.items():
            usual = None if name in self._unset else SPECS[name].default
            was = stored.params.get(name, usual)
            # Version 1 has the fixed defaults of these, if they were not given.
            was_unset = (
                name in ("learning_rate", "min_child_samples") and was == SPECS[name].default
            )
            if was != value and not (stored.version == 1 and was_unset and value is None):
                raise ValueError(f"checkpoint {self.path} has {name}={was!r}, not {value!r}")

    def is_due(self, n_rounds: int) -> bool:
        if self._every is None:
            return time.monotonic() - self._written >= _USUAL_SECONDS
        return bool(n_rounds % self._every == 0)

    def write(self, reached: checkpoints.Checkpoint) -> None:
        """With this fit's parameters and inputs in place of any that it has."""
        stored = replace(reached, params=self._params, inputs=self._inputs)
        content = checkpoints.to_bytes(stored, self._texts)
        try:
            with atomic_write(self.path) as file:
                file.write(content)
        except OSError as error:  # to stop would lose what the checkpoint is meant to keep
            warnings.warn(f"the checkpoint was not written: {error}", UserWarning, stacklevel=2)
        self._written = time.monotonic()
