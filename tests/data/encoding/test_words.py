"""Columns of free text."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import gbdt_gpu as gg
from gbdt_gpu.data.encoding import words
from gbdt_gpu.data.encoding.tokens import tokens_of
from tests import tables, workers
from tests.conftest import Place

CPU = Place("cpu")
FEW = {"n_estimators": 6, "max_depth": 3, "learning_rate": 0.5}
FILLERS = [
    "the",
    "a",
    "room",
    "stay",
    "was",
    "very",
    "staff",
    "and",
    "food",
    "view",
    "bed",
    "our",
    "night",
    "hotel",
]


def reviews(n_rows, seed=0, praise="superb", blame="dirty", fillers=FILLERS, space=" "):
    random = np.random.default_rng(seed)
    signs, size = random.integers(-1, 2, n_rows), random.normal(size=n_rows)
    texts = [
        space.join(random.permutation([*random.choice(fillers, 6), *[[], [praise], [blame]][sign]]))
        for sign in signs
    ]
    X = pd.DataFrame({"size": size, "remark": texts})
    return X, 3.0 * signs + size + random.normal(0, 0.1, n_rows)


X, Y = reviews(300)
NEW_X, NEW_Y = reviews(200, seed=1)


def texts_of(model):
    return model.ensemble.encoding.texts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Good, GOOD (bad)!", {"good": 2, "bad": 1}),
        ("Cafe\u0301 caf\u00e9 \uff21\uff22", {"caf\u00e9": 2, "ab": 1}),
        ("\u0939\u093f\u0928\u094d\u0926\u0940", {"\u0939\u093f\u0928\u094d\u0926\u0940": 1}),
        ("5G\u624b\u673a", {"5g": 1, "\u624b": 1, "\u673a": 1, "\u624b\u673a": 1}),
        ("ok\U0001f44d\U0001f44d \ud800", {"ok": 1, "\U0001f44d": 2}),
        ("\u2764\ufe0fgood", {"\u2764": 1, "good": 1}),
        ("\u03a9\u03a3 \u03c9\u03c2", {"\u03c9\u03c3": 2}),
        (" \n", {}),
        ("x" * 41, {}),
    ],
    ids=range(9),
)
def test_words_are_found_in_any_script(text, expected):
    found, counts = tokens_of([text])
    assert dict(zip(found, counts.toarray()[0], strict=True)) == expected


@pytest.mark.parametrize(
    "language",
    [
        {},
        {"praise": "\u0441\u0443\u043f\u0435\u0440", "blame": "\u0936\u094b\u0930"},
        {
            "praise": "\u5f88\u597d",
            "blame": "\u592a\u5dee",
            "fillers": [chr(0x4E00 + 7 * number) for number in range(14)],
            "space": "",
        },
    ],
)
def test_it_is_recognised_and_learned_with_no_parameter(language):
    model, (new_X, new_y) = CPU.train(*reviews(300, **language)), reviews(200, 1, **language)
    assert model.evaluate(gg.Dataset(new_X, new_y))["rmse"] < 0.4
    assert np.diff(model.predict_interval(new_X)).mean() < 1.5


def test_its_trees_are_those_of_a_bag_of_words():
    vectoriser = CountVectorizer(token_pattern=r"\w+").fit(X.remark)

    def bag(rows):
        counts = vectoriser.transform(rows.remark).toarray()
        return np.c_[rows["size"], counts.sum(axis=1), counts]

    expected = CPU.train(bag(X), Y, **FEW).predict(bag(NEW_X))
    assert np.array_equal(CPU.train(X, Y, **FEW).predict(NEW_X), expected)


@pytest.mark.parametrize(
    "form",
    [
        "user{n}@mail{k}.example",
        "first.last{n}@mail.example, other{k}@mail.example",
        "https://shop.example/some-thing/{k}/and-more?id={n}",
        "INV {k} {n:05}",
        "{n:04x}-ab{k}-cdef",
        "Customer_{n}",
        "\u6ce8\u6587\u756a\u53f7-{k}-{n:06}",
        "www.\u4e2d\u56fd\u4e92\u8054\u7f51{n}.example",
    ],
)
def test_ids_addresses_and_urls_are_not_text_unless_they_are_named(form):
    frame = X.assign(remark=[form.format(n=n, k=n % 3) for n in range(len(X))])
    assert not texts_of(CPU.train(frame, Y, n_estimators=1))
    assert list(texts_of(CPU.train(frame, Y, n_estimators=1, text_features=["remark"]))) == [1]


@pytest.mark.parametrize("start", ["see this one", "\u8fd9\u4e2a\u5f88\u597d\u3002"])
def test_prose_with_a_link_is_text(start):
    frame = X.assign(remark=[f"{start} https://t.example/{n}" for n in range(len(X))])
    assert list(texts_of(CPU.train(frame, Y, n_estimators=1))) == [1]


def test_parameters_override_the_judgement():
    for params in ({"text_features": []}, {"categorical_features": ["remark"]}):
        assert not texts_of(CPU.train(X, Y, **FEW, **params))
    assert not texts_of(CPU.train(X.assign(remark=X.remark[:9].repeat(34)[:300].array), Y, **FEW))
    with pytest.raises(TypeError, match="text_features names column 'size', which holds no text"):
        CPU.train(X, Y, **FEW, text_features=["size"])


def test_no_rare_word_or_value_is_stored_and_the_vocabulary_is_bounded(tmp_path, monkeypatch):
    frame, y = X.copy(), Y.copy()
    frame.loc[:3, "remark"], frame.loc[4:8, "remark"] = "rahel rahel is ill", "a refund please"
    y[:4], y[4:9] = 99, -99
    model = CPU.train(frame, y)
    model.save(path := tmp_path / "model.json")
    assert ("rahel" in path.read_text(), "please" in path.read_text()) == (False, True)
    monkeypatch.setattr(words, "MOST_WORDS", 3)
    assert len(texts_of(CPU.train(X, Y, n_estimators=30))[1]) == 3 + 1


def test_every_device_gives_the_same_model(fast, spec):
    model = fast.train(X, Y, **FEW, colsample_bynode=0.7)
    tables.assert_same_model(model, spec.train(X, Y, **FEW, colsample_bynode=0.7))
    found, expected = (model.contributions(NEW_X, **on.params) for on in (fast, spec))
    assert np.array_equal(found, expected)


def test_disk_workers_saved_bins_and_a_resumed_fit_give_the_same_model(tmp_path, monkeypatch):
    frame, params = X.mask(np.random.default_rng(0).random(X.shape) < 0.1), FEW | CPU.params
    data, path, expected = gg.Dataset(frame, Y), tmp_path / "saved", CPU.train(frame, Y, **FEW)
    crash = [lambda state: 1 / (state.round - 3)]
    with pytest.raises(ZeroDivisionError):
        gg.train(params, data, callbacks=crash, checkpoint=path, checkpoint_every=1)
    gg.save_dataset(data, tmp_path / "bins")
    monkeypatch.setattr(words, "_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(words, "_PAGE_BYTES", 900)
    monkeypatch.setattr(words, "_TEXTS_AT_ONCE", 70)
    batches = gg.dataset_from_batches([(frame[:70], Y[:70]), (frame[70:], Y[70:])])
    for found in (
        gg.train(params, data, checkpoint=path),
        gg.train(params | {"memory_limit": "30kB"}, batches),
        gg.train(params, gg.load_dataset(tmp_path / "bins")),
        workers.trained([CPU] * 3, FEW, {"X": frame, "y": Y}, (20,), (2, 0)),
        pickle.loads(pickle.dumps(expected)),
    ):
        tables.assert_same_model(found, expected)


def test_a_continued_fit_learns_new_words_and_keeps_the_old():
    start = CPU.train(X, Y, **FEW)
    more_X, more_y = reviews(300, seed=2, praise="lovely")
    longer = gg.train({"n_estimators": 9}, gg.Dataset(more_X, more_y), init_model=start)
    assert {"superb", "lovely"} <= set(texts_of(longer)[1])
    assert np.array_equal(longer.predict(NEW_X, iteration_range=(0, 6)), start.predict(NEW_X))


def test_one_row_no_rows_numbers_and_gaps_are_read():
    model = CPU.train(X, Y, **FEW)
    assert model.predict([[NEW_X["size"][0], NEW_X.remark[0].upper()]]) == model.predict(NEW_X)[0]
    assert model.predict(NEW_X[:0]).shape == (0,)
    odd = [model.predict([[0.0, text]])[0] for text in ("", None, np.nan, "2024", 7, "unheard of")]
    assert odd == pytest.approx([0] * 6, abs=1)


def test_importance_and_shap_values_are_opened_by_word():
    frame = X.assign(remark=X.remark.mask(Y < -3.5, "awful"), city=["Oslo", "Rome"] * 150)
    model = CPU.train(frame, Y, **FEW)
    by_word = model.word_importance("remark")
    assert next(iter(by_word)) == "superb"
    assert sum(by_word.values()) == pytest.approx(model.importance()[1])
    found, values = model.word_contributions(frame, "remark")
    np.testing.assert_allclose(values.sum(axis=1), model.contributions(frame)[:, 1], atol=1e-12)
    is_praised = frame.remark.str.contains("superb")
    assert ((values[:, found.index("superb")] > 0) == is_praised).all()
    matrices = model.contributions(frame, interactions=True)
    np.testing.assert_allclose(matrices.sum(axis=(1, 2)), model.predict(frame), atol=1e-12)
    assert "count of 'superb' in remark" in model.trees_table()["derived"].to_pylist()
    with pytest.raises(ValueError, match=r"'city' is not free text; the model's are \['remark'\]"):
        model.word_importance("city")


@pytest.mark.parametrize("export", ["to_onnx", "to_lightgbm", "to_xgboost"])
def test_no_export_holds_words(export, tmp_path):
    with pytest.raises(ValueError, match="words of column 'remark', which only its own file"):
        getattr(gg.interop, export)(CPU.train(X, Y, **FEW), tmp_path / "model.json")
