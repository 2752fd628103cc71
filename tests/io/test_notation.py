"""What a model keeps of how its training file was written."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from tests.cli.samples import PARAMS, command, library_model, predicted, refusal, trained

MARKED = pd.DataFrame({"x": [-999, 1, 2, 3] * 9, "y": [9, 1, 2, 3] * 9})
CLEAN = MARKED.replace(-999, np.nan)
SPARSE = "".join(f"{y} 0:{x}\n" for x, y in MARKED.to_numpy())


def save(content, name="data.csv"):
    Path(name).write_text(content, "utf-8")


@pytest.mark.parametrize(
    "write",
    [
        lambda: MARKED.astype(float).to_csv("data", index=False),
        lambda: MARKED.astype(float).to_csv("data", index=False, sep=";", decimal=","),
        lambda: MARKED.to_parquet("data"),
        lambda: MARKED.astype("Float32").to_feather("data"),
        lambda: save(SPARSE, "data"),
    ],
    ids=["text", "decimal commas", "Parquet", "Arrow", "LibSVM"],
)
def test_a_number_for_missing_matches_by_value_in_any_file(write, capsys):
    write()
    clean, target = (
        library_model(CLEAN),
        "" if b":" in Path("data").read_bytes()[:4] else "--target y",
    )
    flags = "--model m.json --n-estimators 3 --max-depth 4 --device cpu --missing"
    assert command(f"train data {target} {flags} -999") == 0
    assert gg.load("m.json").fingerprint() == clean.fingerprint()
    assert (predicted("data")["prediction"] == clean.predict(CLEAN)).all()
    clean.save("m.json")
    assert (predicted("data", "--missing -999")["prediction"] == clean.predict(CLEAN)).all()
    assert "--missing" in refusal(f"train data {target} {flags} 9", capsys)


def test_the_library_and_a_checkpoint_know_the_words_for_missing(place):
    MARKED.to_csv("data.csv", index=False)
    trained("data.csv", "--missing -999 --missing 1e300 --missing 00 --checkpoint c.json")
    clean, X = library_model(CLEAN), MARKED[["x"]]
    marked, blank = (gg.Dataset(table[["x"]], table["y"]) for table in (MARKED, CLEAN))
    for model in map(gg.load, ("m.json", "c.json")):
        for form in (X, X.to_numpy(np.float32), csr_array(X.to_numpy())):
            assert (model.predict(form, **place.params) == clean.predict(CLEAN)).all()
        assert model.predict([[0]]) == clean.predict([[0]])
        assert model.evaluate(marked) == clean.evaluate(blank)
    later = gg.train(PARAMS, marked, marked, init_model=model)
    expected = gg.train(PARAMS, blank, blank, init_model=clean)
    assert (later.fingerprint(), later.history) == (expected.fingerprint(), expected.history)


def test_a_word_for_missing_in_parquet():
    table = pd.DataFrame({"c": ["a", "unknown", "b"] * 9, "y": range(27)})
    table.to_parquet("data")
    expected = library_model(table.replace("unknown", None))
    assert trained("data", "--missing unknown").fingerprint() == expected.fingerprint()


def test_zero_for_missing_is_refused_in_sparse_data(capsys):
    save(SPARSE, "data")
    assert "--zero-as-missing" in refusal("train data --model m.json --missing 0", capsys)


PREDICT = "predict m.json new.csv --output out.csv"


@pytest.mark.parametrize(
    ("first", "flags"), [("500", "--decimal comma"), ("0,5", "")], ids=["told", "shown"]
)
def test_ambiguous_numbers_follow_training_or_are_refused(first, flags, capsys):
    save(f"x\ty\n{first}\t1\n950\t2\n4950\t3\n" + "950\t2\n4950\t3\n" * 9)
    large, small = trained("data.csv", flags).predict([[4950], [4.95]])
    for content, expected in [
        ("x\ty\n4.950\t1\n", large),
        ("x\ty\n4.950\t1\n4.9\t1\n", small),
        ("x,y\n4.950,0.5\n", small),
    ]:
        save(content, "new.csv")
        assert predicted("new.csv")["prediction"][0] == expected
    for content in ("x\ty\n4.950\t0.5\n", "x,y\n4.950,1\n"):
        save(content, "new.csv")
        assert "--decimal" in refusal(PREDICT, capsys)
        assert predicted("new.csv", "--decimal point")["prediction"][0] == small


@pytest.mark.parametrize("flags", ["", "--date-format d=%d/%m/%Y"])
def test_ambiguous_dates_follow_training_or_are_refused(flags, capsys):
    save("d,y\n" + "13/02/2024,1\n13/10/2024,5\n" * 9)
    save("d,y\n02/10/2024,5\n", "new.csv")
    model = trained("data.csv", f"{flags} --valid new.csv")
    october = model.predict(pd.DataFrame({"d": pd.to_datetime(["2024-10-02"])}))
    assert predicted("new.csv")["prediction"][0] == october
    save("d,other\n02/10/2024,01/31/2024\n", "new.csv")
    assert "--date-order" in refusal(PREDICT, capsys)
    save("d\n10/02/2024\n10/31/2024\n", "new.csv")
    assert predicted("new.csv")["prediction"][0] == october


def test_an_unknown_style_is_damage():
    library_model(CLEAN).save("m.json")
    save(json.dumps(json.loads(Path("m.json").read_text()) | {"styles": {"x": []}}), "m.json")
    with pytest.raises(ValueError, match="style"):
        gg.load("m.json")
