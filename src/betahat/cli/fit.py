"""`betahat fit`."""

from typing import Annotated, Any

from typer import Option

import betahat as bh
from betahat.cli.options import FileArgument, Fitting, FormulaArgument, Reading, grouped
from betahat.cli.output import print_json


@grouped
def fit(
    file: FileArgument,
    formula: FormulaArgument,
    fitting: Fitting,
    reading: Reading,
    level: Annotated[float, Option(help="The level of the intervals.")] = 0.95,
    check: Annotated[bool, Option("--check", help="Check the model's assumptions, with advice.")] = False,
    json: Annotated[bool, Option("--json", help="Print strict JSON, at full precision.")] = False,
) -> None:
    """Fit a linear model and print its summary.

    \b
    Examples:
      betahat fit penguins.csv "body_mass_g ~ flipper_length_mm + species"
      betahat fit wages.xlsx "log(wage) ~ school + I(age**2) | firm" --cluster firm
    """
    model = fitting.fit(formula, reading.file(file))
    if json:
        print_json(_record(model, level) | ({"checks": model.check().to_dicts()} if check else {}))
    else:
        print(model.summary(level), *[model.diagnose()] if check else [], sep="\n\n")


def _record(model: bh.Fit, level: float) -> dict[str, Any]:
    return {
        "coefficients": model.tidy(level).to_dicts(),
        "model": model.glance().to_dicts()[0],
        "notes": model.notes,
    }
