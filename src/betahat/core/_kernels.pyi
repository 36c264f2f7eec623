from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Codes, Doubled, Flags, Floats, Indices

_Sparse = tuple[int, Indices, Indices, Doubled]

GRAM_ERROR: float
DOUBLED_ERROR: float
WANTED_ERROR: float
EXACT_FIT: float

class Chunks:
    def __init__(self, stream: object, /) -> None: ...
    def copy(self, first: int, out: Floats, /) -> None: ...
    def extremes(self, first: int, count: int, /) -> tuple[float, float]: ...

class Vocabulary:
    def number(self, chunks: Chunks, codes: Codes, /) -> None: ...
    def words(self, first: int, /) -> list[str]: ...

class Texts:
    def __init__(self, chunks: Chunks, first: int, codes: Codes, /) -> None: ...
    def add(self, other: Texts, codes: Codes, /) -> None: ...
    def distinct(self) -> list[str] | list[bytes]: ...

class Rows:
    def __init__(
        self,
        size: int,
        inputs: Sequence[Floats | tuple[Chunks, int]],
        watched: int,
        factors: Sequence[tuple[Codes, int]],
        lows: Sequence[tuple[int, int]],
        products: Sequence[Sequence[int]],
        dense: int,
        slots: Sequence[tuple[int, int]],
        weight: int,
        layers: Sequence[tuple[Codes, Floats, int]],
        /,
    ) -> None: ...
    def summarise(
        self,
        exponents: Sequence[int],
        gram: Doubled,
        origin: Floats,
        exponent: Indices,
        keep: Flags,
        dropped: Indices,
        ranges: Floats,
        /,
    ) -> tuple[int, float, list[int] | None, bool]: ...
    def summarise_groups(
        self, codes: Codes, origin: Floats, grams: Doubled, keep: Flags, dropped: Indices, ranges: Floats, /
    ) -> int: ...
    def summarise_runs(
        self,
        starts: Indices,
        grams: Doubled,
        tallies: Floats,
        keep: Flags,
        dropped: Indices,
        ranges: Floats,
        /,
    ) -> None: ...
    def combine_runs(
        self,
        starts: Indices,
        forms: Doubled,
        exact: bool,
        values: Floats,
        keep: Flags,
        dropped: Indices,
        ranges: Floats,
        /,
    ) -> None: ...
    def combine(
        self,
        origin: Floats,
        coefficients: Doubled,
        exact: bool,
        stored: int,
        values: Floats,
        squares: Floats,
        scores: Sequence[tuple[Codes, Floats, int]],
        keep: Flags,
        dropped: Indices,
        ranges: Floats,
        /,
    ) -> int: ...

class Solver:
    def __init__(
        self,
        work: Doubled,
        gram: Doubled,
        origin: Floats,
        exponent: Indices,
        coding: _Sparse,
        summed: _Sparse,
        carriers: int,
        tolerance: Floats,
        /,
    ) -> None: ...
    def settle(self, first: int, last: int, /) -> None: ...
    def reduce(self, first_pivot: int, last_pivot: int, count: int, first: int, /) -> None: ...
    def rank(self) -> int: ...
    def finish(
        self,
        kept: Flags,
        beta: Doubled,
        root: Doubled,
        qty: Floats,
        dependences: Floats,
        norms: Floats,
        spreads: Floats,
        amplification: Floats,
        error: Floats,
        /,
    ) -> tuple[float, float, int, float, bool]: ...

def number_cells(cells: NDArray[np.generic], codes: Codes, /) -> list[int]: ...
def fingerprint_cells(cells: NDArray[np.generic], /) -> int: ...
def types_in(cells: NDArray[np.object_], /) -> set[type]: ...
def judge(
    beta: Doubled,
    root: Doubled,
    norms: Floats,
    spreads: Floats,
    error: Floats,
    rounding: Floats,
    residual_norm: float,
    /,
) -> tuple[list[int], float]: ...
def column_norms(
    gram: Doubled, origin: Floats, exponent: Indices, coding: _Sparse, out: Floats, /
) -> None: ...
def multiply(out: Doubled, matrix: _Sparse, right: Doubled, /) -> None: ...
def congruence(out: Doubled, matrix: _Sparse, middle: Doubled, /) -> None: ...
def lengths(vectors: Floats, out: Floats, /) -> None: ...
def solve_grams(
    grams: Doubled,
    width: int,
    chosen: Indices,
    nobs: Floats,
    rows: Indices,
    columns: Indices,
    values: Doubled,
    k: int,
    intercept: bool,
    facts: Floats,
    out: Floats,
    eliminated: Floats,
    forms: Doubled,
    /,
) -> None: ...
def solve_windows(
    values: Floats,
    weights: Floats,
    k: int,
    intercept: bool,
    facts: Floats,
    spans: Indices,
    fewest: int,
    first: int,
    last: int,
    out: Floats,
    pause: Callable[[], None],
    /,
) -> int: ...
def best_subsets(
    inverse: Floats, largest: float, terms: Indices, report: Callable[[int, float], None], /
) -> list[int]: ...
def lies_within(codes: Codes, count: int, others: Codes, /) -> bool: ...
def recode(codes: Codes, table: Codes, out: Codes, /) -> None: ...
def mark_numbers(text: bytes, separator: str, ends: Indices, marks: Flags, /) -> None: ...
def scan_records(
    text: bytes, separator: str, ends: Indices, widths: Codes, following: NDArray[np.uint8], /
) -> tuple[int, bool, bool, bool]: ...
def widths() -> list[str]: ...
def use(width: str, /) -> None: ...
def factorise(keys: Indices, codes: Codes, /) -> Indices: ...
def arrange(codes: Codes, starts: Indices, order: Indices, /) -> None: ...
def group_grams(starts: Indices, order: Indices, sides: list[Floats], out: Floats, /) -> None: ...
def group_triangles(starts: Indices, order: Indices, values: Floats, out: Floats, /) -> None: ...
def matrix_product(a: Floats, b: Floats, out: Floats, /) -> None: ...
def cell_sums(
    starts: Indices, order: Indices, codes: Codes, cells: int, pieces: list[Floats], out: Floats, /
) -> int: ...
def window_sums(values: Floats, length: int, first: int, out: Floats, /) -> None: ...
def draw_counts(seeds: NDArray[np.uint64], draws: Indices, counts: Floats, /) -> None: ...
def shuffle(seeds: NDArray[np.uint64], starts: Indices, values: Codes, /) -> None: ...
def count_codes(codes: Codes, counts: Indices, /) -> None: ...
def mark_used(codes: Codes, keep: Flags, used: Flags, /) -> None: ...
def sum_by(codes: Codes, values: Floats, sums: Floats, /) -> None: ...
def connect(first: tuple[Codes, int], second: tuple[Codes, int], filled: int, labels: Indices, /) -> None: ...
def drop_singletons(effects: Sequence[tuple[Codes, Floats]], /) -> int: ...
def find_starts(codes: Codes, starts: Indices, /) -> bool: ...
def sort_by_group(codes: Codes, starts: Indices, values: Codes | Floats, out: Codes | Floats, /) -> None: ...

class PointTree:
    def __init__(self, points: Floats, /) -> None: ...
    def branches(self) -> int: ...
    def add_up(self, values: Floats, totals: Floats, /) -> None: ...
    def sum_near(self, totals: Floats, distance: float, first: int, last: int, out: Floats, /) -> None: ...

class Cells:
    def __init__(
        self,
        starts: Indices,
        weights: Floats,
        slopes: Sequence[Floats],
        others: Sequence[tuple[Codes, Floats, int]],
        /,
    ) -> None: ...
    def sweep(self, first: int, last: int, x: Floats, out: Floats, own: Sequence[Floats], /) -> None: ...
    def add_columns(self, first: int, last: int, out: Floats, /) -> None: ...
    def quadratic_forms(self, first: int, last: int, middle: Floats, out: Floats, /) -> None: ...
    def merged(self) -> tuple[Indices, Floats, list[Codes]]: ...
    def pairs_are_fewer(self) -> bool: ...
    def paired(self, first: int, last: int, /) -> tuple[Indices, Floats, list[Codes]]: ...

class Gradients:
    def __init__(self, residual: Floats, direction: Floats, best: Floats, tolerance: float) -> None: ...
    def turn(self, preconditioned: Floats, /) -> tuple[float, bool, bool]: ...
    def step(self, image: Floats, /) -> None: ...
    def error(self, column: int, /) -> float: ...

class Elimination:
    def __init__(self, cells: Cells, effect: int, /) -> None: ...
    def solve(self, rows: Floats, /) -> None: ...
