"""The checkpoint file: a model file with one more key, described in docs/model-format.md."""

from dataclasses import dataclass
from typing import Any

from gbdt_gpu.ensemble import storage
from gbdt_gpu.ensemble.fields import field, finite, require
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import PathLike, locate

VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    # Every round so far; or the result, once the fit `is_finished`.
    ensemble: Ensemble
    # What must be the same to go on: the parameters, and a digest of each input by its name.
    params: dict[str, Any]
    inputs: dict[str, Any]
    # The learning rate of each round of this fit, and then the one that the next starts from.
    rates: list[float]
    is_finished: bool
    # For each function of the user's, by name: what it gave for some made-up scores.
    signatures: dict[str, list[float]]
    version: int = VERSION


def to_bytes(checkpoint: Checkpoint, texts: storage.TreeTexts) -> bytes:
    own = {
        "version": VERSION,
        "params": checkpoint.params,
        "inputs": checkpoint.inputs,
        "rates": checkpoint.rates,
        "finished": checkpoint.is_finished,
        "signatures": checkpoint.signatures,
    }
    return storage.to_bytes(checkpoint.ensemble, {"checkpoint": own}, texts)


def load(path: PathLike) -> Checkpoint:
    document = storage.read_document(locate(path).read_bytes(), path)
    if "checkpoint" not in document:
        raise ValueError(
            f"{path} is a model, not a checkpoint; to train on from it, use init_model"
        )
    storage.refuse_later(document["checkpoint"], VERSION, path)
    with storage.reporting_damage(path):
        own, ensemble = document["checkpoint"], storage.parse(document)
        version = field(own, "version", int)
        require(1 <= version <= VERSION, "the checkpoint's 'version' is unknown")
        listed = field(own, "rates", list)
        rates = finite(listed, "rates", max(1, len(listed)))
        require((rates > 0).all(), "a learning rate is not positive")
        inputs, is_finished = field(own, "inputs", dict), field(own, "finished", bool)
        stored = field(own, "signatures", dict) if version > 1 else {}
        signatures = {
            name: finite(numbers, "signatures", len(field(stored, name, list))).tolist()
            for name, numbers in stored.items()
        }
        params = field(own, "params", dict)
        return Checkpoint(
            ensemble, params, inputs, rates.tolist(), is_finished, signatures, version
        )
