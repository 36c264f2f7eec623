"""Results, handed to other programs."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from betahat.api.fit import Fit, parts_of
from betahat.api.many import Fits, is_a_list
from betahat.api.table import Rendered, table
from betahat.arguments import checked_level, checked_title
from betahat.errors import RequestError
from betahat.inference.wald import Test
from betahat.model.paths import without_folders
from betahat.present.export.sheet import Sheet
from betahat.present.numbers import percent
from betahat.present.page import Displayed, Facts, Heading, Paragraph
from betahat.present.wording import in_command_words
from betahat.storage.output_files import TABLES, Name, replacing, writable


def export(
    results: Any, path: str | os.PathLike[str], *, title: str | None = None, level: float | None = None
) -> None:
    """Write results as .xlsx, .docx, .csv, .tex or .md, by the suffix.

    `results` is a fit, a list of fits to set side by side, what `table` or `ols_each` returns, a test, any
    result that has `tidy()`, or a frame; or a dict of these, whose keys name the tables. A workbook has a
    sheet for each, with numbers at full precision. `level` is that of the fits' intervals, 0.95 unless given.

    >>> bh.export({"Mass": fit, "ANOVA": fit.anova(type=2)}, "results.xlsx", title="Penguins")
    """
    named = results if isinstance(results, Mapping) and not isinstance(results, Fits) else {None: results}
    if not named:
        raise RequestError("There is nothing to export. Give a fit, or a dict with one or more results.")
    if level is not None and not any(isinstance(own, Fits) or _fits_in(own) for own in named.values()):
        raise RequestError("level is for a fit's intervals, and these results hold no fit. Leave it out.")
    level = checked_level(0.95 if level is None else level)
    sheets, inputs = list[Sheet](), list[str]()
    for name, result in named.items():
        first, *rest = sheets_of(result, level)
        if name is not None:
            first = replace(first, title=str(name))
            rest = [replace(own, title=f"{name} {own.title.lower()}") for own in rest]
        sheets += [first, *rest]
        inputs += inputs_of(result)
    write_sheets(sheets, path, checked_title(title), inputs)


def write_sheets(sheets: Sequence[Sheet], path: Name, title: str | None, inputs: Iterable[Name]) -> None:
    from betahat.present.export.writers import writer_for

    writable(path, inputs, TABLES)
    write = writer_for(path)
    with replacing(path, (), TABLES) as file:
        write(file, sheets, title)


def inputs_of(result: Any) -> list[str]:
    """The files that a result's fits were read from, which no output may replace."""
    if isinstance(result, Fits):
        return list(result._each.files)
    return [file for fit in _fits_in(result) for file in parts_of(fit).model.input_files]


def _fits_in(result: Any) -> list[Fit]:
    if isinstance(result, Fits) and is_a_list(result):
        return list(result.values())
    several = result if isinstance(result, list | tuple) else [result]
    return list(several) if all(isinstance(fit, Fit) for fit in several) else []


def sheets_of(result: Any, level: float) -> list[Sheet]:
    if isinstance(result, Fit):
        return _fit_sheets(result, level)
    if fits := _fits_in(result):
        return _side_by_side(fits, level)
    if isinstance(result, Fits):
        return _group_sheets(result, level)
    if isinstance(result, Rendered):
        return [Sheet.of_layout("Table", result._layout)]
    if isinstance(result, Test):
        return [Sheet("Test", columns_of_tests([result]), [result.note] if result.note else [])]
    if hasattr(result, "tidy"):
        return [Sheet("Results", columns_of(result.tidy()), _words_of(result))]
    if hasattr(result, "columns") and hasattr(result, "to_dict"):
        return [Sheet("Table", columns_of(result))]
    raise RequestError(
        f"Cannot export a value of type {type(result).__name__}. Give a fit, a list of fits, a result that "
        "has tidy(), a frame, or a dict of these."
    )


def _words_of(result: Any) -> list[str]:
    """What it prints around its table, and its notes."""
    sentences = []
    for part in result._page().parts if isinstance(result, Displayed) else ():
        match part:
            case Heading(words) if words != "Notes":
                sentences.append(f"{words}.")
            case Paragraph(words):
                sentences.append(words)
            case Facts(facts):
                sentences += [f"{name}: {words}." for name, words in facts]
    return list(map(in_command_words, dict.fromkeys([*sentences, *getattr(result, "notes", ())])))


def columns_of(frame: Any) -> dict[str, list[Any]]:
    """Of a pandas or a polars frame. A pandas index counts if it has a name."""
    if not hasattr(frame, "iloc"):
        return dict(frame.to_dict(as_series=False))
    frame = frame.reset_index() if any(frame.index.names) else frame
    if len(set(map(str, frame.columns))) < frame.shape[1]:
        raise RequestError("Two columns of the frame have the same name. Rename one.")
    return {str(name): own.astype(object).where(own.notna(), None).tolist() for name, own in frame.items()}


def columns_of_tests(tests: Sequence[Test]) -> dict[str, list[Any]]:
    degrees = [test.df if isinstance(test.df, tuple) else (test.df, math.nan) for test in tests]
    columns = {
        name: [getattr(test, name) for test in tests] for name in ("hypothesis", "distribution", "statistic")
    }
    return columns | {
        "df": [df[0] for df in degrees],
        "df2": [df[1] for df in degrees],
        "p": [test.p for test in tests],
    }


def _notes(fit: Fit) -> list[str]:
    files = parts_of(fit).model.input_files
    return [in_command_words(without_folders(note, files)) for note in fit.notes]


def notes_of(fits: Sequence[Fit]) -> list[str]:
    """Each once, after the numbers of the fits that have it, unless all do."""
    numbers: dict[str, list[str]] = {}
    for number, fit in enumerate(fits, 1):
        for note in dict.fromkeys(_notes(fit)):
            numbers.setdefault(note, []).append(f"({number})")
    return [note if len(own) == len(fits) else " ".join([*own, note]) for note, own in numbers.items()]


def _fit_sheets(fit: Fit, level: float) -> list[Sheet]:
    parts = fit.summary(level)._page().parts
    heading, rows = (part.words for part in parts[:2] if isinstance(part, Heading | Paragraph))
    facts = [fact for part in parts if isinstance(part, Facts) for fact in part.items]
    notes = [f"{heading}.", rows, f"low and high are the ends of {percent(level)} confidence intervals."]
    return [
        Sheet("Coefficients", columns_of(fit.tidy(level)), [*notes, *_notes(fit)], digits=fit.digits),
        Sheet.of_facts("Model", {name: own[0] for name, own in columns_of(fit.glance()).items()}, facts),
    ]


def _group_sheets(fits: Fits, level: float) -> list[Sheet]:
    return [
        Sheet("Coefficients", columns_of(fits.tidy(level)), list(map(in_command_words, fits.notes))),
        Sheet("Models", columns_of(fits.glance()), aside=True),
    ]


def _side_by_side(fits: Sequence[Fit], level: float) -> list[Sheet]:
    rows = [
        {"model": f"({number})", **row}
        for number, fit in enumerate(fits, 1)
        for row in Sheet("", columns_of(fit.tidy(level))).rows
    ]
    notes = [*(f"({n}) {fit.formula}" for n, fit in enumerate(fits, 1)), *notes_of(fits)]
    shown = table(fits)
    assert isinstance(shown, Rendered)
    layout = replace(shown._layout, notes=[*shown._layout.notes, *notes])
    return [Sheet("Coefficients", {name: [row[name] for row in rows] for name in rows[0]}, notes, layout)]
