"""What goes into the engine."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.kernels import Float64s, Hashes, Int64s
from streamclust.sequences.texts import Texts

SECOND = 1_000_000  # times are microseconds since 1970, UTC
NEVER = -(1 << 62)  # before any time, with room for arithmetic
FOREVER = 1 << 60  # longer than any duration, likewise


class Events(NamedTuple):
    """Columns. One that the settings do not ask for is None, and then in every batch."""

    keys: Texts
    items: Texts
    times: Int64s
    positions: Int64s  # each event's row or offset in its source, which settles ties in time
    ties: Texts | None = None  # compared byte by byte, these settle ties before positions do
    ids: Hashes | None = None  # a second event with an id is dropped from its sequence; 0 is no id
    values: Float64s | None = None  # NaN where there is none
    attributes: Texts | None = None  # a JSON object of the non-empty ones, or an empty text

    @staticmethod
    def of(events: Iterable[tuple[str, str, float]], first_position: int = 0) -> "Events":
        """From (key, item, epoch seconds)."""
        rows = list(events)
        return Events(
            Texts.of(row[0] for row in rows),
            Texts.of(row[1] for row in rows),
            np.array([microseconds(row[2]) for row in rows], np.int64),
            first_position + np.arange(len(rows)),
        )

    @staticmethod
    def join(parts: "list[Events]") -> "Events":
        columns: list[Any] = [
            None
            if column[0] is None
            else Texts.join(list(column))
            if isinstance(column[0], Texts)
            else np.concatenate(column)
            for column in zip(*parts, strict=True)
        ]
        return Events(*columns)

    @property
    def size(self) -> int:
        return len(self.times)

    def between(self, first: int, stop: int) -> "Events":
        return self._each(
            lambda c: c.between(first, stop) if isinstance(c, Texts) else c[first:stop]
        )

    def take(self, rows: NDArray[Any]) -> "Events":
        return self._each(lambda column: column.take(rows))

    def _each(self, change: Callable[[Any], Any]) -> "Events":
        columns: list[Any] = [None if column is None else change(column) for column in self]
        return Events(*columns)


def microseconds(seconds: float | None) -> int:
    return FOREVER if seconds is None else round(seconds * SECOND)
