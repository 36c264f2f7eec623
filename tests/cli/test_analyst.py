"""From a workbook or a database to a document, with the command alone."""

import json
import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import psycopg
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import postgres
from support.samples import PENGUINS

import betahat as bh

ROOT = Path(__file__).parents[2]
BIRDS = pd.read_csv(PENGUINS)
FORMULA = "body_mass_g ~ flipper_length_mm + species"
THEIRS = smf.ols(FORMULA, BIRDS).fit()
PYTHON = re.compile(r"bh\.|fit\.\w|\w\(\)|(?<!\S)\w+=[\"'{\[]")


@pytest.fixture
def ask(run):
    def ask(*arguments):
        code, out, err = run(*arguments, "--json")
        assert code == 0, err
        return json.loads(out)

    return ask


@pytest.fixture
def messy(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"Id": range(1, 41), "Region": ["North", "South"] * 20, "Price": rng.uniform(5, 9, 40).round(2)}
    )
    rows = rows.assign(
        **{"Staff age": rng.integers(20, 60, 40), "Units": rng.normal(50, 5, 40).round(1)}
    ).astype(object)
    rows.loc[4, "Price"], rows.loc[9, "Price"] = "tbc", "it's $5"
    rows.loc[8, "Region"], rows.loc[20, "Staff age"] = "NORTH", -999
    with pd.ExcelWriter(tmp_path / "sales.xlsx", engine="xlsxwriter") as book:
        rows.to_excel(book, sheet_name="Sales", startrow=2, index=False)
        book.sheets["Sales"].write("A1", "Sales by shop")
    return "sales.xlsx"


def test_a_workbooks_problems_come_together_with_the_line_that_settles_them(run, messy):
    code, out, err = run("fit", messy, "Units ~ Price + Region + `Staff age`", "--save", "model.json")
    assert (code, out, Path("model.json").exists()) == (2, "", False)
    assert all(cell in err for cell in ('"tbc"', '"NORTH"', "-999", "settles them all"))
    assert not PYTHON.search(err)
    code, out, _ = run(*shlex.split(err.splitlines()[-1])[1:])
    assert code == 0
    assert "37 rows used" in out


def test_a_problem_that_no_option_settles_ends_the_list(run, messy):
    code, _, err = run("fit", messy, "Units ~ Price + log(Region)")
    assert code == 2
    assert "holds text" in err
    assert "settles all but the last" in err


def test_columns_gives_kinds_ranges_gaps_doubts_and_a_command_that_runs(run, ask, messy):
    found = ask("columns", messy)
    columns = {own["name"]: own for own in found["columns"]}
    assert [own["kind"] for own in columns.values()] == ["number", "categories", "number", "number", "number"]
    assert [own["missing"] for own in columns.values()] == [0, 0, 2, 1, 0]
    assert [bool(own["doubts"]) for own in columns.values()] == [True, True, True, True, False]
    assert (columns["Id"]["low"], columns["Id"]["high"], columns["Region"]["distinct"]) == (1, 40, 2)
    assert found["formula"] == "Units ~ Region + Price + `Staff age`"
    assert run(*shlex.split(found["command"])[1:])[0] == 0


def test_a_column_that_cannot_be_read_does_not_hide_the_others(ask):
    Path("a.csv").write_text("x,x,day,y\n1,2,2024-03-01,3.5\n2,3,2024-03-09,\n4,4,2024-03-04,1.5\n")
    _, day, y = columns = ask("columns", "a.csv")["columns"]
    assert [own["kind"] for own in columns] == ["unreadable", "date", "number"]
    assert (day["low"], day["high"], y["missing"]) == ("2024-03-01", "2024-03-09", 1)


def test_anova_names_its_type_and_tests_are_separate(run, ask):
    options = (
        "fit",
        PENGUINS,
        FORMULA,
        "--anova",
        "2",
        "--test",
        "species",
        "--test",
        "flipper_length_mm = 40",
    )
    found, expected = ask(*options), sm.stats.anova_lm(THEIRS, typ=2)
    assert {row["term"]: row["f"] for row in found["anova"][:2]} == pytest.approx(
        expected.F.dropna().to_dict()
    )
    assert [test["p"] for test in found["tests"]] == pytest.approx(
        [expected["PR(>F)"]["species"], THEIRS.f_test("flipper_length_mm = 40").pvalue]
    )
    assert "Analysis of variance, type 2" in run(*options)[1]


def test_the_bootstrap_is_the_librarys(ask):
    (row,) = ask(
        "fit", PENGUINS, FORMULA, "--bootstrap", "species[T.Gentoo]", "--reps", "199", "--seed", "3"
    )["bootstrap"]
    expected = bh.ols(FORMULA, PENGUINS).bootstrap("species[T.Gentoo]", reps=199, seed=3)
    assert (row["p"], row["low"]) == (expected.p, expected.low)


def test_means_differences_and_slopes(ask):
    used = BIRDS.dropna(subset="body_mass_g")
    means = ask("means", PENGUINS, FORMULA, "species", "--at", "flipper_length_mm=190,210")["means"]
    cases = pd.DataFrame(means)
    assert len(cases) == 6
    assert cases.estimate.tolist() == pytest.approx(THEIRS.predict(cases).tolist())
    differences = ask("differences", PENGUINS, FORMULA, "species", "--versus", "Adelie")["differences"]
    assert [row["estimate"] for row in differences] == pytest.approx(
        THEIRS.params.filter(like="species").tolist()
    )
    slopes = ask("slopes", PENGUINS, "body_mass_g ~ flipper_length_mm * species", "--by", "species")["slopes"]
    apart = [
        np.polyfit(rows.flipper_length_mm, rows.body_mass_g, 1)[0] for _, rows in used.groupby("species")
    ]
    assert [row["estimate"] for row in slopes] == pytest.approx(apart)


def test_compare_ranks_what_it_can(run, ask):
    found = ask("compare", PENGUINS, "body_mass_g ~ flipper_length_mm", FORMULA)
    assert found["models"][1]["adj_r2"] == pytest.approx(THEIRS.rsquared_adj)
    assert found["best"]["bic"] == "(2)"
    code, out, _ = run("compare", PENGUINS, FORMULA, "body_mass_g ~ sex")
    assert code == 0
    assert "not ranked" in out


def test_what_ifs(run, ask):
    run("fit", PENGUINS, FORMULA, "--save", "m.json")
    values = ("--set", "flipper_length_mm=190,210.5", "--set", "species=Gentoo")
    cases = pd.DataFrame(ask("predict", "m.json", *values)["predictions"])
    assert cases.fitted.tolist() == pytest.approx(THEIRS.predict(cases).tolist())
    assert run("predict", "m.json", *values)[1].startswith(
        "flipper_length_mm,species,fitted,se,extrapolated\n190,"
    )
    assert "--set species=... (one of Adelie" in run("predict", "m.json", *values[:2])[2]
    rows = ask("predict", "m.json", PENGUINS, "--id", "island")["predictions"]
    assert (rows[0]["island"], rows[0]["fitted"], rows[3]["fitted"]) == (
        "Torgersen",
        pytest.approx(THEIRS.fittedvalues[0]),
        None,
    )


def test_a_what_if_in_the_datas_own_units(run, ask):
    run("fit", PENGUINS, "log(body_mass_g) ~ C(year)", "--save", "m.json")
    (row,) = ask("predict", "m.json", "--set", "year=2008", "--scale", "response")["predictions"]
    logs = smf.ols("np.log(body_mass_g) ~ C(year)", BIRDS).fit()
    assert row["fitted"] == pytest.approx(np.exp(logs.predict({"year": [2008]})[0] + logs.resid).mean())


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("means", "flipper_length_mm"), '--at "flipper_length_mm='),
        (("slopes", "species"), "betahat differences"),
        (("means", "species", "--at", "flipper_length_mm=long"), "takes numbers"),
        (("means", "species", "--by", "species"), "in --by."),
        (("fit", "--bootstrap", "Intercept / flipper_length_mm"), '--method "pairs"'),
        (("fit", "--bootstrap", "Intercept", "--vcov", "HAC"), "--cluster COLUMN"),
        (("fit", "--reps", "99"), "Add --bootstrap"),
        (("fit", "--title", "Birds"), "Add --output or --report"),
        (("fit", "--randomised", "species"), "Add --report"),
        (("fit", "--output", "a.pdf"), "xlsx"),
        (("fit", "--output", PENGUINS), "is an input"),
        (("fit", "--anova", "2", "--output", "a.csv"), "holds one table"),
        (("fit", "--by", "sex", "--anova", "2"), "single fit"),
        (("fit", "--query", "SELECT 1"), "does not apply"),
        (("compare",), "two or more"),
    ],
)
def test_advice_is_in_the_commands_words(run, arguments, advice, tmp_path):
    code, out, err = run(arguments[0], PENGUINS, FORMULA, *arguments[1:])
    assert (code, out, list(tmp_path.iterdir())) == (2, "", [])
    assert advice in err
    assert not PYTHON.search(err)


def test_checks_and_explanations_have_no_python(run):
    formula = "body_mass_g ~ bill_length_mm + bill_depth_mm"
    assert not PYTHON.search(run("fit", PENGUINS, formula, "--check")[1])
    assert not PYTHON.search(run("explain", PENGUINS, formula, "bill_depth_mm")[1])


def test_from_sqlite_to_a_workbook(run):
    with closing(sqlite3.connect("birds.db")) as connection:
        BIRDS.to_sql("all birds", connection)
        BIRDS[:9].to_sql("few", connection)
    assert 'Choose one with --table "all birds"' in run("fit", "birds.db", FORMULA)[2]
    assert (
        run("fit", "birds.db", FORMULA, "--table", "all birds", "--anova", "1", "--output", "a.xlsx")[0] == 0
    )
    book = openpyxl.load_workbook("a.xlsx")
    assert book.sheetnames == ["Coefficients", "Model", "Analysis of variance", "Notes"]
    assert dict(row[:2] for row in list(book["Coefficients"].values)[1:]) == pytest.approx(
        THEIRS.params.to_dict()
    )


def test_postgresql_is_read_only_and_its_password_is_never_shown(run, ask):
    with postgres.server() as address:
        with psycopg.connect(address) as connection:
            connection.execute(
                'CREATE TABLE "100% line" AS SELECT n AS x, 2.5 * n + n % 2 AS y FROM generate_series(1, 9) n'
            )
            connection.execute("CREATE SEQUENCE counter")
        assert ask("fit", address, "y ~ x")["coefficients"][1]["estimate"] == pytest.approx(2.5)
        wrong = address.replace(postgres.PASSWORD, f"{postgres.PASSWORD}x")
        outputs = [
            run("fit", address, "y ~ x", "--report", "a.html", "--save", "a.json", "--output", "a.md"),
            run("columns", address),
            run("fit", address, "y ~ x", "--query", "SELECT nextval('counter') AS x"),
            run("fit", wrong, "y ~ x"),
            run("fit", address.replace(postgres.PASSWORD, f"%zz{postgres.PASSWORD}"), "y ~ x"),
            run("fit", address, "y ~ x", address),
        ]
    assert [code for code, _, _ in outputs] == [0, 0, 2, 2, 2, 2]
    assert "read-only" in outputs[2][2]
    assert "authentication failed" in outputs[3][2]
    assert postgres.PASSWORD not in str([outputs, [path.read_text("utf-8") for path in Path().iterdir()]])


def test_the_manuals_commands_run(run, tmp_path):
    (tmp_path / "examples").mkdir()
    BIRDS.to_csv("examples/penguins.csv", index=False)
    page = (ROOT / "docs" / "command.md").read_text(encoding="utf-8")
    script = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", page)).replace("\\\n", "")
    model = re.search(r'model=(".*")', script)[1]
    commands = [line for line in script.replace('"$model"', model).splitlines() if line.startswith("betahat")]
    assert len(commands) > 10
    for command in commands:
        code, _, err = run(*shlex.split(command)[1:])
        assert code == 0, (command, err)


@pytest.mark.parametrize(
    "clusters", [["--cluster", "island"], ["--cluster", "island", "--cluster", "species"]]
)
def test_advice_for_few_clusters_is_in_the_words_of_the_command(run, clusters):
    command = ["fit", PENGUINS, "body_mass_g ~ flipper_length_mm + island"]
    code, out, err = run(*command, *clusters)
    assert code == 0
    assert not PYTHON.search(out + err)
    advice = re.search(r"(--bootstrap \S+?),? ", " ".join(out.split()))[1]
    assert run(*command, *clusters[:2], *shlex.split(advice))[0] == 0


def test_a_treatment_of_one_cluster_is_explained_without_python(run):
    code, out, err = run("fit", PENGUINS, "body_mass_g ~ I(species == 'Gentoo')", "--cluster", "island")
    _, lone, _ = run("fit", PENGUINS, "body_mass_g ~ species", "--cluster", "island")
    assert code == 0
    assert "in a permutation test" in " ".join(lone.split())
    assert not PYTHON.search(out + err + lone)


def test_a_report_checks_absorbed_effects_and_says_that_lags_stay_fixed(run, tmp_path):
    rng, shop = np.random.default_rng(0), np.arange(200) // 20
    x = rng.normal(size=200)
    y = shop + x + np.exp(x) * rng.normal(size=200)
    pd.DataFrame({"shop": shop, "day": np.arange(200) % 20, "x": x, "y": y}).to_csv(tmp_path / "d.csv")
    options = ["--panel", "shop,day", "--report", tmp_path / "r.html"]
    assert run("fit", tmp_path / "d.csv", "y ~ x + lag(x) | shop", *options)[0] == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "The scatter is uneven" in page
    assert "hold lag(x) fixed" in page


def test_a_report_doubts_a_treatment_of_two_among_fifty_clusters(run, tmp_path):
    rng, shop = np.random.default_rng(0), np.arange(500) // 10
    rows = pd.DataFrame({"shop": shop, "t": shop < 2, "y": rng.normal(size=50)[shop] + rng.normal(size=500)})
    rows.to_csv(tmp_path / "d.csv")
    run("fit", tmp_path / "d.csv", "y ~ t", "--cluster", "shop", "--report", tmp_path / "r.html")
    assert "rest on only a few of the groups" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_report_owns_up_to_a_level_that_it_cannot_compare(run, tmp_path):
    BIRDS.query("species != 'Gentoo' or sex != 'male'").to_csv(tmp_path / "d.csv")
    run("fit", tmp_path / "d.csv", "body_mass_g ~ species * sex", "--report", tmp_path / "r.html")
    assert "no such comparison for 1 other level" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_shift_says_in_which_standard_errors_it_is_counted(run):
    plain, robust = (run("fit", PENGUINS, FORMULA, "--check", *own)[1] for own in ([], ["--vcov", "HC3"]))
    shift = re.compile(r"or ([\d.]+) (classical )?standard errors")
    sizes = [shift.search(" ".join(out.split())).groups() for out in (plain, robust)]
    assert sizes == [(sizes[0][0], None), (sizes[0][0], "classical ")]


@pytest.mark.parametrize(("name", "codes"), [("block", [101, 102, 205, 205]), ("strip", [1, 2, 3, 4])])
def test_columns_takes_numbered_blocks_for_categories(ask, tmp_path, name, codes):
    rows = [f"{codes[j % 4]},{[0, 50, 100][j % 3]},{j * j % 17 + j / 8}" for j in range(24)]
    (path := tmp_path / "trial.csv").write_text("\n".join([f"{name},dose,crop", *rows]))
    assert ask("columns", path)["formula"] == f"crop ~ C({name}) + dose"
