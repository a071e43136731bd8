"""What the clusters have been: their sizes over time, and their lineage. Both are bounded."""

import copy
from collections import deque
from dataclasses import asdict
from typing import Any

import numpy as np

from streamclust.columns.ragged import distinct
from streamclust.kernels import Int64s
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.output.headcounts import Headcount, groups

MOST_PERIODS = 72
MOST_CHANGES = 100
_FEWEST_PERIODS = 12
_MOST_FOLDED = 0.1  # into "other"; past it, periods are shown wider than they are kept
_WIDTHS = (1, 2, 10, 30, 60, 120, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400)  # then doubling


class History:
    """Periods widen as time goes on. Once they are `widest`, the oldest are dropped instead.

    With no `widest` it is of a replay, whose times are those of people's events.
    """

    def __init__(self, min_keys: int, widest: float = np.inf) -> None:
        self._nobody, self._widest, self._width = Headcount(min_keys), widest, _WIDTHS[0]
        self._periods: dict[int, dict[int, Headcount]] = {}  # then by cluster
        self._changes: deque[dict[str, Any]] = deque(maxlen=MOST_CHANGES)
        self._names: dict[int, str] = {}
        self._model: Model | None = None

    @property
    def latest(self) -> int:
        """When the latest period begins."""
        return max(self._periods, default=0) * self._width

    def count(self, finals: Assignments, times: Int64s) -> None:
        while len({*self._periods, *distinct(times // self._width).tolist()}) > MOST_PERIODS:
            if self._width >= self._widest:
                break
            self._widen()
        periods, clusters = times // self._width, finals.answers.clusters + 1
        ids, owners = int(clusters.max(initial=0)) + 1, finals.traces.facts["owner"]
        for cell, rows in groups(periods * ids + clusters):
            cells, cluster = self._periods.setdefault(cell // ids, {}), cell % ids - 1
            cells[cluster] = cells.get(cluster, self._nobody).with_rows(owners, rows)
        for period in sorted(self._periods)[:-MOST_PERIODS]:
            del self._periods[period]

    def merge(self, other: "History") -> None:
        """Add the sizes that were counted elsewhere."""
        other = copy.copy(other)
        while self._width != other._width:
            min(self, other, key=lambda each: each._width)._widen()
        for period, cells in other._periods.items():
            for cluster, cell in cells.items():
                self._add(period, cluster, cell)
        while len(self._periods) > MOST_PERIODS and self._width < self._widest:
            self._widen()

    def follow(self, model: Model, time: float) -> None:
        """Take the model's names, its edits, and its lineage if it is a new fit."""
        before, self._model = self._model, model
        if model is before:
            return
        seen = before.catalogue.edits if before else ()
        changes = [asdict(edit) for edit in model.catalogue.edits if edit not in seen]
        if before is None or model.digest != before.digest:
            when = {"model": model.number, "at": time}
            changes += [asdict(change) | when for change in model.identity.lineage]
        self._changes.extend(changes)
        mentioned = self._mentioned()
        self._names = {id_: name for id_, name in self._names.items() if id_ in mentioned}
        self._names |= model.names

    def view(self) -> dict[str, Any]:
        shown = copy.copy(self)
        while len(shown._periods) > _FEWEST_PERIODS and shown._folded() > _MOST_FOLDED:
            shown._widen()
        periods = [each for each in map(shown._period, sorted(shown._periods)) if each["sizes"]]
        changes = list(self._changes)
        if self._widest == np.inf:
            changes = [c if c.get("edit") else _dated_to_a_period(c, periods) for c in changes]
        names = dict.fromkeys(self._mentioned(), "an earlier cluster") | self._names
        return {
            "width": shown._width,
            "periods": periods,
            "changes": changes,
            "names": {str(id_): name for id_, name in sorted(names.items())},
        }

    def _mentioned(self) -> set[int]:
        ids = {change[part] for change in self._changes for part in ("cluster", "other")}
        return {id_ for id_ in ids.union(*self._periods.values()) if id_ is not None and id_ >= 0}

    def _folded(self) -> float:
        """The share of the sequences whose cluster has too few persons in their period."""
        cells = [cell for period in self._periods.values() for cell in period.values()]
        return sum(c.size for c in cells if not c.enough) / sum(c.size for c in cells)

    def _period(self, number: int) -> dict[str, Any]:
        cells, other = {}, self._nobody
        for cluster, cell in sorted(self._periods[number].items()):
            if cluster >= 0 and cell.enough:
                cells[str(cluster)] = cell
            else:
                other = other.plus(cell)
        cells |= {"other": other} if other.enough else {}
        return {
            "at": number * self._width,
            "sizes": {id_: cell.size for id_, cell in cells.items()},
            "total": sum(cell.size for cell in self._periods[number].values()),
        }

    def _widen(self) -> None:
        wider = next((width for width in _WIDTHS if width > self._width), 2 * self._width)
        narrow, self._periods = self._periods, {}
        for period, cells in narrow.items():
            for cluster, cell in cells.items():
                self._add(period * self._width // wider, cluster, cell)
        self._width = wider

    def _add(self, period: int, cluster: int, count: Headcount) -> None:
        cells = self._periods.setdefault(period, {})
        cells[cluster] = cells.get(cluster, self._nobody).plus(count)


def _dated_to_a_period(change: dict[str, Any], periods: list[dict[str, Any]]) -> dict[str, Any]:
    """To the last that is shown before it, if any: an exact time may be that of one person."""
    earlier = (period["at"] for period in periods if period["at"] <= change["at"])
    return change | {"at": max(earlier, default=None)}
