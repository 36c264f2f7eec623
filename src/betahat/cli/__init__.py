"""The `betahat` command: arguments, exit codes and output. It knows no statistics."""

from __future__ import annotations

import atexit
import gc
import io
import sys
import warnings
from collections import UserDict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from betahat import __version__
from betahat.errors import BetahatError, BetahatWarning, without_passwords
from betahat.terminal import printable_lines


class _Commands(UserDict[str, Any]):
    """Given the module of each command, it loads only those that are asked for."""

    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(f"betahat.cli.{self.data[name]}"), name)


@click.group(
    commands=_Commands(
        columns="columns",
        fit="fit",
        means="margins",
        differences="margins",
        slopes="margins",
        compare="compare",
        predict="predict",
        explain="explain",
        plan="plan",
    ),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="betahat %(version)s")
def command() -> None:
    """Ordinary least squares with complete inference.

    \b
    Examples:
      betahat columns penguins.csv
      betahat fit penguins.csv "body_mass_g ~ flipper_length_mm + species"

    Results go to standard output, and progress and errors to standard error. Bad input exits with 2.
    """


def _remark(kind: str, text: object) -> None:
    from betahat.cli.output import print_remark

    print_remark(kind, text)


@contextmanager
def _sparing_old_objects() -> Iterator[None]:
    """Searching the libraries' objects for garbage, as they load and at exit, is a quarter of a short run."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young, 1000)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


def main() -> None:
    """Run the command with the process's arguments."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with _sparing_old_objects(), warnings.catch_warnings():
        warnings.simplefilter("always", BetahatWarning)
        warnings.showwarning = lambda message, *_, **__: _remark("Note", message)
        try:
            # On Windows click would expand globs itself, and take the "~" of a formula for a home folder.
            sys.exit(command(prog_name="betahat", standalone_mode=False, windows_expand_args=False) or 0)
        except click.ClickException as error:  # it may quote the names of files that a shell's glob found
            error.show(usage := io.StringIO())
            sys.stderr.write(printable_lines(without_passwords(usage.getvalue())))
            sys.exit(error.exit_code)
        except click.Abort:
            sys.exit("Aborted!")
        except BetahatError as error:
            _remark("Error", error)
            sys.exit(2)
        except OSError as error:  # a full disk, say
            _remark("Error", error)
            sys.exit(1)
