"""`betahat predict`."""

import shutil
import sys
import tempfile
from typing import Annotated, Any

from typer import Argument, Option

import betahat as bh
from betahat.api.predicting import write_predictions
from betahat.cli.options import FileArgument, Reading, grouped
from betahat.sources import open_source
from betahat.sources.writing import replacing


@grouped
def predict(
    model: Annotated[str, Argument(metavar="MODEL", help="A model saved by `betahat fit --save`.")],
    file: FileArgument,
    reading: Reading,
    interval: Annotated[
        str | None,
        Option(metavar="KIND", help="confidence, for the mean; or prediction, for one new response."),
    ] = None,
    level: Annotated[float, Option(help="The level of the intervals.")] = 0.95,
    ids: Annotated[
        list[str] | None,
        Option("--id", metavar="COLUMN", help="Copy this column to the output. Repeat for several."),
    ] = None,
    output: Annotated[
        str | None, Option(metavar="CSV", help="Write here, and not to standard output.")
    ] = None,
) -> None:
    """Predict each row of a file from a saved model, as CSV.

    \b
    Example:
      betahat predict model.json new.csv --interval prediction --id name --output predictions.csv
    """
    fit, source = bh.load(model), open_source(reading.file(file))
    kind: Any = interval
    if output is not None:
        with replacing(output, (model, *source.files)) as target:
            write_predictions(fit, target, source, kind, level, ids or ())
        return
    with tempfile.TemporaryFile() as spool:  # an error late in the file must not leave half a table printed
        write_predictions(fit, spool, source, kind, level, ids or ())
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
