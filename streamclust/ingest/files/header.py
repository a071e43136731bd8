"""Where the header of a CSV file is, below any title, and what separates its cells."""

import csv
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

WITHIN_LINES = 50
LONGEST_ROW = 1 << 21  # bytes
_SEPARATORS = ",|;\t"

Rows = list[list[str]]


class Header(NamedTuple):
    """The line that names the columns, and the mark between them."""

    line: int
    separator: str


def find_header(lines: list[str], wanted: Iterable[str]) -> Header:
    """The line with the most of the wanted fields. If none has any, the shape of the file tells."""
    names = {name.casefold() for name in wanted}
    tables = {mark: [cells_of(line, mark) for line in lines] for mark in _SEPARATORS}

    def likelihood(header: Header) -> tuple[int, int]:
        cells = {cell.casefold() for cell in _filled(tables[header.separator][header.line])}
        return len(cells & names), min(len(cells), 2)

    choices = (Header(line, mark) for line in range(len(lines)) for mark in _SEPARATORS)
    named = max(choices, key=likelihood)
    return named if likelihood(named)[0] else _by_shape(tables) or named


def cells_of(line: str, separator: str) -> list[str]:
    csv.field_size_limit(2 * LONGEST_ROW)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _by_shape(tables: dict[str, Rows]) -> Header | None:
    """The first line of the usual width that is mostly filled, under the steadiest separator."""
    usual = {
        mark: found
        for mark, rows in tables.items()
        for found in Counter(len(row) for row in rows if len(row) > 1).most_common(1)
    }
    if not usual:
        return None
    # The comma loses a tie: a file of decimal commas has as many of them in each line.
    separator = max(reversed(usual), key=lambda mark: usual[mark][1])
    rows, (width, _) = tables[separator], usual[separator]
    filled = [len(_filled(row)) for row in rows]
    fullest = min(width, max(filled))
    return next(
        Header(line, separator)
        for line, count in enumerate(filled)
        if count >= fullest or (len(rows[line]) == width and 2 * count > fullest)
    )


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]
