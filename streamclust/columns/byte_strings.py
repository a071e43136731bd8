"""The keys or values of messages: a column for kernels, and a list for whoever needs one."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamclust.columns.ragged import take_spans
from streamclust.columns.texts import Texts
from streamclust.kernels import Int64s

_NO_ROWS = np.zeros(0, np.int64)


class ByteStrings(Sequence[Any]):
    """Each text as bytes, or None in the rows that are `null`. They are made on first use."""

    ending = 0  # bytes after each, which are no part of it

    def __init__(self, texts: Texts, null: Int64s = _NO_ROWS) -> None:
        self.texts, self.null = texts, null

    def __len__(self) -> int:
        return self.texts.size

    def __getitem__(self, rows: Any) -> Any:
        return self._listed[rows]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._listed)

    def first(self, count: int) -> list[bytes | None]:
        """Without making the rest."""
        return list(type(self)(self.texts.between(0, count), self.null[self.null < count]))

    @functools.cached_property
    def _listed(self) -> list[bytes | None]:
        data, ending = self.texts.data.tobytes(), self.ending
        bounds = itertools.pairwise(self.texts.starts.tolist())
        listed: list[bytes | None] = [data[start : stop - ending] for start, stop in bounds]
        for row in self.null.tolist():
            listed[row] = None
        return listed


class Lines(ByteStrings):
    """Those whose texts each end in a line feed, as scanners want and writers leave them."""

    ending = 1

    def all_start_with(self, start: bytes) -> bool:
        data, starts = self.texts
        if np.count_nonzero(starts[1:] - starts[:-1] <= len(start)):
            return False
        firsts = starts[:-1]
        return not any(np.count_nonzero(data[firsts + n] != byte) for n, byte in enumerate(start))

    def after(self, size: int) -> "Lines":
        """Without so many of their first bytes, which each must have."""
        data, starts = self.texts
        return Lines(Texts(*take_spans(data, starts[:-1] + size, starts[1:])))
