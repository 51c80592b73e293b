import shutil
from importlib import metadata
from xml.etree import ElementTree

import pandas as pd
import pytest

import autobayes
from tests.helpers import people_table

HOSTILE = ("<script>alert(1)</script>", r'"><b>$\\x{$')
NUISANCE = "<img src=x onerror=alert(2)>"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table = people_table(labels=HOSTILE).rename(columns={"subject": NUISANCE, "state": "{{ 7*7 }}"})
    table[NUISANCE] = "</text>_$" + table[NUISANCE]
    (space := tmp_path_factory.mktemp("report") / "s.yaml").write_text(
        "settings: {length: 0.2}\nportfolio: [{graph: Ez}, {graph: DA-cAE}]"
    )
    return autobayes.AutoBayesClassifier(trials=3, space=space).fit(table, "{{ 7*7 }}", nuisance=NUISANCE)


def test_the_page_works_offline_in_chromium_and_labels_stay_text(model, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    model.report(path := tmp_path / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, events = browser.new_page(offline=True), []
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        page.on("dialog", events.append)
        page.on("pageerror", events.append)
        page.goto(path.as_uri())
        assert events == [path.as_uri()]
        assert page.locator("script, [onerror]").count() == 0
        text = page.inner_text("body")
        assert page.inner_text("#verdict strong >> nth=0").startswith(
            f"Expect {100 * model.estimate_.accuracy:.1f}"[:-1]
        )
        for phrase in (
            f"single new {NUISANCE}",
            "{{ 7*7 }}",
            "plain classifier",
            "A random split",
            "not proof of causal",
        ):
            assert phrase in text
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 19 and min(widths) > 0
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        with page.expect_download() as saving:
            page.click("a[download='confusion.svg']")
        assert b"Predicted" in saving.value.path().read_bytes()
        with page.expect_download() as saving:
            page.click("a[download='scores.csv']")
        assert pd.read_csv(saving.value.path())["Held out"][0] == pytest.approx(model.estimate_.accuracy)
        headings = ["The data", "Errors", "Importance", "The best graphs", "The search", "Methods"]
        assert page.locator("h2").all_inner_texts() == headings


def test_the_command_saves_figures_whose_labels_are_text(model, tmp_path, cli):
    model.save(run := tmp_path / "run")
    assert cli("report", run, "--figures", tmp_path / "figures").status == 0
    drawing = ElementTree.parse(tmp_path / "figures/confusion.svg")
    assert HOSTILE[1] in [element.text for element in drawing.iter()]
    assert not [element for element in drawing.iter() if element.tag.endswith(("script", "}b"))]
    (run / "sample.safetensors").unlink()
    assert cli("report", run).status == 0
    assert "left out" in (run / "report.html").read_text()
    assert cli("report", run, "--out", run / "run.json").status == 2


def test_a_notebook_shows_the_summary_as_text(model):
    html = model._repr_mimebundle_()["text/html"]
    assert "Accuracy on unseen groups" in html and "&lt;img src=x" in html and "<img" not in html
    assert "sk-estimator" in autobayes.AutoBayesClassifier()._repr_html_()


def test_the_tables_hold_the_datas_counts_and_each_groups_scores(tmp_path):
    table = people_table(groups=3, labels=("=no", "yes"))
    table.loc[5, "state"] = None
    model = autobayes.AutoBayesClassifier(trials=2, random_state=7).fit(table, "state", nuisance="subject")
    model.report(tmp_path / "report.html", figures=tmp_path / "figures", tables=tmp_path)
    counts = pd.read_csv(tmp_path / "rows-by-group.csv", index_col="subject")
    assert (counts[["Class =no", "Class yes"]].to_numpy() == pd.crosstab(table.subject, table.state).to_numpy()).all()
    assert pd.read_csv(tmp_path / "classes.csv")["Class"].tolist() == ["'=no", "yes"]
    held = model.held_out()
    scores = pd.read_csv(tmp_path / "scores-by-group.csv", index_col="subject").sort_index()
    found = (held.prediction == "yes")[held.truth == "yes"].groupby(held.subject).mean()
    assert scores["Sensitivity"].tolist() == pytest.approx(found.tolist())
    for _, row in pd.read_csv(tmp_path / "thresholds.csv").iterrows():
        assert (held.p_yes[held.truth == "yes"] >= row["Threshold"]).mean() == pytest.approx(row["Sensitivity"])
    drawn = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert {"roc", "precision-recall"} <= drawn and not {"groups", "progress", "size", "leakage"} & drawn
    methods = (tmp_path / "report.html").read_text().split("<h2>Methods")[1]
    for phrase in ("seed 7", f"autobayes {metadata.version('autobayes')}", "120 rows from 3 subject", "2 models"):
        assert phrase in methods
    assert "Guo C" in methods and "Lei J" not in methods
