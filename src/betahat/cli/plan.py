"""`betahat plan`."""

from dataclasses import fields
from typing import Annotated

from typer import Argument, Option

from betahat.cli.options import FileArgument, Fitting, FormulaArgument, Reading, grouped
from betahat.cli.output import print_json


@grouped
def plan(
    file: FileArgument,
    formula: FormulaArgument,
    term: Annotated[str, Argument(metavar="TERM", help='A coefficient, or an expression such as "a - b".')],
    fitting: Fitting,
    reading: Reading,
    se: Annotated[float | None, Option(help="The standard error to reach.")] = None,
    effect: Annotated[float | None, Option(help="The true coefficient to detect, in its own units.")] = None,
    power: Annotated[float | None, Option(help="The chance of detecting it, such as 0.8.")] = None,
    n: Annotated[int | None, Option("--n", "-n", help="The rows of the study.")] = None,
    clusters: Annotated[
        int | None, Option(help="With --cluster: the study's clusters, in place of --n.")
    ] = None,
    alpha: Annotated[float, Option(help="The level of the two-sided test.")] = 0.05,
    spread: Annotated[float, Option(help="How many times as wide TERM will be spread.")] = 1.0,
    json: Annotated[bool, Option("--json", help="Print strict JSON, at full precision.")] = False,
) -> None:
    """Plan the next study, with FILE as its pilot.

    Give --se, or --effect and --power, for the rows needed. Give --n alone for the standard error, with
    --effect for the power, or with --power for the smallest effect.

    \b
    Examples:
      betahat plan penguins.csv "body_mass_g ~ flipper_length_mm" flipper_length_mm --se 1
      betahat plan pilot.csv "score ~ treated" treated --effect 2 --power 0.8 --cluster school
    """
    found = fitting.fit(formula, reading.file(file)).plan(
        term, n=n, se=se, effect=effect, power=power, alpha=alpha, spread=spread, clusters=clusters
    )
    if json:
        print_json({f.name: getattr(found, f.name) for f in fields(found) if not f.name.startswith("_")})
    else:
        print(found)
