"""Printed tables: the Advertising data of An Introduction to Statistical Learning, and Petersen (2009)."""

from decimal import Decimal

import numpy as np
import pytest
from support import reference
from support.compare import assert_close, numbers

import betahat as bh

# The book prints 7.0325 for 7.032594, and 14,580 for 14,583. Only their recomputed values are compared.
MISPRINTS = {"7.0325", "14.580"}
RTOL = 1e-10


def published(book):
    return reference.values("textbook/published.json")[book]


def advertising(formula):
    return bh.ols(formula, reference.path("textbook/advertising.csv"))


def assert_as_printed(actual, figures):
    """Each number rounds to the printed figure, and agrees with R's recomputation of it."""
    assert_close(actual, figures["recomputed"], RTOL)
    for value, printed in zip(numbers(actual).flat, np.ravel(figures["published"]).tolist(), strict=True):
        if printed.startswith("<"):
            assert value < float(printed[1:])
        elif printed not in MISPRINTS:
            assert Decimal(value).quantize(Decimal(printed)) == Decimal(printed)


@pytest.mark.parametrize("name", ["table_3_1", "table_3_4", "table_3_9"])
def test_isl_coefficient_tables(name):
    table = published("advertising")[name]
    fit = advertising(table["formula"])
    assert list(fit.coef) == table["terms"]
    for column in ("coef", "se", "t", "p"):
        assert_as_printed(getattr(fit, column), table[column])


@pytest.mark.parametrize("name", ["table_3_2", "table_3_6"])
def test_isl_model_tables(name):
    table = published("advertising")[name]
    fit = advertising(table["formula"])
    assert_as_printed(fit.sigma, table["residual_sd"])
    assert_as_printed(fit.r2, table["r2"])
    assert_as_printed(fit.f.statistic, table["f"])


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_isl_intervals(interval):
    figures = published("advertising")["intervals"]
    new = {name: [value] for name, value in figures["at"].items()}
    table = advertising(figures["formula"]).predict(new, interval=interval, level=figures["level"])
    assert_as_printed(table["fitted"][0], figures["fit"])
    assert_as_printed([table["low"][0], table["high"][0]], figures[interval])


@pytest.mark.parametrize("name", ["ols", "white", "firm", "year", "two_way"])
def test_petersen_standard_errors(name):
    figures = published("petersen")
    clusters = ["firm", "year"] if name == "two_way" else [name]
    vcov = {"ols": "classical", "white": "HC1"}.get(name) or bh.Cluster(*clusters)
    fit = bh.ols(figures["formula"], reference.path("textbook/petersen.csv"), vcov=vcov)
    assert_as_printed(fit.coef, figures["coef"])
    assert_as_printed(fit.r2, figures["r2"])
    assert_as_printed(fit.se, figures[name]["se"])
    assert_as_printed(fit.t, figures[name]["t"])
