import pytest

from gbdt_gpu.cli.reading import TableFile

PLAIN = "size,n,ok,é\n-1.5,1,true,a b\n,2,FALSE,é\n2e3,3,,c\n"
EXPECTED = {
    "size": [-1.5, None, 2000],
    "n": [1, 2, 3],
    "ok": [True, False, None],
    "é": ["a b", "é", "c"],
}
FORMS = {
    "plain": PLAIN.encode(),
    "BOM": PLAIN.encode("utf-8-sig"),
    "UTF-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "Windows": PLAIN.replace("\n", "\r\n").encode("cp1252"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ",").encode(),
    "semicolons": PLAIN.replace(",", ";").encode(),
    "decomposed accent": PLAIN.replace("FALSE,é", "FALSE,e\N{COMBINING ACUTE ACCENT}").encode(),
    "spaces": PLAIN.replace(",", " , ").encode(),
    "title": f"Report\n\n{PLAIN}".encode(),
    "padded title": f"Report,,,\n{PLAIN}".encode(),
    "empty rows": PLAIN.replace("\n", "\n\n,,,\n").encode(),
    "empty column": PLAIN.replace("\n", ",\n").encode(),
    "spelled missing": PLAIN.replace("\n,", "\nN/A,").encode(),
    "typeset": PLAIN.replace("-", "\N{MINUS SIGN}").replace(" ", "\N{NO-BREAK SPACE}").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it(form, tmp_path):
    (tmp_path / "data.csv").write_bytes(FORMS[form])
    file = TableFile(tmp_path / "data.csv", keep_empty_rows=False)
    assert {name: file.column(name).to_pylist() for name in file.names} == EXPECTED


def test_a_column_that_turns_from_integers_to_decimals_late(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n" + "1,1\n" * 400_000 + "0.5,1\n")
    assert TableFile(tmp_path / "data.csv", keep_empty_rows=False).column("a")[-1].as_py() == 0.5
