"""Rows that stray quotes or a missing header would lose, and rows that are no data."""

from pathlib import Path

import pandas as pd
import pytest

import gbdt_gpu as gg
from tests.cli.samples import FLAGS, command, predicted, refusal, trained

TRAIN = "train data.csv --target y --model m.json"
PREDICT = "predict m.json data.csv --output out.csv"
ROWS = [f"n{i % 3},{i % 7},{i}\n" for i in range(100)]
TABLE = "name,x,y\n" + "".join(ROWS)
WORDS = "c,y\n" + "a,yes\nb,no\n" * 20
PEOPLE = "name,x,y\nAda,3,1\nBo,9,2\nCy,4,3\nDi,5,4\n"
SPECTRA = "".join(f"0.{i % 7}1,0.{i % 5}3,0.{i % 3}2,{'ab'[i % 2]}\n" for i in range(18))
COUNTRIES = "Chad,812,790\nPeru,3100,4020\nFiji,15,1999\nMali,2500,70\n"
MESSAGES = "win a prize,spam\nsee you soon,ham\nok,ham\ncall us now,spam\n"
CAPS = "flat,edible\nbell,poisonous\nflat,poisonous\n" * 4


def save(content):
    Path("data.csv").write_text(content, "utf-8")


def with_quotes(opens, closes):
    """Before the name on one line, and after the name on another."""
    lines = TABLE.split("\n")
    lines[opens - 1] = f'"{lines[opens - 1]}'
    lines[closes - 1] = lines[closes - 1].replace(",", '",', 1)
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,y,n\n1,1,"oops\n2,2,ok\n3,3,"fine"\n', "line 2, opens a quote that ends on line 4"),
        ('x,y,"n\n1,1,ok\n3,3,"fine"\n4,4,ok\n', "line 1, opens a quote that ends on line 3"),
        (TABLE.replace("n1,3,10", '"n1,3,10') + '"n1",1,1\n', "line 12, opens a quote"),
        (with_quotes(12, 67), "line 12, opens a quote that ends on line 67"),
        (with_quotes(12, 13).replace(",", "\t"), "line 12, opens a quote that ends on line 13"),
        (with_quotes(2, 101), "line 2, opens a quote that ends on line 101"),
        (with_quotes(1, 2), "line 1, opens a quote that ends on line 2"),
        (with_quotes(12, 67).replace("n2,6,20", "n2,20"), "line 12, opens a quote"),
        (WORDS + '"c,no\nd",yes\n', "line 42, opens a quote that ends on line 43"),
        (WORDS * 2, "line 42, repeats the header"),
        (f"\ufeff{WORDS}" * 2, "line 42, repeats the header"),
    ],
    ids=range(11),
)
def test_the_line_is_named(content, message, small_blocks, capsys):
    save(content)
    assert message in refusal(TRAIN, capsys)


@pytest.mark.parametrize(
    "footer",
    [
        *("Grand Total,100,1225\nAverage,3,24", "Count,100,100", "Row count: 100,,", "Max,6,99"),
        *("Std. dev.,2,29\n,,\nSource: us,,", "Total sales,,17", "100,Total,17", "Итого,1,1"),
        *(",Records,100", ",N,100", "N,100,97", "Filas,100,", ",100,100", "3,49.5,Average"),
        *("100 rows,,", "(100 rows affected),,", "Source: ONS,,", ",,Source: ONS", "Source:,ONS,"),
        *("Figures are provisional,,\nContact: Bo,,", "mean,3,49.5\n25%,1,24\n75%,5,74"),
        *(",295,4950", "Yhteensä,295,4950\n,,"),
    ],
)
def test_a_footer_is_neither_fitted_nor_scored(footer, monkeypatch, capsys):
    save(TABLE)
    trained("data.csv")
    save(f"{TABLE}{footer}\n")
    # The last block holds nothing but the footer.
    monkeypatch.setattr("gbdt_gpu.io.csv.reader.BLOCK_CHARACTERS", len("".join(ROWS)) - 1)
    for line in (TRAIN, PREDICT):
        message = refusal(line, capsys)
        assert "line 102" in message
        assert "Total" in message or "totals" in message
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("footer", [",Records,100,100", ",N,100,", ",N,100,98", "100,N,100,100"])
def test_a_count_is_found_below_categories(footer, capsys):
    save("id,name,x,y\n" + "".join(f"{i},{row}" for i, row in enumerate(ROWS)) + footer)
    assert "line 102, has" in refusal(TRAIN, capsys)


@pytest.mark.parametrize("has_captions", [True, False])
@pytest.mark.parametrize("include", [None, "all"])
def test_a_description_by_pandas_is_named_whole(has_captions, include, capsys):
    save(TABLE)
    trained("data.csv")
    table = pd.read_csv("data.csv")
    description = table.describe(include=include)
    pd.concat([table, description]).to_csv("data.csv", index=has_captions)
    for line in (TRAIN, PREDICT):
        message = refusal(line, capsys)
        assert "line 102," in message
        assert f"ends on line {101 + len(description)};" in message


@pytest.mark.parametrize(
    "row", ["n1,,", "Zed,,", "New South Wales,,", ",,7", ",,100", "N,3,100", "Zed,,100", "75%,1,1"]
)
def test_a_true_last_row_is_scored(row):
    save(TABLE)
    trained("data.csv")
    save(f"{TABLE}{row}\n")
    assert len(predicted("data.csv")) == 101


def test_a_category_of_the_model_is_no_footer():
    save("name,x,y\n" + "Good,1,9\nAverage,1,5\n" * 20)
    trained("data.csv")
    save("name,x\nGood,1\nAverage,1\n")
    assert len(predicted("data.csv")) == 2


@pytest.mark.parametrize(
    ("content", "n_rows"),
    [
        (TABLE + '"two, ""long""\nlines" ,1,1\n"5" nails,1,1\n', 102),
        (TABLE + '"1 High St, Flat 2, Soho\nLondon",1,1\n"Dear Bo,,\nthanks",1,1\n', 102),
        (WORDS + '"Hello, Bo\nbye",no\n', 41),
        ("c,y\n" + '"a\nb",1\n' * 9 + '"Trees, 2003\nYu, Shi\np. 7",2\n', 10),
        (TABLE + ",295,4950\nn1,1,1\n", 102),
        (TABLE.replace("n0", "Average", 1) + "Average,1,1\n", 101),
        (TABLE + "Total Recall,1,1\n", 101),
        (PEOPLE + "Max,7,5\n", 5),
        ("0,1,y\n" + "0,0,-1\n0,0,1\n" * 9 + "0,1,1\n0,1,1\n", 20),
        ("400.5,401.0,y\n" + "0.5,0.25,1\n0.1,0.7,2\n" * 9, 18),
        ("2019,2020,2021,y\n" + "5,7,3,a\n1,1,9,b\n" * 9, 18),
        ("0,1,y\n" + "0.5,0.25,a\n0.1,0.7,b\n" * 9, 18),
        ("18-24,25-34,y\n" + "5,7,a\n1,1,b\n" * 9, 18),
    ],
    ids=range(13),
)
def test_data_that_only_resembles_them_is_read(content, n_rows, small_blocks, capsys):
    save(content)
    trained("data.csv")
    assert f"{n_rows} rows" in capsys.readouterr().out
    assert len(predicted("data.csv")) == n_rows


@pytest.mark.parametrize(
    "content",
    [
        "1.5,2.5,a\n" + "1,0.5,b\n2,1.0,a\n" * 9,
        "1.5,2.5,rare\n" + "1,0.5,b\n2,1.0,a\n" * 9,
        "NA,0,1\n3,1,0\n4,0,0\n",
        "oops,2.5,a\n" + "1,0.5,b\n2,1.0,a\n" * 9,
        "1,2,3\n4,5,6\n7,8,9\n",
        "0,1\n1,3\n2,5\n",
        "red,small,yes\n" + "red,big,no\nblue,small,yes\n" * 9,
        "2024-01-31;A17;x\n2024-02-01;A3;z\n",
        "Report\n\n7,1\n8,0\n",
        MESSAGES.replace("win a prize", "hello"),
        "cone,yes\n" + "flat,yes\nbell,no\n" * 9,
        "cone,edible\n" + CAPS + "knob,edible\n",
        "Bo,2000,2005\nAda,1990,1995\nCy,1980,2001\n",
        "World,70000,80000\n" + COUNTRIES + "Togo,5,6\n",
        "Togo,1883,2071\n" + COUNTRIES,
        "0.1,0.2,0.3,a\n" + SPECTRA,
        "900,40,700,a\n" + SPECTRA,
    ],
    ids=range(17),
)
def test_a_first_row_of_data_is_no_header(content):
    save(content)
    with pytest.raises(ValueError, match=r"no header.*--header-line 0"):
        gg.read_dataset("data.csv", "y")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("text,spam", MESSAGES),
        ("Review Text,spam", MESSAGES),
        ("cap,edible", CAPS),
        ("country,2000,2005", COUNTRIES),
        ("Land,2010,2000", COUNTRIES),
        ("400.5,402.5,404.5,label", SPECTRA),
        ("400.5,402.5,404.5,a", SPECTRA),
        ("450,560,842,label", SPECTRA),
    ],
    ids=range(8),
)
def test_a_header_that_resembles_a_row_is_read(header, rows, capsys):
    save(f"{header}\n{rows}")
    *features, target = header.split(",")
    assert command(f"train data.csv --target {target} --model m.json {FLAGS}") == 0
    assert f"{len(rows.splitlines())} rows" in capsys.readouterr().out
    assert list(gg.load("m.json").feature_names) == features


def test_numbers_are_names_if_the_user_or_the_model_says_so():
    save("400.5,401.0,7\n" + "0.5,0.25,1\n0.1,0.7,2\n" * 9)
    data = gg.read_dataset("data.csv", "7", header_line=1)
    gg.train({"n_estimators": 1}, data).save("m.json")
    assert len(predicted("data.csv")) == 18
