import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from sources.shops import SHOPS, advised, refusal, same, shops

import betahat as bh
from betahat.sources.streams import FragmentBatch

GAPS = SHOPS.index % 9 == 3
WRITERS = {
    "csv": lambda data, path: data.to_csv(path, index=False),
    "xlsx": lambda data, path: data.to_excel(path, index=False),
    "parquet": lambda data, path: data.to_parquet(path),
    "dta": lambda data, path: data.to_stata(path, write_index=False),
}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    def saved(data, name="a"):
        WRITERS[request.param](data, path := tmp_path / f"{name}.{request.param}")
        return path

    return saved


@pytest.mark.parametrize("code", [-999, -99.99, 9999, -99, 99999])
def test_a_missing_code_is_refused_until_it_is_settled(saved, code):
    coded = SHOPS.assign(x=SHOPS.x.astype(float).mask(GAPS, code))
    message = refusal("y ~ x", path := saved(coded))
    assert f'"{code}" in row' in message
    same("y ~ x", bh.File(path, **advised(message, "missing")), SHOPS[~GAPS])
    same("y ~ x", bh.File(path, **advised(message, "keep")), coded)
    assert bh.ols("y ~ x", coded).nobs == bh.ols("y ~ 1", path).nobs == 24


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([1, 2, 3, 4, 5], [99]),
        ([1, 2, 3, 4, 5], [-9]),
        ([18, 35, 47, 90], [997, 998, 999]),
        ([0, 20_000, 45_000, 800_000], [-999]),
        ([-4.5, 0.25, 30], [-999, 999.9]),
        ([25, 40, 74], [-99, -88]),
        ([25, 40, 74], [999, 995]),
        ([-18.5, 2.25, 11, 39.75], [-99.99]),
        ([*[1, 2, 3] * 20, 30, 60], [999] * 20),
    ],
)
def test_all_the_codes_of_a_column_are_named_at_once(write, values, codes):
    x = np.array(values * 6 + codes, float)
    data = pd.DataFrame({"x": x, "y": np.cos(np.arange(len(x)))})
    path = write(data.to_csv(index=False))
    same("y ~ x", bh.File(path, **advised(refusal("y ~ x", path), "missing")), data[: -len(codes)])


@pytest.mark.parametrize(
    "values",
    [
        [199, 349, 499, 649, 999],
        [4.99, 9.99, 19.99, 24.5, 49, 180, 999],
        [18, 35, 47, 64, 99],
        [-1, 0, 1],
        [-99, -40, 3, 55],
        [1, 999],
        [5, 99, 1500],
        [3, 5, 8, 5000],
        [3, 5, 8, 995],
        [10, 30, 55, 66, 77, 88, 99],
    ],
)
def test_numbers_that_only_look_like_codes_are_numbers(write, values):
    data = pd.DataFrame({"x": values * 6, "y": np.cos(np.arange(6 * len(values)))})
    same("y ~ x", write(data.to_csv(index=False)), data)


def test_a_code_in_32_bits_or_late_in_a_long_file(tmp_path, force_block_rows):
    force_block_rows(4096)
    data = shops(20_000).astype({"x": "f4"})
    data.assign(x=data.x.mask(data.index == 17_000, -99.99)).to_parquet(path := tmp_path / "a.parquet")
    message = refusal("y ~ x", path)
    assert '"-99.99" in row 17,001' in message
    same("y ~ x", bh.File(path, **advised(message, "missing")), data.drop(17_000))


def test_advice_spares_the_same_number_in_other_columns(saved):
    data = SHOPS.assign(y=SHOPS.y.mask(SHOPS.index == 7, 999), firm=[998, 999, 1000] * 8)
    path = saved(data.assign(x=data.x.mask(GAPS, 999)))
    for formula in ("y ~ x", "log(x) ~ C(firm)"):
        same(formula, bh.File(path, **advised(refusal(formula, path), "missing")), data[~GAPS])
    same("y ~ x", bh.File(path, missing={"x": 999}), data[~GAPS])


@pytest.mark.parametrize("code", [997, 500, -2])
def test_a_labelled_code_is_refused_by_its_label(tmp_path, code):
    coded, path = SHOPS.assign(x=SHOPS.x.mask(GAPS, code)), tmp_path / "a.dta"
    pyreadstat.write_dta(coded, path, variable_value_labels={"x": {code: "Refused"}})
    message = refusal("y ~ x", path)
    assert "Refused" in message
    same("y ~ x", bh.File(path, **advised(message, "missing")), SHOPS[~GAPS])


def test_a_scale_with_labelled_ends_is_a_number(tmp_path):
    data, path = SHOPS.assign(x=np.arange(24) % 11), tmp_path / "a.sav"
    pyreadstat.write_sav(data, path, variable_value_labels={"x": {0: "Left", 10: "Right"}})
    same("y ~ x", path, data)


AREAS = SHOPS.assign(area=["North", "South", "East"] * 8)
TYPED = AREAS.assign(area=AREAS.area.mask(AREAS.index == 1, "SOUTH"))
USES = {
    "term": ("y ~ x + area", {}),
    "effect": ("y ~ x | area", {}),
    "cluster": ("y ~ x", {"vcov": bh.Cluster("area")}),
}


@pytest.mark.parametrize("use", USES)
def test_labels_that_differ_in_case_are_refused_in_a_file_and_noted_in_memory(saved, use):
    (formula, options), path = USES[use], saved(TYPED)
    message = refusal(formula, path, **options)
    assert '"SOUTH" in row' in message
    same(formula, bh.File(path, **advised(message, "case")), AREAS, **options)
    same(formula, bh.File(path, case="keep"), TYPED, **options)
    assert any("'SOUTH' and 'South'" in note for note in bh.ols(formula, TYPED, **options).notes)


@pytest.mark.parametrize("typed", ["Far South.", "Far  South", "Far\u00a0South", "\uff26ar South"])
def test_other_ways_to_type_a_label_are_treated_as_its_case_is(write, typed):
    clean = AREAS.replace("South", "Far South")
    data = clean.assign(area=clean.area.mask(clean.index == 1, typed))
    path, clustered = write(data.to_csv(index=False)), {"vcov": bh.Cluster("area")}
    folding = bh.File(path, **advised(refusal("y ~ x", path, **clustered), "case"))
    same("y ~ x", folding, clean, **clustered)
    assert bh.ols("y ~ x", folding, where=f"area == '{typed}'").nobs == 8
    same("y ~ x + area", bh.File(path, case="keep"), data)


def test_groups_that_differ_in_case(saved):
    with pytest.raises(bh.DataError, match="SOUTH"):
        bh.ols_each("y ~ x", saved(TYPED), by="area")
    fits = bh.ols_each("y ~ x", bh.File(saved(TYPED), case="fold"), by="area")
    assert fits.glance()["area"].to_list() == ["East", "North", "South"]


@pytest.mark.parametrize("use", USES)
def test_labels_that_look_like_one_number_stay_apart(write, use):
    (formula, options), data = USES[use], SHOPS.assign(area=["1.1", "1.10", "1.2"] * 8)
    same(formula.replace("+ area", "+ C(area)"), write(data.to_csv(index=False)), data, **options)


REOPENED = {
    "as it is": lambda fit, path: fit,
    "saved": lambda fit, path: fit.save(path) or bh.load(path),
    "pickled": lambda fit, path: pickle.loads(pickle.dumps(fit)),
}


@pytest.mark.parametrize("how", REOPENED)
def test_a_model_remembers_what_its_cells_meant(write, tmp_path, how):
    clean = SHOPS.assign(area=["NA", "South", "East"] * 8)
    typed = clean.assign(
        x=clean.x.mask(GAPS, 0), area=clean.area.mask(clean.index.isin([13, 16, 19, 22]), "SOUTH")
    )
    first, second = (
        write(typed[:12].to_csv(index=False), "a.csv"),
        write(typed[12:].to_csv(index=False), "b.csv"),
    )
    fit = bh.ols("y ~ x + area", bh.File(first, missing=0, keep="NA", case="fold"))
    fit = REOPENED[how](fit, tmp_path / "model.json")
    expected = bh.ols("y ~ x + area", clean[:12][~GAPS[:12]]).predict(clean[12:])["fitted"].mask(GAPS[12:])
    for rows in (second, typed[12:], pl.from_pandas(typed[12:]).lazy()):
        assert fit.update(rows).coef == pytest.approx(bh.ols("y ~ x + area", clean[~GAPS]).coef)
        assert list(fit.predict(rows)["fitted"]) == pytest.approx(list(expected), nan_ok=True)
    assert fit.update(dd.from_pandas(typed[12:], 2)).coef == pytest.approx(fit.update(second).coef)


def test_a_new_file_is_held_against_the_models_spellings(write):
    fit, path = bh.ols("y ~ x + area", AREAS), write(TYPED[:2].to_csv(index=False))
    with pytest.raises(bh.DataError, match='"SOUTH" in row 3, but "South" in the fit'):
        fit.update(path)
    assert list(fit.update(bh.File(path, case="fold")).coef) == list(fit.coef)
    absorbed = bh.ols("y ~ x | area", AREAS)
    assert list(absorbed.predict(bh.File(path, case="fold"))["fitted"]) == pytest.approx(
        list(absorbed.fitted[:2])
    )


def test_new_options_overrule_what_a_model_remembers(write):
    path = write(SHOPS.assign(x=SHOPS.x.mask(GAPS, 0)).to_csv(index=False))
    assert bh.ols("y ~ x", bh.File(path, missing=0)).update(bh.File(path, keep=0)).nobs == 21 + 24


def test_a_label_past_the_labelled_end_of_a_scale_is_a_code(tmp_path):
    data, path = SHOPS.assign(x=[1.0, 2, 3, 4, 5, 9] * 4), tmp_path / "a.sav"
    pyreadstat.write_sav(data, path, variable_value_labels={"x": {1: "Low", 5: "High", 9: "Refused"}})
    message = refusal("y ~ x", path)
    assert "Refused" in message
    same("y ~ x", bh.File(path, **advised(message, "missing")), data[data.x < 9])


@pytest.mark.parametrize("call", ["update", "predict"])
@pytest.mark.parametrize("new", [["1.10"], ["1.10", "1.11"], ["1.10", "1.40"]])
def test_a_final_zero_that_may_make_another_label_is_refused(write, call, new):
    fit = bh.ols("y ~ C(g)", write(SHOPS.assign(g=["1.1", "1.2", "1.3"] * 8).to_csv(index=False)))
    path = write(SHOPS.assign(g=new * (24 // len(new))).to_csv(index=False), "new.csv")
    with pytest.raises(bh.DataError, match=r'"1\.10".*level "1\.1"'):
        getattr(fit, call)(path)


@pytest.mark.parametrize(("doses", "new"), [([0.25, 0.5, 1], [0.5]), ([0.5, 1, 1.5], [0.5, 1])])
def test_a_fixed_number_of_decimals_meets_the_models_levels(write, doses, new):
    data = SHOPS.assign(g=doses * 8)
    path = write("g\n" + "".join(f"{dose:.2f}\n" for dose in new))
    fitted = bh.ols("y ~ C(g)", data).predict(path)["fitted"]
    assert list(fitted) == pytest.approx([data.y[data.g == dose].mean() for dose in new])


def test_a_comparison_with_text_follows_the_case_option(saved):
    fit = bh.ols("y ~ I(area == 'south')", bh.File(saved(TYPED), case="fold"))
    means = AREAS.groupby(AREAS.area == "South").y.transform("mean")
    assert list(fit.fitted) == pytest.approx(list(means))
    assert list(fit.predict(TYPED)["fitted"]) == pytest.approx(list(means))


@pytest.mark.parametrize("dropped", [False, True])
def test_a_fit_spares_the_search_for_codes_only_where_it_saw_every_row(tmp_path, monkeypatch, dropped):
    monkeypatch.setattr("betahat.frame.model_frame.BLOCK_ROWS", 16)
    monkeypatch.setenv("BETAHAT_THREADS", "1")
    x, y = np.random.default_rng(0).uniform(1, 2, (2, 160))
    x[70], y[70] = -999, np.nan if dropped else 1.5
    pl.DataFrame({"x": x, "y": y}).write_parquet(tmp_path / "a.parquet")
    searched, search = set(), FragmentBatch.extremes
    monkeypatch.setattr(
        FragmentBatch, "extremes", lambda own, name: searched.add(own.start) or search(own, name)
    )
    with pytest.raises(bh.DataError, match='"-999" in row 71'):
        bh.ols("y ~ x", tmp_path / "a.parquet")
    assert searched == ({64} if dropped else set())
