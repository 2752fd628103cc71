"""Without n_estimators, unset parameters are chosen for the table."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.boosting import defaults, search
from gbdt_gpu.boosting.outcomes import Outcome
from gbdt_gpu.params import SPECS, parse_params
from gbdt_gpu.training.in_training import ModelInTraining
from gbdt_gpu.training.trials import Trials
from tests import tables, workers
from tests.conftest import Place
from tests.tasks import TASKS

CPU = Place("cpu")
X = tables.features(300, 4)
Y = tables.labels(X)
SHAPE = defaults.Shape(30_000, 9, 1, False, 1.0, 1, (40, 2000, 3000), n_trained=24_000)


@pytest.fixture
def brief(monkeypatch):
    """Every step of the choice, with a sample of the rows, in few rounds."""
    sizes = {"_TRIAL_ROUNDS": 3, "_MOST_ROUNDS": 4, "_MOST_DEEP_ROUNDS": 4, "_SCREENING_TREES": 3}
    sizes |= {"_TRIAL_SCORES": 750, "_FEW_ROWS": 250, "_MOST_TURNS": 2, "LEAST_THRESHOLDS": 1}
    for name, value in sizes.items():
        monkeypatch.setattr(defaults, name, value)
    monkeypatch.setattr(search, "SHAPING_ROWS", 0)


@pytest.fixture
def no_trials(monkeypatch):
    monkeypatch.delattr(Trials, "run")


def many_shops(n_rows, seed=0):
    return tables.visits(n_rows, seed, (34, 33))


def outcome_of(*curves):
    outcome = Outcome()
    for losses in zip(*curves, strict=True):
        outcome.add(losses)
    return outcome


class Scripted:
    """Trials whose judges have these losses in turn, each at its best after so many rounds."""

    def __init__(self, shape, losses, rounds):
        self.shape, self._losses, self._rounds = shape, iter(losses), rounds

    def run(self, values, rival):
        factors = [2] * (self._rounds - 1) + [1] + [2] * 20
        return outcome_of(*np.outer(next(self._losses), factors).tolist())

    def propose_arithmetic(self, values):
        return [[1, "-", 2]]


def searched(user_params, shape=SHAPE, rounds=100, losses=0.98 ** np.arange(99)):  # noqa: B008
    """By default, each trial is better than the last."""
    return search.search(parse_params(user_params), Scripted(shape, losses, rounds))[0]


def test_the_choice_beats_the_plain_values_and_finds_dates_and_pairs():
    (X, y), (new, truth) = many_shops(16_000), many_shops(3000, seed=1)
    model, plain = (CPU.train(X, y, max_depth=2, n_estimators=n) for n in (None, 100))
    ours, theirs = (np.mean((fitted.predict(new) - truth) ** 2) for fitted in (model, plain))
    assert ours < 0.5 * theirs
    assert model.params["calendar_parts"]
    assert model.params["max_cat_pairs"]
    with pytest.raises(ValueError, match="init_model has max_cat_pairs"):
        gg.train({"interaction_constraints": [[0]]}, gg.Dataset(X, y), init_model=model)
    assert tables.trees(model)[0]["hessian"][0] > 0.75 * len(y)  # refitted on all rows


def test_sets_of_many_categories_are_kept_where_they_pay():
    """No category's mean label says which way its slope goes."""
    random = np.random.default_rng(0)
    category, x = random.integers(0, 60, 1500), random.normal(size=1500)
    y = random.choice([-1, 1], 60)[category] * np.sign(x)
    model = CPU.train(np.c_[category, x], y, categorical_features=[0])
    assert model.params["max_cat_to_sets"] > 60
    user_params = {"n_estimators": 1} | CPU.params
    longer = gg.train(user_params, gg.Dataset(np.c_[category, x], y), init_model=model)
    assert longer.params["max_cat_to_sets"] == model.params["max_cat_to_sets"]


def test_a_small_table_tries_no_other_shape_of_tree():
    small, larger = (searched({}, SHAPE._replace(n_rows=count)) for count in (1999, 2000))
    assert (small["max_depth"], small["subsample"], small["calendar_parts"]) == (4, 0.8, True)
    assert "arithmetic_features" not in small
    assert larger["max_depth"] == 10


def people(n_people, seed=0):
    """Six visits of each, in order. Only `dose` says anything of a new person."""
    rng = np.random.default_rng(seed)
    person = np.arange(n_people).repeat(6)
    X = np.c_[rng.random((n_people, 2))[person], rng.random(len(person))]
    return X, X[:, 2] + rng.normal(size=n_people)[person] + rng.normal(size=len(person))


def test_rows_in_order_are_judged_in_runs_too_and_new_people_gain_by_it():
    (X, y), (new, truth) = people(300), people(1000, seed=1)
    shuffled = np.random.default_rng(0).permutation(len(y))
    models = CPU.train(X, y), CPU.train(X[shuffled], y[shuffled])
    in_order, at_random = (model.ensemble.trial_log.judges for model in models)
    assert ("in runs" in in_order[-1], len(at_random)) == (True, 1)
    ours, remembering = (np.mean((model.predict(new) - truth) ** 2) for model in models)
    assert ours < remembering


@pytest.mark.parametrize("objective", ["squared_error", "softmax"])
def test_a_table_sorted_by_its_label_is_fitted_as_well_as_a_shuffled_one(objective):
    rng = np.random.default_rng(0)
    X, new = rng.random((600, 2)), rng.random((600, 2))
    y, truth = (np.floor(rows.sum(axis=1) * 4).clip(1, 6) - 1 for rows in (X, new))
    order, scored = np.argsort(y), gg.Dataset(new, truth)
    models = (CPU.train(X[rows], y[rows], objective=objective) for rows in (order, slice(None)))
    (of_sorted,), (of_shuffled,) = (model.evaluate(scored).values() for model in models)
    assert of_sorted < 1.15 * of_shuffled


@pytest.mark.parametrize(
    ("second_trial", "is_kept"),
    [((0.9, 0.99), True), ((0.9, 1.02), True), ((0.7, 1.05), False), ((1.01, 0.8), False)],
)
def test_a_change_must_not_lose_with_either_judge(second_trial, is_kept):
    losses = [(1, 1), second_trial] + [(9, 9)] * 9
    assert ("calendar_parts" in searched({}, losses=losses)) == is_kept


def test_two_judges_share_the_rounds_unless_that_costs_the_first_too_much():
    rounds = np.arange(1, 121)
    in_runs = np.abs(rounds - 4) + 100
    gentle, steep = (1 + slope * np.abs(rounds - 100) for slope in (0.0001, 0.01))
    assert defaults.rounds_needed(outcome_of(gentle, in_runs)) == 20
    assert defaults.rounds_needed(outcome_of(steep, in_runs)) == 98


def test_a_trial_that_lags_its_rival_is_dropped_early():
    rival = outcome_of(1 / np.arange(1, 91))
    ends = [
        defaults.ends_trial(outcome_of(factor / np.arange(1, n_rounds + 1)), rival)
        for factor, n_rounds in [(1.1, 29), (1.1, 30), (0.9, 30)]
    ]
    assert ends == [False, True, False]


def test_a_ratio_is_found_but_not_of_a_constrained_column():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(2000, 4))
    y = np.sin(4 * np.log(X[:, 0] / X[:, 2])) + X[:, 3].clip(max=2) + 0.1 * rng.normal(size=2000)
    free, constrained = (
        CPU.train(X, y, max_depth=3, monotone_constraints=directions).params["arithmetic_features"]
        for directions in (None, {3: 1})
    )
    for features in (free, constrained):
        assert features[0] in ([0, "/", 2], [2, "/", 0])
    assert not any(3 in feature for feature in constrained)


def test_years_and_ids_get_no_arithmetic_in_a_table_that_is_in_order():
    rng = np.random.default_rng(0)
    person, year = np.divmod(np.arange(2000), 20)
    X = np.c_[person, year, rng.lognormal(size=(2000, 2))]
    y = np.sin(4 * np.log(X[:, 2] / X[:, 3])) + (year - 5 * X[:, 2] > 0) + person / 100
    features = CPU.train(X, y, max_depth=3).params["arithmetic_features"]
    assert {column for feature in features for column in feature[::2]} == {2, 3}


def test_a_rare_group_in_a_table_that_is_in_order_gets_its_value():
    rng, rows = np.random.default_rng(0), np.arange(3000)
    X = np.c_[rows, rng.random(len(rows)), rows % 400 == 7]
    y = X[:, 1] + 10 * X[:, 2] + 0.1 * rng.normal(size=len(rows))
    assert CPU.train(X, y).predict([[1500, 0.5, 1]]) == pytest.approx(10.5, abs=0.5)


def test_noise_is_hardly_fitted():
    noise = np.random.default_rng(9).normal(size=len(X))
    assert CPU.train(X, noise).predict(tables.features(300, 4, seed=1)).std() < 0.2


@pytest.mark.usefixtures("brief")
class TestBriefly:
    def test_every_device_chooses_alike(self, fast, spec):
        X, y = many_shops(200)
        model, expected = fast.train(X, y, max_depth=2), spec.train(X, y, max_depth=2)
        tables.assert_same_model(model, expected)

    def test_pages_batches_and_workers_choose_alike(self):
        X, y = many_shops(900)
        weight, y = tables.weights(900), (y > 0.5) * 1.0
        params = {"objective": "logistic", "class_weight": "balanced"}
        expected = CPU.train(X, y, weight, **params)
        batches = (
            (X[at : at + 300], y[at : at + 300], weight[at : at + 300]) for at in (0, 300, 600)
        )
        arguments = {"X": X, "y": y, "weight": weight}
        for other in (
            gg.train(
                params | CPU.params | {"memory_limit": "30kB"}, gg.dataset_from_batches(batches)
            ),
            workers.trained([CPU, Place("numpy"), CPU], params, arguments, (10, 400), (1, 0, 1)),
        ):
            tables.assert_same_model(other, expected)
            assert other.params == expected.params
            assert other.describe_trials() == expected.describe_trials()

    def test_a_sparse_table_chooses_as_a_dense_one(self):
        X = tables.sparse_features(400)
        y = tables.sparse_labels(X)
        tables.assert_same_model(CPU.train(csr_array(X), y), CPU.train(X, y))

    @pytest.mark.parametrize("name", TASKS)
    def test_the_recorded_parameters_give_the_model_again(self, name, tmp_path):
        data = TASKS[name].data(400, weighted=True)
        model = gg.train(TASKS[name].params | CPU.params, data)
        assert model.n_rounds == model.params["n_estimators"] == 4
        assert not model.history
        model.save(tmp_path / "model.json")
        tables.assert_same_model(gg.train(gg.load(tmp_path / "model.json").params, data), model)

    def test_a_resumed_fit_recalls_the_choice(self, tmp_path, monkeypatch):
        data, path = gg.Dataset(*many_shops(400)), tmp_path / "checkpoint.json"
        expected = gg.train(CPU.params, data)
        crash = [lambda state: 1 / (state.round - 3)]
        with pytest.raises(ZeroDivisionError):
            gg.train(CPU.params, data, callbacks=crash, checkpoint=path, checkpoint_every=1)
        with pytest.raises(ValueError, match="n_estimators=None, not 4"):
            gg.train({"n_estimators": 4}, data, checkpoint=path)
        monkeypatch.delattr(Trials, "run")
        resumed = gg.train(CPU.params, data, checkpoint=path)
        tables.assert_same_model(resumed, expected)
        assert resumed.describe_trials() == expected.describe_trials()

    def test_the_last_validation_set_of_new_rows_judges_the_trials(self):
        (X, y), (new, truth) = many_shops(400), many_shops(150, seed=1)
        X, new = (rows.assign(price=rows["size"].round(2).astype(str)) for rows in (X, new))
        sets = {"new": gg.Dataset(new[new.columns[::-1]], truth)}
        sets |= {"seen": gg.Dataset(X[:200], y[:200]), "few": gg.Dataset(new[:99], truth[:99])}
        model = gg.train(CPU.params, gg.Dataset(X, y), sets)
        log = model.ensemble.trial_log
        assert log.judges == ("150 rows of the validation set 'new'",)
        change, (score,), n_rounds, _ = log.trials[0]
        first = CPU.train(X, y, **change, n_estimators=n_rounds, learning_rate=0.2)
        assert score == first.evaluate(sets["new"])["rmse"]

    def test_a_model_describes_its_trials(self, tmp_path):
        model = gg.train({"objective": "l1"} | CPU.params, gg.Dataset(*many_shops(400)))
        model.save(tmp_path / "model.json")
        heading, *trials, judge, chosen, best = model.describe_trials().splitlines()
        assert gg.load(tmp_path / "model.json").describe_trials() == model.describe_trials()
        assert heading.split()[:3] == ["mae", "Rounds", "Kept"]
        assert trials[1].endswith("calendar_parts=True")
        assert judge == "Judged on: 160 rows held out at random, in 2 turns"
        assert f"n_estimators={model.n_rounds}, " in chosen
        assert best.split()[-1] == [line.split()[0] for line in trials if " yes " in line][-1]
        assert "no trials" in CPU.train(X, Y, n_estimators=1).describe_trials()

    def test_callbacks_see_only_the_final_fit_and_training_rows_judge_nothing(self):
        rounds, data = [], gg.Dataset(X, Y)
        model = gg.train(CPU.params, data, data, callbacks=lambda state: rounds.append(state.round))
        assert rounds == [1, 2, 3, 4]
        tables.assert_same_model(model, gg.train(CPU.params, data))

    def test_cv_chooses_once(self):
        result = gg.cv(CPU.params, gg.Dataset(X, Y), 2)
        assert [model.params for model in result.models] == [CPU.train(X, Y).params] * 2

    @pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
    def test_the_units_of_labels_and_weights_change_nothing(self, unit):
        expected = CPU.train(X, Y).predict(X)
        assert np.array_equal(CPU.train(X, Y * unit).predict(X) / unit, expected)
        assert np.array_equal(CPU.train(X, Y, np.full(len(X), unit)).predict(X), expected)

    def test_targets_of_unequal_scale_count_alike(self):
        targets, units = np.c_[Y, Y[::-1]], np.array([1, 2.0**40])
        plain, scaled = CPU.train(X, targets), CPU.train(X, targets * units)
        assert scaled.describe_trials() == plain.describe_trials()
        assert np.array_equal(scaled.predict(X) / units, plain.predict(X))

    @pytest.mark.parametrize("as_table", [np.asarray, csr_array])
    def test_one_worker_runs_all_trials_and_calibrations(self, as_table, monkeypatch):
        X = tables.sparse_features(600)
        y = tables.sparse_labels(X)
        known, new = ({"X": as_table(X[rows]), "y": y[rows]} for rows in np.s_[:450, 450:])
        params = {"objective": "quantile"}
        expected = gg.train(params | CPU.params, gg.Dataset(**known), gg.Dataset(**new))
        sizes, set_up = [], ModelInTraining.__init__

        def counting(model, backend, prepared):
            sizes.append(prepared.data.targets.collective.size)
            set_up(model, backend, prepared)

        monkeypatch.setattr(ModelInTraining, "__init__", counting)
        valid = new, (50,), (2, 1)
        found = workers.trained([CPU] * 3, params, known, (10, 200), (1, 2, 1), valid)
        tables.assert_same_model(found, expected)
        assert found.describe_trials() == expected.describe_trials()
        assert sizes[-3:] == [3, 3, 3]
        assert set(sizes[:-3]) == {1}

    def test_progress_names_the_trials_and_the_choice(self, capsys):
        CPU.train(X, Y, verbose=1, max_depth=2)
        said = capsys.readouterr().err
        assert "trial 1 rmse" in said
        assert "chose n_estimators=4" in said
        assert "max_depth" not in said

    def test_a_saved_dataset_asks_for_n_estimators(self, tmp_path):
        gg.save_dataset(gg.Dataset(X, Y), tmp_path / "bins")
        with pytest.raises(ValueError, match="n_estimators"):
            gg.train({}, gg.load_dataset(tmp_path / "bins"))


@pytest.mark.usefixtures("no_trials")
class TestWithoutTrials:
    def test_n_estimators_leaves_all_else_plain(self):
        recorded = CPU.train(*many_shops(400), n_estimators=3).params
        plain = {n: spec.default for n, spec in SPECS.items() if spec.default is not None}
        assert {n: v for n, v in recorded.items() if plain.get(n, v) != v} == {"n_estimators": 3}
        assert recorded["reg_lambda"] == recorded["min_child_weight"] == 1

    def test_below_200_rows_their_number_has_no_say(self):
        few, more = (CPU.train(X[:count], Y[:count]).params for count in (7, 199))
        assert few == more
        assert few["subsample"] == few["colsample_bynode"] == few["min_child_samples"] == 1

    @pytest.mark.parametrize("objective", ["logistic", "poisson"])
    def test_a_label_too_rare_to_hold_out(self, objective):
        model = CPU.train(X, np.arange(len(X)) == 5, objective=objective)
        assert model.params["n_estimators"] == defaults.WITHOUT_TRIALS["n_estimators"]

    @pytest.mark.parametrize("way", [{"booster": "rf"}, {"algorithm": "friedman"}])
    def test_other_learners_keep_the_plain_values(self, way):
        expected = CPU.train(X, Y, max_depth=2, n_estimators=100, **way)
        tables.assert_same_model(CPU.train(X, Y, max_depth=2, **way), expected)


@pytest.mark.parametrize(
    "user_params",
    [
        {"max_depth": 6},
        {"learning_rate": 0.3, "subsample": 1.0, "reg_lambda": 0.0},
        {"calendar_parts": False, "max_cat_pairs": 0, "max_cat_to_sets": 32},
        {"num_leaves": 7},
        {"max_leaves": 7},
        {"grow_policy": "symmetric"},
        {"colsample_bytree": 0.9},
        {"colsample_bynode": 0.9},
        {"sampling": "goss"},
        {"interaction_constraints": [[0]], "monotone_constraints": {0: 1}},
    ],
    ids=str,
)
def test_what_is_set_stays_and_the_rest_suits_it(user_params):
    values = searched(user_params)
    assert not values.keys() & user_params
    params = parse_params(user_params | values)
    if any(name.startswith("colsample") for name in user_params):
        assert params.colsample_bytree * params.colsample_bylevel * params.colsample_bynode == 0.9


def test_a_given_rate_sets_the_rounds_and_early_stopping_gets_more():
    slow, quick = (searched({"learning_rate": rate})["n_estimators"] for rate in (0.01, 0.1))
    assert slow == pytest.approx(10 * quick, rel=0.01)
    assert searched({"early_stopping_rounds": 5})["n_estimators"] > 2 * searched({})["n_estimators"]


def test_the_work_on_a_huge_table_is_bounded():
    shape = SHAPE._replace(n_rows=10_000_000)
    values = searched({}, shape, 400)
    assert defaults.trial_rows(shape) <= 200_000
    assert values["n_estimators"] <= 300
    assert "max_cat_pairs" not in values
