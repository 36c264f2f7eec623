"""The `betahat` command: arguments, exit codes and output. It knows no statistics."""

from __future__ import annotations

import io
import sys
import warnings

import click

from betahat import __version__
from betahat.cli import explain, fit, plan, predict
from betahat.errors import BetahatError, BetahatWarning
from betahat.present.page import printable


@click.group(
    commands=[fit.fit, predict.predict, explain.explain, plan.plan],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="betahat %(version)s")
def command() -> None:
    """Ordinary least squares with complete inference.

    \b
    Example:
      betahat fit penguins.csv "body_mass_g ~ flipper_length_mm + species"

    Results go to standard output, and progress and errors to standard error. Bad input exits with 2.
    """


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Note: {message}", file=sys.stderr)


def main() -> None:
    """Run the command with the process's arguments."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("always", BetahatWarning)
        warnings.showwarning = _show_warning
        try:
            command(prog_name="betahat")
        except BetahatError as error:
            print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
            sys.exit(2)
        except OSError as error:  # a full disk, say
            sys.exit(f"Error: {error}")
