import datetime as dt
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from tests.interop.served import SMALL, Onnx, ours, shops, train, with_missing_words

X, Y = shops()
NEW = shops(200, seed=1)[0]
CLASSES = np.digitize(Y, [-1, 1])


def inputs(served):
    return {port.name: port.type[7:-1] for port in served.loaded.get_inputs()}


def test_it_takes_the_users_columns_and_gives_equal_scores(tmp_path):
    served = Onnx(model := train(X, Y), tmp_path)
    assert inputs(served) == {
        "size": "double",
        "city": "string",
        "shop": "string",
        "floor": "double",
    }
    renamed = {"city": {"c0": "Київ"}, "shop": {"s1": "t"}, "floor": {1: 1.5}}
    new = NEW.assign(**{at: NEW[at].cat.rename_categories(names) for at, names in renamed.items()})
    assert np.array_equal(served.run(new)["prediction"][:, 0], ours(model, new))


def test_columns_without_names_are_numbered_if_some_hold_text(tmp_path):
    rows = X[["size", "city"]].astype(object).to_numpy()
    served = Onnx(model := train(rows, Y), tmp_path)
    actual = served.predict(pd.DataFrame(rows, columns=["x0", "x1"]))
    assert np.array_equal(actual, ours(model, rows))


@pytest.mark.parametrize(
    ("categories", "kind"),
    [
        ([-np.inf, 0.1, np.inf], "double"),
        ([-0.0, 1, 2], "double"),
        ([2**60, 2**60 + 1, -1], "int64"),
        (["Київ", "a,b", "🙂"], "string"),
    ],
)
def test_categories_of_any_kind_stay_apart(categories, kind, tmp_path):
    frame = pd.DataFrame(
        {"kind": pd.Categorical.from_codes(np.append(CLASSES, [0] * 9), categories)}
    )
    model = train(frame, np.append(Y, [0] * 9))
    served = Onnx(model, tmp_path)
    assert inputs(served) == {"kind": kind}
    served.check(model, frame)


@pytest.mark.parametrize(
    ("classes", "written"),
    [
        ([3, 5, 9], [3, 5, 9]),
        (["no", "да"], ["no", "да"]),
        ([False, True], [False, True]),
        ([dt.date(2024, 1, 1), dt.date(2025, 1, 1)], ["2024-01-01", "2025-01-01"]),
    ],
)
def test_a_classifier_gives_labels_and_probabilities(classes, written, tmp_path):
    fitted = gg.GBDTClassifier(**SMALL).fit(X, np.array(classes)[CLASSES % len(classes)])
    actual = Onnx(fitted, tmp_path).run(NEW)
    assert actual["label"].tolist() == [written[classes.index(c)] for c in fitted.predict(NEW)]
    np.testing.assert_allclose(actual["probabilities"], fitted.predict_proba(NEW), atol=1e-14)


def test_nested_sets_with_equal_leaves_keep_their_missing_sides(tmp_path):
    frame = pd.DataFrame({"kind": pd.Categorical([*"abc", None] * 20)})
    ensemble = train(frame, [9, 3, 0, 3] * 20, n_estimators=1, max_depth=2).ensemble
    (tree,) = trees = (ensemble.trees[0].copy(),)
    for node, (left, category, missing_left) in {0: (1, 1, False), 2: (3, 2, True)}.items():
        tree["left"][node], tree["missing_left"][node] = left, missing_left
        tree["categories"][node] = (1 << category).to_bytes(32, "little")
    tree["value"] = [0, 1, 0, 1, 2]
    model = gg.Model(replace(ensemble, trees=trees))
    Onnx(model, tmp_path).check(model, frame)


def test_several_labels(tmp_path):
    fitted = gg.GBDTClassifier(**SMALL).fit(X, np.column_stack([Y > 0, CLASSES == 1]) * 1)
    assert np.array_equal(Onnx(fitted, tmp_path).run(NEW)["label"], fitted.predict(NEW))


def test_quantiles_are_sorted(tmp_path):
    model = train(X, Y, objective="quantile", quantile_alpha=[0.45, 0.5, 0.55])
    assert (np.diff(ours(model, NEW, raw=True)) < 0).any()
    Onnx(model, tmp_path).check(model, NEW)


def test_offsets_are_an_input_and_small_probabilities_keep_their_digits(tmp_path):
    data = gg.Dataset(X, Y > 0, base_margin=np.ones(len(X)))
    model = gg.train(SMALL | {"objective": "logistic"}, data)
    offsets = np.linspace(-800, 800, len(NEW))[:, None]
    actual = Onnx(model, tmp_path).predict(NEW, base_margin=offsets)
    np.testing.assert_allclose(actual, ours(model, NEW, base_margin=offsets), rtol=1e-12)


def test_zeros_and_missing_words_are_missing(tmp_path):
    model = with_missing_words(train(X, Y, zero_as_missing=True), "-999", "3", "c1")
    new = NEW.assign(size=np.resize([0, -999, 1, -1, np.nan], len(NEW)))
    Onnx(model, tmp_path).check(model, new)


def test_a_missing_number_is_still_a_time(tmp_path):
    seconds = np.arange(200.0) % 5
    frame = pd.DataFrame({"wait": pd.to_timedelta(seconds, "s")})
    model = with_missing_words(train(frame, seconds), "2")
    actual = Onnx(model, tmp_path).predict(pd.DataFrame({"wait": seconds}))
    assert np.array_equal(actual, ours(model, frame))


def test_without_the_package_the_error_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"gbdt-gpu\[onnx\]; run: .* pip install"):
        Onnx(train(X, Y), tmp_path)
