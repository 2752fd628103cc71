"""Fields that are categories or classes, and the notes on those that may not be."""

from pathlib import Path

import pandas as pd
import pytest

import gbdt_gpu as gg
from tests.cli.samples import command, predicted, refusal, trained


def save(content):
    Path("data.csv").write_text(content, "utf-8")


def notes(capsys):
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith("Note:")]


@pytest.mark.parametrize(
    "content",
    ["c,x,y\n" + "NA,1,9\nUS,1,5\n" * 9 + "US,NA,5\n", "c,x,y\n" + "NA,EU,1\nEU,NA,5\n" * 9],
    ids=["beside numbers", "in two columns"],
)
def test_na_taken_as_missing_is_noted_and_can_be_kept(content, capsys):
    save(content)
    assert "NA" not in trained("data.csv").ensemble.encoding.categories[0]
    (note,) = notes(capsys)
    assert "'NA' is taken as missing in 'c'" in note
    assert "NA" in trained("data.csv", "--categorical-features c").ensemble.encoding.categories[0]


def test_namibia_does_not_merge_with_empty_fields():
    save("c,x,y\n" + "NA,1,9\n,1,0\nUS,1,5\n" * 9 + "US,NA,5\n")
    trained("data.csv")
    namibia, empty = predicted("data.csv")["prediction"][:2]
    assert namibia > empty


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("01 1 007", ("007", "01", "1")),
        ("1.1 1.10 2.0", ("1.1", "1.10", "2.0")),
        ("0.5 1.0 1.5", ("0.5", "1.0", "1.5")),
        ("1 1.0 2", (1, 2)),
    ],
)
def test_classes_that_are_codes_stay_as_written(labels, classes):
    save("x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(labels.split())) * 9)
    assert trained("data.csv", "--objective softmax").classes == classes
    assert set(predicted("data.csv")["prediction"]) == set(classes)
    assert command("evaluate m.json data.csv --target y") == 0


def test_a_quantity_is_no_classes(capsys):
    save("x,y\n" + "".join(f"{x},{x / 7}\n" for x in range(50)))
    assert refusal("train data.csv --target y --model m.json --objective softmax", capsys)


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        (["2020-01-01 00:00:00 EST", "2020-01-02 00:00:00 CET"], "--date-format"),
        (["Jan-20", "Oct-20"], "--date-format"),
        (["1.5", "2.5", "3.5", *"----"], "if '-' means no value, pass it in --missing"),
        ([*"123", *["unknown"] * 3], "if 'unknown' means"),
        (["true", "false"] * 50 + ["oops"], "if 'oops' means"),
        ([f"Ksh {n}.50" for n in range(9)], "amounts such as 'Ksh 0.50'"),
        (["May", "June", "A1", "B2", "Mark 2", "Junior 1", "7"], None),
    ],
)
def test_categories_that_look_like_another_type_are_noted(fields, advice, capsys):
    save("c,y\n" + "".join(f"{field},{y}\n" for y, field in enumerate(fields)))
    trained("data.csv")
    assert ["'c' is categorical" in n and advice in n for n in notes(capsys)] == [True] * bool(
        advice
    )
    trained("data.csv", "--categorical-features c")
    assert not notes(capsys)


@pytest.mark.parametrize("spelling", ["{}-01-01 10:00 EST", "Ksh {}.50"])
def test_many_dates_or_amounts_do_not_become_categories_unasked(spelling, capsys):
    save("c,y\n" + "".join(f"{spelling.format(1990 + y)},{y}\n" for y in range(30)))
    assert "lose their order" in refusal("train data.csv --target y --model m.json", capsys)
    trained("data.csv", "--categorical-features c")


@pytest.mark.parametrize("start", [10**19, -(10**20)])
def test_long_integers_are_refused_or_kept_apart(start, capsys):
    save("z,y\n" + "".join(f"{start + y},{y}\n" for y in range(4)) * 9)
    assert "cannot tell apart" in refusal("train data.csv --target y --model m.json", capsys)
    trained("data.csv", "--categorical-features z")
    assert predicted("data.csv")["prediction"].nunique() == 4


@pytest.mark.parametrize("start", [1, 2**60])
@pytest.mark.parametrize("unseen", ["5.0", "5.5", "A7"])
def test_an_unseen_code_is_missing_and_changes_no_other_row(start, unseen):
    content = "z,y\n" + "".join(f"{start + y},{y}\n" for y in range(3)) * 9
    save(content)
    Path("new.csv").write_text(f"{content}{unseen},1\n,1\n")
    trained("data.csv", "--categorical-features z --valid new.csv")
    *same, odd, missing = predicted("new.csv")["prediction"]
    assert (same, odd) == (predicted("data.csv")["prediction"].tolist(), missing)


def test_new_words_reach_a_model_and_another_case_reaches_a_validation_set():
    save("c,y\n" + "Oslo,1\nBergen,5\n" * 9)
    Path("new.csv").write_text("c,y\nOSLO,1\nMolde,2\n")

    def categories(like):
        return gg.read_dataset("new.csv", "y", like=like).training_data.features.coded[0].categories

    assert categories(trained("data.csv")) == ("Molde", "OSLO")
    assert categories(gg.read_dataset("data.csv", "y")) == ("OSLO",)


def test_postcodes_may_come_to_the_library_as_text_or_as_numbers():
    save("z,y\n" + "01234,1\n98765,5\n" * 9)
    model = trained("data.csv", "--categorical-features z")
    for dtype in (str, int):
        result = model.predict(pd.read_csv("data.csv", dtype=dtype))
        assert (result == predicted("data.csv")["prediction"]).all()


def test_classes_past_64_bits_are_written_in_full():
    save("x,y\n" + "".join(f"{x},{10**19 + x}\n" for x in range(3)) * 9)
    trained("data.csv", "--objective softmax")
    assert predicted("data.csv")["prediction"][:3].tolist() == [str(10**19 + x) for x in range(3)]


def test_a_column_of_only_words_is_not_one_of_numbered_categories(capsys):
    table = pd.DataFrame({"code": [1, 2] * 10, "y": range(20)})
    table.to_csv("t.csv", index=False)
    trained("t.csv", "--categorical-features code")
    table.assign(code="red").to_csv("new.csv", index=False)
    assert "'code' must hold numbers" in refusal("predict m.json new.csv --output o.csv", capsys)
