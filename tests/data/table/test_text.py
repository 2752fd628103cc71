"""Text that spells dates or numbers gives the model of those values, on every route."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gbdt_gpu as gg
from gbdt_gpu.classic import CARTRegressor
from tests import tables, workers
from tests.cli import samples
from tests.conftest import Place

PARAMS = samples.PARAMS
N_ROWS = 120
# The first half has only days up to the 12th and amounts such as 1.234, which settle nothing.
STEPS = np.arange(N_ROWS)
DAYS = pd.Series(
    pd.to_datetime({"year": 2024, "month": STEPS % 12 + 1, "day": STEPS * 24 // N_ROWS + 1})
)
AMOUNTS = pd.Series(1000 + STEPS * 37 % 101 * 50 + (STEPS >= 60) * 0.25).mask(STEPS % 17 == 3)
VALUES = pd.DataFrame({"day": DAYS, "amount": AMOUNTS, "town": np.array([*"abc"])[STEPS % 3]})
Y = (DAYS.rank() + AMOUNTS.rank().fillna(0) + STEPS % 3 * 30).to_numpy()


def in_german(amount):
    text = f"{amount:,.2f}".removesuffix(".00").translate(str.maketrans(".,", ",."))
    return "?" if np.isnan(amount) else text


TEXT = VALUES.assign(day=DAYS.dt.strftime("%d/%m/%Y"), amount=AMOUNTS.map(in_german))


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(X, y=Y, weight=None, **params):
    return gg.train(PARAMS | params, gg.Dataset(X, y, weight))


def column(texts):
    return pd.DataFrame({"c": texts})


def fit_column(X, **params):
    return fit(X, np.arange(len(X)), **params)


SPELLINGS = {
    "iso": (DAYS, DAYS.astype(str)),
    "month first": (DAYS, DAYS.dt.strftime("%m/%d/%Y")),
    **{form: (DAYS, DAYS.dt.strftime(form)) for form in ("%m/%d/%y", "%d.%m.%y", "%d/%m/%y %H:%M")},
    "names of months": (DAYS, DAYS.dt.strftime(" %d %b %Y")),
    "months": (DAYS.dt.to_period("M"), DAYS.dt.to_period("M").astype(str)),
    "zoned": (DAYS.dt.tz_localize("UTC"), DAYS.dt.strftime("%Y-%m-%dT01:00+01:00")),
    "durations": (pd.to_timedelta(STEPS, "h"), pd.to_timedelta(STEPS, "h").astype(str)),
    "points": (AMOUNTS, AMOUNTS.map(str)),
    "thousands": (AMOUNTS, AMOUNTS.map("{:,.2f}".format)),
    "commas": (AMOUNTS, TEXT["amount"]),
    "gaps among integers": ([*STEPS[1:], None], [*map(str, STEPS[1:]), "n/a"]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_and_values_stand_in_for_each_other(spelling):
    values, text = map(column, SPELLINGS[spelling])
    from_text, from_values = fit(text), fit(values)
    tables.assert_same_model(from_text, from_values)
    expected = from_values.predict(values)
    assert (from_text.predict(values) == expected).all()
    assert (from_values.predict(text) == expected).all()


FORMS = {
    "pandas": lambda: TEXT,
    "polars": lambda: pl.from_pandas(TEXT),
    "arrow": lambda: pa.table(TEXT),
    "objects": TEXT.to_numpy,
    "strings": lambda: TEXT.to_numpy().astype(str),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_row_scores_as_in_a_batch(form):
    X, expected = FORMS[form](), fit(VALUES, weight=STEPS % 7)
    fit(X, weight=STEPS % 7).save("m.json")
    model = gg.load("m.json")
    tables.assert_same_model(model, expected)
    for row in (1, 3, 14, 100):
        assert model.predict(X[row : row + 1]) == expected.predict(VALUES)[row]
    assert model.evaluate(gg.Dataset(X[:9], Y[:9])) == model.evaluate(gg.Dataset(VALUES[:9], Y[:9]))


def test_batches_saved_bins_and_workers_go_by_the_whole_column():
    expected = fit(VALUES)
    batches = gg.dataset_from_batches([(TEXT[:50], Y[:50]), (TEXT[50:], Y[50:])])
    gg.save_dataset(batches, "bins.zip", PARAMS)
    rows, first_rows = {"X": TEXT, "y": Y}, {"X": TEXT[:9], "y": Y[:9]}
    for model in (
        gg.train(PARAMS, batches),
        gg.train(PARAMS, gg.load_dataset("bins.zip")),
        workers.trained(
            [Place("cpu")] * 3, PARAMS, rows, [50, 50], [0, 2, 1], (first_rows, [4], [0, 1])
        ),
    ):
        tables.assert_same_model(model, expected)
        assert (model.predict(TEXT[:9]) == expected.predict(VALUES[:9])).all()


def test_every_use_of_a_table_reads_it_alike():
    def results(X, dates):
        data, first_rows = gg.Dataset(X, Y), gg.Dataset(X[:9], Y[:9])
        model = gg.train(PARAMS | {"validation_fraction": 0.2}, data, first_rows, checkpoint="kept")
        return [
            model.history,
            gg.train(PARAMS | {"validation_fraction": 0.2}, data, first_rows).fingerprint(),
            gg.cv(PARAMS, data, 2).mean,
            gg.train(PARAMS, gg.Dataset(X[:50], Y[:50]), init_model=model).fingerprint(),
            CARTRegressor(device="cpu").fit(X, Y).predict(X[:9]).tolist(),
            model.contributions(X[:9]).tolist(),
            model.partial_dependence(X[:9], "day", dates).means.tolist(),
        ]

    from_text = results(TEXT, ["01/09/2024"])
    with pytest.raises(ValueError, match="other training data"):
        results(VALUES, [])
    open("kept", "w").close()
    assert from_text == results(VALUES, [np.datetime64("2024-09-01")])


def test_the_bins_of_parsed_text_serve_the_next_fit():
    data, params = gg.Dataset(TEXT, Y), gg.params.parse_params(PARAMS)
    assert data.training_data.for_first_fit(params) is data.training_data.for_first_fit(params)
    declared = gg.train(PARAMS | {"categorical_features": ["day"]}, data)
    assert declared.ensemble.encoding.categories.keys() == {0, 2}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_the_command_reads_a_file_as_its_frame_is_read(name):
    table = TEXT.assign(y=Y)
    table.to_csv("t.csv", sep=";", index=False)
    table.to_parquet("t.parquet")
    model, expected = samples.trained(name, "--valid t.csv --valid t.parquet"), fit(VALUES)
    tables.assert_same_model(model, expected)
    assert model.history["t.csv"] == model.history["t.parquet"]
    assert (model.predict(pd.read_csv("t.csv", sep=";")) == expected.predict(VALUES)).all()
    TEXT[:9].to_parquet("first.parquet")
    fit(TEXT).save("m.json")
    assert (samples.predicted("first.parquet")["prediction"] == expected.predict(VALUES[:9])).all()


def test_declared_categories_stay_categories():
    typed = TEXT.astype("category")
    expected = fit(typed)
    assert expected.ensemble.encoding.categories.keys() == {0, 1, 2}
    typed.assign(y=Y).to_parquet("typed.parquet")
    TEXT.assign(y=Y).to_parquet("text.parquet")
    from_file = gg.read_dataset("text.parquet", "y", categorical_features=["day", "amount"])
    for model in (
        fit(TEXT, categorical_features=["day", 1]),
        samples.trained("typed.parquet"),
        gg.train(PARAMS, from_file),
    ):
        tables.assert_same_model(model, expected)
        assert (model.predict(TEXT) == expected.predict(typed)).all()
    longer = gg.train(PARAMS, gg.Dataset(TEXT, Y), init_model=expected)
    assert longer.ensemble.encoding.categories.keys() == {0, 1, 2}


def test_numbers_declared_in_reading_are_categories_in_training():
    VALUES.assign(town=STEPS % 3, y=Y).to_parquet("t.parquet")
    model = gg.train(PARAMS, gg.read_dataset("t.parquet", "y", categorical_features=["town"]))
    assert model.ensemble.encoding.categories.keys() == {2}


@pytest.mark.parametrize(
    "texts",
    [
        [f"{10_000 + n}" for n in range(30)],
        [*(f"{n:03}" for n in range(30)), "NA"],
        [*(f"{10**17 + n}" for n in range(30)), ""],
        [f"{n}" if n % 4 else f"PC {n}" for n in range(60)],
        [f"{n}-{n + 9}" for n in range(30)],
        [f"10.0.{n}.1" for n in range(30)],
        [f"({n}, {n + 1}]" for n in range(30)],
        ["1", "2", "3", "4+"],
        ["36 months", "60 months"],
        ["true", "false", "NA"],
    ],
)
def test_codes_and_names_stay_categories(texts):
    assert 0 in fit_column(column(texts)).ensemble.encoding.categories


def both_models(texts):
    """From a frame and by the command, of a column in which each text is four times."""
    table = column(list(texts) * 4).assign(y=[*range(2, len(texts) + 2)] * 4)
    table.to_csv("t.csv", index=False)
    return fit(table[["c"]], table["y"]), samples.trained("t.csv")


CODES = {
    "postcodes": [*(f"{2134 + n * 997:05}" for n in range(30)), "N/A"],
    "padded and not": ["7", "007", "8"],
    "versions": [f"{major}.{minor}" for major in (1, 2) for minor in range(13)],
    "few versions": ["1.1", "1.10", "1.2"],
    "versions of three parts": [f"1.{minor}.{patch}" for minor in (2, 3) for patch in range(25)],
    "phones": [f"+4479460{n:05}" for n in range(30)],
    "spaced phones": [f"+44 794 600 {n:03}" for n in range(30)],
    "dashed phones": [f"555-123-{n:04}" for n in range(30)],
    "addresses": [f"192.168.100.{100 + n}" for n in range(30)],
    "short addresses too": [*(f"192.168.100.{97 + n}" for n in range(30)), "unknown"],
    "diagnoses": [*(f"{250 + n}.01" for n in range(30)), "V58.61", "E849.0"],
    "grades": ["K", *map(str, range(1, 13))],
    "open end": [*map(str, range(12)), "12+"],
    "sizes": [*(f"{n / 2:g}" for n in range(8, 32)), "XL"],
    "invoices": [*(f"{536365 + n}" for n in range(30)), "C536000"],
    "tickets": [f"{n * 77}" if n % 5 else f"PC {n}" for n in range(60)],
    "few tickets": [*(f"{n * 977}" for n in range(60)), "A/5 21171", "STON/O2. 3101282", "LINE"],
    "a postcode from abroad": [*(f"{90210 + n}" for n in range(30)), "SW1A 1AA"],
    "Dutch postcodes": [f"{1011 + n} A{'BCDE'[n % 4]}" for n in range(30)],
    "house numbers": [*map(str, range(1, 60)), "12a", "14b"],
    "pairs": [f"({n},{n % 3})" for n in range(30)],
    "seasons with a slash": [f"{year}/{(year + 1) % 100:02}" for year in range(2003, 2011)],
    "seasons": [f"{year}-{(year + 1) % 100:02}" for year in range(2003, 2014)],
    "part numbers": ["92-56-56", "12-10-11", "45-77-10", "10-11-12", "11-12-13"],
    "long part numbers": [f"{1234 + n}-56-78" for n in range(30)],
    "ranges": [f"{n}-{n + 9}" for n in range(30)],
}


@pytest.mark.parametrize("kind", CODES)
def test_codes_keep_their_identity_in_a_frame_and_in_a_file(kind):
    texts = CODES[kind]
    from_frame, from_file = both_models(texts)
    for model in (from_frame, from_file):
        assert set(model.ensemble.encoding.categories[0]) == set(texts)
    assert (samples.predicted("t.csv")["prediction"] == from_frame.predict(column(texts * 4))).all()


def test_ids_of_one_width_stay_categories_beside_a_word_for_missing():
    ids = [f"{90_210 + n}" for n in range(30)]
    assert 0 in fit_column(column([*ids, "N/A"])).ensemble.encoding.categories


WINTER = pd.date_range("2023-12-01", periods=70)
MONTHS = pd.date_range("2009-05-01", periods=12, freq="MS")
MONTH_FORMS = "%Y/%m", "%YM%m", "%m/%Y", "%B %Y", "%Y %b", "%b-%y"


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["940", "27,965"], [940, 27965]),
        (["2.5", "2.50", "3.75"], [2.5, 2.5, 3.75]),
        (["1.1", "1.10", "1.05"], [1.1, 1.1, 1.05]),
        (["+12345678", "-12345678"], [12345678, -12345678]),
        (["1999", "2024", "N/A"], [1999, 2024, np.nan]),
        (["08/18/24", "01/02/24"], pd.to_datetime(["2024-08-18", "2024-01-02"])),
        (["18.08.24", "01.02.24"], pd.to_datetime(["2024-08-18", "2024-02-01"])),
        (WINTER.strftime("%y/%m/%d"), WINTER),
        *((MONTHS.strftime(form), MONTHS) for form in MONTH_FORMS),
        (["1749-01", "1749-2"], pd.to_datetime(["1749-01-01", "1749-02-01"])),
        (["Dec-99", "Jan-00"], pd.to_datetime(["1999-12-01", "2000-01-01"])),
        (["1964Q1", "Q4 1964"], pd.to_datetime(["1964-01-01", "1964-10-01"])),
        (WINTER.strftime("%d-%m-%y"), WINTER),
    ],
)
def test_values_that_the_column_settles_in_a_frame_and_in_a_file(texts, values):
    expected = fit(column(list(values) * 4), [*range(2, len(values) + 2)] * 4)
    for model in both_models(texts):
        tables.assert_same_model(model, expected)
        assert model.predict(column(texts[1:2])) == expected.predict(column(values[1:2]))
    column(texts[1:2]).to_csv("row.csv", index=False)
    assert samples.predicted("row.csv")["prediction"][0] == expected.predict(column(values[1:2]))


@pytest.mark.parametrize(
    ("texts", "cell"),
    [
        (["12.5", "13.1", "1o.2"], "1o.2"),
        ([*(f"{n}.3" for n in range(30)), "ND"], "ND"),
        ([*(f"{n}.3" for n in range(30)), "Q12.5"], "Q12.5"),
        ([*map(str, range(900, 960)), "10K", "2M"], "10K"),
        ([*map(str, range(90_000, 90_060)), "ERR 404"], "ERR 404"),
        ([*map(str, range(900, 960)), "2024-01-05", "2024-02-05"], "2024-01-05"),
        ([*map(str, range(9000, 9060)), "1200 KG", "About 300", "ca. 1500"], "1200 KG"),
        ([*WINTER.strftime("%d.%m.%y"), "32.01.24"], "32.01.24"),
        (["01/02/24", "03/04/24"], "01/02/24"),
        ([f"{year}/06/01" for year in range(13, 25)], "13/06/01"),
        (["9400", "27,965"], "27,965"),
    ],
)
def test_a_typo_or_a_doubt_is_named_in_a_frame_and_in_a_file(texts, cell, capsys):
    with pytest.raises(ValueError, match=f"has '{cell}'"):
        fit_column(column(texts))
    column(texts).assign(y=1).to_csv("t.csv", index=False)
    assert f"has '{cell}'" in samples.refusal("train t.csv --target y --model m.json", capsys)


def test_digits_in_a_string_array_are_numbers():
    X = np.array([[number, "word"] for number in range(30)])
    for form in (X, X.tolist()):
        assert 0 not in fit_column(form).ensemble.encoding.categories


@pytest.mark.parametrize(
    ("texts", "fault"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024', which could begin with the day or the month"),
        (["1,234", "2,345"], "'1,234', which could be thousands or decimals"),
        ([*DAYS.astype(str), "soon"], "'soon'"),
        ([*map(str, range(30)), "oops"], "'oops'"),
        ([f"{n}.50 kg" for n in range(30)], "'0.50 kg'"),
    ],
)
def test_what_is_ambiguous_is_refused(texts, fault):
    with pytest.raises(ValueError, match=f"column 'c' .*{fault}; convert .*categorical_features"):
        fit_column(column(texts))
    fit_column(column(texts), categorical_features=["c"])


def test_the_style_of_training_is_never_overruled():
    model = fit(TEXT)
    with pytest.raises(TypeError, match=r"'day' .* the day before the month, .* '01/31/2024'"):
        model.predict(TEXT[:2].assign(day=["01/02/2024", "01/31/2024"]))
    with pytest.raises(ValueError, match=r"'amount' .* a decimal comma, .* '0.5'"):
        model.predict(TEXT[:2].assign(amount=["1.234", "0.5"]))
    with pytest.raises(ValueError, match=r"'day' .* could begin with the day or the month"):
        fit(VALUES).predict(VALUES[1:2].assign(day="01/02/2024"))


def test_far_dates_beside_nanoseconds():
    texts = ["2020-01-01 00:00:00.000000001", "2021-01-01", "9999-12-31"] * 10
    model = fit(column(texts), [0, 1, 2] * 10)
    assert (np.diff(model.predict(column(np.array(["2020", "2021", "9999"], "M8[s]")))) > 0).all()


def test_a_table_without_text_needs_no_pyarrow():
    program = (
        "import sys, gbdt_gpu as gg;"
        "gg.train({'n_estimators': 1, 'device': 'numpy'}, gg.Dataset([[0], [1]], [0, 1]))"
        ".predict([[0]]); sys.exit('pyarrow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
