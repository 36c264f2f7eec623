"""Fits on a real cluster of worker processes equal the local ones."""

import json
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from support.compare import assert_close, assert_same_cov
from support.samples import panel

import betahat as bh
from betahat.core import threads

DATA = panel(900).assign(x=lambda d: d["x"].mask(d.index % 41 == 0), t=lambda d: 1.7e9 + d["z"])
DATA.loc[700:705, "g"] = "A"  # the reference level, which one partition alone has
CUTS = [0, 0, 3, 400, 400, 401, 430, 480, 560, 690, 720, 900, 900]
PARTS = [DATA.iloc[start:stop] for start, stop in pairwise(CUTS)]


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**settings, silence_logs=50) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def frame(parts=PARTS):
    return dd.from_delayed([dask.delayed(part, traverse=False) for part in parts], meta=DATA.head(0))


def assert_same(fit, local):
    assert list(fit.coef) == list(local.coef)
    assert_close(fit.coef, local.coef, 1e-12)
    assert_same_cov(fit.cov, local.cov, 1e-12)
    assert (fit.nobs, fit.dropped) == (local.nobs, local.dropped)


@pytest.mark.parametrize(
    "vcov",
    [
        "classical",
        "HC1",
        "HC3",
        bh.Cluster("firm", "year"),
        bh.Cluster("firm", kind="CR2"),
        bh.HAC(5),
        bh.HAC(2, "year"),
    ],
    ids=str,
)
def test_uneven_and_empty_partitions(client, vcov):
    options = {"weights": "w", "vcov": vcov}
    assert_same(
        bh.ols("y ~ x * g + t", frame(), client=client, **options), bh.ols("y ~ x * g + t", DATA, **options)
    )


@pytest.mark.parametrize(
    "formula", ["y ~ ns(x, df=4) + poly(z, 2) + scale(w)", "y ~ poly(year, 4, raw=True)"]
)
def test_knots_and_the_second_pass_see_all_partitions(client, formula):
    assert_same(bh.ols(formula, frame(), client=client), bh.ols(formula, DATA))


def test_a_dask_frame_without_a_client_and_a_client_without_a_dask_frame(client):
    local = bh.ols("y ~ x + g", DATA, vcov="HC2")
    assert_same(bh.ols("y ~ x + g", frame()).with_vcov("HC2"), local)
    for data in (DATA, pl.from_pandas(DATA).lazy()):
        assert_same(bh.ols("y ~ x + g", data, client=client, vcov="HC2"), local)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_workers_read_files(client, tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("betahat.sources.files.typed_source._PART_ROWS", 150)
    for number, part in enumerate(PARTS[1:]):
        getattr(part, f"to_{suffix}")(tmp_path / f"part-{number}.{suffix}", index=False)
    options = {"vcov": bh.Cluster("firm")}
    assert_same(
        bh.ols("y ~ x + g", bh.File(tmp_path, case="keep"), client=client, **options),
        bh.ols("y ~ x + g", DATA, **options),
    )


def test_a_later_file_may_change_how_a_column_is_read(client, tmp_path):
    (tmp_path / "1.csv").write_text("x,y\n1,2\n2,3\n3,7\n")
    (tmp_path / "2.csv").write_text('x,y\n"$1,200.50",5\n$4,9\n')
    assert_same(
        bh.ols("y ~ x", tmp_path, client=client),
        bh.ols("y ~ x", {"x": [1, 2, 3, 1200.5, 4], "y": [2, 3, 7, 5, 9]}),
    )


def test_a_changed_file_is_read_afresh_and_refused_by_the_old_fit(client, tmp_path):
    DATA.to_parquet(path := tmp_path / "rows.parquet")
    old = bh.ols("y ~ x", path, client=client)
    DATA.assign(y=2 * DATA["y"]).to_parquet(path)
    assert bh.ols("y ~ x", path, client=client).coef["x"] == 2 * old.coef["x"]
    with pytest.raises(bh.DataError, match="changed"):
        old.with_vcov("HC1")


def test_an_error_names_its_partition_and_row(client):
    parts = [PARTS[2], PARTS[6].assign(z=0.0)]
    with pytest.raises(bh.DataError, match=r"log\(z\) is infinite in row 1 of partition 1"):
        bh.ols("y ~ log(z)", frame(parts), client=client)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: fit.residuals, "residuals cannot be distributed"),
        (lambda fit: fit.check(), "Checking the assumptions cannot be distributed"),
        (lambda fit: fit.predict(frame()), "map_partitions"),
        (
            lambda fit: bh.ols("y ~ x | firm", frame(), vcov=bh.Cluster("year", kind="CR3")),
            "span the clusters of year cannot be",
        ),
        (
            lambda fit: bh.ols("y ~ x | firm", frame(), vcov="HC1").predict(DATA, interval="confidence"),
            "HC1 errors cannot be",
        ),
        (lambda fit: bh.rolling("y ~ x", frame()), "rolling cannot be distributed"),
    ],
)
def test_what_cannot_be_distributed_is_refused_by_name(client, ask, words):
    with pytest.raises(bh.RequestError, match=words):
        ask(bh.ols("y ~ x", frame(), client=client))


def test_predicting_and_updating_by_partition(client):
    fit = bh.ols("y ~ x + z", DATA)
    assert_close(frame().map_partitions(fit.predict).compute(scheduler=client)["fitted"], fit.fitted, 1e-15)
    assert_same(bh.ols("y ~ x + z", PARTS[2]).update(frame([*PARTS[:2], *PARTS[3:]]), client=client), fit)


def test_the_command_takes_a_schedulers_address(client, tmp_path):
    DATA.to_parquet(path := tmp_path / "rows.parquet")
    command = [
        sys.executable,
        "-m",
        "betahat",
        "fit",
        path,
        "y ~ x",
        "--json",
        "--scheduler",
        client.scheduler.address,
    ]
    record = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert_close([row["se"] for row in record["coefficients"]], bh.ols("y ~ x", DATA).se, 1e-12)
    command += ["--by", "g", "--case", "keep"]
    record = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    for level, rows in DATA.groupby("g"):
        found = [row["se"] for row in record["coefficients"] if row["g"] == level]
        assert_close(found, bh.ols("y ~ x", rows).se, 1e-12)


@pytest.mark.parametrize(
    ("effects", "options"),
    [
        ("firm", {"vcov": "HC1", "counts": "c"}),
        ("firm + year", {"vcov": bh.Cluster("firm"), "weights": "w"}),
        ("firm + year + g:h", {"vcov": bh.Cluster("state")}),
        ("name + I(year > 2003)", {"vcov": bh.HAC(1, "year")}),
        ("firm", {"vcov": bh.Cluster("state", kind="CR2")}),
        ("name", {"vcov": "HC2", "weights": "w"}),
        ("firm + year + g:h", {"vcov": "HC3", "counts": "c", "weights": "w"}),
        ("name[year] + year", {"vcov": bh.Cluster("firm"), "weights": "w"}),
        ("firm + h[w, log(w)] + g[w]", {"vcov": "HC3"}),
    ],
)
def test_fixed_effects_with_levels_spread_over_the_partitions(client, effects, options):
    data = DATA.assign(firm=lambda d: d["firm"].mask(d.index % 97 == 1, 1000 + d.index))  # singletons
    data = data.assign(state=data["firm"] // 5, name=data["firm"].map("firm {}".format))
    parts = [data.iloc[start:stop] for start, stop in pairwise(CUTS)]
    spread = dd.from_delayed([dask.delayed(part, traverse=False) for part in parts], meta=data.head(0))
    formula = f"y ~ x + scale(z) + C(c) | {effects}"
    fit, local = bh.ols(formula, spread, client=client, **options), bh.ols(formula, data, **options)
    assert_close([*fit.coef.values(), *fit.se.values()], [*local.coef.values(), *local.se.values()], 1e-10)
    assert (fit.nobs, fit.df_resid, fit.dropped) == (local.nobs, local.df_resid, local.dropped)
    assert fit.dropped["singleton"]
    assert_close(fit.predict(data)["fitted"].dropna(), local.predict(data)["fitted"].dropna(), 1e-9, floor=1)


@pytest.mark.parametrize(
    ("formula", "vcov"),
    [
        ("y ~ x + C(year)", "HC3"),
        ("y ~ x | firm + year", bh.Cluster("firm")),
        ("y ~ x | firm[year] + year", "HC2"),
    ],
)
def test_a_worker_killed_in_the_middle_of_the_fit(client, tmp_path, formula, vcov):
    marker = tmp_path / "killed"

    def load(number):
        if number == 9 and not marker.exists():
            marker.touch()
            os._exit(1)
        return parts[number]

    parts = [part[["y", "x", "firm", "year"]] for part in PARTS]
    fragile = dd.from_delayed([dask.delayed(load)(number) for number in range(len(parts))], meta=parts[0])
    fit = bh.ols(formula, fragile, client=client, vcov=vcov)
    assert marker.exists()
    assert_same(fit, bh.ols(formula, DATA, vcov=vcov))
    assert np.isfinite(fit.f.p)


def test_a_report_leaves_out_what_needs_the_rows(client, tmp_path):
    bh.ols("y ~ x + g", frame(), client=client).report(tmp_path / "report.html")
    assert f"{DATA['x'].count():,} rows" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_local_schedulers_leave_the_thread_count_alone(monkeypatch):
    monkeypatch.setenv("BETAHAT_THREADS", "3")
    with dask.config.set(scheduler="synchronous"):
        bh.ols("y ~ x", frame())
    assert threads._usable_threads() == 3
    with ThreadPoolExecutor(1) as pool, dask.config.set(scheduler="threads", pool=pool):
        bh.ols("y ~ x", frame())
        assert pool.submit(threads._usable_threads).result() == 3


@pytest.fixture
def idle():
    settings = {"n_workers": 0, "processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    with LocalCluster(**settings, dashboard_address="127.0.0.1:0", silence_logs=50) as cluster:
        yield cluster


@pytest.mark.parametrize("default", [True, False])
def test_a_client_without_workers_says_so_and_goes_on_when_one_joins(idle, default):
    said = []

    def start_a_worker(message, category, *_):
        if category is bh.BetahatWarning:
            said.append(str(message))
            idle.scale(1)

    with Client(idle, set_as_default=default) as own, warnings.catch_warnings(action="always"):
        warnings.showwarning = start_a_worker
        fit = bh.ols("y ~ x + g", frame(), client=None if default else own)
    assert f"dask worker {idle.scheduler_address}" in said[0]
    assert_same(fit, bh.ols("y ~ x + g", DATA))


def test_the_command_says_that_it_waits_for_a_worker(idle, tmp_path):
    DATA.to_parquet(path := tmp_path / "rows.parquet")
    command = [sys.executable, "-m", "betahat", "fit", path, "y ~ x", "--scheduler", idle.scheduler_address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        first = process.stderr.readline()
        idle.scale(1)
        assert "least squares" in process.stdout.read()
    assert first.startswith("Note: Waiting for a worker")


def test_where_and_crossed_clusters_run_on_the_workers(client, tmp_path):
    options = {"where": "x > -1 & g != 'A'", "vcov": bh.Cluster("g:firm")}
    local = bh.ols("y ~ x + z", DATA, **options)
    DATA.to_parquet(file := tmp_path / "data.parquet")
    for data in (frame(), bh.File(file, case="keep")):
        assert_same(bh.ols("y ~ x + z", data, client=client, **options), local)
    with pytest.raises(bh.RequestError, match="panel= cannot be distributed"):
        bh.ols("y ~ lag(x)", file, panel="t", client=client)


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("vcov", [bh.Cluster("state"), bh.HAC(1, "year")])
@pytest.mark.parametrize(
    "treated", ["(state < 2) & (year > 4)", "(state > 0) & (year > 4)", "(state < 9) & (year > 0)"]
)
def test_a_coefficient_that_leans_on_few_groups_beside_fixed_effects(client, treated, vcov):
    rows = DATA.head(400).assign(state=np.arange(400) // 20, year=np.arange(400) % 10)
    formula, options = f"y ~ I({treated}) + h | state + year", {"vcov": vcov, "weights": "w"}
    fit, local = (
        bh.ols(formula, dd.from_pandas(rows, npartitions=3), client=client, **options),
        bh.ols(formula, rows, **options),
    )
    np.testing.assert_allclose(list(fit.se.values()), list(local.se.values()), 1e-9)
    np.testing.assert_allclose(*(own.means("h").tidy()["se"] for own in (fit, local)), 1e-9)
    if vcov == bh.Cluster("state"):  # with one untreated state, nothing is left without it
        assert np.isnan(next(iter(fit.se.values()))) == treated.startswith("(state > 0)")


@pytest.mark.parametrize("vcov", ["classical", "HC3"])
def test_slopes_on_a_variable_with_a_far_origin(client, vcov):
    formula, options = "y ~ x + g | h[t] + I(year > 2003)[t]", {"weights": "w", "vcov": vcov}
    fit, local = bh.ols(formula, frame(), client=client, **options), bh.ols(formula, DATA, **options)
    assert fit.df_resid == local.df_resid
    assert_close([*fit.coef.values(), *fit.se.values()], [*local.coef.values(), *local.se.values()], 1e-10)
    assert_close(*(own.means("g").tidy()["se"] for own in (fit, local)), 1e-9)
    assert_close(
        *(own.with_vcov("classical").predict(DATA, interval="confidence")["se"] for own in (fit, local)), 1e-9
    )
    # Two rows stand in for each combination of levels.
    assert len(fit._model.effects.graph.codes[0]) == 2 * len(DATA.groupby(["h", DATA["year"] > 2003]))


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("treated", ["(state < 2) & (year > 4)", "(state > 0) & (year > 4)"])
def test_a_coefficient_that_leans_on_few_groups_beside_slopes(client, treated):
    rows = DATA.assign(state=np.arange(900) // 45, year=np.arange(900) % 10)
    formula, vcov = f"y ~ I({treated}) + x | state[z] + year", bh.Cluster("state")
    fit = bh.ols(formula, dd.from_pandas(rows, npartitions=3), client=client, vcov=vcov)
    assert_close(fit.se, bh.ols(formula, rows, vcov=vcov).se, 1e-9)
    assert np.isnan([*fit.se.values()]).tolist() == [treated.startswith("(state > 0)"), False]
