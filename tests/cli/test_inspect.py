import re
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.inference import prediction
from tests.cli.samples import TABLE, X, command, library_model, refusal, trained
from tests.explain.frames import AWKWARD, awkward, frame, labels


def printed(line, capsys):
    capsys.readouterr()
    assert command(line) == 0
    return capsys.readouterr()


def test_the_summary(capsys):
    TABLE.to_csv("t.csv", index=False)
    model = trained("t.csv", "--valid t.csv")
    out = printed("inspect m.json", capsys).out
    assert model.fingerprint() in out
    assert "max_depth=4" in out
    assert f"rmse {model.history['t.csv']['rmse'][-1]:.6g}" in out
    gains = model.importance()
    assert re.search(rf"{gains[2] / gains.sum():.1%} +città +categories", out)


def test_the_rows_are_scored_once_and_a_metric_that_cannot_be_had_is_left_out(capsys, monkeypatch):
    TABLE.assign(y=TABLE.y > 3).to_parquet("t.parquet")
    TABLE.assign(y=True).to_parquet("alike.parquet")
    trained("t.parquet")
    monkeypatch.setattr(prediction, "evaluate", evaluate := Mock(wraps=prediction.evaluate))
    for file, names in ("t", "logloss error auc average_precision"), ("alike", "logloss error"):
        out = printed(f"inspect m.json --data {file}.parquet", capsys).out
        assert re.search("On the data: (.*)", out)[1].split()[::2] == names.split()
        assert file == "alike" or evaluate.call_count == 1


def test_the_columns_of_training_serve_unless_others_are_named(capsys):
    data = TABLE.assign(w=np.arange(90) % 3, years=np.arange(90) % 4 + 1, other=TABLE.y + 1)
    data.to_parquet("t.parquet")
    model = trained("t.parquet", "--weight w --exposure years --ignore other --objective poisson")
    for flags, y in (("", data.y), ("--target other", data.other)):
        scores = model.evaluate(gg.Dataset(X, y, data.w, base_margin=np.log(data.years)))
        out = printed(f"inspect m.json --data t.parquet {flags}", capsys).out
        assert f"poisson_deviance {scores['poisson_deviance']:.6g}, rmse" in out
    data.drop(columns="years").to_parquet("t.parquet")
    assert "--exposure" in refusal("inspect m.json --data t.parquet", capsys)


def test_a_report_without_labels_or_rows(capsys):
    library_model().save("m.json")
    TABLE.to_csv("t.csv", index=False)
    assert "--target" in printed("inspect m.json --data t.csv --html r.html", capsys).err
    assert "These need labels" in (page := Path("r.html").read_text("utf-8"))
    assert "<h2>SHAP" in page
    printed("inspect m.json --html r.html", capsys)
    headings = re.findall("<h2>(.*?)<", Path("r.html").read_text("utf-8"))
    assert headings == ["Learning curves", "Importance", "Parameters", "Schema"]


def test_the_summary_and_the_report_show_the_trials(capsys):
    X = np.random.default_rng(0).random((200, 2))
    (model := gg.train({"device": "cpu"}, gg.Dataset(X, X.sum(axis=1)))).save("m.json")
    assert model.describe_trials() in printed("inspect m.json --html r.html", capsys).out
    page = Path("r.html").read_text("utf-8")
    for text in ("<h2>Trials", "120 rows held out at random", f"n_estimators={model.n_rounds}"):
        assert text in page


def test_a_classic_classifier_of_a_libsvm_file(capsys):
    Path("t.svm").write_text("".join(f"{n % 3} {n % 3}:1 4:{n}\n" for n in range(30)))
    assert command("train t.svm --model m.json --learner c45") == 0
    assert "merror 0," in printed("inspect m.json --data t.svm --html r.html", capsys).out
    assert "<h2>Calibration" in Path("r.html").read_text("utf-8")


def test_refusals(capsys, monkeypatch):
    library_model().save("m.json")
    assert "also an input" in refusal("inspect m.json --html m.json", capsys)
    assert "does not exist" in refusal("inspect m.json --html absent/r.html", capsys)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "gbdt-gpu[plot]" in refusal("inspect m.json --html r.html", capsys)
    assert command("inspect m.json") == 0


def test_names_cannot_steer_the_terminal(capsys):
    library_model(TABLE.rename(columns={"price": "a\x1b[2J\nb"})).save("m.json")
    assert r"a\x1b[2J\nb" in printed("inspect m.json", capsys).out


_DRAWN_TEXTS = """images => images.flatMap(image => {
    const bytes = Uint8Array.from(atob(image.src.split(",")[1]), each => each.charCodeAt(0));
    const svg = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml");
    return [...svg.querySelectorAll("text")].map(each => each.textContent);
})"""


def test_the_page_in_a_browser():
    browsers = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (program := next(filter(None, browsers), None)):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    classes = np.where(labels(frame()) > 3, "</td><script>alert(2)</script>", "Нет")
    awkward(frame()).assign(y=classes).to_parquet("<b>.parquet")
    model = trained("<b>.parquet", "--valid <b>.parquet")
    assert command("inspect m.json --data <b>.parquet --html r.html") == 0
    with sync_playwright() as driver:
        flags = [
            "--disable-gpu",
            "--disable-quic",
            "--disable-sync",
            "--disable-background-networking",
        ]
        page = driver.chromium.launch(executable_path=program, args=flags).new_page(offline=True)
        events = []
        for kind in ("dialog", "pageerror", "console", "request"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        page.set_viewport_size({"width": 420, "height": 800})
        page.goto(address := Path("r.html").resolve().as_uri())
        assert events == [address]
        assert page.locator("script, b, [onerror]").count() == 0
        assert page.locator("h2").all_inner_texts() == [
            *("Metrics", "ROC", "Precision-recall", "Lift", "Calibration", "Learning curves"),
            *("Importance", "SHAP values", "Interactions", "Parameters", "Schema"),
        ]
        cells = page.locator("td").all_text_contents()
        assert {*AWKWARD, ", ".join(model.classes), model.fingerprint()} <= set(cells)
        assert f"{model.history['<b>.parquet']['logloss'][-1]:.6g}" in cells
        images = page.locator("img")
        assert images.evaluate_all("all => all.map(each => each.naturalWidth > 0)") == [True] * 11
        assert {*AWKWARD[:3], "Київ", "<b>.parquet"} <= set(images.evaluate_all(_DRAWN_TEXTS))
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        page.get_by_text("With the defaults").click()
        assert page.get_by_text("learning_rate").is_visible()

        # As a notebook shows it: neither's styles reach the other.
        report = gg.plot.Report('"><b>', {}, Path("r.html").read_text("utf-8"))
        own = "<style>p { font-style: italic }</style><p>A cell</p>"
        Path("notebook.html").write_text(own + report._repr_html_(), "utf-8")
        page.goto(notebook := Path("notebook.html").resolve().as_uri())
        inner = page.frame_locator("iframe")
        style = "p => [getComputedStyle(p).color, getComputedStyle(p).fontStyle]"
        assert page.locator("p").evaluate(style) == ["rgb(0, 0, 0)", "italic"]
        assert inner.locator("p").first.evaluate(style) == ["rgb(85, 85, 85)", "normal"]
        assert inner.locator("td").all_text_contents() == cells
        assert inner.locator("img").first.evaluate("image => image.naturalWidth") > 0
        assert (page.locator("b").count(), events) == (0, [address, notebook])
