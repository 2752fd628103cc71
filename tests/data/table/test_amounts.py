"""Percentages, currencies and brackets give the numbers' model, and are never misread later."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from tests.cli.samples import PARAMS, command, predicted, refusal, trained

NUMBERS = [-1234.5, 0.0, 7.25, 940.0, 1234567.0]
FRACTIONS = [-0.011, 0.0, 0.07, 0.125, 2.5]
PREDICT = "predict m.json new.csv --output out.csv"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(values):
    return pd.DataFrame({"c": list(values) * 4, "y": [*range(2, len(values) + 2)] * 4})


def fit(values, **params):
    rows = table(values)
    return gg.train(PARAMS | params, gg.Dataset(rows[["c"]], rows["y"]))


def from_file(values, flags="", separator=","):
    table(values).to_csv("t.csv", index=False, sep=separator)
    return trained("t.csv", flags)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        ("-$1,234.50|$0.00|$7.25|$940|$1,234,567", NUMBERS),
        ("$-1,234.50|0|7.25|$ 940|$1,234,567.00", NUMBERS),
        (" $(1,234.50)| $ -   | $ 7.25 | $940.00 | $1,234,567.00 ", NUMBERS),
        ("(£1,234.50)|£0|£7.25|£940|£1,234,567", NUMBERS),
        ("(1,234.50)|0|7.25|940|1,234,567", NUMBERS),
        ("1.234,50-|0,00|7,25|940,00|1.234.567,00 ", NUMBERS),
        ("1234.50-|0.00|7.25|940.00|1234567.00", NUMBERS),
        ("-1.234,50 €|- €|7,25 €|940,- €|1.234.567 €", NUMBERS),
        ("\u22121\u202f234,50\xa0€|0€|7,25€|940€|1\u202f234\u202f567\xa0€", NUMBERS),
        ("CHF 1'234.50-|CHF 0|CHF 7.25|CHF 940.-|CHF 1'234'567", NUMBERS),
        ("-R$ 1.234,50|R$ 0,00|R$ 7,25|R$ 940,00|R$ 1.234.567,00", NUMBERS),
        ("-Rs. 1,234.50|Rs. 0|Rs. 7.25|Rs. 940|Rs. 12,34,567", NUMBERS),
        ("$45,000|$52,500|N/A", [45000, 52500, np.nan]),
        ("-1.1%|0|7%|+12.5%|250%", FRACTIONS),
        ("(1,1 %)|0 %|7 %|12,5 %|250 %", FRACTIONS),
    ],
)
def test_amounts_give_the_model_of_their_numbers(texts, values):
    separator = ";" if "|0,00|" in texts or "R$" in texts or "\xa0" in texts else ","
    texts, expected = texts.split("|"), fit(values)
    scores = expected.predict(table(values))
    for model in (fit(texts), from_file(texts, separator=separator)):
        assert model.fingerprint() == expected.fingerprint()
        assert [model.predict(pd.DataFrame({"c": [t]}))[0] for t in texts] == [
            *scores[: len(texts)]
        ]
        assert [model.predict({"c": t})[0] for t in texts] == [*scores[: len(texts)]]
    assert (predicted("t.csv")["prediction"] == scores).all()


def test_amounts_in_parquet_on_every_device(place):
    texts = ["5%", "12.5%", "40%"]
    table(texts).to_parquet("t.parquet")
    expected = fit([0.05, 0.125, 0.4]).fingerprint()
    assert (
        trained("t.parquet").fingerprint() == fit(texts, **place.params).fingerprint() == expected
    )


@pytest.mark.parametrize(
    ("texts", "fault"),
    [
        (["$1", "$2", "€3"], "'€3', which is in €, while others are in $"),
        (["USD 1", "USD 2", "3 EUR"], "'3 EUR', which is in EUR"),
        (["1%", "2%", "$3"], "'$3', which is in $, while others are in %"),
        (["1%", "2%", "0.03"], "'0.03', which has no percent sign"),
        (["1.234 €", "2.500 €"], "'1.234 €', which could be thousands or decimals"),
        ([*(f"${n}.99" for n in range(30)), "call"], "'call'"),
        ([*(f"${n}.99" for n in range(30)), "-$5-"], "'-$5-'"),
    ],
)
def test_what_has_no_one_reading_is_refused(texts, fault, capsys):
    with pytest.raises(ValueError, match="column 'c'") as error:
        fit(texts)
    assert fault in str(error.value)
    table(texts).to_csv("t.csv", index=False)
    assert fault in refusal("train t.csv --target y --model m.json", capsys)


@pytest.mark.parametrize(
    ("training", "later", "fault"),
    [
        (["5%", "20%"], "12.5", "no percent sign, unlike in training"),
        (["5%", "20%"], "$12", "is in $, while training was in %"),
        ([5.5, 20.0], "12.5%", "has a percent sign, unlike in training"),
        (["£5", "£20"], "12 €", "is in €, while training was in £"),
    ],
)
def test_another_unit_than_in_training_is_refused(training, later, fault, capsys):
    table([later]).to_csv("new.csv", index=False)
    for train in (lambda: fit(training).save("m.json"), lambda: from_file(training)):
        train()
        for rows in (table([later]), {"c": later}):
            with pytest.raises(ValueError, match="column 'c'") as error:
                gg.load("m.json").predict(rows)
            assert fault in str(error.value)
        assert fault in refusal(PREDICT, capsys)
    assert fault in refusal("train t.csv --target y --model m.json --valid new.csv", capsys)


def test_prices_in_an_unknown_currency_are_no_categories(capsys):
    table([f"R{n},500.00" for n in range(1, 30)]).to_csv("t.csv", index=False)
    assert "holds amounts such as 'R1,500.00'" in refusal(
        "train t.csv --target y --model m", capsys
    )


def test_a_currency_may_come_and_go():
    bare, priced = [5, 20], ["£5", "£20"]
    expected = fit(bare).predict(table(bare))
    for training, later in ((bare, priced), (priced, bare)):
        table(later).to_csv("new.csv", index=False)
        assert (from_file(training).predict(table(later).astype(str)) == expected).all()
        assert (predicted("new.csv")["prediction"] == expected).all()


def test_stored_numbers_stand_for_percentages_only_as_fractions(capsys):
    model = from_file(["5%", "20%"])
    table([0.05, 0.2]).to_parquet("new.parquet")
    assert (predicted("new.parquet")["prediction"] == model.predict(table(["5%", "20%"]))).all()
    table([5, 20]).to_parquet("new.parquet")
    assert "row 1 has 5, which is too large" in refusal(
        PREDICT.replace("new.csv", "new.parquet"), capsys
    )


def test_a_frame_or_a_dict_of_numbers_must_have_fractions():
    model = from_file(["5%", "20%"])
    assert model.predict({"c": 0.2}) == model.predict([[0.2]]) == model.predict({"c": "250%"})
    for rows in (table([5, 20]), [[5.0]], {"c": 5}):
        with pytest.raises(ValueError, match="has 5, which is too large"):
            model.predict(rows)
    with pytest.raises(ValueError, match="too large"):
        model.evaluate(gg.Dataset([[5.0]], [2]))
    table(["250%"]).to_csv("new.csv", index=False)
    assert (predicted("new.csv")["prediction"] == model.predict([[0.2]])[0]).all()
    assert command("evaluate m.json new.csv --target y") == 0


def test_a_workbook_has_fractions_for_percentages():
    expected = from_file(["5%", "12.5%"]).predict(table(["5%", "12.5%"]))
    table([0.05, 0.125]).to_excel("new.xlsx", index=False)
    assert (predicted("new.xlsx")["prediction"] == expected).all()


def test_labels_weights_and_offsets(capsys):
    clean = pd.DataFrame({"c": range(20), "w": [0.5, 1] * 10, "b": [-2, 1000] * 10})
    clean = clean.assign(y=np.arange(20) / 8)
    clean.to_csv("clean.csv", index=False)
    written = clean.assign(w=["50%", "100%"] * 10, b=["($2)", "$1,000"] * 10)
    written.assign(y=clean["y"].map("{:.1%}".format)).to_csv("t.csv", index=False)
    flags = "--weight w --base-margin b"
    assert trained("clean.csv", flags).fingerprint() == trained("t.csv", flags).fingerprint()
    assert command(f"evaluate m.json t.csv --target y {flags}") == 0
    written.assign(y=100 * clean["y"]).to_csv("new.csv", index=False)
    assert "no percent sign" in refusal(f"evaluate m.json new.csv --target y {flags}", capsys)
    written.assign(b="€2").to_csv("new.csv", index=False)
    assert "training was in $" in refusal(f"{PREDICT} --base-margin b", capsys)


def test_declared_categories_and_classes_stay_as_written():
    texts = ("$10", "$20", "$5")
    assert from_file(texts, "--categorical-features c").ensemble.encoding.categories[0] == texts
    table(texts).set_axis(["y", "c"], axis=1).to_csv("t.csv", index=False)
    assert trained("t.csv", "--objective softmax").classes == texts


def test_the_model_file_has_the_units():
    X = pd.DataFrame({"rate": ["5%", "21%"], "price": ["£5", "£7.50"]})
    gg.train(PARAMS, gg.Dataset(X, [0, 1])).save("m.json")
    document = json.loads(Path("m.json").read_text())
    assert document["units"] == {"rate": "40%", "price": "£"}
    Path("m.json").write_text(json.dumps(document | {"units": {"rate": "x%"}}))
    with pytest.raises(ValueError, match="units"):
        gg.load("m.json")
