"""Ragged arrays: rows of any length stored end to end, with an array of where each starts."""

import mmap
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from streamclust.kernels import Int64s, lean_kernel
from streamclust.kernels.intrinsics import AHEAD, copy, prefetch

Array = TypeVar("Array", bound=NDArray[Any])

_SHORT = 16  # values; copying a fixed number takes no call and no branch
_WORTH_MAPPING = 1 << 20  # bytes
_MAPPED_BY_MALLOC = 32 << 20


def starts_of(lengths: NDArray[Any]) -> Int64s:
    """Where each row starts, with one more entry for the end of the last."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=starts[1:])  # `cumsum` takes longer to get started
    return starts


def joined_starts(parts: list[Int64s]) -> Int64s:
    """The starts of several ragged arrays, once their values are put end to end."""
    starts, row = np.zeros(sum(map(len, parts)) - len(parts) + 1, np.int64), 0
    for part in parts:
        np.add(part[1:], starts[row] - part[0], out=starts[row + 1 : row + len(part)])
        row += len(part) - 1
    return starts


def row_numbers(starts: Int64s) -> Int64s:
    """The row that each value belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def take_rows(values: Array, starts: Int64s, rows: NDArray[Any]) -> tuple[Array, Int64s]:
    """The values and starts of the rows named, in that order."""
    return take_spans(values, starts.take(rows), starts[1:].take(rows))


def take_spans(values: Array, firsts: Int64s, stops: Int64s) -> tuple[Array, Int64s]:
    """The values and starts of these stretches. One that stops before its first is empty."""
    sources, targets = np.ascontiguousarray(firsts), np.empty(len(firsts) + 1, np.int64)
    targets[1:] = stops
    _line_up(sources, targets)
    taken: Any = np.empty(targets[-1], values.dtype)
    _copy_rows(values, sources, taken, targets)
    return taken, targets


def slice_rows(values: Array, starts: Int64s, first: int, stop: int) -> tuple[Array, Int64s]:
    """Rows `first` to `stop`, without copying their values."""
    starts = starts[first : stop + 1]
    return cast(Array, values[starts[0] : starts[-1]]), starts - starts[0]


def distinct(numbers: NDArray[Any]) -> Int64s:
    """The different numbers, ascending. Several times as fast as `np.unique`, which hashes."""
    ordered = np.sort(numbers).astype(np.int64)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def with_room(array: Array, size: int) -> Array:
    """The array itself if it holds `size` entries, or else a longer copy padded with zeros."""
    if size <= len(array):
        return array
    if _WORTH_MAPPING <= max(size, 2 * len(array)) * array.itemsize < _MAPPED_BY_MALLOC:
        # Or all the sizes that it has outgrown would stay resident. A page takes no memory until
        # it is written, so ample room here only saves copies.
        room = max(size, 4 * len(array)) * array.itemsize
        grown = np.frombuffer(mmap.mmap(-1, room, access=mmap.ACCESS_COPY), array.dtype)
    else:
        grown = np.zeros(max(size, 2 * len(array)), array.dtype)
    grown.view(np.uint8)[: array.nbytes] = array.view(np.uint8)  # quicker than by fields
    return cast(Array, grown)


@lean_kernel
def _line_up(sources: Int64s, targets: Int64s) -> None:
    """From where each row stops in its source, to where it stops with the rows end to end."""
    targets[0] = size = 0
    for row in range(len(sources)):
        size += max(targets[row + 1] - sources[row], 0)
        targets[row + 1] = size


@lean_kernel
def _copy_rows(values: NDArray[Any], sources: Int64s, taken: NDArray[Any], targets: Int64s) -> None:
    for row in range(len(sources)):
        prefetch(values, sources[min(row + AHEAD, len(sources) - 1)])
        source, target, length = sources[row], targets[row], targets[row + 1] - targets[row]
        if 0 < length <= _SHORT <= min(len(values) - source, len(taken) - target):
            copy(taken, target, values, source, _SHORT)  # the next row overwrites the excess
        elif length:
            copy(taken, target, values, source, length)
