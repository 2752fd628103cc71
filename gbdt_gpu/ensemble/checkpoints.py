"""The checkpoint file: a model file with one more key, described in docs/model-format.md."""

from dataclasses import dataclass
from typing import Any

from gbdt_gpu.ensemble import storage
from gbdt_gpu.ensemble.checks import convert, require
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
    document = {
        "version": VERSION,
        "params": checkpoint.params,
        "inputs": checkpoint.inputs,
        "rates": checkpoint.rates,
        "finished": checkpoint.is_finished,
        "signatures": checkpoint.signatures,
    }
    return storage.to_bytes(checkpoint.ensemble, {"checkpoint": document}, texts)


def load(path: PathLike) -> Checkpoint:
    from gbdt_gpu.ensemble import parsing, schema  # only reading needs msgspec

    document = storage.read_document(locate(path).read_bytes(), path)
    if "checkpoint" not in document:
        raise ValueError(
            f"{path} is a model, not a checkpoint; to train on from it, use init_model"
        )
    storage.refuse_later_version(document["checkpoint"], VERSION, path)
    with storage.reporting_damage(path):
        stored = convert(document["checkpoint"], schema.Checkpoint)
        require(min(stored.rates) > 0, "a learning rate is not positive")
        require(stored.signatures is not None or stored.version == 1, "'signatures' is absent")
        return Checkpoint(
            parsing.parse(document),
            params=stored.params,
            inputs=stored.inputs,
            rates=stored.rates,
            is_finished=stored.finished,
            signatures=stored.signatures or {},
            version=stored.version,
        )
