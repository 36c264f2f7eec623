"""`compare` and `subsets`, which choose among models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from betahat.api.fit import Fit, new_fit, parts_of
from betahat.api.fitting import parse_for
from betahat.api.notices import warn
from betahat.api.titles import by_title, titled
from betahat.api.validation import checked_scheme
from betahat.arguments import Seed, names_in, one_of
from betahat.caching import cached_property
from betahat.covariance.covariance import Covariance
from betahat.covariance.kinds import CLASSICAL
from betahat.errors import RequestError, suggest
from betahat.inference.specification import Specification
from betahat.many.ranking import CRITERIA, Criteria, rank
from betahat.many.subsets import METHODS, Selection, check_size, select
from betahat.present.page import Displayed, Page
from betahat.present.pages.choices import ranking_page, subsets_page
from betahat.present.result_frames import Table, make_table
from betahat.sources import Flavour, open_source
from betahat.sources.xy import with_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Ranking(Displayed):
    """The result of `compare`. `ranking["aic"]` is a column of `tidy()`."""

    _ranking: Criteria
    _flavour: Flavour

    @property
    def best(self) -> dict[str, str | None]:
        """For each criterion, the name of the fit that it prefers."""
        return {criterion: self._ranking.best(criterion) for criterion in CRITERIA}

    @property
    def notes(self) -> list[str]:
        """Why a figure is NaN."""
        return list(self._ranking.notes)

    def tidy(self) -> Table:
        """One row per fit, in the order given: model, formula, k, adj_r2, aic, bic, cv_rmse, cv_se."""
        return make_table(self._ranking.columns, self._flavour)

    def __getitem__(self, name: str) -> Any:
        if name not in self._ranking.columns:
            raise RequestError(f"There is no column {name!r}. {suggest(str(name), self._ranking.columns)}")
        return self.tidy()[name]

    def _page(self) -> Page:
        return ranking_page(self._ranking)


def compare(
    fits: Iterable[Fit] | Mapping[Any, Fit],
    *,
    folds: int | Literal["loo"] | None = None,
    by: str | None = None,
    seed: Seed = None,
) -> Ranking:
    """Rank fits by adjusted R2, AIC, BIC and cross-validated error. The keys of a dict name them.

    They must have the same response, rows and weights. All meet the same folds, which `folds`, `by` and
    `seed` choose as in `Fit.cv`.

    >>> short = bh.ols("body_mass_g ~ flipper_length_mm", "examples/penguins.csv")
    >>> bh.compare({"short": short, "long": fit}, seed=1).best["cv_rmse"]
    'long'
    """
    scheme = checked_scheme(folds, by, seed)
    named = {title: parts_of(fit) for title, fit in by_title(titled(fits, "compare")).items()}
    models = {title: own.model for title, own in named.items()}
    ranking = rank(models, [own.covariance.kind for own in named.values()], scheme)
    warn(ranking.notes)
    return Ranking(ranking, next(iter(named.values())).flavour)


@dataclass(frozen=True, repr=False, eq=False)
class Subsets(Displayed):
    """The result of `subsets`."""

    _selection: Selection
    _flavour: Flavour

    @cached_property
    def best(self) -> Fit:
        """The fit that the criterion prefers. Its p-values ignore the selection, as its notes say."""
        return self._fit(self._selection.best)

    def fit(self, size: int) -> Fit:
        """The fit with the least RSS among those of so many terms.

        >>> bh.subsets("body_mass_g ~ .", "examples/penguins.csv").fit(2).formula
        'body_mass_g ~ species + sex'
        """
        sizes = self._selection.columns["size"]
        if isinstance(size, bool) or size not in sizes:
            raise RequestError(f"size must be a whole number from {sizes[0]} to {sizes[-1]}, not {size!r}.")
        return self._fit(sizes.index(size))

    def _fit(self, place: int) -> Fit:
        model = self._selection.model(place)
        return new_fit(model, Covariance.classical(model), self._flavour)

    def tidy(self) -> Table:
        """One row per size: size, terms, k (the number of coefficients), rss, adj_r2, cp, aic, bic."""
        return make_table(self._selection.columns, self._flavour)

    def plot(self) -> Figure:
        """The criterion against the size, beside the terms of each subset.

        >>> bh.subsets("body_mass_g ~ .", "examples/penguins.csv").plot().savefig("subsets.png")
        """
        from betahat.present.plots.subsets import subsets_picture

        return subsets_picture(self._selection)

    def _page(self) -> Page:
        return subsets_page(self._selection)


def subsets(
    formula: str,
    data: Any,
    keep: str | Sequence[str] = (),
    criterion: Literal["bic", "aic", "cp", "adj_r2"] = "bic",
    *,
    method: Literal["exhaustive", "forward", "backward"] = "exhaustive",
    where: str | None = None,
    panel: str | tuple[str, str] | None = None,
    weights: Any = None,
    counts: Any = None,
) -> Subsets:
    """For each number of the formula's terms, the subset with the least RSS. The `criterion` picks the best.

    A factor enters whole, and an interaction only with its parts. The terms in `keep` are in every subset.
    The search is exact for up to 50 terms, and gives up after some seconds if too many subsets nearly tie.
    "forward" and "backward" take one step at a time, for up to 1,000.

    >>> bh.subsets("body_mass_g ~ .", "examples/penguins.csv").best.formula
    'body_mass_g ~ species + bill_length_mm + bill_depth_mm + flipper_length_mm + sex'
    """
    one_of("criterion", criterion, ("bic", "aic", "cp", "adj_r2"))
    one_of("method", method, METHODS)
    kept, source = names_in("keep", keep), open_source(data)
    source, (weights, counts) = with_columns(source, weights=weights, counts=counts)
    parsed, source = parse_for(formula, source, weights, counts, CLASSICAL, where=where, panel=panel)
    if len(parsed.responses) > 1:
        raise RequestError("subsets takes one response. Call it once for each.")
    if not kept:  # which would bring their parts along
        check_size(parsed, 0, method)
    full, _ = Specification(parsed, weights, counts).run(source)
    return Subsets(select(full, kept, method, criterion), source.flavour)
