"""Results reach Excel and Word as numbers and tables, and text stays text."""

import csv
import shutil
import subprocess
import zipfile

import docx
import openpyxl
import pandas as pd
import pytest
from support.samples import PENGUINS

import betahat as bh

LEVELS = {"Adelie": "=1+1", "Chinstrap": "@SUM(A1)\x07", "Gentoo": "http://example.com/<b>_$&"}
DATA = pd.read_csv(PENGUINS).replace(LEVELS)
FIT = bh.ols("body_mass_g ~ flipper_length_mm + species", DATA)
RESULTS = {
    "Mass": FIT,
    "=a/b: [means]": FIT.means("species"),
    "Test": FIT.test("species"),
    "mass": FIT.anova(2),
}


def test_a_workbook_has_real_numbers_and_no_formula_or_link(tmp_path):
    bh.export(RESULTS, path := tmp_path / "a.xlsx", title="=2+2", level=0.9)
    book = openpyxl.load_workbook(path)
    assert book.sheetnames == ["Mass", "Mass model", "=a b   means", "Test", "mass 2", "Notes"]
    pd.testing.assert_frame_equal(
        pd.read_excel(path, engine="openpyxl").iloc[:, 1:], FIT.tidy(0.9).iloc[:, 1:], rtol=1e-15
    )
    assert dict(book["Mass model"].values)["nobs"] == 342
    assert (book.worksheets[2]["A2"].value, book["Notes"]["B2"].value) == ("=1+1", "=2+2")
    with zipfile.ZipFile(path) as parts:
        markup = b"".join(parts.read(name) for name in parts.namelist() if "worksheets" in name)
    assert b"<f>" not in markup
    assert b"hyperlink" not in markup


def test_a_document_has_real_tables(tmp_path):
    bh.export(RESULTS, path := tmp_path / "a.docx", title="Birds")
    document = docx.Document(path)
    assert (document.paragraphs[0].text, len(document.tables)) == ("Birds", 5)
    assert [cell.text for cell in document.tables[0].rows[2].cells[:3]] == [
        "flipper_length_mm",
        "40.71",
        "3.071",
    ]
    assert document.tables[2].cell(1, 0).text == "=1+1"


def test_fits_stand_side_by_side_in_a_document_and_keep_their_digits_in_a_workbook(tmp_path):
    fits = [bh.ols("body_mass_g ~ flipper_length_mm", DATA), FIT]
    bh.export(fits, tmp_path / "a.docx")
    rows = [[cell.text for cell in row.cells] for row in docx.Document(tmp_path / "a.docx").tables[0].rows]
    assert ["flipper_length_mm", "49.7", "40.7"] in rows
    bh.export(fits, tmp_path / "a.xlsx")
    assert pd.read_excel(tmp_path / "a.xlsx", engine="openpyxl").estimate[2:].tolist() == pytest.approx(
        list(FIT.coef.values()), 1e-15
    )
    bh.export(bh.table(fits, stars=True, labels={"flipper_length_mm": "Flipper"}), tmp_path / "a.xlsx")
    assert ("Flipper", 49.7, "***", 40.7, "***") in openpyxl.load_workbook(tmp_path / "a.xlsx").active.values


def test_text_formats_escape_in_their_own_way(tmp_path):
    for suffix in ("csv", "md", "tex"):
        bh.export(FIT.means("species"), tmp_path / f"a.{suffix}")
    with open(tmp_path / "a.csv", encoding="utf-8") as file:
        first = next(csv.DictReader(file))
    assert (first["species"], float(first["estimate"])) == ("'=1+1", FIT.means("species").tidy().estimate[0])
    assert r"\<b\>\_\$\&" in (tmp_path / "a.md").read_text(encoding="utf-8")
    assert r"b\textgreater{}\_\$\&" in (tmp_path / "a.tex").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("results", "name", "options", "message"),
    [
        (RESULTS, "a.csv", {}, "holds one table"),
        (FIT, "a.csv", {"title": "Birds"}, "no place for a title"),
        (FIT, "a", {}, "names no format"),
        (FIT.tidy(), "a.xlsx", {"level": 0.9}, "hold no fit"),
        ({"a": FIT, "b": 3}, "a.xlsx", {}, "type int"),
        (pd.DataFrame([range(64)]), "a.docx", {}, "63 columns"),
    ],
    ids=range(6),
)
def test_a_refusal_leaves_the_old_file_whole(results, name, options, message, tmp_path):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(bh.BetahatError, match=message):
        bh.export(results, path, **options)
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


def cells_of(result, folder):
    bh.export(result, folder / "cells.docx")
    return [[cell.text for cell in row.cells] for row in docx.Document(folder / "cells.docx").tables[0].rows]


def test_a_users_columns_are_not_taken_for_statistics(tmp_path):
    row = {"p": -3.5, "p_gain": -0.2, "df": 0.012, "f": 0.00123, "ms": 7, "se": "north", "low": 1.125}
    assert cells_of(pd.DataFrame([row]), tmp_path) == [list(row), list(map(str, row.values()))]


def test_dffits_are_no_degrees_of_freedom(tmp_path):
    rows = FIT.augment().head(1)
    assert float(cells_of(rows, tmp_path)[1][-1]) == pytest.approx(rows["dffits"][0], rel=1e-3)


def test_the_fits_of_groups_are_one_table(tmp_path):
    (data := tmp_path / "data.csv").write_text(DATA.to_csv())
    fits = bh.ols_each("body_mass_g ~ flipper_length_mm", data, by="island")
    bh.export(fits, tmp_path / "a.csv", level=0.9)
    written = pd.read_csv(tmp_path / "a.csv").set_index(["island", "term"])
    alone = bh.ols("body_mass_g ~ flipper_length_mm", DATA[DATA.island == "Dream"]).tidy(0.9)
    assert written.loc["Dream", "low"].tolist() == pytest.approx(alone["low"].tolist())
    with pytest.raises(bh.RequestError, match="is an input"):
        bh.export(fits, data)


def test_a_list_of_formulas_is_exported_as_a_list_of_fits(tmp_path):
    formulas = ["body_mass_g ~ year", "body_mass_g ~ year + island"]
    one_by_one = [bh.ols(formula, DATA) for formula in formulas]
    assert cells_of(bh.ols_each(formulas, DATA), tmp_path) == cells_of(one_by_one, tmp_path)


def test_the_data_is_never_overwritten(tmp_path):
    path = shutil.copy(PENGUINS, tmp_path)
    with pytest.raises(bh.RequestError, match="is an input"):
        bh.export({"a": bh.ols("body_mass_g ~ year", path)}, path)


@pytest.mark.skipif(
    not all(map(shutil.which, ("localc", "lowriter", "pdftotext"))), reason="needs LibreOffice"
)
def test_libreoffice_shows_numbers_and_computes_nothing(tmp_path):
    paths = [tmp_path / "book.xlsx", tmp_path / "text.docx"]
    for path in paths:
        bh.export(RESULTS, path)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    convert = ["soffice", profile, "--headless", "--convert-to", "pdf", "--outdir", tmp_path, *paths]
    subprocess.run(convert, check=True, capture_output=True, timeout=300)
    for path in paths:
        text = subprocess.check_output(["pdftotext", path.with_suffix(".pdf"), "-"], encoding="utf-8")
        assert all(shown in text for shown in ("=1+1", "40.71"))
        assert "###" not in text


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex")
def test_latex_tables_stay_within_the_page_and_lose_nothing(tmp_path):
    crossed = bh.ols("body_mass_g ~ flipper_length_mm * species + sex", PENGUINS)
    long = pd.DataFrame({"name": [f"row{j}z" for j in range(150)], "value": range(150)})
    results = {
        "Coefficients": crossed,
        "Checks": crossed.check(),
        "Statistics": crossed.glance(),
        "Differences": crossed.differences("species", by="sex"),
        "Many": bh.table([crossed] * 9, stars=True),
        "Side by side": [crossed] * 4,
        "Long": long,
    }
    bh.export(results, tmp_path / "tables.tex")
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables}\end{document}"
    (tmp_path / "a.tex").write_text(document)
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert "Overfull" not in (tmp_path / "a.log").read_text(errors="replace")
    text = subprocess.run(["pdftotext", "a.pdf", "-"], cwd=tmp_path, check=True, capture_output=True).stdout
    assert {*long["name"], "(9)", "loglik", "digits"} <= set(text.decode().split())
