"""`train --learner`."""

import json

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.classic import AdaBoostClassifier, C45Classifier, CARTClassifier, CARTRegressor
from gbdt_gpu.cli import run
from tests.classic.samples import mixed, weather

TRAIN = ["train", "data.parquet", "--target", "y", "--model", "model.json"]
X, Y = mixed(300)


@pytest.fixture(autouse=True)
def _data(_in_scratch_folder):
    X.assign(y=Y).to_parquet("data.parquet")


@pytest.mark.parametrize(
    ("flags", "estimator"),
    [
        ("c45", C45Classifier()),
        (
            "c45 --confidence 0.01 --criterion gain",
            C45Classifier(confidence=0.01, criterion="gain"),
        ),
        ("c45 --no-prune --max-depth 0", C45Classifier(prune=False)),
        ("cart --ccp-alpha 0.01", CARTRegressor(ccp_alpha=0.01)),
        (
            "cart --criterion entropy --max-leaves 9",
            CARTClassifier(criterion="entropy", max_leaf_nodes=9),
        ),
        ("cart --objective softmax --min-child-samples 9", CARTClassifier(min_samples_leaf=9)),
        (
            "adaboost --n-estimators 7 --max-depth 2",
            AdaBoostClassifier(n_estimators=7, max_depth=2),
        ),
    ],
)
def test_the_command_gives_the_estimators_model(flags, estimator, capsys):
    assert run([*TRAIN, "--valid", "data.parquet", "--learner", *flags.split()]) == 0
    assert gg.load("model.json").fingerprint() == estimator.fit(X, Y).model_.fingerprint()
    assert run(["predict", "model.json", "data.parquet", "--output", "out.parquet"]) == 0
    assert np.array_equal(pd.read_parquet("out.parquet")["prediction"], estimator.predict(X))
    if not isinstance(estimator, CARTRegressor):
        error = 1 - estimator.score(X, Y)
        assert f"error {error:.6g}" in capsys.readouterr().out
        evaluate = "evaluate model.json data.parquet --target y --metric error --json"
        assert run(evaluate.split()) == 0
        assert json.loads(capsys.readouterr().out) == {"error": pytest.approx(error)}


def test_a_small_tree_is_printed_and_settings_may_come_from_a_file(capsys, tmp_path):
    table, play = weather()
    table.assign(y=play).to_csv("weather.csv", index=False)
    (tmp_path / "fit.toml").write_text('learner = "c45"\ncriterion = "gain"\nprune = false\n')
    assert run(["train", "weather.csv", *TRAIN[2:], "--config", "fit.toml"]) == 0
    printed = capsys.readouterr().out
    assert "Leaves:       5, at a depth of up to 2\n\noutlook = 'overcast': yes (4 rows)" in printed
    assert (gg.classic.load("model.json").criterion, gg.classic.load("model.json").prune) == (
        "gain",
        False,
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--learner id3", "--learner must be one of gbdt, c45, cart, adaboost"),
        ("--ccp-alpha 1", "--ccp-alpha is not for --learner gbdt"),
        ("--learner c45 --ccp-alpha 1", "--ccp-alpha is not for --learner c45"),
        ("--learner cart --subsample 0.5", "--subsample is not for --learner cart"),
        ("--learner adaboost --checkpoint fit.json", "--checkpoint is not for"),
        ("--learner c45 --objective poisson", "takes no objective but logistic, softmax"),
        ("--learner cart --criterion mse", "one of gini, entropy, squared_error, got 'mse'"),
        ("--learner cart --class-weight balanced", "for numbered classes, pass --criterion gini"),
        ("--learner c45 --confidence 2", "confidence must be"),
        ("--learner c45 --target k", "needs one --target"),
    ],
)
def test_what_does_not_apply_is_named(flags, message, capsys):
    X.assign(y=Y, k=Y).to_parquet("data.parquet")
    assert run([*TRAIN, *flags.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "command", ["evaluate model.json offset.parquet", "inspect model.json --data offset.parquet"]
)
def test_scoring_a_classifier_refuses_offsets(command, capsys):
    assert run([*TRAIN, "--learner", "c45"]) == 0
    X.assign(y=Y, offset=0.5).to_parquet("offset.parquet")
    assert run([*command.split(), "--target", "y", "--base-margin", "offset"]) != 0
    assert "a classic classifier takes no base_margin" in capsys.readouterr().err
