"""`betahat predict`."""

import math
import sys
import tempfile
from itertools import product
from typing import Any, BinaryIO

import click

import betahat as bh
from betahat.api.exporting import columns_of
from betahat.api.fit import parts_of
from betahat.api.new_rows import new_rows
from betahat.api.predicting import predictor_of, write_predictions
from betahat.cli.options import FILES, Reading, Showing, level_option, options_of, scale_option
from betahat.cli.output import print_file, print_json
from betahat.cli.settings import settings
from betahat.errors import LimitError, RequestError, listing
from betahat.model.model import Model
from betahat.naming import unused_name
from betahat.present.export.plain import write_csv
from betahat.present.export.sheet import Sheet
from betahat.sources import spell
from betahat.storage.output_files import PREDICTIONS, replacing

_MOST_CASES = 100_000


@click.command(epilog=FILES)
@click.argument("model")
@click.argument("file", required=False)
@click.option(
    "--set",
    "values",
    metavar="COLUMN=A,B",
    multiple=True,
    help="In place of FILE: a column's values. Repeat for each column; all combinations are predicted.",
)
@click.option(
    "--interval",
    type=click.Choice(["confidence", "prediction"]),
    help="For the mean, or for one new response.",
)
@level_option
@scale_option
@click.option(
    "--id", "ids", metavar="COLUMN", multiple=True, help="Copy this column to the output. Repeat for several."
)
@click.option("--json", is_flag=True, help="Print strict JSON, and not CSV.")
@click.option(
    "--output", metavar="FILE", help="Write here: CSV, or with --set also .xlsx, .docx, .tex or .md."
)
@options_of(Reading)
def predict(
    model: str,
    file: str | None,
    values: tuple[str, ...],
    reading: Reading,
    ids: tuple[str, ...],
    json: bool,
    output: str | None,
    **options: Any,
) -> None:
    """Predict a file's rows, or what-ifs, from a saved model.

    MODEL is a file that `betahat fit --save` wrote. The result is CSV; on a terminal, --set gives a table.

    \b
    Examples:
      betahat predict model.json new.csv --interval prediction --id name --output predictions.csv
      betahat predict model.json --set price=100,110 --set region=west --interval confidence
    """
    output = None if output == "-" else output
    if file is None:
        given = ["id"] if ids else bh.File("-", **reading.settings()).given()
        if given:
            raise RequestError(f"--{given[0]} is for the rows of a file. Name one, or leave it out.")
        _what_if(model, values, Showing(json, output, None), options)
        return
    if values:
        raise RequestError("FILE and --set both say what to predict. Leave one of them out.")
    if json and output is not None:
        raise RequestError(
            "--json prints the rows of a file, and --output writes them. Leave one of them out."
        )
    PREDICTIONS.check_suffix(output or "")
    fit = parts_of(bh.load(model))
    predictor = predictor_of(fit.model, fit.covariance, **options)
    source = new_rows(reading.data(file), fit.model.design.bound)
    if output is not None:
        with replacing(output, (model, *source.files), PREDICTIONS) as target:
            write_predictions(predictor, target, source, ids)
        return
    with tempfile.TemporaryFile() as spool:  # an error late in the file must not leave half a table printed
        write_predictions(predictor, spool, source, ids)
        spool.seek(0)
        if json:
            print_json({"predictions": _rows(spool, len(set(ids)))})
        else:
            print_file(spool)


def _rows(spool: BinaryIO, ids: int) -> list[dict[str, Any]]:
    import polars as pl

    table = pl.read_csv(spool.read(), infer_schema=False)
    numbers = (
        table[name].cast(pl.Float64)
        for name in ("fitted", "se", "low", "high")
        if name in table.columns[ids:]
    )
    return table.with_columns(*numbers, table["extrapolated"] == "true").to_dicts()


def _what_if(path: str, values: tuple[str, ...], showing: Showing, options: dict[str, Any]) -> None:
    showing.check(path)
    model = parts_of(fit := bh.load(path)).model
    chosen = settings("--set", values, model)
    if lacking := [name for name in model.design.bound.predictors.fields if name not in chosen]:
        examples = listing((f"--set {_example(model, name)}" for name in lacking), 12)
        raise RequestError(f"Give a FILE of rows, or a value for each column of the model. Add {examples}.")
    if not chosen:
        raise RequestError("The model reads no column, so there is nothing to set. Give a FILE of rows.")
    if (count := math.prod(map(len, chosen.values()))) > _MOST_CASES:
        raise LimitError(
            f"--set makes {count:,} cases, and the limit is {_MOST_CASES:,}. Put them in a file."
        )
    cases = dict(zip(chosen, map(list, zip(*product(*chosen.values()), strict=True)), strict=True))
    found = columns_of(fit.predict(cases, **options))
    given: dict[str, list[Any]] = {}
    for name, own in cases.items():
        given[unused_name(name, [*found, *given])] = own
    sheet = Sheet("Predictions", given | found)
    if showing.json or showing.output or sys.stdout.isatty():
        showing.show(sheet.grid().text(), {"predictions": sheet.rows}, lambda: [sheet], [path])
    else:
        write_csv(sys.stdout.buffer, [sheet], None)


def _example(model: Model, name: str) -> str:
    if levels := model.column_levels.get(name):
        return f"{name}=... (one of {', '.join(sorted(levels)[:5])}{', ...' if len(levels) > 5 else ''})"
    numbers = model.design.bound.numbers
    if name not in numbers or not numbers[name].is_plain_number:
        return f"{name}=..."
    low, high = model.row_counts.ranges[list(numbers).index(name)].tolist()
    return f"{name}=... ({spell(low)} to {spell(high)} in the fit)"
