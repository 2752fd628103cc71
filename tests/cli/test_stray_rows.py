"""Rows that stray quotes would swallow, and rows that are no data."""

from pathlib import Path

import pytest

from tests.cli.samples import predicted, refusal, trained, warnings

TRAIN = "train data.csv --target y --model m.json"
ROWS = [f"n{i % 3},{i % 7},{i}\n" for i in range(100)]
TABLE = "name,x,y\n" + "".join(ROWS)
WORDS = "c,y\n" + "a,yes\nb,no\n" * 20


def save(content):
    Path("data.csv").write_text(content, "utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,y,n\n1,1,"oops\n2,2,ok\n3,3,"fine"\n', "line 2, opens a quote that ends on line 4"),
        ('x,y,"n\n1,1,ok\n3,3,"fine"\n4,4,ok\n', "line 1, opens a quote that ends on line 3"),
        (TABLE.replace("n1,3,10", '"n1,3,10') + '"n1",1,1\n', "line 12, opens a quote"),
        (TABLE + "Grand Total,100,1225\nAverage,3,24\n", "line 102, begins with 'Grand Total'"),
        (TABLE + ",295,4950\n", "line 102, holds the totals"),
        (TABLE + "Summa,,4950\n", "line 102, holds the totals"),
        (WORDS * 2, "line 42, repeats the header"),
        (f"\ufeff{WORDS}" * 2, "line 42, repeats the header"),
    ],
    ids=range(8),
)
def test_the_line_is_named(content, message, small_blocks, capsys):
    save(content)
    assert message in refusal(TRAIN, capsys)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.replace("n1,3,10", '",3,10').replace("n2,2,65", '",2,65'), "ends on line 67"),
        (TABLE + "Average,3,49.5\n", "line 102, begins with 'Average'"),
    ],
    ids=range(2),
)
def test_what_could_be_data_gets_one_warning(content, message, small_blocks, capsys):
    save(content.replace(",", "\t"))
    trained("data.csv")
    (warning,) = warnings(capsys)
    assert message in warning


@pytest.mark.parametrize(
    "content",
    [
        TABLE + '"two, ""long""\nlines" ,1,1\n"5" nails,1,1\n',
        TABLE + ",295,4950\nn1,1,1\n",
        "a,y\n" + "a,y\nb,n\n" * 9,
        "0,1,y\n" + "0,0,-1\n0,0,1\n" * 9 + "0,1,1\n0,1,1\n",
    ],
    ids=range(4),
)
def test_data_that_only_resembles_them_is_read(content, capsys):
    save(content)
    trained("data.csv")
    predicted("data.csv")
    assert not warnings(capsys)
