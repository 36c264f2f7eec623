"""What each plot draws is what statsmodels or an identity says it should be."""

import io
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.collections import PathCollection, QuadMesh
from scipy import stats
from statsmodels.nonparametric.smoothers_lowess import lowess

import betahat as bh

PENGUINS = pd.read_csv(Path(__file__).parents[2] / "examples/penguins.csv").dropna()
PENGUINS = PENGUINS.rename(columns={"body_mass_g": "y", "flipper_length_mm": "x", "bill_length_mm": "z"})
PENGUINS["w"] = np.random.default_rng(0).integers(1, 4, len(PENGUINS))
FORMULA = "y ~ x + z + sex"
FIT, THEIRS = bh.ols(FORMULA, PENGUINS), smf.ols(FORMULA, PENGUINS).fit()
KINDS = ["diagnostics", "fit", "coefficients", "added_variable", "rss", "projection", "ellipse"]


def lines(axes, gid):
    return [line.get_xydata().T for line in axes.lines if line.get_gid() == gid]


def markers(axes):
    return [np.asarray(part.get_offsets()).T for part in axes.collections if isinstance(part, PathCollection)]


def words(figure):
    """As they are drawn."""
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg")
    found = ElementTree.fromstring(buffer.getvalue()).iter("{http://www.w3.org/2000/svg}text")
    return " ".join("".join(text.itertext()) for text in found).replace("\N{ZERO WIDTH SPACE}", "")


def test_the_diagnostic_panels_hold_the_weighted_residuals_and_leverages():
    root = np.sqrt(PENGUINS.w)
    weighted = smf.wls(FORMULA, PENGUINS, weights=PENGUINS.w).fit()
    scaled = type(THEIRS.model)(weighted.model.wendog, weighted.model.wexog).fit().get_influence()
    standard, n = scaled.resid_studentized_internal, len(root)
    figure = bh.ols(FORMULA, PENGUINS, weights="w").plot()
    expected = [
        (weighted.fittedvalues, weighted.resid * root),
        (stats.norm.ppf((np.arange(n) + 0.5) / n), np.sort(standard)),
        (weighted.fittedvalues, np.abs(standard) ** 0.5),
        (scaled.hat_matrix_diag, standard),
    ]
    for axes, points in zip(figure.axes, expected, strict=True):
        assert markers(axes)[0] == pytest.approx(np.array(points))
    assert f"row {scaled.cooks_distance[0].argmax() + 1} " in words(figure) + " "


def test_the_smooth_curve_is_lowess():
    x = np.linspace(-1, 1, 200)
    at, height = bh.ols("y ~ x", {"x": x, "y": x + x**2}).plot().axes[0].lines[-1].get_xydata().T
    mean = np.mean(x**2)
    assert height == pytest.approx(lowess(x**2 - mean, x + mean, frac=0.6, it=0, xvals=at), abs=1e-4)


@pytest.mark.parametrize("block", [2**18, 50])
def test_the_fit_plot_cuts_a_curved_interacting_surface_where_it_says(block, force_block_rows):
    force_block_rows(block)
    formula = "np.log(y) ~ (x + I(x**2)) * species + np.log(z) * x + sex"
    theirs = smf.ols(formula, PENGUINS.assign(x=PENGUINS.x.astype(float))).fit()
    figure = bh.ols(formula, PENGUINS).plot("fit", "x", level=0.9)
    held, axes = {"z": PENGUINS.z.median(), "sex": PENGUINS.sex.mode()[0]}, figure.axes[0]
    assert f"Held at z = {held['z']} and sex = {held['sex']}." in words(figure)
    bands = [part.get_paths()[0].vertices for part in axes.collections if part.get_gid() == "confidence"]
    for g, (species, rows) in enumerate(PENGUINS.groupby("species")):
        x, y = lines(axes, "fitted")[g]
        found = theirs.get_prediction(pd.DataFrame({"x": x, "species": species, **held})).summary_frame(0.1)
        assert (x[0], x[-1]) == (rows.x.min(), rows.x.max())
        assert y == pytest.approx(found["mean"].to_numpy())
        assert lines(axes, "prediction")[2 * g + 1][1] == pytest.approx(found.obs_ci_upper.to_numpy())
        assert bands[g][1 : len(x) + 1, 1] == pytest.approx(found.mean_ci_lower.to_numpy())
        moved = theirs.predict(rows.assign(**held)) + theirs.resid[rows.index]
        assert markers(axes)[g] == pytest.approx(np.array([rows.x, moved]))


def test_with_one_predictor_the_points_are_the_data():
    axes = bh.ols("y ~ log(x) + offset(2 * x)", PENGUINS).plot("fit").axes[0]
    assert markers(axes)[0] == pytest.approx(PENGUINS[["x", "y"]].to_numpy().T)
    assert axes.get_xscale() == "log"


def test_a_number_that_interacts_gets_a_curve_at_three_of_its_values():
    theirs = smf.ols("y ~ x * z", PENGUINS).fit()
    drawn = lines(bh.ols("y ~ x * z", PENGUINS).plot("fit").axes[0], "fitted")
    for (x, y), z in zip(drawn, np.quantile(PENGUINS.z, [0.1, 0.5, 0.9], method="inverted_cdf"), strict=True):
        assert y == pytest.approx(theirs.predict(pd.DataFrame({"x": x, "z": z})).to_numpy())


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
def test_a_factor_shows_its_cell_means_and_nothing_for_empty_cells():
    drawn = lines(bh.ols("y ~ species * island", PENGUINS).plot("fit").axes[0], "fitted")
    means = PENGUINS.pivot_table("y", "island", "species").to_numpy()
    assert np.array([y for _, y in drawn]) == pytest.approx(means, nan_ok=True)


def test_a_weighted_band_is_for_a_row_of_the_median_weight():
    figure = bh.ols("y ~ x", PENGUINS, weights="w").plot("fit")
    x, low = lines(figure.axes[0], "prediction")[0]
    found = (
        smf.wls("y ~ x", PENGUINS, weights=PENGUINS.w).fit().get_prediction(pd.DataFrame({"x": x}), weights=2)
    )
    assert "weight 2." in words(figure)
    assert low == pytest.approx(found.conf_int(obs=True)[:, 0])


def test_with_absorbed_effects_the_curve_is_the_change_from_the_median():
    theirs = smf.ols("y ~ x + z + species", PENGUINS).fit()
    fit, median = bh.ols("y ~ x + z | species", PENGUINS), PENGUINS.x.median()
    axes = fit.plot("fit").axes[0]
    ((x, y),) = lines(axes, "fitted")
    assert y == pytest.approx(theirs.params.x * (x - median))
    assert markers(axes)[0][1] == pytest.approx(
        (theirs.params.x * (PENGUINS.x - median) + theirs.resid).to_numpy()
    )
    band = next(part for part in axes.collections if part.get_gid() == "confidence").get_paths()[0].vertices
    assert band[:, 1].max() == pytest.approx(theirs.conf_int().loc["x", 1] * (x[-1] - median))
    assert markers(fit.plot().axes[0])[0] == pytest.approx(np.array([theirs.fittedvalues, theirs.resid]))


def test_the_coefficient_plot_holds_the_intervals_of_the_fits_covariance():
    axes = FIT.with_vcov("HC3").plot("coef", level=0.8).axes[0]
    theirs = smf.ols(FORMULA, PENGUINS).fit(cov_type="HC3", use_t=True)
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert names == ["x", "z", "sex[T.male]"]
    assert markers(axes)[0][0] == pytest.approx(theirs.params[names].to_numpy())
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    assert ends == pytest.approx(theirs.conf_int(0.2).loc[names].to_numpy())


def test_the_added_variable_plot_holds_both_residuals_and_the_coefficient():
    axes = FIT.plot("Added-variable plot", "z").axes[0]
    left = [smf.ols(f"{name} ~ x + sex", PENGUINS).fit().resid for name in "zy"]
    assert markers(axes)[0] == pytest.approx(np.array(left))
    ((x, y),) = lines(axes, "fitted")
    assert y == pytest.approx(THEIRS.params.z * x)


def rss_with(**values):
    beta = pd.Series(THEIRS.params.to_dict() | values)
    return ((PENGUINS.y - THEIRS.model.exog @ beta) ** 2).sum()


def test_the_parabola_and_the_contours_are_sums_of_squared_residuals():
    ((slopes, heights),) = lines(FIT.plot("rss").axes[0], "rss")
    assert heights[::20] == pytest.approx([rss_with(x=slope) for slope in slopes[::20]])
    axes = FIT.plot("rss", ("z", "x")).axes[0]
    for edge, times in zip(lines(axes, "rss"), (1.1, 1.5, 2), strict=True):
        assert [rss_with(z=z, x=x) for z, x in edge.T[::90]] == pytest.approx([times * THEIRS.ssr] * 9)
    z, x = lines(axes, "normal")[0][:, 0]
    assert rss_with(z=z + 1, x=x) == pytest.approx(rss_with(z=z - 1, x=x))


def test_the_triangle_is_drawn_to_scale():
    axes = FIT.plot("triangle").axes[0]
    squares = [(np.diff(side) ** 2).sum() for side in lines(axes, "side")]
    assert squares == pytest.approx([1, THEIRS.rsquared, 1 - THEIRS.rsquared])
    assert axes.get_aspect() == 1


def test_the_ellipse_is_where_the_joint_test_has_p_of_five_percent():
    region, box = FIT.plot("ellipse", ["z", "x"]).axes[0].patches
    for z, x in region.get_xy()[::60]:
        assert THEIRS.f_test(f"z = {z:.12f}, x = {x:.12f}").pvalue == pytest.approx(0.05)
    assert pytest.approx(THEIRS.conf_int().loc[["z", "x"]].to_numpy()) == box.get_bbox().get_points().T


def test_many_rows_become_a_density_that_counts_each_and_keeps_an_outlier_in_sight(force_block_rows):
    force_block_rows(4096)
    rng = np.random.default_rng(1)
    x, counts = rng.normal(size=30_000), rng.integers(1, 3, 30_000)
    y = x + rng.normal(size=len(x))
    y[12_344] = 40
    fit = bh.ols("y ~ x", {"x": x, "y": y, "n": counts}, counts="n")
    axes = fit.plot("fit").axes[0]
    (mesh,) = (part for part in axes.collections if isinstance(part, QuadMesh))
    expected = np.histogram2d(x, y, (150, 100), weights=counts)[0]
    assert pytest.approx(expected) == mesh.get_array().filled(0).T
    (lone,) = markers(axes)
    assert lone.shape[1] < 200
    assert lone[:, lone[1].argmax()] == pytest.approx([x[12_344], 40], abs=0.3)
    figure = fit.plot()
    assert "row 12,345" in words(figure)
    assert markers(figure.axes[1])[0][1].max() == pytest.approx(fit.augment()["std_residual"].max())


def test_ticks_tell_apart_values_that_share_their_first_digits():
    figure = bh.ols("y ~ t", PENGUINS.assign(t=1.7e9 + PENGUINS.x)).plot("fit")
    assert "1,700,000," in words(figure)
    for label in figure.axes[0].get_xticklabels():
        assert label.get_text() in ("", f"{label.get_position()[0]:,.0f}")


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text_whatever_the_settings(kind):
    data = PENGUINS.rename(columns={"y": r"$\frac$ y", "x": "_x $1 $2"})
    data["sex"] = data.sex.map({"male": "_m", "female": r"$\nope$"})
    fit = bh.ols(r"`$\frac$ y` ~ `_x $1 $2` + sex", data)
    with mpl.rc_context({"text.usetex": True, "text.parse_math": False}):
        shown = words(fit.plot(kind))
    assert "_x $1 $2" in shown or r"$\frac$ y" in shown
    assert kind != "fit" or r"$\nope$ _m" in shown


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["elipse"], {}, "Did you mean 'ellipse'"),
        (["x"], {}, r"write plot\(\"fit\", 'x'\)"),
        (["fit", "sx"], {}, "Did you mean 'sex'"),
        (["fit", 3], {}, "takes a name"),
        (["diagnostics", "x"], {}, "takes no term"),
        (["rss", ("x", "z", "sex")], {}, "one term or two"),
        (["ellipse", ("x", "x")], {}, "two different"),
        (["rss"], {"level": 0.9}, "takes no level"),
        (["fit"], {"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_requests_are_refused(arguments, options, message):
    with pytest.raises(bh.RequestError, match=message):
        FIT.plot(*arguments, **options)


def test_a_column_that_cannot_move_alone_has_no_fit_plot():
    with pytest.warns(bh.BetahatWarning):
        fit = bh.ols("y ~ x + twice", PENGUINS.assign(twice=2 * PENGUINS.x))
    with pytest.raises(bh.RequestError, match="aliased"):
        fit.plot("fit", "x")


def test_a_figure_displays_without_pyplot_and_a_missing_extra_says_what_to_install():
    code = """
import sys, betahat as bh
fit = bh.ols("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 4]})
sys.modules["matplotlib"] = None
try:
    fit.plot()
except bh.BetahatError as error:
    print(error)
del sys.modules["matplotlib"]
print(fit.plot("fit")._repr_png_()[1:4], "matplotlib.pyplot" in sys.modules)
"""
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert 'pip install ".[plot]"' in out
    assert "b'PNG' False" in out


def test_years_are_ticked_whole_and_without_a_comma():
    figure = bh.ols("y ~ year", PENGUINS).plot("fit")
    assert "2,00" not in words(figure)
    assert {"2007", "2008", "2009"} <= {label.get_text() for label in figure.axes[0].get_xticklabels()}
