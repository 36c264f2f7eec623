"""The page of a plan: the answer first, then what it rests on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from betahat.errors import counted
from betahat.planning.power.study import MOST_ROWS, Study, smallest_size
from betahat.present.numbers import chance, degrees, figures_for, number, percent
from betahat.present.page import Bullets, Facts, Heading, Page, Paragraph

_FEW_UNITS = 30  # below this, robust standard errors do not keep a test's level
_DOUBT = 1.25
_VAGUE = 1.02  # an interval for sigma within this ratio is not worth a sentence


def study_page(study: Study) -> Page:
    pilot = study.pilot
    return Page(
        [
            Heading(f"Plan for {pilot.term}" + (f" ({pilot.units})" if pilot.units else "")),
            Paragraph(headline(study)),
            Facts(list(_facts(study))),
            Bullets([_uncertainty(study), *_spread(study), *_cautions(study)]),
        ]
    )


def size_words(study: Study, size: int) -> str:
    pilot = study.pilot
    rows = counted(pilot.rows(size), "row")
    return rows if pilot.cluster is None else f"{counted(size, 'cluster')} of {pilot.cluster} ({rows})"


def effect_words(study: Study) -> str:
    """As it was given, or else rounded."""
    return number(study.effect) if study.question.effect is None else f"{study.effect:g}"


def headline(study: Study) -> str:
    asked, size = study.question, size_words(study, study.size)
    wide = f", with {study.pilot.term} spread {asked.spread:g} times as wide" if asked.spread != 1 else ""
    if asked.se is not None:
        return f"A standard error of {asked.se:g} takes {size} in all{wide}."
    if asked.unknown == "n":
        return (
            f"To detect an effect of {study.effect:g} with {percent(asked.power or 0)} power takes {size} "
            f"in all{wide}."
        )
    if asked.unknown == "power":
        return (
            f"With {size}{wide}, the power to detect an effect of {study.effect:g} is {chance(study.power)}."
        )
    if asked.unknown == "effect":
        return (
            f"With {size}{wide}, the smallest effect detected with {percent(study.power)} power is "
            f"{number(study.effect)}."
        )
    return f"With {size}{wide}, the standard error is {number(study.se)}."


def _facts(study: Study) -> Iterator[tuple[str, str]]:
    pilot, df = study.pilot, study.pilot.df_at(study.size)
    estimate = number(pilot.estimate, figures_for(pilot.estimate, pilot.se))
    kind = pilot.kind.name
    robust = f" ({kind})" if kind != "classical" else ""
    if pilot.assumed_sigma:
        yield (
            "Assumed",
            f"sigma {pilot.assumed_sigma:g}, and rows in the proportions of the {pilot.nobs:,} given",
        )
    else:
        yield (
            "Pilot",
            f"{size_words(study, pilot.size)}: estimate {estimate}, standard error "
            f"{number(pilot.se)}{robust}",
        )
    power = f"{chance(study.power)} power for an effect of {effect_words(study)}"
    yield "Study", f"{size_words(study, study.size)}: standard error {number(study.se)}, {power}"
    noun = "degree" if df == 1 else "degrees"
    test = "z test" if math.isinf(df) else f"t test with {degrees(df)} {noun} of freedom"
    yield "Test", f"two-sided {test}, at the {percent(study.question.alpha)} level"


def _answer(study: Study) -> str:
    unknown = study.question.unknown
    if unknown == "n":
        if math.isinf(study.answer):
            return f"more than {MOST_ROWS:.0e} rows"
        return counted(study.size, "row" if study.pilot.cluster is None else "cluster")
    return chance(study.power) if unknown == "power" else number(study.answer)


def _subject(study: Study) -> str:
    subjects = {"n": "the study takes", "se": "the standard error is", "effect": "the smallest effect is"}
    return subjects.get(study.question.unknown, "the power is")


def _uncertainty(study: Study) -> str:
    pilot, (low, high) = study.pilot, study.extremes
    if pilot.assumed_sigma:
        noisier = replace(study, noise=_DOUBT)
        outcome = f"{_subject(study)} {_answer(noisier)}"
        return f"It all rests on the assumed sigma. If that is {_DOUBT - 1:.0%} larger, {outcome}."
    if math.isinf(pilot.df):
        return "Sigma was given, so the pilot adds no uncertainty."
    what = "sigma" if pilot.kind.name == "classical" else "standard error"
    figures = 3 if high.noise > _VAGUE else 2 - math.floor(math.log10(high.noise - 1))
    start = (
        f"The pilot's {what} is itself uncertain: the truth may be {number(low.noise, figures)} to "
        f"{number(high.noise, figures)} times as large (95% interval)."
    )
    first, second = map(_answer, sorted((low, high), key=lambda end: end.answer))
    moved = f"from {first} to {second}" if first != second else f"{first} throughout"
    words = f"{start} Over that range, {_subject(study)} {moved}."
    if pilot.kind.name != "classical":
        words += " That interval is for well-behaved errors; robust standard errors can vary more."
    return words


def _spread(study: Study) -> Iterator[str]:
    if not study.pilot.fixed_spread and _answer(wider := study.spread_by(2)) != _answer(study):
        again = " again" if study.question.spread != 1 else ""
        yield (
            f"If you can spread {study.pilot.term} twice as wide{again}, {_subject(study)} {_answer(wider)}, "
            "provided that the line and the noise stay the same out there."
        )


def _cautions(study: Study) -> Iterator[str]:
    pilot = study.pilot
    if study.question.unknown == "n" and study.size == smallest_size(pilot):
        yield "That is the smallest study that can fit and test this model; it more than meets the aim."
    if pilot.kind.name != "classical" and study.size < _FEW_UNITS:
        yield (
            f"With so few {'rows' if pilot.cluster is None else 'clusters'}, robust standard errors are "
            "unreliable, and so is this plan. Check it with bh.simulate."
        )
    mix = "predictors" if pilot.weights is None else f"predictors and weights ({pilot.weights})"
    origin = "design" if pilot.assumed_sigma else "pilot"
    words = f"The study is taken to repeat the {origin}'s mix of {mix}, and its rows to be complete."
    if pilot.cluster is not None:
        words += (
            f" It is counted in whole clusters, of {pilot.nobs / pilot.size:,.4g} rows on average like the "
            "pilot's."
        )
    elif pilot.absorbed:
        words += (
            " It adds rows to the same levels of the fixed effects."
            if study.size >= pilot.size
            else " It has fewer levels of the fixed effects, with as many rows in each."
        )
    yield words
