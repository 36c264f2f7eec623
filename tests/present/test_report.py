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


def test_it_holds_the_summary_the_checks_the_explanations_and_the_plots(hostile):
    for expected in ("342 rows used", "0.1999", "95%", "Equal variance", "sign changes", "TSS = ESS + RSS"):
        assert expected in hostile.text
    assert hostile.text.count("not intervening") == 1
    assert len(hostile.images) == 1 + 4 + 2 * 2 + 1
    assert hostile.images[0]["alt"].startswith("Coefficients, with 90% intervals")


def test_it_runs_nothing_and_loads_nothing(hostile):
    assert not {"script", "link", "iframe", "object", "b"} & {tag for tag, _ in hostile.tags}
    for _, attributes in hostile.tags:
        assert not any(name.startswith("on") for name in attributes)
        assert attributes.get("src", "data:").startswith("data:")
        assert attributes.get("href", "#").startswith("#")
    assert not re.search(r"url\(|@import", hostile.source)
    assert all(name in hostile.text for name in (RESPONSE, PREDICTOR, LEVEL))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_it_fits_a_phone_and_names_stay_text(hostile, tmp_path):
    # A headless window cannot be as narrow as a phone, but a frame can.
    script = """onload = () => {
        const page = frames[0].document, root = page.documentElement;
        document.body.textContent = JSON.stringify({
            overflow: root.scrollWidth - root.clientWidth, width: frames[0].innerWidth,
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
    assert (seen["width"], seen["overflow"], seen["scripts"]) == (340, 0, 0)
    assert seen["drawn"] == [True] * len(hostile.images)
    assert seen["title"] == f"Regression of {RESPONSE}"
    assert PREDICTOR in seen["text"]


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize(
    ("formula", "change", "sentence"),
    [
        ("body_mass_g ~ year", lambda fit: pickle.loads(pickle.dumps(fit)), "they need the rows"),
        ("body_mass_g ~ year | species", lambda fit: fit, "absorbed fixed effects do not give"),
        ("I(2 * year) ~ year", lambda fit: fit, "an exact fit has no residuals"),
    ],
)
def test_what_a_fit_cannot_give_is_left_out_with_a_sentence(formula, change, sentence, tmp_path):
    page = written(change(bh.ols(formula, PENGUINS)), tmp_path)
    assert sentence in page.text
    assert "What the terms mean" in page.text


def test_many_terms_and_rows_make_no_larger_file(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8_000, 120))
    page = written(bh.ols_xy(X, X[:, 117] + rng.normal(size=len(X))), tmp_path)
    assert "50 of 121 coefficients" in page.text
    assert "6 of 120 terms" in page.text
    assert "<h3>x117</h3>" in page.source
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
