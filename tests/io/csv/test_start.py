"""Comments above the header, and columns that runs of spaces separate."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from tests.cli.samples import PARAMS, library_model, predicted, refusal

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RANDOM.normal(0, 99, 60).round(2), "b": RANDOM.integers(0, 999, 60)})
TABLE = TABLE.assign(town=RANDOM.choice(["Bath", "Lyon"], 60), y=(TABLE.a + TABLE.b).round(2))
PLAIN, PRINTED = TABLE.to_csv(index=False), TABLE.to_string(index=False)
QUOTED = {"sep": " ", "quoting": csv.QUOTE_NONNUMERIC}
FORMS = {
    "comments as wide as the table": f"# p, q, r, s\n#p,q,r,s\n{PLAIN}",
    "comments with a quote and other separators": f'% 5" nails; p; q; r; s\n\n// p\tq\n{PLAIN}',
    "many comments": "## p,q\n" * 200 + PLAIN,
    "NumPy's header": f"# Sales\n# {PLAIN}",
    "NumPy's header, with spaces": "# " + PLAIN.replace(",", " "),
    "printed": PRINTED,
    "printed with an index": TABLE.to_string(),
    "printed below a title": f"Sales of all our shops, by town\n\n{PRINTED}",
    "printed below comments": f"# p q r\n{PRINTED}",
    "spaces at the ends": PRINTED.replace("\n", "  \n\n"),
    "spaces and a tab": PLAIN.replace(",", "   ").replace("   Bath", "\tBath").replace(" L", "\tL"),
    "R's write.table": TABLE.rename(index=str).to_csv(**QUOTED).removeprefix('"" '),
}


def fingerprint(content, target="y", **arguments):
    Path("data").write_text(content)
    return gg.train(PARAMS, gg.read_dataset("data", target, **arguments)).fingerprint()


@pytest.mark.parametrize("form", FORMS)
def test_it_gives_the_clean_model(form, small_blocks):
    (clean := library_model(TABLE)).save("m.json")
    assert fingerprint(FORMS[form]) == clean.fingerprint()
    assert (predicted("data")["prediction"] == clean.predict(TABLE)).all()


def test_quotes_keep_spaces_and_commas():
    table = TABLE.rename(columns={"a": "unit price"}).replace({"Bath": "Bath, UK", "Lyon": "a, b"})
    assert fingerprint(table.to_csv(index=False, **QUOTED)) == library_model(table).fingerprint()


@pytest.mark.parametrize("last_gap", ["   ", "\t"])
def test_without_a_header(last_gap):
    rows = "".join(f' {a}   {b}   {y}{last_gap}"{town} 1"\n' for a, b, town, y in TABLE.to_numpy())
    table = TABLE.assign(town=TABLE["town"] + " 1").set_axis(["0", "1", "3", "y"], axis=1)
    expected = library_model(table).fingerprint()
    assert fingerprint(f"# p q r\n{rows}", "2", header_line=0) == expected


@pytest.mark.parametrize("name", ["#", "# of rooms", "#id"])
def test_a_name_that_begins_like_a_comment(name):
    table = TABLE.rename(columns={"a": name})
    assert fingerprint(table.to_csv(index=False), ignore=name) == fingerprint(PLAIN, ignore="a")


def test_values_that_begin_like_a_comment():
    rows = "#ff0000,1\n#00ff00,2\nred,7\n" * 9
    assert fingerprint(rows, "1", header_line=0) == fingerprint(f"0,1\n{rows}", "1", header_line=1)


def test_short_first_rows_are_no_titles(capsys):
    TABLE.assign(b=TABLE["b"][3:]).to_csv("data", sep=" ", index=False)
    assert "line 2, has 3 fields" in refusal("train data --target y --model m.json", capsys)


def test_a_lone_column_of_words_is_not_split():
    table = pd.DataFrame({"home town": ["New York", "San Jose"] * 20, "y": [0, 5] * 20})
    (model := library_model(table)).save("m.json")
    table[["home town"]].to_csv("data", index=False)
    assert (predicted("data")["prediction"] == model.predict(table)).all()


@pytest.mark.parametrize("towns", [{"Bath": "New York"}, {"Bath": "New York", "Lyon": "San Jose"}])
@pytest.mark.parametrize("index", [False, True])
def test_a_space_in_a_value_is_an_error(towns, index, capsys):
    Path("data").write_text(TABLE.replace(towns).to_string(index=index))
    message = refusal("train data --target y --model m.json", capsys)
    assert "put quotes around fields with ' '" in message


def test_a_space_in_a_name_does_not_pass_for_the_name_of_the_index(capsys):
    Path("data").write_text(TABLE.rename(columns={"a": "unit price"}).to_string())
    message = refusal("train data --target y --model m.json", capsys)
    assert "put quotes around names with a space" in message
