import gzip

import numpy as np
import pandas as pd
import pytest
from sources.reading import numbers
from sources.shops import SHOPS, advised, refusal, same, shops

import betahat as bh
from betahat.sources import open_source


def total(rows, label=None, **others):
    return pd.DataFrame({"shop": [label], **{name: [rows[name].sum()] for name in "xy"}, **others})


def subtotalled(data, size, *, above=False):
    groups = [data[start : start + size] for start in range(0, len(data), size)]
    return [
        part for group in groups for part in (group, total(group, "Zwischensumme"))[:: -1 if above else 1]
    ]


TABLES = {
    "unlabelled": [SHOPS, total(SHOPS)],
    "in another language": [SHOPS, total(SHOPS, "合計")],
    "first": [total(SHOPS, "Total"), SHOPS],
    "first and last": [total(SHOPS), SHOPS, total(SHOPS)],
    "of some rows": [SHOPS[:15], total(SHOPS[4:15], "s99"), SHOPS[15:]],
    "subtotals": [*subtotalled(SHOPS, 9), total(SHOPS, "Grand Total")],
    "subtotals of pairs": subtotalled(SHOPS, 2),
    "subtotals above": [total(SHOPS), *subtotalled(SHOPS, 6, above=True)],
    "a group of one": [*subtotalled(SHOPS[:11], 10), *subtotalled(SHOPS[11:], 13), total(SHOPS)],
    "three tiers": [
        *subtotalled(SHOPS[:12], 4),
        total(SHOPS[:12]),
        *subtotalled(SHOPS[12:], 4),
        total(SHOPS[12:]),
    ],
    "with its mean": [SHOPS, total(SHOPS), pd.DataFrame([{"shop": "Mittel", **SHOPS[["x", "y"]].mean()}])],
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("form", TABLES)
def test_a_row_that_sums_others_is_left_out_counted_and_named(tmp_path, form, suffix):
    table, path = pd.concat(TABLES[form], ignore_index=True), tmp_path / f"a.{suffix}"
    (table.to_csv if suffix == "csv" else table.to_excel)(path, index=False)
    fit, extra = same("y ~ x", path), np.flatnonzero(~table.shop.isin(SHOPS.shop))
    assert fit.dropped == {"total": len(extra)}
    assert f"row {extra[0] + 2}" in fit.notes[0]
    assert np.flatnonzero(np.isnan(fit.residuals)).tolist() == extra.tolist()
    assert bh.ols("y ~ x", bh.File(path, **advised(fit.notes[0], "totals"))).nobs == len(table)


def test_a_total_is_known_by_columns_that_the_model_does_not_use(tmp_path):
    data = SHOPS.assign(
        price=SHOPS.y / SHOPS.x, year=np.arange(2000, 2024), rate=np.linspace(0.1, 0.7, 24) ** 2
    )
    pd.concat([data, total(data, price=9.5, year="All", rate=0.2)]).to_csv(tmp_path / "a.csv")
    same("price ~ rate + year", tmp_path / "a.csv", data)


@pytest.mark.parametrize(("pattern", "separator"), [("${:,.2f}", ","), ("{:_.2f} €", ";"), ("{:.1f}", "\t")])
def test_a_total_of_rounded_amounts_as_people_write_them(write, pattern, separator):
    amounts = np.random.default_rng(1).lognormal(7, 1, (15, 2))
    cells = [[pattern.format(value) for value in row] for row in [*amounts, amounts.sum(axis=0)]]
    text = "".join(f'"{x}"{separator}"{y}"\n' for x, y in [("x", "y"), *cells])
    text = text.replace(".", ",").replace("_", ".") if separator == ";" else text
    assert numbers(write(text)) == pytest.approx([*amounts[:, 0], None], abs=0.051)


@pytest.mark.parametrize("signs", ["positive", "mixed"])
@pytest.mark.parametrize("place", ["first", "last", "last, above a note", "subtotals"])
def test_totals_in_a_long_streamed_file(write, monkeypatch, place, signs):
    monkeypatch.setattr("betahat.sources.files.text.CHUNK_BYTES", 4096)
    monkeypatch.setattr("betahat.sources.files.totals.table_numbers._HELD_CELLS", 4000)
    data = shops(8000)
    data = data.assign(x=data.x - 99, y=data.y - 999) if signs == "mixed" else data
    parts = {"first": [total(data), data], "subtotals": [*subtotalled(data, 4000), total(data)]}
    text = pd.concat(parts.get(place, [data, total(data)])).to_csv(index=False) + "\nProvisional\n" * (
        "note" in place
    )
    fit = same("y ~ x", write(gzip.compress(text.encode())), data, vcov="HC1")
    assert fit.dropped == {"total": 3 if place == "subtotals" else 1}


def test_more_subtotals_than_can_be_found_are_refused(write, monkeypatch):
    monkeypatch.setattr("betahat.sources.files.text.CHUNK_BYTES", 1024)
    path = write(pd.concat(subtotalled(shops(2000), 50)).to_csv(index=False))
    same("y ~ x", path, shops(2000))
    monkeypatch.setattr("betahat.sources.files.totals.table_numbers._HELD_CELLS", 500)
    assert "too many rows to find them all" in refusal("y ~ x", path)


def test_every_file_and_kind_of_fit_counts_its_totals(write):
    data = SHOPS.assign(area=list("abc") * 8)
    paths = [
        write(pd.concat([part, total(part)]).to_csv(index=False), f"{name}.csv")
        for name, part in (("east", data[:12]), ("west", data[12:]))
    ]
    assert "row 14 of east.csv and row 14 of west.csv" in same("y ~ x", paths, data).notes[0]
    assert same("y ~ x | area", paths, data).dropped == {"total": 2}
    assert bh.ols("y ~ x", paths[0]).update(paths[1]).dropped == {"total": 2}
    assert bh.ols_each("y ~ x", paths, by="area").glance()["nobs"].to_list() == [8, 8, 8]


ORDINARY = {
    "ratings": lambda rng: rng.integers(1, 6, (rng.integers(4, 60), 2)),
    "counts": lambda rng: rng.poisson(rng.uniform(0.5, 20), (rng.integers(4, 300), 3)),
    "signed": lambda rng: rng.integers(-3, 4, (rng.integers(4, 100), 2)),
    "sizes": lambda rng: rng.lognormal(3, 2, (200, 1)).round() * [1, 2],
    "noise": lambda rng: rng.normal(size=(300, 4)).round(2),
    "a design": lambda rng: np.column_stack(
        [np.tile([[1, 10], [2, 35], [3, 45], [6, 90]], (9, 1)), rng.random(36)]
    ),
    "doubling": lambda rng: np.column_stack([2 ** np.arange(30), rng.integers(100, size=30)]),
    "rows twice": lambda rng: rng.normal(size=(20, 2)).repeat(2, axis=0),
    "with a zero": lambda rng: np.array([[1, 2], [2, 3], [3, 5], [0, 0], [6, 10]]),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_rows_that_add_up_by_chance_stay_data(write, kind):
    for seed in range(12):
        table = pd.DataFrame(ORDINARY[kind](np.random.default_rng(seed))).add_prefix("c")
        assert numbers(write(table.to_csv(index=False)), "c0", rows=500) == table.c0.tolist()


def test_a_word_backs_up_a_small_total_and_footer_keeps_it(write):
    body = "g,x\na,1\nb,2\nc,3\nd,4\ne,5\n"
    assert numbers(write(body + "f,15\n"))[-1] == 15
    assert numbers(write(body + "Total sales,15\nAverage sales,3\n"))[5:] == [None, None]
    assert numbers(bh.File(write(body + "Total,15\n"), footer=0))[-1] == 15


@pytest.mark.parametrize(
    "end",
    [
        "Total,4\nAverage,1.7\n",
        "Mean,1.7\nSD,0.7\n",
        "Min,1\nMean,1.7\nStd. dev.,0.7\n",
        "Total,4\nSource: a survey,\n",
        "Total,4\n\nSource: a survey\nRounded.\n",
    ],
)
def test_statistics_that_arithmetic_does_not_explain_are_refused_with_their_footer(write, end):
    path = write("g,x\na,1\nb,2\n" + end)
    message = refusal("x ~ 1", path)
    assert "in row 4" in message
    assert numbers(bh.File(path, **advised(message, "footer"))) == [1, 2]


def test_a_statistic_below_a_total_is_refused(write):
    path = write(pd.concat([SHOPS, total(SHOPS)]).to_csv(index=False) + "SD,30,60\n")
    same("y ~ x", bh.File(path, **advised(refusal("y ~ x", path), "footer")))


def test_names_that_only_sound_like_statistics_are_data(write):
    assert numbers(write("g,x\nTotal,1\na,1\nTotal,2\n")) == [1, 1, 2]
    assert numbers(write("x,rating\n1,Good\n2,Poor\n3,Average\n")) == [1, 2, 3]
    assert numbers(write("name,x\nAnn,1\nMin,2\nMax,3\n")) == [1, 2, 3]
    assert numbers(write("firm,x,french\nBP,2,0\nEngie,9,1\nEni,3,0\nTotal SA,6,1\n")) == [2, 9, 3, 6]
    assert numbers(write("firm,x\nBP,1\nBP,2\nBP,3\nTotal SA,6\nTotal SA,7\n")) == [1, 2, 3, 6, 7]
    assert open_source(write("firm,x\nBP,2\nEni,3\nTotal SA,6\n")).notes("x") == []


@pytest.mark.parametrize("summed", ["with the code", "without it"])
def test_a_total_beside_a_missing_code(write, summed):
    coded, clean = SHOPS.copy(), SHOPS.drop(3)
    coded.loc[3, ["x", "y"]] = -999
    table = pd.concat([coded, total(coded if summed == "with the code" else clean, "Summe")])
    same("y ~ x", bh.File(write(table.to_csv(index=False)), missing=-999), clean)


@pytest.mark.parametrize("summed", [SHOPS, SHOPS.drop(3)], ids=["with the row", "without it"])
def test_a_total_beside_a_skipped_row(write, summed):
    path = write(pd.concat([SHOPS, total(summed, "Summe")]).to_csv(index=False))
    assert same("y ~ x", bh.File(path, skip=[5]), SHOPS.drop(3)).dropped == {"total": 1}
    assert not same("y ~ x", bh.File(path, skip=[26])).dropped


def test_a_total_in_dollars_between_semicolons(write):
    rows = pd.concat([SHOPS, total(SHOPS, "Summe")]).to_numpy()
    same("y ~ x", write("shop;x;y\n" + "".join(f"{shop};${x:,};${y:,}\n" for shop, x, y in rows)))


@pytest.mark.parametrize(("label", "order"), [("Total", -1), ("Total UK", 1)])
def test_a_named_total_that_does_not_add_up_is_refused(write, label, order):
    wrong = pd.DataFrame({"shop": [label], "x": SHOPS.x.sum() + 40, "y": SHOPS.y.sum() + 500})
    path = write(pd.concat([SHOPS, wrong][::order]).to_csv(index=False))
    message = refusal("y ~ x", path)
    same("y ~ x", bh.File(path, **advised(message, "skip")))
    assert bh.ols("y ~ x", bh.File(path, **advised(message, "totals"))).nobs == 25


PRICES = SHOPS.assign(x=(SHOPS.x / 17).round(2))


def with_average_prices(sizes, label):
    def summary(rows):
        return total(rows, label and label.format(rows.shop.iloc[0]), x=round(rows.x.mean(), 2))

    groups = [PRICES[stop - size : stop] for size, stop in zip(sizes, np.cumsum(sizes), strict=True)]
    return [*(part for rows in groups for part in (rows, summary(rows))), summary(PRICES)]


@pytest.mark.parametrize("order", [1, -1], ids=["below", "above"])
@pytest.mark.parametrize("label", ["Summe", "{} gesamt", "Summe {}", None])
@pytest.mark.parametrize("sizes", [(2,) * 12, (4, 2, 5, 1, 6, 3, 1, 2), (1, 1, 2, 20)])
def test_subtotals_of_one_column_are_known_by_their_label(write, sizes, label, order):
    path = write(pd.concat(with_average_prices(sizes, label)[::order]).to_csv(index=False))
    assert same("y ~ x", path, PRICES).dropped == {"total": len(sizes) + 1}


def test_a_wrong_subtotal_among_right_ones_is_refused(write):
    parts = with_average_prices((2,) * 12, "Summe")[:-1]
    parts[9] = parts[9].assign(y=1500)
    path = write(pd.concat(parts).to_csv(index=False))
    same("y ~ x", bh.File(path, **advised(refusal("y ~ x", path), "skip")), PRICES)


@pytest.mark.parametrize("decimals", [2, 15])
def test_a_last_row_of_means_over_gaps_and_zeros(write, decimals):
    data = SHOPS.assign(x=(SHOPS.x // 10).mask(SHOPS.index == 4), y=SHOPS.y % 37)
    data.loc[7, ["x", "y"]] = 0
    means = pd.DataFrame([{"shop": "Mittelwert", **data[["x", "y"]].mean().round(decimals)}])
    same("y ~ x", write(pd.concat([data, means]).to_csv(index=False)), data)
