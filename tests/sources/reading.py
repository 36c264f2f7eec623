"""Whole columns from a source, as plain lists."""

import math

from betahat.sources import Reread, open_source


def _again_until_settled(read):
    while True:
        try:
            return read()
        except Reread:
            continue


def numbers(data, name="x", rows=3):
    """The column as floats, with None where it is missing."""
    source = open_source(data)

    def read():
        source.field(name)
        return [value for batch in source.batches([name], [], rows) for value in batch.numbers(name).tolist()]

    return [None if math.isnan(value) else value for value in _again_until_settled(read)]


def labels(data, name="x", rows=3, as_labels=True):
    """The column's levels row by row, checking on the way that each batch lists just its own, once each."""
    source = open_source(data)

    def read():
        source.field(name, as_labels=as_labels)
        cells = []
        for batch in source.batches([], [name], rows):
            found = batch.labels(name).tight()
            levels = found.levels.tolist()
            assert found.codes.dtype == "int32"
            assert len(set(levels)) == len(levels)
            assert set(found.codes.tolist()) - {-1} == set(range(len(levels)))
            cells += [None if code < 0 else levels[code] for code in found.codes]
        return cells

    return _again_until_settled(read)
