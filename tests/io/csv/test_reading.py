"""Text files as people save them."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.samples import TABLE, X, command, library_model, predicted, refusal, trained


def text(table=TABLE, **how):
    return table.to_csv(index=False, lineterminator="\n", **how)


def grouped(thousands, decimal):
    return lambda value: f"{value:,.2f}".translate({ord(","): thousands, ord("."): decimal})


PLAIN = text()
HEADER, BODY = PLAIN.split("\n", 1)
FORMS = {
    "plain": PLAIN,
    "BOM": PLAIN.encode("utf-8-sig"),
    "Windows": PLAIN.replace("\n", "\r\n"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN[:-1],
    "bars": text(sep="|"),
    "semicolons": text(sep=";"),
    "decimal commas": text(sep=";", decimal=","),
    "decimal commas and tabs": text(sep="\t", decimal=","),
    "thousands commas": text(float_format=grouped(",", ".")),
    "thousands points": text(sep=";", float_format=grouped(".", ",")),
    "thousands spaces": text(sep=";", float_format=grouped("\N{NO-BREAK SPACE}", ",")),
    "Excel's separator line": "sep=;\n" + text(sep=";"),
    "all in quotes": text(quoting=csv.QUOTE_ALL),
    "spaces": text(sep=";").replace(";", " ; "),
    "spaces before quotes": text(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "decomposed accent": PLAIN.replace("ü", "u\N{COMBINING DIAERESIS}", 3),
    "typeset": text(sep=";").replace("\n-", "\n\N{MINUS SIGN}").replace(" ", "\N{NO-BREAK SPACE}"),
    "title": f"Report\n\n{PLAIN}",
    "title with a comma": f"Report, 2024\n{PLAIN}",
    "padded title": f"Report,,,,,\n,,,,,\n{PLAIN}",
    "padded details": f"Exported,2024-05-01,,,,\nBy,Kim,,,,\n{PLAIN}",
    "names of groups": f"Sale,,Place,,,Result\n{PLAIN}",
    "empty rows": PLAIN.replace("\n", "\n\n  \n"),
    "empty columns": PLAIN.replace("\n", ",,\n"),
    **{f"missing as {word}": text(na_rep=word) for word in ("NA", "N/A", "NULL", "?", "\\N", ".")},
    **{
        f"dates as {form}": text(date_format=form)
        for form in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y"),
            *("%B %d, %Y", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%S.%f"),
            *("%a %b %d %H:%M:%S %Y", "%d%b%Y:%H:%M:%S", "%Y%m%dT%H%M%S"),
        )
    },
}
FLAGGED = {
    "--separator :": text(sep=":"),
    "--separator space": text(sep=" ", na_rep="NA").replace(" True", "   True"),
    "--decimal comma": text(decimal=","),
    "--encoding cp1252": PLAIN.encode("cp1252"),
    "--encoding utf-16": text(sep="\t").encode("utf-16"),
    "--encoding utf-8": PLAIN.encode("utf-8-sig"),
    "--encoding mac-roman": PLAIN.encode("mac-roman"),
    "--encoding utf-16-le": PLAIN.encode("utf-16-le"),
    "--header-line 3": f"a,b,c,d,e,f\n\n{PLAIN}",
    "--missing -999": text(na_rep="-999"),
    "--missing unknown --missing -": text(na_rep="unknown").replace("unknown", "-", 2),
    "--date-order ymd": text(date_format="%y/%m/%d"),
    "--date-format day=%Y%m%d": text(date_format="%Y%m%d"),
}


def save(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture(scope="module")
def clean():
    return library_model()


@pytest.mark.parametrize("form", [*FORMS, *FLAGGED])
def test_a_file_as_people_save_it_gives_the_clean_model(form, clean, monkeypatch):
    save((FORMS | FLAGGED)[form])
    flags = form if form in FLAGGED else ""
    model = trained("data.csv", flags)
    assert (model.fingerprint(), model.feature_names) == (clean.fingerprint(), clean.feature_names)
    monkeypatch.setattr("gbdt_gpu.io.csv.reader.BLOCK_CHARACTERS", 1500)
    assert (predicted("data.csv", flags)["prediction"] == clean.predict(X)).all()


def test_rows_of_empty_fields_are_no_rows_to_train_on(clean):
    save(PLAIN.replace("\n", "\n,,,,,\n"))
    assert trained("data.csv").fingerprint() == clean.fingerprint()


@pytest.mark.parametrize(("word", "meaning"), [("NA", None), ("?", None), ("None", "None")])
def test_a_spelling_of_missing_that_only_columns_of_text_have(word, meaning):
    table = pd.DataFrame({"a": ["x", "", "z"] * 8, "b": ["", "x"] * 12, "y": range(24)})
    save(text(table.replace("", word)))
    assert (
        trained("data.csv").fingerprint() == library_model(table.replace("", meaning)).fingerprint()
    )


def test_a_file_without_a_header(capsys):
    save(BODY)
    assert "--header-line 0" in refusal("train data.csv --target True --model m.json", capsys)
    assert command("train data.csv --header-line 0 --target 5 --model m.json --n-estimators 1") == 0
    assert len(predicted("data.csv", "--header-line 0")) == len(TABLE)


@pytest.mark.parametrize("late", ["0.5", "1e3", ""])
def test_a_column_that_stops_being_integers_late(late, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.io.csv.reader.BLOCK_CHARACTERS", 100_000)
    save("a,y\n" + "1,1\n2,2\n" * 50_001 + f"{late},900\n")
    table = pd.read_csv("data.csv")
    assert trained("data.csv").fingerprint() == library_model(table).fingerprint()


def test_times_zones_and_durations_equal_the_library(capsys):
    seconds = pd.to_timedelta(np.random.default_rng(0).integers(-9e8, 9e8, (60,)), "ms")
    moments = pd.Timestamp("2024-03-31", tz="Europe/Berlin") + seconds
    clocks = pd.Series(moments.floor("s").time[::-1], dtype="time64[us][pyarrow]")
    table = pd.DataFrame({"at": moments, "took": np.roll(seconds, 7), "clock": clocks})
    table["y"] = sum(column.argsort().argsort() for _, column in table.items())
    save(text(table))
    expected = library_model(table)
    assert trained("data.csv").fingerprint() == expected.fingerprint()
    kinds = "Zoned dates:  'at'\nTimes of day: 'clock'\nDurations:    'took'\n"
    assert kinds in capsys.readouterr().out
    assert (predicted("data.csv")["prediction"] == expected.predict(table)).all()
    save(text(table.assign(at=moments.tz_localize(None))))
    message = refusal("predict m.json data.csv --output out.csv", capsys)
    assert "line 2" in message
    assert "no time zone" in message


def test_far_dates_with_seven_decimals_do_not_wrap():
    save("a,y\n" + "2020-01-01 00:00:00.0000000,0\n9999-12-31 23:59:59.9999999,9\n" * 20)
    dates = pd.DataFrame({"a": np.array(["2020-01-01", "9999-12-31"], "M8[s]")})
    near, far = trained("data.csv").predict(dates)
    assert near < far


def test_the_schema_is_printed(capsys):
    save(f"Report\n{PLAIN}".replace(",007,", ",NA,"))
    trained("data.csv")
    assert capsys.readouterr().out.splitlines()[:7] == [
        "Data:         90 rows, 5 features",
        "Numeric:      'price', 'count', 'ok'",
        "Categorical:  'città'",
        "Dates:        'day'",
        "Note:         the header of 'data.csv' is on line 2",
        "Note:         'NA' is a category of 'città'; if it means no value, pass it in --missing",
        "Objective:    squared_error",
    ]


@pytest.mark.parametrize("typed", ["Zürich.", "Ｚürich"])
def test_categories_that_look_alike_are_pointed_out(typed, clean, small_blocks, capsys):
    save(PLAIN.replace("Zürich", typed, 9))
    clean.save("m.json")
    predicted("data.csv")
    (warning,) = capsys.readouterr().err.splitlines()
    assert f"has {typed!r} where training had 'Zürich'" in warning
    trained("data.csv")
    assert f"{typed!r} and 'Zürich' are two categories of 'città'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("a;b;y\n1,234;0,5;1\n", [1.234]),
        ("a;b;y\n1.234;0.5;1\n", [1.234]),
        ("a;b;y\n1.234;1.000,5;1\n", [1234]),
        ('a,y\n"1,234",1\n"1,234,567",1\n', [1234, 1234567]),
        ("a\ty\n1.234\t1\n", [1.234]),
        ("a;y\n" + "1,234;1\n" * 99 + "0,5;1\n", [1.234] * 99 + [0.5]),
        ("a,b,y\n01/02/1970,13/02/1970,1\n", [31 * 86400]),
        ("a,y\n" + "01/02/1970,1\n" * 99 + "01/13/1970,1\n", [86400] * 99 + [12 * 86400]),
    ],
)
def test_other_fields_settle_an_ambiguous_one(content, values, small_blocks):
    """Far down the file too, when it is read in blocks."""
    grid = np.unique([value + step for value in values for step in (-0.1, 0, 0.1)])
    known = pd.DataFrame({"a": grid.repeat(9), "y": np.arange(len(grid)).repeat(9)})
    expected = pd.DataFrame({"a": values})
    if "/" in content:
        known["a"], expected["a"] = (pd.to_datetime(t["a"], unit="s") for t in (known, expected))
    (model := library_model(known)).save("m.json")
    save(content)
    assert (predicted("data.csv")["prediction"] == model.predict(expected)).all()


ROWS = "".join(f"{number},x,1\n" for number in range(60))


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        ("a,y\n03/03/2024,1\n01/02/2024,2\n", ["'a'", "line 3 has '01/02/2024'", "--date-order"]),
        ("a,y\n13/02/24,1\n", ["'a'", "line 2", "--date-order"]),
        ("a,y\n13/02/2024,1\n14/02/2024,1\n02/13/2024,2\n", ["line 4", "--date-order"]),
        ("a,y\n2024-02-28,1\n2024-02-30,2\n", ["'a' must hold dates", "line 3 has '2024-02-30'"]),
        ("a,y\n2024-02-27,1\n2024-02-28,1\nsoon,2\n", ["line 4 has 'soon'", "--missing"]),
        ("a,y\n2024-02-27,1\n2024-02-28,1\n45360,2\n", ["line 4 has '45360'", "serial number"]),
        ("a,y\n2024-02-28 10:00Z,1\n2024-02-28 11:00,2\n", ["line 3", "no time zone"]),
        ("a,y\n31-Jan-72,1\n31-Jan-65,2\n", ["line 3 has '31-Jan-65'", "four digits"]),
        ("a;y\n7;1\n1.234;1\n", ["'a'", "line 3 has '1.234'", "--decimal"]),
        ('a,b,y\n"1,234",0.5,1\n', ["'a'", "line 2 has '1,234'", "--decimal"]),
        ("a;y\n0,5;1\n1.234;1\n", ["line 3 has '1.234'", "--decimal"]),
        ("a;y\n0,5;1\n1,5;1\n2.5;1\n", ["line 4 has '2.5'", "--decimal point"]),
        ('a,y\n1,1\n"1,2",1\n', ["line 3 has '1,2'", "--decimal comma"]),
        ("a,y\n1,1\n0x1F,1\n2,1\n", ["line 3 has '0x1F'"]),
        ("a,y\n1,1\n#DIV/0!,1\n2,1\n", ["line 3 has '#DIV/0!'", "--missing"]),
        ("a,b,y\n" + "unknown,x,1\n" * 99 + ROWS, ["line 2 has 'unknown'", "--missing"]),
        ("a,b,y\n" + ROWS.replace(",x", " kg,x"), ["line 2 has '0 kg'", "--categorical-features"]),
        (f'Title\n\na,b,y\n1,"two\nlines",1\n\n,,\n{ROWS}oops,x,1\n', ["line 68 has 'oops'"]),
        (f"a,b,y\n{ROWS}1,x\n", ["line 62, has 2 fields", "--separator"]),
        (f'a,y,b\n1,1,x\n2,2,"open\n{ROWS}', ["line 3, opens a quote that is never closed"]),
        ('a,y,b\n1,1,x\n2,2,"open\n', ["line 3, opens a quote"]),
        ("b,a,y\nx,1,1\nz,2,2\nTotal,3,3\n", ["line 4", "totals"]),
        ("p,q,r\na,b,y\n1,2,3\n", ["no column 'y'", "line 1", "--header-line"]),
        ("a,Y\n1,2\n", ["did you mean 'Y'"]),
        ("a,y\n1,2\n".encode("utf-16-le"), ["line 1,", "NUL", "--encoding", "utf-16-le"]),
        ("a,y\n1,2\n".encode("utf-16"), ["line 1,", "--encoding", "cp1252", "utf-16"]),
        (f"a,b,y\r{ROWS * 200}1,Тверь,1\n".encode("cp1251"), ["line 12002,", "--encoding"]),
        (f"a,b,y\n{ROWS * 200}1,x\0,1\n", ["line 12002,", "NUL"]),
        ("a,y\n" + "1,2\n" * 300_000 + "\0", ["line 300002,", "NUL"]),
        (b"a,y\n1,2\n1,\xc3", ["line 3,", "--encoding"]),
        ("a,y\n1,1\n2,1\n\x1b[2Joops,1\n", ["'\\x1b[2Joops'"]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_doubt_or_a_fault_is_named(content, parts, small_blocks, capsys):
    save(content)
    message = refusal("train data.csv --target y --model m.json", capsys)
    assert [part for part in ["data.csv", *parts] if part not in message] == []


@pytest.mark.parametrize(
    "flags",
    ["--separator ab", "--decimal x", "--encoding hex", "--date-order dym", "--date-format day"],
)
def test_a_flag_is_checked(flags, capsys):
    save(PLAIN)
    assert flags.split()[0] in refusal(f"train data.csv --target y --model m.json {flags}", capsys)


def test_the_model_keeps_the_words_for_missing():
    Path("data.csv").write_text(text(na_rep="-999"), "utf-8")
    model = trained("data.csv", "--missing -999")
    assert (predicted("data.csv")["prediction"] == model.predict(X)).all()
    later = trained("data.csv", "--init-model m.json")
    assert (predicted("data.csv")["prediction"] == later.predict(X)).all()
