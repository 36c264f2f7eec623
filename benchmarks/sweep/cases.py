"""The data of one size from one source, and the calls made ready to run on it."""

import ast
import contextlib
import inspect
import os
import sqlite3
from functools import cached_property, partial

import numpy as np
import polars as pl

import betahat as bh
from benchmarks.sweep.calls import MOST_ROWS, SUBJECTS
from betahat.cli import command

SOURCES = ("pandas", "polars", "parquet", "csv")
NUMBERS = [f"x{j}" for j in range(8)]


def table(rows):
    """A model that is right for `y`, and that misses a curve and a change of spread in `bent`."""
    rng = np.random.default_rng(0)
    x, kind, noise = rng.normal(size=(len(NUMBERS), rows)), rng.integers(5, size=rows), rng.normal(size=rows)
    y = 0.3 * x.sum(axis=0) + 0.2 * kind + noise
    return pl.DataFrame(
        dict(zip(NUMBERS, x, strict=True))
        | {
            "y": y,
            "bent": y + 0.3 * x[0] ** 2 + noise * np.exp(0.3 * x[1]),
            "kind": pl.Series([*"abcde"]).gather(kind),
            "treated": rng.integers(2, size=rows),
            "w": rng.uniform(1, 3, rows),
            "n": rng.integers(1, 4, size=rows),
            "day": rng.integers(40, size=rows),
            "firm": rng.integers(rows // 20, size=rows),
            "group": rng.integers(max(rows // 200, 2), size=rows),
            "unit": np.arange(rows) // 10,
            "period": np.arange(rows) % 10,
            "moment": rng.permutation(rows),
            "lat": rng.uniform(30, 48, rows),
            "lon": rng.uniform(-120, -75, rows),
        }
    )


def variables(call):
    return {node.id for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Name)}


def properties(result, but=()):
    members = inspect.getmembers(type(result), lambda own: hasattr(own, "__get__") and not callable(own))
    return [getattr(result, name) for name, _ in members if name[0] != "_" and name not in but]


def betahat(*arguments):
    with open(os.devnull, "w", encoding="utf-8") as nowhere, contextlib.redirect_stdout(nowhere):
        command(arguments, standalone_mode=False)


def written(write, path):
    write(path)
    return path


class Case:
    """Files are written to the working folder."""

    def __init__(self, frame, source):
        self.frame, self.source = frame, source
        self.path = f"data-{len(frame)}.{source}"
        self.in_file = source in ("parquet", "csv")

    @cached_property
    def data(self):
        if not self.in_file:
            return self.frame.to_pandas() if self.source == "pandas" else self.frame
        getattr(self.frame, f"write_{self.source}")(self.path)
        return self.path

    @cached_property
    def database(self):
        connection, names = sqlite3.connect(self.path + ".sqlite"), ["y", "kind", *NUMBERS]
        with connection:
            connection.execute(f"create table data ({', '.join(names)})")
            marks = ", ".join("?" * len(names))
            connection.executemany(f"insert into data values ({marks})", self.frame[names].iter_rows())
        return connection

    @cached_property
    def names(self):
        formulas = {"F": "y ~ kind + " + " + ".join(NUMBERS), "SHORT": "y ~ x0 + x1"}
        helpers = {own.__name__: own for own in (str, properties, betahat, written)}
        return formulas | helpers | {"bh": bh, "data": self.data, "path": self.path}

    def allows(self, call):
        """A call that names its own kind of input runs in the column that is nearest to it."""
        used = variables(call)
        suited = not used & ({"X"} if self.in_file else {"path", "database"})
        return suited and len(self.frame) <= MOST_ROWS.get(call, np.inf)

    def ready(self, call, made=None):
        """The call, with no more to do than itself."""
        made = dict(self.names) if made is None else made
        for name in sorted(variables(call)):
            if name not in made:
                made[name] = self._made(name, made)
        return partial(eval, compile(call, call, "eval"), made)

    def _made(self, name, made):
        if name in SUBJECTS:
            return self.ready(SUBJECTS[name], made)()
        if name == "database":
            return self.database
        columns = self.frame if self.in_file else self.data
        return {"X": columns[NUMBERS], "y": self.frame["y"].to_numpy()}[name]
