"""`betahat explain`."""

import dataclasses
import sys
from typing import Annotated

from typer import Argument, Option

from betahat.cli.options import FileArgument, Fitting, FormulaArgument, Reading, grouped
from betahat.cli.output import print_json
from betahat.errors import counted
from betahat.present.page import printable


@grouped
def explain(
    file: FileArgument,
    formula: FormulaArgument,
    term: Annotated[str, Argument(metavar="TERM", help="A coefficient, or a whole term such as a factor.")],
    fitting: Fitting,
    reading: Reading,
    level: Annotated[float, Option(help="The level of the intervals.")] = 0.95,
    json: Annotated[bool, Option("--json", help="Print strict JSON, at full precision.")] = False,
) -> None:
    """Say what a coefficient means, what holding the others fixed does, and why it is uncertain.

    \b
    Examples:
      betahat explain penguins.csv "bill_depth_mm ~ bill_length_mm + species" bill_length_mm
      betahat explain penguins.csv "body_mass_g ~ flipper_length_mm * species" species
    """
    model = fitting.fit(formula, reading.file(file))
    found = model.explain(term, level)
    if json:
        record = {name: value for name, value in dataclasses.asdict(found).items() if name != "_content"}
        print_json(record | {"text": str(found), "notes": model.notes})
        return
    print(found)
    dropped = [f"Dropped {counted(rows, 'row')}: {reason}." for reason, rows in model.dropped.items()]
    for note in (*dropped, *model.notes):
        print("Note:", printable(note), file=sys.stderr)
