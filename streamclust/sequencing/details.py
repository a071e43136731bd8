"""From the details of events to one value each for their sequence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.columns import generic
from streamclust.columns.details import AMOUNT, DROP, FROM, KEEP, TIME, TO, Details, of_kinds
from streamclust.columns.events import FOREVER, SECOND, Events
from streamclust.columns.ragged import row_numbers
from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Float64s, Int32s, Int64s

_LARGEST_AMOUNT = 1e100  # so that its square, summed, is still a number


def details_of(
    columns: Details,
    names: Texts,
    starts: Int64s,
    times: Int64s,
    dropped: tuple[Events, Int64s] | None,
) -> Details:
    """Texts come as numbers of `names`. Each of the `dropped` records has its sequence's row."""
    details: Details = {}
    rows = row_numbers(starts)
    if dropped:
        rows, times = np.append(rows, dropped[1]), np.append(times, dropped[0].times)
    for name, column in columns.items():
        if column.dtype == np.int32:
            details[name] = first_filled(column, names, starts)
            continue
        if dropped:
            column = generic.join([column, (dropped[0].details or {})[name]])
        details[name] = _measured(name.partition(".")[0], column, rows, times, len(starts) - 1)
    return details


def first_filled(texts: Int32s, names: Texts, starts: Int64s) -> Texts:
    """Each sequence's first text that is not empty."""
    filled = np.flatnonzero(names.starts[texts + 1] > names.starts[texts])
    firsts = np.append(filled, len(texts))[np.searchsorted(filled, starts[:-1])]
    return names.take(texts[np.minimum(firsts, starts[1:] - 1)])


def apply_tests(details: Details, size: int) -> tuple[Details, Bools]:
    """The details that are no tests, and which sequences the tests keep."""
    kept = np.ones(size, bool)
    for kind in KEEP, DROP:
        for passed in of_kinds(details, kind).values():
            kept &= passed == (kind == KEEP)
    return {n: c for n, c in details.items() if n.partition(".")[0] not in (KEEP, DROP)}, kept


def _measured(kind: str, column: NDArray[Any], rows: Int64s, times: Int64s, size: int) -> Float64s:
    at = np.flatnonzero(column)
    column, rows = column[at], rows[at]
    if kind == TIME:
        return _seconds_between(column, rows, times[at], size)
    if kind == AMOUNT:  # in order of size, as a sum of floats must not depend on the order of rows
        order = np.argsort(column)
        amounts = column[order].clip(-_LARGEST_AMOUNT, _LARGEST_AMOUNT)
        return np.bincount(rows[order], amounts, size).astype(np.float64)
    return (np.bincount(rows, minlength=size) > 0).astype(np.float64)


def _seconds_between(marks: NDArray[Any], rows: Int64s, times: Int64s, size: int) -> Float64s:
    """From the first FROM to the first TO that is not before it. One that is both must recur."""

    def earliest(counted: Bools) -> Int64s:
        firsts = np.full(size, FOREVER)
        np.minimum.at(firsts, rows[counted], times[counted])
        return firsts

    began = earliest(marks & FROM > 0)
    ended = earliest((marks & TO > 0) & (times >= began[rows] + (marks & FROM)))
    return np.where(ended < FOREVER, (ended - began) / SECOND, np.nan)
