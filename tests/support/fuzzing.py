"""Seeded mutation of formulas and saved models. The only allowed outcomes are a result and a BetahatError."""

import functools
import json
import warnings
from pathlib import Path

import numpy as np

import betahat as bh
from betahat.storage import reading, writing
from support.samples import panel

COLUMNS = ["y", "a", "b", "g", "u", "t", "floor area", "g[T.b]", "I(a ** 2)", "2", ""]
PIECES = [
    *"+-*/:^()[],=<>~|&.`'\"\\%!{ \n\x00é\ud800012abgy",
    *["**", "==", "%in%", "1e999", "I(", "log(", "C(", "poly(", "offset(", "df=", "ref=", "c(", "TRUE", "pi"],
    *["lag(", "lead(", "diff(", "i(", "u", "t", "u[t]", ", -1", ", 1e18", " in ", " not ", "!=", "'b'"],
]
FORMULAS = [
    "log(y) ~ a*b + (a + b + g)^2 - 1",
    "y + b ~ . + offset(log(a)) | g + g:a",
    "y ~ C(g, ref='b', contrast='sum'):poly(a, 2, raw=T) + `floor area`^2",
    "y ~ bs(a, knots=c(1, 2), degree=2) + ns(b, df=3)/g + I(g == 'b' & -a^2 > mean(b))",
    "diff(y) ~ lag(a, 2) + lead(log(b)):g + diff(lag(y)) | u",
    "y ~ i(t, a, ref=[1, 2]) + i(g) + i(u, b > 2, ref=0)",
    "y ~ a + lag(b) | u[t] + g[a, `floor area`] + t:g",
]
CONDITIONS = [
    "a > 0.6 & g in ('a', 'b') | !(t <= 2)",
    "lag(y) < mean(y) and u not in [1, 2.5]",
    "log(`floor area`^2) != diff(b) / 2 or g == 'c'",
]
HYPOTHESES = ["exp(g[T.b]) - 1 = floor area / a = 0", "-a^3 / (3*I(a^2)), `2` == log(b)"]
MODELS = [
    ("y ~ x + g", {}),
    ('log(z) ~ poly(x, 2) * C(g, contrast="sum") + I(h == "u") + offset(w)', {"weights": "w", "vcov": "HC3"}),
    ("y ~ ns(x, df=3) + bs(z, df=4) + scale(w) + C(year, ref=2003)", {"counts": "c", "sigma": 2.0}),
    ("y ~ 0 + x + I(2 * x) + I(x - mean(z) > 0):g", {"vcov": bh.Cluster("firm", "year")}),
    ("y ~ x + z", {"vcov": bh.Cluster("firm", kind="CR2")}),
    ("I(y * 1e150) ~ I(x * 1e-100) + poly(year, 3, raw=True)", {"vcov": bh.HAC(2, "year")}),
    ("y ~ C(year, ref=2003):I(firm < 9) | firm + year", {}),
    ('y ~ C(g, ref="a"):C(h, ref="u") + z:z', {}),
    ("y ~ x + g | firm + year:h", {"vcov": bh.Cluster("firm")}),
]
PANEL_MODELS = [
    ("diff(y) ~ lag(x, 2) + lead(log(z)):g", {"panel": ("unit", "t"), "where": "z > 1.2 & g in ('a', 'b')"}),
    ("y ~ i(t, x, ref=[1, 2]) + i(g) | unit", {"vcov": bh.Cluster("unit", kind="CR3"), "where": "h == 'u'"}),
    ("y ~ lag(x) | firm[t] + g[z, w]", {"panel": ("unit", "t"), "vcov": "HC3"}),
]
ODD = [
    None,
    True,
    0,
    -1,
    1,
    2,
    0.5,
    1e308,
    -1e308,
    5e-324,
    2**70,
    "",
    "nan",
    "inf",
    "x",
    "poly",
    "C",
    [],
    [[]],
    [0],
    {},
]


def mutated_text(seeds, rng):
    text = rng.choice(seeds)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *PIECES]) + text[at + rng.choice([0, 0, 1, 2, 8]) :]
    return text


def dated(rows=300):
    """A `panel` whose rows are also units, in six periods each."""
    return panel(rows).assign(unit=np.arange(rows) // 6, t=np.arange(rows) % 6)


@functools.cache
def saved_models():
    with warnings.catch_warnings(action="ignore"):
        fits = [bh.ols(formula, dated(), **options) for formula, options in (*MODELS, *PANEL_MODELS)]
    written = [b"".join(writing.dump(fit._model, fit._covariance)).decode() for fit in fits]
    paths = sorted(Path(__file__).parents[1].glob("storage/version-*.json"))
    return written + [text for path in paths if '"sha256"' in (text := path.read_text(encoding="utf-8"))]


def resealed(text):
    """With the checksum made right again, as a hostile author would."""
    document = json.loads(text, parse_int=float)
    return json.dumps(document | {"sha256": writing.checksum(document["model"])})


def _place(document, rng):
    """A container and a key in it, at a random depth."""
    parent, key = document, "model"
    while (
        isinstance(child := parent[key], dict | list)
        and child
        and (parent is document or rng.random() < 0.85)
    ):
        parent, key = (
            child,
            (list(child) if isinstance(child, dict) else range(len(child)))[rng.integers(len(child))],
        )
    return parent, key


def mutated_model(rng):
    document = json.loads(saved_models()[rng.integers(len(saved_models()))])
    for _ in range(rng.integers(1, 4)):
        (parent, key), (other, other_key), choice = _place(document, rng), _place(document, rng), rng.random()
        if parent is document:
            break
        if choice < 0.15:
            del parent[key]
        elif choice < 0.4 and type(parent[key]) in (int, float):
            parent[key] = (
                float(parent[key]) * [-1, 0, 2, 1e100, 1e-300][rng.integers(5)] + rng.integers(2).item()
            )
        else:
            parent[key] = json.loads(
                json.dumps(other[other_key] if choice < 0.6 else ODD[rng.integers(len(ODD))])
            )
    return resealed(json.dumps(document))


def try_model(text):
    """Whether the text loads. If it does, the model is put to use."""
    try:
        fit = bh.Fit(*reading.parse(text.encode(), "fuzz.json"), "polars")
    except bh.BetahatError:
        return False
    uses = (
        str,
        bh.Fit.vif,
        lambda f: f.anova(2),
        lambda f: f.predict(dated(24)),
        lambda f: f.update(dated(24)),
        bh.Fit.fixed_effects,
        lambda f: f.means("g"),
        lambda f: f.slopes("x"),
    )
    for use in uses:
        with warnings.catch_warnings(action="ignore"):
            try:
                use(fit)
            except bh.BetahatError:
                continue
    return True
