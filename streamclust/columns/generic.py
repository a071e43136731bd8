"""Taking, slicing and joining the rows of any column, so that tables need not know their kinds.

A column is an array, a ragged one such as `Texts`, a dict of columns, or None.
"""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Column = TypeVar("Column")


def take(column: Column, rows: NDArray[Any]) -> Column:
    if isinstance(column, dict):
        return cast(Column, {name: take(each, rows) for name, each in column.items()})
    return column if column is None else cast(Any, column).take(rows)


def between(column: Column, first: int, stop: int) -> Column:
    if isinstance(column, np.ndarray):
        return cast(Column, column[first:stop])
    if isinstance(column, dict):
        return cast(Column, {name: between(each, first, stop) for name, each in column.items()})
    return column if column is None else cast(Any, column).between(first, stop)


def join(parts: Sequence[Column]) -> Column:
    first: Any = parts[0]
    if isinstance(first, np.ndarray):
        return cast(Column, np.concatenate(cast(Any, parts)))
    if isinstance(first, dict):
        return cast(Column, {name: join([cast(Any, p)[name] for p in parts]) for name in first})
    return cast(Column, first and first.join(list(parts)))
