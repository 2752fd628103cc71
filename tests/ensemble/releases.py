"""What a release stored, in stored/release_COMMIT.zip: a small file of each kind, and its scores.

To add a release, run this with that release's package first on the path:
`python tests/ensemble/releases.py tests/ensemble/stored/release_COMMIT.zip`. It uses only
documented names, and the tables must never change.
"""

import json
import pickle
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import gbdt_gpu as gg

ROWS = np.arange(120)
FRAME = pd.DataFrame(
    {
        "number": np.where(ROWS % 11, ROWS * 37 % 19 / 4, np.nan),
        "few": [f"f{row % 6}" for row in ROWS],
        "many": [f"m{row * 7 % 40}" for row in ROWS],
        "more": [f"n{row * 3 % 35}" for row in ROWS],
        "day": pd.to_datetime(ROWS * 13 % 50, unit="D"),
    }
)
SPARSE = sparse.csr_array((ROWS[:, None] % np.arange(2, 12) == 0) * (1.0 + ROWS[:, None] % 3))
AMOUNTS = 1 + ROWS * 37 % 19 / 8 + (ROWS % 6 > 2) + ROWS * 7 % 40 / 20 + (ROWS * 13 % 50 % 7 > 4)
GRADES = np.digitize(AMOUNTS, [3.5, 4.5])
NAMES = np.array(["low", "mid", "top"])[GRADES]
SMALL = {"n_estimators": 3, "max_depth": 2, "learning_rate": 0.3, "device": "numpy"}
# The checkpoint has three of these rounds.
RESUMED = SMALL | {"n_estimators": 5, "subsample": 0.8}

# By name: parameters, and the arguments of `Dataset` beside X.
_BOOSTERS = {
    **{
        objective: ({"objective": objective}, {"y": AMOUNTS})
        for objective in ("squared_error", "l1", "huber", "poisson", "gamma", "tweedie")
    },
    "quantiles": ({"objective": "quantile", "quantile_alpha": [0.2, 0.8]}, {"y": AMOUNTS}),
    "logistic": ({"objective": "logistic"}, {"y": GRADES > 0}),
    "softmax": ({"objective": "softmax"}, {"y": GRADES}),
    "lambdarank": ({"objective": "lambdarank"}, {"y": GRADES, "qid": ROWS // 10}),
    "pairwise": ({"objective": "pairwise"}, {"y": GRADES, "qid": ROWS // 10}),
    "aft": ({"objective": "aft"}, {"y": AMOUNTS, "event": ROWS % 4 > 0}),
    "cox": ({"objective": "cox"}, {"y": AMOUNTS, "event": ROWS % 4 > 0}),
    "two_targets": ({}, {"y": np.column_stack([AMOUNTS, GRADES])}),
    "offsets": ({"objective": "poisson"}, {"y": AMOUNTS, "base_margin": ROWS / 100}),
    "dart": ({"booster": "dart", "rate_drop": 0.5}, {"y": AMOUNTS}),
    "forest": ({"booster": "rf", "learning_rate": None}, {"y": AMOUNTS}),
    "friedman": ({"algorithm": "friedman"}, {"y": AMOUNTS}),
    "symmetric": ({"grow_policy": "symmetric"}, {"y": AMOUNTS}),
    "derived": ({"max_cat_pairs": 1, "calendar_parts": True, "max_depth": 4}, {"y": AMOUNTS}),
    "sparse": ({"zero_as_missing": True}, {"y": AMOUNTS}),
}


def scores(name, model):
    """Of a model or an estimator, on some of its training rows."""
    X = (SPARSE if name.startswith("sparse") else FRAME)[:12]
    if not isinstance(model, gg.Model):
        return model.predict(X).tolist()
    offsets = ROWS[:12] / 100 if name.startswith("offsets") else None
    return model.predict(X, base_margin=offsets, device="numpy").tolist()


def _fitted_estimators():
    classic, on_numpy = gg.classic, {"device": "numpy"}
    return {
        "classifier": gg.GBDTClassifier(**SMALL, class_weight={"low": 2}).fit(FRAME, NAMES),
        "regressor": gg.GBDTRegressor(**SMALL).fit(FRAME, AMOUNTS),
        "ranker": gg.GBDTRanker(**SMALL).fit(FRAME, GRADES, qid=ROWS // 10),
        "c45": classic.C45Classifier(**on_numpy).fit(FRAME, NAMES),
        "cart": classic.CARTClassifier(max_depth=3, **on_numpy).fit(FRAME, NAMES),
        "cart_regressor": classic.CARTRegressor(max_depth=3, **on_numpy).fit(FRAME, AMOUNTS),
        "adaboost": classic.AdaBoostClassifier(n_estimators=3, **on_numpy).fit(FRAME, NAMES),
    }


def _interrupt(state):
    if state.round == 4:
        raise InterruptedError


def _write_files():
    """Into the current folder."""
    for name, (params, targets) in _BOOSTERS.items():
        data = gg.Dataset(SPARSE if name == "sparse" else FRAME, **targets)
        gg.train(SMALL | params, data, valid=data).save(f"{name}.json")
    for name, estimator in _fitted_estimators().items():
        estimator.model_.save(f"{name}.json")
        Path(f"{name}.pickle").write_bytes(pickle.dumps(estimator))
    Path("model.pickle").write_bytes(pickle.dumps(gg.load("softmax.json")))

    FRAME.assign(grade=NAMES).to_parquet("rows.parquet")
    command = "train rows.parquet --target grade --model command.json --quiet --missing=-999"
    flags = "--n-estimators 3 --max-depth 2 --device numpy"
    subprocess.run([sys.executable, "-m", "gbdt_gpu", *command.split(), *flags.split()], check=True)
    Path("rows.parquet").unlink()

    data = gg.Dataset(FRAME, AMOUNTS)
    gg.save_dataset(data, "dataset.bins", RESUMED)
    with suppress(InterruptedError):
        gg.train(
            RESUMED, data, checkpoint="checkpoint.json", checkpoint_every=1, callbacks=[_interrupt]
        )


def open_stored(path):
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else gg.load(path)


def _write_release(archive_path):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _write_files()
        expected = {}
        for path in sorted([*Path().glob("*.json"), *Path().glob("*.pickle")]):
            stored = open_stored(path)
            fingerprint = getattr(stored, "model_", stored).fingerprint()
            expected[path.name] = {"scores": scores(path.name, stored), "fingerprint": fingerprint}
        Path("expected").write_text(json.dumps(expected))
        with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path().iterdir()):
                archive.write(path)


if __name__ == "__main__":
    _write_release(Path(sys.argv[1]).absolute())
