"""Rows that wait until no earlier one is expected."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.details import restore_columns, save_columns
from streamclust.columns.events import Events
from streamclust.columns.roles import with_details
from streamclust.columns.stored import Stored
from streamclust.kernels import Bools, Int64s

_SERIAL, _ARRIVED = "serial", "arrived"  # details that rows have only while they are held
_SMALL = 512  # rows of a part that the next is joined to


class _Part(NamedTuple):
    """Rows that came at about the same time, with the least of their times and arrivals."""

    rows: Events
    earliest: int
    arrived: int

    @staticmethod
    def of(rows: Events) -> "_Part":
        return _Part(rows, int(rows.times.min()), int(_detail(rows, _ARRIVED).min()))


class Held:
    """In parts, so that taking out the few that are due does not touch the rest."""

    def __init__(self) -> None:
        self._parts: list[_Part] = []
        self.size = 0

    @property
    def rows(self) -> list[Events]:
        return [part.rows for part in self._parts]

    def add(self, rows: Events) -> None:
        """Of rows that are `stamped`."""
        if not rows.size:
            return
        self.size += rows.size
        if self._parts and self._parts[-1].rows.size + rows.size < _SMALL:
            rows = Events.join([self._parts.pop().rows, rows])
        self._parts.append(_Part.of(rows))

    def take_due(self, time: int, arrived: int, most: int) -> list[Events]:
        """Those up to a time, those that came before `arrived`, and the oldest past `most`."""
        taken = []
        while self.size > most:
            taken.append(self._parts.pop(0).rows)
            self.size -= taken[-1].size
        return taken + self.take(
            lambda rows: (rows.times <= time) | (_detail(rows, _ARRIVED) < arrived),
            lambda part: part.earliest <= time or part.arrived < arrived,
        )

    def until(self, time: int) -> list[Events]:
        """Those up to a time, which stay held."""
        return [p.rows.filtered(p.rows.times <= time) for p in self._parts if p.earliest <= time]

    def take(
        self,
        wanted: Callable[[Events], Bools],
        may_have: Callable[[_Part], bool] = lambda part: True,
    ) -> list[Events]:
        taken, kept = [], []
        for part in self._parts:
            if may_have(part) and (chosen := wanted(part.rows)).any():
                taken.append(part.rows.filtered(chosen))
                self.size -= taken[-1].size
                kept += [] if chosen.all() else [_Part.of(part.rows.filtered(~chosen))]
            else:
                kept.append(part)
        self._parts = kept
        return taken

    def save(self, since: int = 0) -> Stored:
        """The rows from that serial number on, and the numbers of all."""
        numbers = np.sort(np.concatenate([np.zeros(0, np.int64), *map(serials, self.rows)]))
        new = [rows.filtered(serials(rows) >= since) for rows in self.rows]
        return {
            "rows": save_columns(Events.join(new).columns()) if any(e.size for e in new) else None,
            "serial_steps": np.diff(numbers, prepend=0),
        }

    def restore(self, pieces: list[Stored]) -> None:
        """From what was saved in turn, each since the one before."""
        still_held = np.cumsum(pieces[-1]["serial_steps"])
        for stored in (piece["rows"] for piece in pieces if piece["rows"]):
            rows = Events.from_columns(restore_columns(stored))
            self.add(rows.filtered(np.isin(serials(rows), still_held)))


def stamped(rows: Events, numbers: Int64s, elapsed: int) -> Events:
    return with_details(rows, serial=numbers, arrived=np.full(rows.size, elapsed))


def serials(rows: Events) -> Int64s:
    return _detail(rows, _SERIAL)


def unstamped(rows: Events) -> Events:
    details = (rows.details or {}).items()
    return rows._replace(details={n: each for n, each in details if n not in (_SERIAL, _ARRIVED)})


def _detail(rows: Events, name: str) -> NDArray[Any]:
    assert rows.details
    column: NDArray[Any] = rows.details[name]
    return column
