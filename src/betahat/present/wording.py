"""The library's advice, reworded for a reader who has the command and no Python."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable


def _bootstrap(found: re.Match[str]) -> str:
    alone = f", with --cluster {shlex.quote(found[1])} alone," if found[1] else ""
    return f"betahat fit with --bootstrap {shlex.quote(found[2])}{alone} is safer"


_CLUSTERED = r'fit(?:\.with_vcov\(bh\.Cluster\("(.*?)"\)\))?'
_PHRASES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (_CLUSTERED + r'\.bootstrap\("(.*?)"\) is safer', _bootstrap),
    (f"with {_CLUSTERED}" + r'\.permute\((?:".*?"|\.\.\.)\)', "in a permutation test"),
    (r'Use with_vcov\("classical"\)', "Fit it with --vcov classical"),
    (r"\b(\w+)=.*? in bh\.File \((--\1 .*?) on the command line\)", r"\2"),
    (r"in bh\.File \((--\w+) on the command line\)", r"with \1"),
    (r"codes=True \(--codes\)", "--codes"),
    (r'panel=\("firm", "year"\) or (--panel firm,year; for one series, )panel="day"', r"\1--panel day"),
    (r"fit\.save or --save", "--save"),
    (r"see tidy\(\) and glance\(\), or --json on the command line", "--json and --output give them all"),
    (r"tidy\(\) has them all", "--json and --output give them all"),
    (r"with_vcov\(bh\.Cluster\(\.\.\.\)\)", "--cluster COLUMN"),
    (r"(?:fit\.)?with_vcov\(bh\.Cluster\(('.*?')\)\)", r"--cluster \1"),
    (r'kind="(CR\d)"', r"--vcov \1"),
    (
        r'bh\.HAC\(time=(".*?"), unit=\.\.\.\) or bh\.Cluster\(\.\.\.\)',
        r"--time \1 --unit COLUMN, or --cluster COLUMN",
    ),
    (r"HAC\(time=\.\.\.\)", "--time COLUMN"),
    (r"bh\.ols\(\.\.\., sigma=\)", "--sigma"),
    (r"Use ols_each, or I\(a \+ b\)", "Fit each in turn, or write I(a + b)"),
    (r"for a database pass bh\.SQL\(connection, query\)", "give an address that starts with postgresql://"),
    (r"Pass deltalake\.DeltaTable.*", "Export its table as Parquet."),
    (r"; estimate\(\) gives any of them", ""),
    (r"center\(\) would", "centring it would"),
    (r" (?:Use|Check it with|Compare layouts with) bh\.(?:simulate|design).*", ""),
    (r"\b(differences|slopes|means)\((?:'[^()]*?')?, (at=\{.*?\})\)", r"betahat \1, with \2"),
    (r"\b(differences|slopes|means)\((?:'[^()]*?')?\)", r"betahat \1"),
]
_AT = re.compile(r"\bat=\{'(.*?)': \[(.*?)\]\}")
_OPTIONS = "folds|by|where|panel|at|over|scale|versus|adjust|reps|seed|method"
# What follows an option is the user's own, and a keyword inside brackets belongs to a formula's function.
_KEYWORD = re.compile(rf"--\w+ \S+|(?<!\S)({_OPTIONS})=(?![^(]*\))([\w'\"]?)")


def in_command_words(text: str) -> str:
    """
    >>> in_command_words('Pass case="fold" in bh.File (--case "fold" on the command line), or folds=10.')
    'Pass --case "fold", or --folds 10.'
    """
    for python, command in _PHRASES:
        text = re.sub(python, command, text)
    text = _AT.sub(lambda found: f'--at "{found[1]}=' + re.sub("[ ']", "", found[2]) + '"', text)
    return _KEYWORD.sub(lambda found: f"--{found[1]} {found[2]}".rstrip() if found[1] else found[0], text)
