"""What goes into the engine."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns import generic
from streamclust.columns.details import Details
from streamclust.columns.texts import Texts
from streamclust.columns.versions import Versions
from streamclust.kernels import Bools, Bytes, Float64s, Hashes, Int64s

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
    attributes: dict[str, Texts] | None = None  # by field; an empty text where there is none
    details: Details | None = None
    stamped: Bytes | None = None  # 1 where the time is Kafka's stamp, for want of its own
    versions: Versions | None = None  # in a feed that has corrections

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
        if len({part.stamped is None for part in parts}) > 1:
            parts = [
                part._replace(stamped=np.zeros(part.size, np.uint8))
                if part.stamped is None
                else part
                for part in parts
            ]
        return Events._make(map(generic.join, zip(*parts, strict=True)))

    @staticmethod
    def from_columns(columns: dict[str, Any]) -> "Events":
        fields: dict[str, Any] = {}
        for path, column in columns.items():
            name, nested, field = path.partition(".")
            fields[name] = fields.get(name, {}) | {field: column} if nested else column
        return Events(**fields)

    @property
    def size(self) -> int:
        return len(self.times)

    @property
    def dropped(self) -> Bools | None:
        """Which have no item, and are only for outcomes or corrections; None if none is."""
        if self.details is None and self.versions is None:
            return None
        blank = ~self.has_item
        return blank if blank.any() else None

    @property
    def has_item(self) -> Bools:
        return np.diff(self.items.starts) > 0

    @property
    def any_stamped(self) -> bool:
        return self.stamped is not None and bool(self.stamped.any())

    def columns(self) -> dict[str, Any]:
        """Those that are present, flat: an attribute's is named like "attributes.age"."""
        flat: dict[str, Any] = {}
        for name, column in self._asdict().items():
            if isinstance(column, dict):
                flat |= {f"{name}.{field}": each for field, each in column.items()}
            elif column is not None:
                flat[name] = column
        return flat

    def between(self, first: int, stop: int) -> "Events":
        return Events._make(generic.between(column, first, stop) for column in self)

    def take(self, rows: NDArray[Any]) -> "Events":
        return Events._make(generic.take(column, rows) for column in self)

    def filtered(self, kept: Bools) -> "Events":
        return self if kept.all() else self.take(np.flatnonzero(kept))


def microseconds(seconds: float | None) -> int:
    return FOREVER if seconds is None else round(seconds * SECOND)
