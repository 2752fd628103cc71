"""Excel workbooks."""

import datetime
import gzip
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.io.workbooks.converter import MOST_BYTES
from gbdt_gpu.io.workbooks.number_formats import unit_of
from tests.cli.samples import PARAMS, TABLE, X, library_model, predicted, refusal, trained

TRAIN = "train data.xlsx --target y --model m.json"
SHEET = "xl/worksheets/sheet1.xml"
ROWS = [["a", "y"], *([number / 8, number % 3] for number in range(30))]


@pytest.fixture(scope="module")
def clean():
    return library_model()


def save(rows=ROWS, **cells):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for name, value in cells.items():
        workbook.active[name] = value
    workbook.save("data.xlsx")


def rewrite(member, old, new):
    with zipfile.ZipFile("data.xlsx") as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    assert old in contents[member]
    with zipfile.ZipFile("data.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content.replace(old, new) if name == member else content)


def test_titles_margins_and_sheets_of_notes_change_nothing(clean, small_blocks, capsys):
    with pd.ExcelWriter("data.xlsx", engine="openpyxl") as writer:
        pd.DataFrame({"Read me": ["From the shop", "In 2024"]}).to_excel(writer, index=False)
        TABLE.to_excel(writer, sheet_name="Sales", index=False, startrow=4, startcol=2)
        TABLE[:9].to_excel(writer, sheet_name="Old")
        writer.sheets["Old"].sheet_state = "hidden"
        writer.sheets["Sales"]["B2"] = "Sales,\nby day"
        writer.sheets["Sales"].merge_cells("B2:E3")
        writer.book.create_sheet("Empty")
    assert trained("data.xlsx").fingerprint() == clean.fingerprint()
    assert "is on row 5" in capsys.readouterr().out
    Path("packed").write_bytes(gzip.compress(Path("data.xlsx").read_bytes()))
    assert (predicted("packed")["prediction"] == clean.predict(X)).all()


def test_one_of_several_tables_must_be_named(clean, capsys):
    with pd.ExcelWriter("data.xlsx", engine="openpyxl") as writer:
        TABLE[:9].to_excel(writer, sheet_name="2023", index=False)
        TABLE.to_excel(writer, sheet_name="Sales", index=False)
    assert "several sheets with data; name one of ['2023', 'Sales']" in refusal(TRAIN, capsys)
    assert "has no sheet '1'" in refusal(f"{TRAIN} --sheet 1", capsys)
    assert trained("data.xlsx", "--sheet sales").fingerprint() == clean.fingerprint()
    assert len(predicted("data.xlsx", "--sheet 2023")) == 9
    data = gg.read_dataset("data.xlsx", "y", sheet="Sales")
    assert gg.train(PARAMS, data).fingerprint() == clean.fingerprint()


def test_the_format_of_excel_97():
    """The file was written by xlwt."""
    days = pd.date_range("2024-01-01", periods=30)
    table = pd.DataFrame(ROWS[1:], columns=ROWS[0]).assign(day=days, town=["Bath", "Köln"] * 15)
    expected = library_model(table).fingerprint()
    assert trained(Path(__file__).with_name("sample.xls.gz")).fingerprint() == expected


def test_times_line_breaks_and_merged_cells_equal_the_library():
    steps = pd.to_timedelta([-3 + 7.25 * number for number in range(30)], "h")
    moments = pd.Timestamp("2024-03-01 03:00") + steps[::-1]
    clocks = pd.Series(moments.time, dtype="time64[us][pyarrow]")
    towns = [town for town in ("Bath", "New\nYork", "Lyon") for _ in range(10)]
    table = pd.DataFrame({"town\nname": towns, "at": moments, "took": steps, "clock": clocks})
    table["y"] = [number * 7 % 11 for number in range(30)]
    save([list(table), *table.astype(object).to_numpy().tolist()])
    workbook = openpyxl.load_workbook("data.xlsx")
    workbook.active.merge_cells("A12:A21")
    workbook.save("data.xlsx")
    expected, model = library_model(table), trained("data.xlsx")
    assert (model.fingerprint(), model.feature_names) == (expected.fingerprint(), tuple(table)[:4])


def test_results_of_formulas_and_numbers_stored_as_text():
    expected = library_model(pd.DataFrame(ROWS[1:], columns=ROWS[0])).fingerprint()
    save(A3="=1/8", A4="0,25")
    rewrite(SHEET, b"</f><v />", b"</f><v>0.125</v>")
    assert trained("data.xlsx", "--decimal comma").fingerprint() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"C1": "note", "C2": "two\nlines", "A9": "#DIV/0!"}, "but row 9 has '#DIV/0!'"),
        ({"B9": "#N/A"}, "1 of 30 rows has no label"),
        ({"A9": "=A8+1"}, "a formula without a result in cell A9"),
        ({"AB9": datetime.date(1850, 1, 1)}, "a date before 1900 in cell AB9"),
        ({"A32": "Total", "B32": 30}, "footer"),
        ({"XFD1048576": 1}, "may span 20,000,000 cells"),
        ({"CQ1048576": 1}, "may span 20,000,000 cells"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(cells, message, capsys):
    save(**cells)
    assert message in refusal(TRAIN, capsys)


def test_formulas_whose_results_are_only_placeholders(capsys):
    """As XlsxWriter stores them."""
    save(A8="=A7+1", A9="=A8+1")
    rewrite(SHEET, b"</f><v />", b"</f><v>0</v>")
    assert "a formula without a result in cell A8" in refusal(TRAIN, capsys)


def test_its_size_is_judged_before_it_is_unpacked(capsys):
    save()
    with zipfile.ZipFile("data.xlsx", "a") as archive:
        archive.writestr("xl/more.xml", "")
        archive.getinfo("xl/more.xml").file_size = MOST_BYTES
    assert "may unpack to 1 GiB" in refusal(TRAIN, capsys)


def test_the_extra_is_named(monkeypatch, capsys):
    save()
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "gbdt-gpu[excel]" in refusal(TRAIN, capsys)


def save_formatted(rows, formats):
    """Below a title. A column's formats take turns."""
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet["C1"] = 1.1
    sheet["C1"].number_format = "[$¥-411]0.0"
    for number, row in enumerate(rows):
        for column, (value, codes) in enumerate(zip(row, formats, strict=True), 2):
            sheet.cell(3 + number, column, value).number_format = codes[number % len(codes)]
    workbook.save("data.xlsx")


def test_a_formatted_sheet_and_its_export_give_one_model(capsys):
    names = ["rate", "price", "zip", "y"]
    rows = [[n / 200, 900 + 8.5 * n, (2134, 94110, 501)[n % 3], n % 3 + n / 8] for n in range(30)]
    formats = [["0.0%", "0.00%"], ['"$"#,##0.00', "[$$-409]0.00"], ["00000"], ["General"]]
    shown = [[f"{rate:.1%}", f"${price:,.2f}", f"{code:05}", y] for rate, price, code, y in rows]
    pd.DataFrame(shown, columns=names).to_csv("shown.csv", index=False)
    save_formatted([names, *rows], formats)
    exported, model = trained("shown.csv"), trained("data.xlsx")
    assert model.fingerprint() == exported.fingerprint()
    assert model.ensemble.notation.units == {"rate": "30%", "price": "$"}
    assert predicted("shown.csv").equals(predicted("data.xlsx"))

    predict = "predict m.json data.xlsx --output out.csv"
    formats[1] = ["#,##0.00\\ [$€-407]"]
    save_formatted([names, *rows], formats)
    assert "row 4 is formatted as €, while training was in $" in refusal(predict, capsys)
    formats[1].append("[$£-809]0")
    save_formatted([names, *rows], formats)
    assert "row 5 is formatted as €, while others are in £" in refusal(TRAIN, capsys)
    library_model(pd.DataFrame(rows, columns=names)).save("m.json")
    assert "'rate' is formatted as percentages, unlike in training" in refusal(predict, capsys)


@pytest.mark.parametrize(
    ("number_format", "unit"),
    [
        ("0.0%;[Red]-0.0%", "%"),
        ('0.0"%"', None),
        ("0.0\\%", None),
        ("0.00_%", None),
        ('_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$"),
        ("_-* #,##0.00\\ _€_-;\\-* #,##0.00\\ _€_-", None),
        ("[$CHF-807]\\ #,##0.00", "CHF"),
        ('#,##0\\ "kr."', "kr"),
        ("[$-409]d\\-mmm\\-yy;@", None),
        ('0.0" kg"', None),
    ],
)
def test_the_unit_of_a_number_format(number_format, unit):
    assert unit_of(number_format) == unit


def test_codes_that_are_stored_as_numbers_find_their_categories(capsys):
    table = pd.DataFrame({"code": ["02134", "1.10", "113803", "PC 17599"] * 5})
    model = library_model(table.assign(y=[2, 3, 5, 7] * 5))
    model.save("m.json")
    numbers = pd.DataFrame({"code": [2134, 1.1, 113803, 349909]})
    numbers.to_excel("new.xlsx", index=False)
    numbers.to_json("new.jsonl", orient="records", lines=True)
    expected = model.predict(table[:4].replace("PC 17599", "unseen"))
    for path in ("new.xlsx", "new.jsonl"):
        assert (predicted(path)["prediction"] == expected).all()
    assert model.predict({"code": 349909}) == expected[3]
    Path("new.csv").write_text("code\n2134\n")
    assert predicted("new.csv")["prediction"][0] == expected[3]
    assert "has '2134' where training had '02134'" in capsys.readouterr().err
