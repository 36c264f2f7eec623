"""The coefficient or the term that a user's text names."""

from __future__ import annotations

from betahat.columns.design import TermColumns
from betahat.errors import RequestError, listing, suggest
from betahat.formula.coefficients import index_of
from betahat.model.model import Model


def find_coefficient(model: Model, text: str) -> int | None:
    """The one column that this text names, whatever its spacing and backticks."""
    names = [text] if text in model.names else index_of(tuple(model.names)).spelled_like(text)
    return model.names.index(names[0]) if len(names) == 1 else None


def find_term(model: Model, text: object) -> TermColumns | None:
    """The term that this text names, whatever its spacing, backticks and order of variables."""

    def parts(name: str) -> list[str]:
        return sorted("".join(name.split()).replace("`", "").replace("^", "**").split(":"))

    if not isinstance(text, str):
        return None
    exact = [term for term in model.design.terms if term.label == text]
    spellings = [parts(text), parts(f"C({text})")]
    loose = [term for wanted in spellings for term in model.design.terms if parts(term.label) == wanted]
    return next(iter(exact + loose), None)


def find_column(model: Model, text: object) -> int | None:
    """The column that this text names, as a coefficient or as a term that has no other."""
    if not isinstance(text, str):
        raise RequestError(f"Name the coefficient in text, not as a value of type {type(text).__name__}.")
    if (column := find_coefficient(model, text)) is not None:
        return column
    if (term := find_term(model, text)) is None or not term.columns:
        return None
    if len(term.columns) > 1:
        choices = listing(repr(model.names[j]) for j in term.columns)
        raise RequestError(f"{term.label} has {len(term.columns):,} coefficients. Name one of {choices}.")
    return term.columns[0]


def column_of(model: Model, text: object) -> int:
    if (column := find_column(model, text)) is None:
        raise RequestError(f"The model has no coefficient {text!r}. {suggest(str(text), model.names)}")
    return column
