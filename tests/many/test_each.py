"""Each of many fits is what `ols` gives on its own rows."""

import datetime
import pickle
import re
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import exact
from support.compare import assert_close
from support.notes import expecting
from support.samples import PENGUINS, panel

import betahat as bh
from betahat.core.many import Regressions
from betahat.frame import model_frame
from betahat.many import streamed_groups
from betahat.sources import Reread, open_source

pytestmark = expecting("fits failed", "no residual degrees", "no standard error", "overall F test")


def fitted_alone(fits):
    """The keys of the fits that the kernel did not solve together."""
    return {fits._key(*pair) for pair in fits._each.alone}


def assert_same_tables(fits, chosen, alone):
    terms = fits.tidy(0.9).query(chosen).replace({"term": r" \(ref\. .*"}, "", regex=True)
    for ours, theirs in (
        (terms, alone.tidy(0.9)),
        (fits.glance().query(chosen), alone.glance()),
    ):
        for name in theirs.columns.drop("digits", errors="ignore"):
            if theirs[name].dtype.kind in "if":
                assert_close(
                    ours[name], theirs[name], 1e-11, floor=1e-3 * (name not in ("p", "f_p")), what=name
                )
            else:
                assert list(ours[name]) == list(theirs[name])


@pytest.mark.parametrize(
    "right", ["x + z", "0 + x", "x * log(z) + g", "0 + g + x", "poly(x, 2)", "1", "x + offset(z)", "x | year"]
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"counts": "c"},
        {"sigma": 2, "weights": "w", "counts": "c"},
        {"vcov": "HC1"},
        {"vcov": bh.Cluster("firm"), "weights": "w"},
    ],
)
def test_groups_and_responses_equal_separate_fits(right, options):
    data = panel(400).assign(v=lambda d: (d["y"] * d["w"]).mask(d["z"] > 4.5), u=lambda d: d["y"] ** 2)
    data.loc[(data["h"] == "u") & (data["g"] == "a"), "g"] = "b"  # one group lacks the reference level
    fits = bh.ols_each(f"y + v + u ~ {right}", data, by="h", **options)
    assert list(fits) == [(response, level) for response in "yvu" for level in "uv"]
    assert fitted_alone(fits) == (set(fits) if right == "poly(x, 2)" else set())
    for response, level in fits:
        alone = bh.ols(f"{response} ~ {right}", data[data["h"] == level], **options)
        assert_same_tables(fits, f"response == '{response}' and h == '{level}'", alone)
        assert str(fits[response, level]) == str(alone)


def test_many_responses_without_groups():
    data = panel(60)
    data = data.join(pd.DataFrame({f"r{j}": data["y"] + j * np.cos(data["z"] * j) for j in range(60)}))
    data.loc[5, ["r7", "r30"]] = np.nan
    fits = bh.ols_each(" + ".join(f"r{j}" for j in range(60)) + " ~ ns(x, df=3) + g", data)
    for name in ("r0", "r7", "r30", "r59"):
        assert_same_tables(fits, f"response == '{name}'", bh.ols(f"{name} ~ ns(x, df=3) + g", data))
    assert fits["r7"].nobs == 59
    assert not fitted_alone(fits)


@pytest.mark.parametrize("shift", [0, 1.7e9, 1e12])
@pytest.mark.parametrize("scale", [1, 1e-170, 1e140])
def test_hard_columns_keep_their_digits(shift, scale):
    data = panel(90).assign(x=lambda d: (d["x"] * 30 + shift) * scale)
    fits = bh.ols_each("y ~ x + z", data, by="g")
    for (level, rows), digits in zip(data.groupby("g"), fits.glance()["digits"], strict=True):
        truth, ours = (
            exact.ols(exact.design(rows["x"], rows["z"]), rows["y"]),
            fits.tidy().query(f"g == '{level}'"),
        )
        assert 12.5 < digits <= exact.correct_digits(ours["estimate"], truth.coef)
        assert exact.correct_digits(ours["se"], truth.se) > 13


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        ({"y": 1.0}, "constant"),
        ({"x": np.nan}, "no usable rows"),
        ({"z": 0.0}, "log(z) is infinite"),
        ({"w": -1.0}, "negative"),
    ],
)
def test_a_group_that_cannot_be_fitted_gets_nan_and_its_reason(spoil, words):
    data = panel()
    for name, value in spoil.items():
        data.loc[data["g"] == "b", name] = value
    with pytest.warns(bh.BetahatWarning, match="1 of 3 fits failed"):
        fits = bh.ols_each("y ~ x + log(z)", data, by="g", weights="w")
    assert words in fits.failed["b"] == fits.glance()["reason"][1]
    assert list(fits) == ["a", "c"]
    assert fitted_alone(fits) == {"b"}
    assert "b" not in fits
    assert fits.tidy()["estimate"].isna().tolist() == [False] * 3 + [True] * 3 + [False] * 3
    assert words in str(fits)
    with pytest.raises(bh.DataError):
        fits["b"]


def test_every_group_may_fail():
    fits = bh.ols_each("y ~ x", panel(5), by="z")
    assert (len(fits), len(fits.failed), len(fits.glance())) == (0, 5, 5)


def test_keys_are_the_columns_own_values():
    days = [datetime.date(2025, 1, 1 + j % 2) for j in range(300)]
    data = pl.DataFrame(panel().to_dict("list")).with_columns(day=pl.Series(days), big=pl.col("x") > 2)
    fits = bh.ols_each("y ~ z", data, by=["day", "big"])
    assert next(iter(fits)) == (days[0], False)
    assert fits.glance().select("day", "big").rows() == list(fits)
    assert fits[pd.Timestamp(days[1]), np.True_].nobs == data.filter(day=days[1], big=True).height
    assert bh.ols_each("y ~ z", data, by="year")[2003.0].nobs == data.filter(year=2003).height
    with pytest.raises(KeyError, match="Did you mean 'Gentoo'"):
        bh.ols_each("body_mass_g ~ year", PENGUINS, by="species")["gentoo"]


def test_rows_without_a_group_are_counted():
    fits = bh.ols_each("body_mass_g ~ year", PENGUINS, by=["species", "sex"])
    assert fits.notes[0] == "11 rows with a gap in species or sex went into no fit."
    assert fits.glance()["nobs"].sum() == 333


def test_a_fit_keeps_its_rows_their_index_and_other_columns():
    data = panel().set_index(np.arange(300)[::-1])
    fit, alone = bh.ols_each("y ~ x", data, by="g")["b"], bh.ols("y ~ x", data[data["g"] == "b"])
    assert fit.residuals.equals(alone.residuals)
    assert fit.with_vcov(bh.Cluster("firm")).se == alone.with_vcov(bh.Cluster("firm")).se


def test_data_changed_afterwards_is_refused():
    data = {name: column.to_numpy().copy() for name, column in panel().items()}
    fits = bh.ols_each("y ~ x", data, by="g")
    data["y"] *= 2
    with pytest.raises(bh.DataError, match="changed"):
        fits["a"]


@pytest.mark.parametrize("vcov", ["classical", "HC3"])
def test_a_pickle_keeps_the_tables_and_not_the_rows(vcov):
    fits = bh.ols_each("y ~ x", panel(20_000), by="g", vcov=vcov)
    stored = pickle.dumps(fits)
    assert len(stored) < 30_000
    assert pickle.loads(stored).tidy().equals(fits.tidy())


def test_an_error_of_the_kernels_path_is_not_swallowed(monkeypatch):
    def broken(*_):
        raise bh.DataError("broken")

    monkeypatch.setattr(Regressions, "by_gram", broken)
    with pytest.raises(bh.DataError, match="broken"):
        bh.ols_each("y ~ x", panel(), by="g")


def test_groups_are_fitted_alone_where_all_rows_make_no_one_model():
    data = panel().assign(k=lambda d: np.where(d.g == "b", 0, d.c))
    fits = bh.ols_each("y ~ C(log(k))", data, by="g")
    assert (list(fits), fitted_alone(fits)) == (["a", "c"], {"a", "b", "c"})
    assert "infinite" in fits.failed["b"]


def test_what_the_source_says_of_each_column_is_noted(tmp_path):
    data = panel(60).astype({"g": object, "x": object})
    data.loc[3, "g"] = data.loc[[7, 8], "h"] = "NA"
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    fits = bh.ols_each("y ~ x + h", path, by="g")
    assert fits.notes[0].startswith("1 row with a gap in g")
    assert [note[:21] for note in fits.notes[1:]] == ["'h' has \"NA\" in 2 row", "'g' has \"NA\" in 1 row"]
    assert fits.notes[1] in fits["a"].notes
    assert pickle.loads(pickle.dumps(fits)).notes == fits.notes
    assert 'has "NA"' in str(fits)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x", {"by": "g"}), ("y ~ g", {"by": "h"}), ("y ~ x | g", {"by": "h"}), ("y + z ~ g", {})],
)
def test_labels_that_differ_only_in_how_they_are_typed_are_noted(formula, options):
    assert bh.ols_each(formula, panel(), **options).notes == []
    data = panel().assign(g=lambda d: d.g.mask((d.g == "b") & (d.index < 150), "B "))
    (note,) = bh.ols_each(formula, data, **options).notes
    assert "'B '" in note
    assert "how they are typed" in note


@pytest.mark.parametrize("call", range(8))
def test_a_source_may_ask_at_any_point_to_be_read_again(call, monkeypatch):
    def results(source):
        fits = bh.ols_each("y ~ x + h", source, by="g")
        rolled = bh.rolling("y ~ x", source, window=20, by="g")
        return fits["a"].with_vcov(bh.Cluster("firm")).se, rolled["coef_x"].sum()

    source = open_source(panel())
    plain, calls = source.batches, iter(range(1000))

    def fickle(*arguments, **options):
        if next(calls) == call:
            raise Reread("x")
        return plain(*arguments, **options)

    monkeypatch.setattr(source, "batches", fickle)
    assert results(source) == results(panel())


def test_a_pickle_holds_no_paths(tmp_path):
    (folder := tmp_path / "private").mkdir()
    data = panel().assign(z=lambda d: d.z.mask(d.g == "b", 0), h=lambda d: d.h.mask(d.index == 5, "NA"))
    data[:100].to_csv(folder / "1.csv", index=False)
    data[100:].to_csv(folder / "2.csv", index=False)
    fits = bh.ols_each("y ~ log(z) + h", folder, by="g", vcov="HC1")
    assert "private" in fits.failed["b"]
    assert b"private" not in pickle.dumps(fits)


def assert_same_fits(ours, theirs):
    for table in (bh.Fits.tidy, bh.Fits.glance):
        a, b = (
            pd.DataFrame(dict(table(fits).to_dict())).drop(columns="digits", errors="ignore")
            for fits in (ours, theirs)
        )
        pd.testing.assert_frame_equal(a, b, rtol=1e-10, atol=1e-12, check_dtype=False)


@pytest.mark.parametrize("vcov", ["HC0", "HC2", "HC3", bh.Cluster("firm"), bh.Cluster("firm", "year")])
@pytest.mark.parametrize("right", ["t + C(g, contrast='sum')", "0 + g + x", "x * g"])
def test_small_uneven_groups_equal_separate_fits(vcov, right):
    """Some lack levels, and some have a row of leverage one, a lone cluster or too few clusters."""
    data = panel(500).assign(t=lambda d: 1.7e9 + 1e4 * d.x)
    data["part"] = np.random.default_rng(1).geometric(0.2, 500).clip(max=12)
    data = data[(data.part % 3 > 0) | (data.g != "a")]
    data.loc[(data.part == 2) & (data.g == "c"), "firm"] = data.firm.iloc[0]
    options = {"vcov": vcov, "weights": "w", "counts": "c"}
    fits = bh.ols_each(f"y ~ {right}", data, by="part", **options)
    for part in fits:
        assert_same_tables(
            fits, f"part == {part}", bh.ols(f"y ~ {right}", data[data.part == part], **options)
        )
    assert len(fitted_alone(fits)) < 12 or len(getattr(vcov, "columns", ())) == 2


def uneven_groups():
    """From 3 to 300 rows, with gaps, levels that some lack, singletons, and one lone treated firm."""
    rng, data = np.random.default_rng(2), panel(1000)
    data["part"] = rng.geometric(0.3, 1000).clip(max=12)
    data = data.assign(
        firm=rng.integers(45, size=1000),
        t=2000 + data.x,
        moment=rng.permutation(1000),
        day=rng.integers(30, size=1000),
        y=data.y.mask(data.index % 37 == 0),
    )
    data = data.assign(division=data.firm % 30, treated=1.0 * (data.firm < np.where(data.part == 2, 1, 20)))
    return data[(data.part % 3 > 0) | (data.g != "a")]


CR2, CR3 = (bh.Cluster("firm", kind=kind) for kind in ("CR2", "CR3"))
BY_ROWS = [CR2, CR3, bh.HAC(), bh.HAC(2, "moment"), bh.HAC(time="day")]
ABSORBING = ["classical", "HC1", bh.Cluster("firm"), bh.Cluster("division"), bh.HAC(time="moment")]


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"counts": "c"}], ids=str)
@pytest.mark.parametrize(
    ("right", "vcov"),
    [
        *((right, vcov) for right in ("t + treated + g", "0 + g + x", "1") for vcov in BY_ROWS),
        *((right, vcov) for right in ("t + x:z | firm", "g + treated | h:year") for vcov in ABSORBING),
    ],
    ids=str,
)
def test_small_groups_share_the_work_of_costly_covariances_and_of_an_effect(right, vcov, options):
    data = uneven_groups()
    options = {} if vcov == bh.HAC() and "counts" in options else options  # such rows have no order
    fits = bh.ols_each(f"y ~ {right}", data, by="part", vcov=vcov, **options)
    for part in sorted(set(data.part)):
        alone = partial(bh.ols, f"y ~ {right}", data[data.part == part], vcov=vcov, **options)
        if part in fits.failed:
            with pytest.raises(bh.BetahatError, match=re.escape(fits.failed[part])):
                alone()
        else:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* is aliased|The fit is exact")
                assert_same_tables(fits, f"part == {part}", alone())
    one_by_one = (vcov == CR2 and "weights" in options) or ("counts" in options and vcov == ABSORBING[-1])
    assert one_by_one or 1 not in fitted_alone(fits)


@pytest.mark.parametrize("spoil", [{"x": np.inf}, {"w": -1.0}, {"c": 0.5}], ids=str)
@pytest.mark.parametrize(("right", "vcov"), [("x | firm", "HC1"), ("x", bh.HAC(time="moment")), ("x", CR3)])
def test_a_bad_value_in_a_small_group_spoils_no_other(spoil, right, vcov):
    data = uneven_groups().dropna().astype({"c": float}).query("part < 4")
    data.loc[data.index[data.part == 2][0], list(spoil)] = list(spoil.values())
    fits = bh.ols_each(f"y ~ {right}", data, by="part", vcov=vcov, weights="w", counts="c")
    assert list(fits.failed) == [2]
    assert fitted_alone(fits) == {2}
    assert_same_tables(fits, "part == 3", fits[3])


@pytest.mark.parametrize("spoil", [-1, 0.5])
def test_a_bad_count_fails_its_own_group(spoil):
    data = panel().astype({"c": float})
    data.loc[data.index[data.g == "b"][3], "c"] = spoil
    assert list(bh.ols_each("y ~ x", data, by="g", counts="c").failed) == ["b"]


@pytest.mark.parametrize("where", [None, "year > 2001"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y + w ~ x + g", {}),
        ("y ~ x * g", {"vcov": "HC3", "counts": "c"}),
        ("y ~ x + g", {"vcov": bh.Cluster("firm")}),
        ("y ~ log(z) + I(x * (h == 'u'))", {}),
        ("y ~ ns(x, df=2)", {}),
        ("y + w ~ x | year", {"vcov": "HC1"}),
        ("y ~ x", {"vcov": bh.HAC(1)}),
        ("y ~ x + g", {"vcov": bh.Cluster("firm", kind="CR2")}),
    ],
)
def test_groups_stream_from_files_and_dask(formula, options, where, tmp_path, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    data = panel(900).assign(part=lambda d: (np.sqrt(d.index) // 8).where(d.index % 50 > 0))
    data = data[(data.index > 300) | (data.g != "a")].reset_index(drop=True)
    data.to_parquet(path := tmp_path / "rows.parquet")
    options = options | {"by": ["part", "h"], "where": where}
    held = bh.ols_each(formula, data, **options)
    monkeypatch.setattr(streamed_groups, "HELD_VALUES", 1500)
    monkeypatch.setattr(model_frame, "BLOCK_ROWS", 128)
    for source in (path, dd.from_pandas(data, npartitions=3)):
        fits = bh.ols_each(formula, source, **options)
        assert isinstance(fits._each.rows, streamed_groups.StreamedGroups)
        assert (fitted_alone(fits), fits.notes) == (fitted_alone(held), held.notes)
        assert_same_fits(fits, held)
        assert fits[(key := list(held)[-1])].se == pytest.approx(held[key].se, nan_ok=True)


@pytest.mark.parametrize(("vcov", "count"), [("classical", 1), ("HC1", 2)])
def test_streamed_groups_share_their_passes(vcov, count, tmp_path, monkeypatch):
    panel(900).to_csv(path := tmp_path / "rows.csv")
    passes, tracked = [], model_frame.tracked
    monkeypatch.setattr(streamed_groups, "HELD_VALUES", 100)
    monkeypatch.setattr(model_frame, "tracked", lambda *given: passes.append(1) or tracked(*given))
    assert len(bh.ols_each("y ~ x", path, by="firm", vcov=vcov).glance()) > 9
    assert len(passes) == count


@pytest.mark.parametrize(("adjust", "method"), [("holm", "holm"), ("bh", "fdr_bh")])
def test_each_term_is_adjusted_across_the_fits(adjust, method):
    from statsmodels.stats.multitest import multipletests

    data = panel(600).assign(x=lambda d: d.x.mask(d.firm == d.firm[0]))
    fits = bh.ols_each("y ~ x + z", data, by="firm")
    table = fits.tidy(adjust=adjust)
    assert table["p_unadjusted"].equals(fits.tidy()["p"])
    for _, own in table.dropna().groupby("term"):
        np.testing.assert_allclose(own["p"], multipletests(own["p_unadjusted"], method=method)[1], rtol=1e-12)
    with pytest.raises(bh.RequestError, match="adjust"):
        fits.tidy(adjust="tukey")


def test_an_average_takes_the_groups_that_have_each_term():
    data = panel(600).query("not (year == 2003 and g == 'c')")
    fits = bh.ols_each("y + w ~ x + g", data, by="year")
    expected = fits.tidy().groupby(["response", "term"], sort=False)["estimate"].agg(["mean", "sem", "count"])
    np.testing.assert_allclose(fits.average()[["estimate", "se", "groups"]], expected, rtol=1e-12)
    with pytest.raises(bh.RequestError, match="periods"):
        bh.ols_each("y ~ x", data, by="g").average(1)
    with pytest.raises(bh.RequestError, match="two or more groups"):
        bh.ols_each("y + w ~ x", data).average()


@pytest.mark.parametrize("vcov", ["classical", "HC1", bh.Cluster("firm")])
@pytest.mark.parametrize("right", ["x + z + g", "0 + x + z"])
def test_groups_with_too_few_rows_say_what_a_single_fit_would(vcov, right):
    data = panel(100).assign(part=np.random.default_rng(0).integers(25, size=100))
    data.loc[data.part == 3, "y"] = 0.1
    fits = bh.ols_each(f"y ~ {right}", data, by="part", vcov=vcov)
    for part, reason in fits.failed.items():
        with pytest.raises(bh.DataError) as error:
            bh.ols(f"y ~ {right}", data[data.part == part], vcov=vcov)
        assert reason == str(error.value)
    for part in fits:
        alone = bh.ols(f"y ~ {right}", data[data.part == part], vcov=vcov)
        assert_same_tables(fits, f"part == {part}", alone)
        assert fits.glance().query(f"part == {part}")["reason"].item() in " ".join(alone.notes)
        assert fits[part].df_resid or part not in fitted_alone(fits)
