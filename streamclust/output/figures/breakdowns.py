"""The clusters against the values of one field, or against days, weeks or months."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED
from streamclust.columns.events import SECOND
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import Hashes, Int32s, Int64s
from streamclust.output.headcounts import Headcount, groups

MOST_VALUES = 5000  # a field with more is an id, and has no breakdown
ALL = -2  # in the place of a cluster: all of them
_PERIOD_NAMES = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
_QUARTER_HOUR = 900  # seconds; every zone's midnight is on one

Cell = tuple[int, str]  # a cluster and a value


class Breakdown:
    """How many sequences each cluster has with each value."""

    def __init__(self, needed: int, in_time_order: bool) -> None:
        self._nobody, self._in_time_order = Headcount(needed), in_time_order
        self._cells: dict[Cell, Headcount] = {}
        self.overflowed = False

    def count(self, values: Texts, clusters: Int32s, owners: Hashes) -> None:
        if self.overflowed:
            return
        different = Vocabulary()
        which = different.add(values).astype(np.int64)
        if different.size > MOST_VALUES:
            self.overflowed, self._cells = True, {}
            return
        names, needed = different.texts.to_list(), self._nobody.needed
        self._add(
            ((int(clusters[rows[0]]), names[code >> 32]), Headcount.of(owners[rows], needed))
            for code, rows in groups(which << 32 | clusters + 1)
        )

    def merge(self, other: "Breakdown") -> None:
        self.overflowed |= other.overflowed
        self._add(other._cells.items())

    def by_cluster(self) -> dict[int, list[dict[str, Any]]]:
        """And of ALL. `mix` is the value's share of the cluster, and `share` the cluster's of it.

        What may not be shown is pooled at the end, under the value None.
        """
        cells = dict(self._cells)
        for (_, value), count in self._cells.items():
            cells[ALL, value] = cells.get((ALL, value), self._nobody).plus(count)
        rows: dict[int, list[Cell]] = defaultdict(list)
        for cell in sorted(cells, key=lambda c: (0 if self._in_time_order else -cells[c].size, c)):
            rows[cell[0]].append(cell)
        hidden = self._hidden(cells, list(rows.values()))

        def entries(row: list[Cell]) -> list[dict[str, Any]]:
            whole = sum(cells[cell].size for cell in row)
            shown: list[tuple[str | None, int, int | None]] = [
                (
                    value,
                    cells[id_, value].size,
                    None if (ALL, value) in hidden else cells[ALL, value].size,
                )
                for id_, value in row
                if (id_, value) not in hidden
            ]
            if (rest := self._pooled(cells[cell] for cell in row if cell in hidden)).enough:
                shown.append((None, rest.size, None))
            return [
                {
                    "value": value,
                    "sequences": size,
                    "mix": round(size / whole, 6),
                    "share": total and round(size / total, 6),
                }
                for value, size, total in shown
            ]

        return {cluster: entries(row) for cluster, row in rows.items()}

    def _hidden(self, cells: dict[Cell, Headcount], rows: list[list[Cell]]) -> set[Cell]:
        """Each cluster's size and each value's total are known. So a row or a column that hides
        anything must hide two cells, with enough persons between them."""
        columns: dict[str, list[Cell]] = defaultdict(list)
        for cell in sorted(cells):
            columns[cell[1]].append(cell)
        hidden = {cell for cell, count in cells.items() if count.few}
        settled = False
        while not settled:
            settled = True
            for line in [*rows, *columns.values()]:
                unseen = [cells[cell] for cell in line if cell in hidden]
                if unseen and not (unseen[1:] and self._pooled(unseen).enough):
                    others = [cell for cell in line if cell not in hidden]
                    if others:  # those with no cluster have no card, so they cost nothing
                        hidden.add(
                            min(others, key=lambda c: (c[0] != UNASSIGNED, cells[c].size, c))
                        )
                        settled = False
        return hidden

    def _pooled(self, counts: Iterable[Headcount]) -> Headcount:
        return functools.reduce(Headcount.plus, counts, self._nobody)

    def _add(self, counts: Iterable[tuple[Cell, Headcount]]) -> None:
        before = len(self._cells)
        for cell, count in counts:
            self._cells[cell] = self._cells.get(cell, self._nobody).plus(count)
        if len(self._cells) > max(before, MOST_VALUES):
            self.overflowed |= len({value for _, value in self._cells}) > MOST_VALUES
        if self.overflowed:
            self._cells = {}


def periods(times: Int64s, period: str, timezone: str) -> Texts:
    """The name of the day, ISO week or month that each time is in."""
    zone, epoch = UTC if timezone == "UTC" else ZoneInfo(timezone), datetime(1970, 1, 1, tzinfo=UTC)
    step = 86_400 if zone is UTC else _QUARTER_HOUR
    steps, which = np.unique(times // (step * SECOND), return_inverse=True)
    moments = ((epoch + timedelta(seconds=n * step)).astimezone(zone) for n in steps.tolist())
    return Texts.of(moment.strftime(_PERIOD_NAMES[period]) for moment in moments).take(which)
