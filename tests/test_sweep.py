"""The sweep in benchmarks/ leaves out nothing that is public. Nothing is timed here."""

import inspect
import re

import pytest

import betahat as bh
from benchmarks.sweep.calls import CALLS, PLAIN, RESULTS, SUBJECTS
from benchmarks.sweep.cases import Case, table
from betahat.cli import command
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.kinds import KINDS as COVARIANCES
from betahat.present.plots.kinds import KINDS as PLOTS

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
TEXT = "\n".join([PLAIN, *CALLS])
PUBLIC = {name: getattr(bh, name) for name in bh.__all__}


def is_result(own):
    given = (Exception, CovarianceKind, bh.File, bh.SQL)
    return inspect.isclass(own) and not issubclass(own, given)


def test_it_names_every_function_covariance_plot_and_command():
    called = [
        name for name, own in PUBLIC.items() if not (is_result(own) or name.endswith(("Error", "Warning")))
    ]
    wanted = [f"bh.{name}(" for name in called]
    wanted += [f'.plot("{kind}"' for kind in PLOTS] + [f'betahat("{name}"' for name in command.commands]
    wanted += [f'"{name}"' for name in COVARIANCES if name not in ("classical", "CR1", *PUBLIC)]
    assert [own for own in wanted if own not in TEXT] == []


def test_it_calls_every_method_and_reads_every_property_of_every_result():
    case = Case(table(200), "polars")
    made = dict(case.names)
    subjects = {name: type(case.ready(name, made)()) for name in SUBJECTS if name != "saved"}
    assert {subjects[name] for name in ("fit", *RESULTS.split())} == set(filter(is_result, PUBLIC.values()))
    for kind in filter(is_result, PUBLIC.values()):
        names = "|".join(name for name, own in subjects.items() if own is kind)
        methods = [
            name
            for name, own in inspect.getmembers(kind, inspect.isfunction)
            if name[0] != "_" and own.__module__.startswith("betahat")
        ]
        assert [name for name in methods if not re.search(rf"\b({names})\.{name}\(", TEXT)] == []
