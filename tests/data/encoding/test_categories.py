import itertools
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gbdt_gpu as gg
from gbdt_gpu.data.encoding.encoder import fit_features
from gbdt_gpu.data.encoding.statistics import LABELS, PRIOR_ROWS, permutation_buckets
from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.params import Params
from tests import tables
from tests.conftest import Place

CPU = Place("cpu")
STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "reg_lambda": 0}


def frame(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def test_every_level_follows_its_own_bit(place):
    levels = [*(f"L{code:03}" for code in range(255)), None]
    y = np.isin(range(256), [0, 30, 31, 32, 63, 64, 254, 255]) * 1.0
    model = place.train(frame(levels * 2), [*y, *y], max_cat_to_sets=255, **STUMP)
    assert model.predict(frame([*levels, "unseen"]), **place.params).tolist() == [*y, 1]


@pytest.mark.parametrize("seed", range(5))
def test_without_smoothing_the_best_of_all_subsets_is_found(place, seed):
    random = np.random.default_rng(seed)
    codes, y = random.integers(0, 7, 200), random.normal(size=200)
    model = place.train(codes[:, None], y, categorical_features=[0], cat_smooth=0, **STUMP)

    def error(left):
        return sum(y[side].var() * side.sum() for side in (left, ~left))

    subsets = (s for size in range(1, 7) for s in itertools.combinations(range(7), size))
    best = min(error(np.isin(codes, subset)) for subset in subsets)
    assert ((model.predict(codes[:, None]) - y) ** 2).sum() == pytest.approx(best)


def test_few_levels_go_one_against_the_rest(place):
    X, y = frame(list("abcd") * 3), [0, 0, 5, 6] * 3
    assert place.train(X, y, **STUMP).predict(X[:4]) == pytest.approx([5 / 3] * 3 + [6])
    by_sets = place.train(X, y, max_cat_to_onehot=3, **STUMP)
    assert by_sets.predict(X[:4]).tolist() == [0, 0, 5.5, 5.5]


@pytest.mark.parametrize("heavy", [0, 1])
def test_an_unseen_level_takes_the_heavier_side_of_a_set(place, heavy):
    model = place.train(frame(list("abcdef")), [heavy] * 4 + [1 - heavy] * 2, **STUMP)
    assert model.predict(frame(["new", None]), **place.params) == pytest.approx(
        [heavy] * 2, abs=1e-8
    )


WORDS = np.random.default_rng(0).choice([*"abcdefg", "я", "", None], 300).tolist()
TARGET = np.array([len(word or "xx") + (word in ("a", "e")) for word in WORDS], float)
FORMS = {
    "object": lambda words: frame(words, object),
    "string": lambda words: frame(words, "string"),
    "category": lambda words: frame(words, pd.CategoricalDtype([*"zgfedcba", "я", ""])),
    "in pieces": lambda words: pd.concat(
        [frame(words[:9], "string[pyarrow]"), frame(words[9:], "string[pyarrow]")]
    ),
    "own category": lambda words: frame(words, "category"),
    "arrow": lambda words: pa.table({"c": pa.chunked_array([words[:1], words[1:]], pa.string())}),
    "dictionary": lambda words: pa.table({"c": pa.array(words).dictionary_encode()}),
    "polars": lambda words: pytest.importorskip("polars").DataFrame({"c": words}),
    "polars category": lambda words: FORMS["polars"](words).cast(
        pytest.importorskip("polars").Categorical
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("limit", [0, 32], ids=["statistics", "sets"])
def test_levels_match_by_value_in_every_form(form, limit):
    params = {"n_estimators": 5, "max_cat_to_sets": limit}
    expected = CPU.train(frame(WORDS), TARGET, **params)
    tables.assert_same_model(CPU.train(FORMS[form](WORDS), TARGET, **params), expected)
    some = [row for row, word in enumerate(WORDS) if word in ("e", "я", None)]
    found = expected.predict(FORMS[form]([WORDS[row] for row in some]))
    assert (found == expected.predict(frame(WORDS))[some]).all()


def test_declared_integers_are_levels_however_they_are_stored():
    codes = [10**15, 7, None, -3, 8, 9] * 9
    y, params = np.arange(54) % 2, {"categorical_features": "c", "n_estimators": 2}
    forms = [frame(codes, dtype) for dtype in ("Int64", float, "category")]
    models = [CPU.train(X, y, **params) for X in forms]
    assert len({model.fingerprint() for model in models}) == 1
    assert len({model.predict(X).tobytes() for model in models for X in forms}) == 1
    assert (models[0].predict([[7], [7.5]]) == models[0].predict(forms[0][1:3])).all()


def test_a_column_of_another_kind_than_in_training_is_named():
    with pytest.raises(TypeError, match="'c' held text in training, but holds numbers"):
        CPU.train(frame(WORDS), TARGET, n_estimators=5).predict(frame([1]))
    with pytest.raises(TypeError, match="'c' was numeric"):
        CPU.train(frame(TARGET), TARGET, n_estimators=5).predict(frame([1], "category"))
    with pytest.raises(TypeError, match="'c' held numbers in training, but holds text"):
        CPU.train(frame(TARGET), TARGET, n_estimators=5).predict(frame(["a"]))
    with pytest.raises(ValueError, match="categorical column 'c'"):
        CPU.train(frame(WORDS), TARGET, monotone_constraints=[1], n_estimators=5)


def test_a_level_seen_only_at_weight_zero_is_unseen():
    weight = np.array([word != "b" for word in WORDS])
    for limit in (0, 32):
        weighted = CPU.train(frame(WORDS), TARGET, weight, max_cat_to_sets=limit, n_estimators=5)
        dropped = CPU.train(
            frame(WORDS)[weight], TARGET[weight], max_cat_to_sets=limit, n_estimators=5
        )
        tables.assert_same_model(weighted, dropped)


@pytest.mark.parametrize("bits", [2, 10])
def test_statistics_against_a_loop_over_the_rows(bits, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.data.encoding.statistics.BUCKET_BITS", bits)
    y, weights = np.random.default_rng(1).normal(5 + 2 * TARGET, 2), tables.weights(300)
    inputs, params = as_input(frame(WORDS)), Params(max_cat_to_sets=0, random_state=3)
    encoding, features = fit_features(inputs, Targets(y[None], weights), params, LABELS)
    table = encoding.table(inputs, features)
    turns, words = permutation_buckets(3, Targets(np.zeros((1, 300)))), np.array(WORDS)
    members = [words == word for word in encoding.categories[0]]
    mean, counts = np.average(y, weights=weights), np.sum(members, axis=1)
    masses = np.array([weights[rows].sum() for rows in members])
    means = np.array([np.average(y[rows], weights=weights[rows]) for rows in members])
    squares = (weights[rows] @ (y[rows] - m) ** 2 for rows, m in zip(members, means, strict=True))
    within = sum(squares) / (counts - 1).sum()
    prior = within / np.average((means - mean) ** 2 - within / masses, weights=counts)
    assert PRIOR_ROWS[0] < prior / weights.mean() < PRIOR_ROWS[1]

    def pulled(rows, share=1):
        mass, total = share * weights[rows].sum(), share * weights[rows] @ y[rows]
        return (prior * mean + total) / (prior + mass)

    expected = np.full((300, 2), np.nan)
    for row, word in enumerate(WORDS):
        if word is not None:
            earlier = (words == word) & (turns < turns[row])
            expected[row] = pulled(earlier) if earlier.any() else np.nan, 1 / WORDS.count(word)
    assert table.read(slice(None)) == pytest.approx(expected, nan_ok=True)
    stored, rarity = (lookup.values for lookup in encoding.lookups)
    assert stored == pytest.approx(list(map(pulled, members, 1 - 1 / counts)))
    assert rarity.tolist() == (1 / counts).tolist()


def test_statistics_of_noise_teach_nothing():
    random = np.random.default_rng(0)
    X, y = frame(random.integers(0, 5000, 20_000).astype(str)), random.normal(size=20_000)
    model = CPU.train(X[:10_000], y[:10_000], n_estimators=30, max_depth=3, learning_rate=0.1)
    assert np.mean((model.predict(X[10_000:]) - y[10_000:]) ** 2) < 1.02 * y[10_000:].var()


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
def test_fifty_thousand_levels_are_learned_and_stored(objective, tmp_path):
    random = np.random.default_rng(0)
    truth, codes = (
        random.integers(0, 2 + (objective == "softmax"), 50_000),
        np.arange(250_000) % 50_000,
    )
    X = frame(codes.astype(str))
    CPU.train(X, truth[codes], objective=objective, n_estimators=10, max_depth=3).save(
        tmp_path / "m"
    )
    found = gg.load(tmp_path / "m").predict(X[:50_000])
    assert ((found.argmax(axis=1) if found.ndim == 2 else found.round()) == truth).all()


@pytest.mark.parametrize("max_bin", [256, 8], ids=["several features", "statistics"])
def test_sets_tell_more_categories_apart_than_a_feature_has_bins(max_bin):
    codes = np.arange(2400) % 400
    X, y = frame(codes.astype(str)), np.random.default_rng(0).integers(0, 2, 400)[codes]
    model = CPU.train(X, y, max_cat_to_sets=1000, max_bin=max_bin, n_estimators=20)
    assert model.predict(X) == pytest.approx(y, abs=0.05)


def test_every_one_of_many_classes_or_targets_is_learned():
    codes = np.arange(2000) % 100
    X, params = frame(codes.astype(str)), {"n_estimators": 8, "learning_rate": 0.5}
    classifier = CPU.train(X, codes % 25, objective="softmax", **params)
    assert (classifier.predict(X).argmax(axis=1) == codes % 25).all()
    targets = np.column_stack([np.zeros((2000, 16)), codes % 2])
    assert CPU.train(X, targets, **params).predict(X) == pytest.approx(targets, abs=0.05)


@pytest.mark.parametrize("limit", [0, 32], ids=["statistics", "sets"])
def test_case_and_surrounding_spaces_matter_only_between_known_categories(limit):
    X, y = frame(["Oslo", "Straße ", "us", "US", None] * 20), np.arange(100) % 5
    spelled = frame(["OSLO", " strasse", "us", "US", "Us"] * 20)
    data, valid = gg.Dataset(X, y), gg.Dataset(spelled, y)
    model = gg.train(
        {"n_estimators": 20, "max_cat_to_sets": limit} | CPU.params, data, [data, valid]
    )
    assert (model.predict(spelled) == model.predict(X)).all()
    assert len(set(model.predict(spelled))) == 5
    assert model.history["valid_0"] == model.history["valid_1"]


def test_features_made_of_a_column_keep_its_interaction_group():
    X = frame(WORDS).assign(x=np.arange(300) % 7, z=np.arange(300) % 5)
    params = {"max_cat_to_sets": 0, "interaction_constraints": [["c", "x"]], "n_estimators": 9}
    model = CPU.train(X, TARGET * X["x"] * (1 + X["z"]), **params)
    used = [set(tree["feature"]) - {-1} for tree in tables.trees(model)]
    assert {0, 1, 3} in used
    assert all(features <= {0, 1, 3} or features == {2} for features in used)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda d: d["categories"][0]["features"][0]["values"].__setitem__(0, 4000),
            "out of range",
        ),
        (
            lambda d: d["categories"][0]["features"][0].update(kind="count"),
            "no split of categories",
        ),
        (lambda d: d["categories"][0]["levels"].reverse(), "fingerprint"),
        (lambda d: d["categories"][0].update(column=1), "out of order"),
        (lambda d: d["categories"].clear(), "no split of categories"),
        (lambda d: d["trees"][0]["sets"][0]["left"].append(256), "out of range"),
        (lambda d: d["trees"][0]["sets"][0]["left"].append(200), "fingerprint"),
        (lambda d: d["trees"][0]["sets"][0].update(node=1), "no split of categories"),
    ],
)
def test_sets_are_stored_and_checked(edit, message, tmp_path):
    path, model = tmp_path / "model.json", CPU.train(frame(WORDS), TARGET, **STUMP)
    model.save(path)
    tables.assert_same_model(gg.load(path), model)
    edit(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        gg.load(path)


def test_one_null_does_not_merge_large_integer_levels():
    X, y = frame([2**60 + row % 3 for row in range(30)] + [None], "Int64"), np.arange(31) % 3
    weight = np.arange(31) > 0
    model = CPU.train(X, y, weight, categorical_features=["c"], n_estimators=50)
    assert model.predict(X)[:30] == pytest.approx(y[:30], abs=0.01)


def test_fractional_levels_match_in_either_precision():
    X = np.array([[0.1], [0.2], [0.3]] * 5)
    model = CPU.train(X, X[:, 0], categorical_features=[0], n_estimators=3)
    assert (model.predict(X.astype(np.float32)) == model.predict(X)).all()


def test_intervals_are_levels():
    X = pd.DataFrame({"c": pd.cut(TARGET, 3)})
    assert CPU.train(X, TARGET, n_estimators=100).predict(X[::-1]) == pytest.approx(
        TARGET[::-1], abs=1e-3
    )


def test_a_column_in_no_group_is_a_group_of_its_own():
    X, params = frame(WORDS).assign(x=np.arange(300) % 7), {"max_cat_to_sets": 0, "n_estimators": 5}
    unlisted, listed = (
        CPU.train(X, TARGET, interaction_constraints=groups, **params)
        for groups in ([["x"]], [["x"], ["c"]])
    )
    tables.assert_same_model(unlisted, listed)


def test_intervals_match_by_their_ends():
    values = np.arange(1, 200, 3)
    whole, floats = (frame(pd.cut(values, [e, 50, 100, 200]), "category") for e in (0, 0.0))
    for X, other in ((whole, floats), (floats, whole)):
        model = CPU.train(X, values, n_estimators=3)
        assert (model.predict(other) == model.predict(X)).all()


def test_infinities_are_levels(tmp_path):
    X, y = frame([np.inf, -np.inf, np.nan, 1] * 9, float), np.arange(36) % 4
    CPU.train(X, y, categorical_features=["c"]).save(tmp_path / "m")
    assert gg.load(tmp_path / "m").predict(X.astype("category")) == pytest.approx(y, abs=0.01)


def test_numbers_match_the_levels_that_spell_them():
    X = frame([1, 2, "a", 3] * 9, "category")
    model = CPU.train(X, np.arange(36) % 4, n_estimators=3)
    assert (model.predict(frame([1, 2], "category")) == model.predict(X[:2])).all()
    assert model.predict(frame([5], "category")) == model.predict(frame([None]))
    with pytest.raises(TypeError, match="held text"):
        model.predict(frame([5]))
    with pytest.raises(TypeError, match="held text"):
        CPU.train(frame(["7", "007"]), [0, 1], n_estimators=1).predict(frame([7]))


def test_text_matches_the_levels_that_it_spells():
    model = CPU.train(frame([1234, 7] * 9), [0, 1] * 9, categorical_features=["c"], n_estimators=3)
    expected = model.predict(frame([1234, 7, None], float))
    assert (model.predict(frame(["01234", "7", "A7"])) == expected).all()
    with pytest.raises(TypeError, match="held numbers"):
        model.predict(frame(["a"]))


def test_integers_beside_codes_are_text():
    """As pandas reads ticket numbers from a workbook."""
    tickets, y = [113803, "PC 17599", 1601, "A/5 21171", None] * 8, np.arange(40) % 5
    texts = [ticket and str(ticket) for ticket in tickets]
    mixed, plain = (CPU.train(frame(c, object), y, n_estimators=3) for c in (tickets, texts))
    assert mixed.fingerprint() == plain.fingerprint()
    assert (mixed.predict([{"c": t} for t in tickets]) == plain.predict(frame(texts))).all()
    for stray in ("unknown", "12KG"):
        with pytest.raises((TypeError, ValueError), match=stray):
            CPU.train(frame([*range(100, 4000, 100), stray], object), y, n_estimators=3)
