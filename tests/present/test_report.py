"""The report is whole, self-contained and bounded, and it fits a phone."""

import html
import json
import os
import pickle
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import betahat as bh

PENGUINS = pd.read_csv(Path(__file__).parents[2] / "examples/penguins.csv")
RESPONSE = "</title><script>alert(1)</script>" + "long_" * 20
PREDICTOR = '"><img src=x onerror=alert(2)> {{ 7 * 7 }} $\\frac$ 体重'
LEVEL = "<b>bold</b>"


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.text = source, [], ""
        self.feed(source)
        self.images = [attributes for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def written(fit, folder, **options):
    fit.report(folder / "report.html", **options)
    return Parsed((folder / "report.html").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    data = PENGUINS.rename(columns={"bill_depth_mm": RESPONSE, "bill_length_mm": PREDICTOR})
    fit = bh.ols(f"`{RESPONSE}` ~ `{PREDICTOR}` + species", data.replace("Gentoo", LEVEL))
    return written(fit, tmp_path_factory.mktemp("hostile"), level=0.9)


def first_screen(page):
    return Parsed(page.source.split("<details")[0].split("<body>")[1]).text


def test_the_findings_come_first_and_the_detail_is_folded(hostile):
    for expected in (
        "342 rows used",
        "90% confidence",
        "That is 0.200 for each unit",
        "what a change would cause",
    ):
        assert expected in first_screen(hostile)
    for expected in ("0.1999", "Equal variance", "sign changes"):
        assert expected in hostile.text
        assert expected not in first_screen(hostile)
    assert not any("open" in attributes for _, attributes in hostile.tags)
    assert len(hostile.images) == 2 + 2 + 4


def test_it_has_no_python_and_no_repeated_paragraph(tmp_path):
    fit = bh.ols("body_mass_g ~ flipper_length_mm + bill_depth_mm + bill_length_mm + year + sex", PENGUINS)
    page = written(fit, tmp_path)
    assert not re.search(r"\w\(\)|fit\.\w|bh\.|\w=", page.text.split("Made with")[0].split("@page")[1])
    paragraphs = re.findall(r"<(?:p|li)\b[^>]*>(.*?)</", page.source)
    assert len(paragraphs) == len(set(paragraphs)) > 15


def test_the_chart_does_not_depend_on_a_columns_units(tmp_path):
    """Flipper length matters most, though in micrometres its coefficient is next to zero."""
    charts = []
    for factor in (1, 1000):
        data = PENGUINS.assign(flipper=PENGUINS.flipper_length_mm * factor)
        page = written(bh.ols("body_mass_g ~ bill_depth_mm + flipper", data), tmp_path)
        charts.append([float(own["cx"][:-1]) for tag, own in page.tags if tag == "circle"])
        assert first_screen(page).index("flipper") < first_screen(page).index("bill_depth_mm")
    assert charts[0] == charts[1]
    assert charts[0][0] > 80 > 20 > charts[0][1]


def test_a_finding_is_the_difference_between_two_predictions(tmp_path):
    rows = PENGUINS.dropna()
    fit = bh.ols("log(body_mass_g) ~ log(flipper_length_mm) * sex", rows)
    low, high = rows.flipper_length_mm.quantile([0.25, 0.75])
    start, end = (fit.predict(rows.assign(flipper_length_mm=value)).fitted for value in (low, high))
    change = (end - start).mean()
    text = first_screen(written(fit, tmp_path, title="Heavy birds", labels={"body_mass_g": "mass"}))
    assert f"is {high:g} rather than {low:g}, mass is {np.expm1(change):.1%} higher" in text
    assert "vary with sex" in text
    assert text.split()[:2] == ["Heavy", "birds"]


def test_a_peak_is_not_passed_off_as_no_difference(tmp_path):
    x = np.linspace(-1, 1, 200)
    fit = bh.ols("y ~ x + x^2", {"x": x, "y": np.random.default_rng(0).normal(-(x**2), 0.05)})
    assert "rises and then falls" in first_screen(written(fit, tmp_path))


def test_the_extremes_of_many_levels_are_no_finding_by_chance(tmp_path):
    rng = np.random.default_rng(0)
    fit = bh.ols("y ~ C(shop)", {"shop": np.arange(600) % 60, "y": rng.normal(size=600)})
    assert min(list(fit.p.values())[1:]) < 0.05
    assert "No other shop clearly differs" in first_screen(written(fit, tmp_path))


def test_an_event_study_is_shown_by_period_and_not_averaged(tmp_path):
    unit, year = np.divmod(np.arange(300), 6)
    y = np.random.default_rng(0).normal((unit < 25) * (year > 2))
    rows = {"unit": unit, "year": year, "treated": (unit < 25) * 1, "y": y}
    page = written(bh.ols("y ~ i(year, treated, ref=2) | unit + year", rows), tmp_path)
    assert "<img" in page.source.split("<details")[0]
    assert "rather than" not in first_screen(page)


def test_a_randomised_column_is_called_a_cause(tmp_path):
    rng = np.random.default_rng(0)
    trial = pd.DataFrame({"treated": rng.integers(2, size=200), "age": rng.normal(40, 9, 200)})
    fit = bh.ols("y ~ age + treated", trial.assign(y=rng.normal(trial.treated + trial.age)))
    page = written(fit, tmp_path, randomised="treated")
    assert re.search(r"Findings\s+Setting treated to 1 rather than 0 makes y [\d.]+ higher", page.text)
    assert not re.search("would cause|not intervening", page.text)
    with pytest.raises(bh.RequestError, match="Did you mean 'treated'"):
        written(fit, tmp_path, randomised="treatde")


def test_doubts_stand_on_the_first_screen(tmp_path):
    x = np.arange(1.0, 301)
    y = np.where(x % 5 == 0, np.nan, np.random.default_rng(0).normal(x, x / 5))
    text = first_screen(written(bh.ols("y ~ x", {"x": x, "y": y}), tmp_path))
    assert "scatter is uneven" in text
    assert "20% of the rows have gaps" in text


def test_several_fits_share_one_chart(tmp_path):
    fits = {
        name: bh.ols(f"bill_depth_mm ~ bill_length_mm{more}", PENGUINS)
        for name, more in ((LEVEL, ""), ("Both", " + species"))
    }
    bh.report(fits, tmp_path / "report.html")
    page = Parsed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert sum(tag == "circle" for tag, _ in page.tags) == 2 + 2
    assert "Findings of Both" in page.text
    assert "-0.085" in page.text
    assert LEVEL not in page.source
    with pytest.raises(bh.LimitError, match="at most 6"):
        bh.report([fits["Both"]] * 7, tmp_path / "report.html")


def test_a_list_of_formulas_is_numbered_as_a_list_of_fits(tmp_path):
    fits = bh.ols_each(["y ~ 1", "y ~ x"], {"x": [1, 2, 3, 4, 5], "y": [3, 5, 8, 9, 9]})
    bh.report(fits, path := tmp_path / "a.html")
    assert "Findings of Model 2" in path.read_text(encoding="utf-8")


def test_it_runs_nothing_and_loads_nothing(hostile):
    assert not {"script", "link", "iframe", "object"} & {tag for tag, _ in hostile.tags}
    for _, attributes in hostile.tags:
        assert not any(name.startswith("on") for name in attributes)
        assert attributes.get("src", "data:").startswith("data:")
        assert attributes.get("href", "#").startswith("#")
    assert LEVEL not in hostile.source
    assert not re.search(r"url\(|@import", hostile.source)
    assert all(name in hostile.text for name in (RESPONSE, PREDICTOR, LEVEL))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_it_fits_a_phone_and_names_stay_text(hostile, tmp_path):
    # A headless window cannot be as narrow as a phone, but a frame can.
    script = """onload = () => {
        const page = frames[0].document, root = page.documentElement;
        page.querySelectorAll("details").forEach(fold => fold.open = true);
        document.body.textContent = JSON.stringify({
            overflow: root.scrollWidth - root.clientWidth, width: frames[0].innerWidth,
            hidden: [...page.querySelectorAll("td")]
                .filter(cell => cell.getBoundingClientRect().right > 340).length,
            chart: page.querySelector("figure").offsetTop < page.querySelector("section").offsetTop,
            drawn: [...page.images].map(image => image.naturalWidth > 0),
            scripts: page.scripts.length, title: page.title, text: page.body.textContent});
    }"""
    (tmp_path / "phone.html").write_text(
        f'<!DOCTYPE html><meta charset="utf-8"><script>{script}</script>'
        f'<iframe width="340" height="700" srcdoc="{html.escape(hostile.source)}"></iframe>',
        encoding="utf-8",
    )
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", (tmp_path / "phone.html").as_uri()]
    dom = subprocess.run(["chromium", *flags], capture_output=True, encoding="utf-8", check=True, timeout=180)
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom.stdout, re.DOTALL)[1]))
    assert (seen["width"], seen["overflow"], seen["hidden"], seen["scripts"]) == (340, 0, 0, 0)
    assert seen["chart"], "the chart comes before the sentences, which may fill the first screen"
    assert seen["drawn"] == [True] * len(hostile.images)
    assert seen["title"] == f"What goes with {RESPONSE}"
    assert PREDICTOR in seen["text"]


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize(
    ("formula", "change", "sentence"),
    [
        ("body_mass_g ~ year", lambda fit: pickle.loads(pickle.dumps(fit)), "that needs the rows"),
        ("body_mass_g ~ year | species", lambda fit: fit, "alike in species"),
        ("I(2 * year) ~ year", lambda fit: fit, "an exact fit has no residuals"),
    ],
)
def test_what_a_fit_cannot_give_is_left_out_with_a_sentence(formula, change, sentence, tmp_path):
    page = written(change(bh.ols(formula, PENGUINS)), tmp_path)
    assert sentence in page.text
    assert "What each term means" in page.text


def test_many_terms_and_rows_make_no_larger_file(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8_000, 120))
    page = written(bh.ols_xy(X, X[:, 117] + rng.normal(size=len(X))), tmp_path)
    assert "50 of 121 coefficients" in page.text
    assert "6 of 120 terms" in page.text
    assert re.search(r"Findings\s+Where x117", page.text)
    assert len(page.source) < 2_000_000


def test_it_names_no_folder_and_overwrites_no_input(tmp_path):
    folder = tmp_path / "private folder"
    folder.mkdir()
    data = PENGUINS[["body_mass_g", "flipper_length_mm"]]
    for name, rows in (("a.xlsx", data[:100]), ("b.xlsx", data[100:])):
        with pd.ExcelWriter(folder / name, engine="xlsxwriter") as book:
            rows.to_excel(book, sheet_name="data", index=False)
            rows.to_excel(book, sheet_name="spare", index=False)
    fit = bh.ols("body_mass_g ~ flipper_length_mm", folder / "*.xlsx")
    assert "private folder" in " ".join([*fit.notes, *fit.check()["advice"]])
    page = written(fit, tmp_path)
    assert "private" not in page.text
    assert re.search(r"row \d+ of [ab]\.xlsx", page.text)
    with pytest.raises(bh.RequestError, match="is an input"):
        fit.report(folder / "a.xlsx")
