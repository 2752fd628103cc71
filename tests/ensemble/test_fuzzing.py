"""Whatever a file holds, it is refused with a ValueError or is safe to use.

GBDT_GPU_FUZZ sets the number of files.
"""

import json
import os
import random

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.ensemble import parsing, storage
from tests.ensemble import stored_fits

COUNT = int(os.environ.get("GBDT_GPU_FUZZ", "1000"))
CHECKPOINT = stored_fits.FOLDER / "checkpoint_1.json"
ODD = [
    *(0, 1, 2, 3, -1, -2, 5, 255, 256, 2**31 - 1, 2**31, 2**63, -(2**63), 10**400),
    *(0.5, -0.0, 1e308, -1e308, float("nan"), float("inf"), True, False, None, [], [[]], {}),
    *("", "inf", "-inf", "\ud800", "sets", "count", "zoned", "decimal", "timedelta", "sNaN"),
    *("softmax", "logistic", "cox", "quantile", "custom", "rf"),
]


def slots(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


def mutated(content, chance):
    if chance.random() < 0.15:
        at, other = (chance.randrange(len(content)) for _ in range(2))
        filler = chance.choice([b"", chance.randbytes(1), content[other : other + 9], b"[" * 5000])
        return content[:at] + filler + content[at + chance.randrange(3) :]
    document = json.loads(content)
    for _ in range(chance.choice([1, 1, 2, 3])):
        whole = {"": document[chance.choice(list(document))]}
        whole = (
            {"": document["classic"]} if "classic" in document and chance.random() < 0.4 else whole
        )
        part = slots(whole) if chance.random() < 0.5 else slots(document["trees"] or [0])
        places = list(slots(document) if chance.random() < 0.3 else part)
        (node, key), (source, other) = chance.choice(places), chance.choice(places)
        if (kind := chance.random()) < 0.15:
            del node[key]
        elif kind < 0.35 and type(node[key]) is int:
            node[key] += chance.choice([-2, -1, 1, 2])
        else:
            value = source[other] if kind < 0.55 else chance.choice(ODD)
            node[key] = json.loads(json.dumps(value))
        if not isinstance(document.get("trees"), list):
            break
    return json.dumps(document).encode()


@pytest.fixture
def files(tmp_path, monkeypatch):
    """The fingerprint guards against accidents alone: whoever edits a file can compute it."""
    monkeypatch.setattr(os, "fsync", lambda _: None)

    def mutants(count, seed, source=CHECKPOINT):
        content = source.read_bytes()
        claimed = json.loads(content)["fingerprint"]
        for module in (storage, parsing):
            monkeypatch.setattr(module, "fingerprint", lambda _: claimed)
        chance, path = random.Random(seed), tmp_path / "fuzzed.json"
        for _ in range(count):
            path.write_bytes(mutated(content, chance))
            yield path

    return mutants


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # scores may overflow
@pytest.mark.parametrize("name", ["checkpoint", "c45", "adaboost"])
def test_models(files, name):
    used = 0
    for path in files(COUNT, 0, stored_fits.FOLDER / f"{name}_1.json"):
        try:
            model = gg.load(path)
        except ValueError as error:
            if path.name in str(error):
                continue
            raise
        model.save(path)
        try:
            predicted = model.predict(stored_fits.X, device="cpu")
        except (ValueError, TypeError) as error:
            if "column" in str(error) or "features" in str(error):
                continue
            raise
        # NumPy checks every index that the compiled loop trusts.
        assert np.array_equal(
            predicted, model.predict(stored_fits.X, device="numpy"), equal_nan=True
        )
        if model.learner != "gbdt":
            fitted = gg.classic.load(path)
            assert all(tree.to_rules() for tree in getattr(fitted, "estimators_", [fitted]))
        used += 1
    assert COUNT / 20 < used < COUNT * 0.7


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_checkpoints(files):
    resumed = 0
    for path in files(COUNT // 5, 1):
        try:
            resumed += stored_fits.fit("cpu", checkpoint=path).n_rounds > 0
        except (ValueError, TypeError) as error:
            if isinstance(error, TypeError) and "in training" not in str(error):
                raise
    assert resumed > COUNT / 200
