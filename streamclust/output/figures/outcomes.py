"""One outcome over the clusters: means with their 95% intervals, and which may be shown."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED
from streamclust.columns.details import RATE, TIME
from streamclust.kernels import Float64s, Hashes
from streamclust.output.headcounts import Headcount

_Z = 1.959963984540054
_DIGITS = 12  # the last few of a sum depend on how the input was divided
_NOTHING = dict.fromkeys(("mean", "low", "high", "total", "sequences"))


class Moments(NamedTuple):
    """An outcome in a group of sequences."""

    members: Headcount
    measured: Headcount  # those that have a value
    some: Headcount  # whose value is not 0
    none: Headcount
    total: float
    squares: float  # of the values' distances from their mean

    @staticmethod
    def of(values: Float64s, owners: Hashes, needed: int) -> "Moments":
        members, known = Headcount.of(owners, needed), ~np.isnan(values)
        values, owners = values[known], owners[known]
        counts = (
            Headcount.of(o, needed) for o in (owners, owners[values != 0], owners[values == 0])
        )
        measured, some, none = counts
        total = float(values.sum())
        squares = float(np.square(values - total / max(len(values), 1)).sum())
        return Moments(members, measured, some, none, total, squares)

    @property
    def mean(self) -> float:
        return self.total / max(self.measured.size, 1)

    def plus(self, other: "Moments") -> "Moments":
        one, another = self.measured.size, other.measured.size
        between = (self.mean - other.mean) ** 2 * one * another / max(one + another, 1)
        return Moments(
            self.members.plus(other.members),
            self.measured.plus(other.measured),
            self.some.plus(other.some),
            self.none.plus(other.none),
            self.total + other.total,
            self.squares + other.squares + between,
        )


class Outcome:
    """The moments of one outcome, by cluster id."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._cells: dict[int, Moments] = {}

    def add(self, cluster: int, moments: Moments) -> None:
        known = self._cells.get(cluster)
        self._cells[cluster] = known.plus(moments) if known else moments

    def merge(self, other: "Outcome") -> None:
        for cluster, moments in other._cells.items():
            self.add(cluster, moments)

    def overall(self) -> dict[str, Any]:
        if not self._cells:
            return unknown()
        everyone = self._pooled(sorted(self._cells))
        return self._figure(everyone) if self._may_show(everyone) else unknown(withheld=True)

    def by_cluster(self) -> dict[int, dict[str, Any]]:
        hidden = self._hidden()
        return {
            cluster: unknown(withheld=True) if cluster in hidden else self._figure(cell)
            for cluster, cell in self._cells.items()
        }

    def _hidden(self) -> set[int]:
        """The overall figure less those shown gives the rest together. So more clusters are hidden,
        the smallest that will do, until that says nothing of any one of them."""
        cells = self._cells
        hidden = {cluster for cluster, cell in cells.items() if not self._may_show(cell)}
        if not hidden:
            return hidden
        everyone = self._pooled(list(cells))
        if not self._may_show(everyone):
            return set(cells)
        hidden |= cells.keys() & {UNASSIGNED}  # which has no card
        while self._is_mixed(everyone) and not self._is_mixed(self._pooled([*hidden])):
            costs = (
                (not self._is_mixed(self._pooled([*hidden, cluster])), cell.members.size, cluster)
                for cluster, cell in cells.items()
                if cluster not in hidden
            )
            hidden.add(min(costs)[-1])
        return hidden

    def _groups(self, cell: Moments) -> list[Headcount]:
        """The groups of people that its figure tells of."""
        if self.kind == TIME:
            return [cell.measured]
        return [cell.some, cell.none] if self.kind == RATE else [cell.some]

    def _may_show(self, cell: Moments) -> bool:
        return cell.members.enough and not any(group.few for group in self._groups(cell))

    def _is_mixed(self, cell: Moments) -> bool:
        """Unlike a rate of 0, which would hold for each cluster in it too."""
        return all(group.enough for group in self._groups(cell))

    def _pooled(self, clusters: list[int]) -> Moments:
        return functools.reduce(Moments.plus, (self._cells[cluster] for cluster in clusters))

    def _figure(self, cell: Moments) -> dict[str, Any]:
        if not (size := cell.measured.size):
            return unknown()
        low, high = _wilson(cell.mean, size) if self.kind == RATE else _student(cell)
        if low is not None and self.kind == TIME:
            low = max(low, 0.0)
        figures = {"mean": cell.mean, "low": low, "high": high, "total": cell.total}
        rounded = {name: each and float(f"{each:.{_DIGITS}g}") for name, each in figures.items()}
        return rounded | {"sequences": size, "withheld": False}


def unknown(withheld: bool = False) -> dict[str, Any]:
    """The figure of a cluster where nothing was measured, or that may not be shown."""
    return _NOTHING | {"sequences": None if withheld else 0, "withheld": withheld}


def _wilson(rate: float, size: int) -> tuple[float | None, float | None]:
    pull = _Z**2 / size
    centre = (rate + pull / 2) / (1 + pull)
    margin = _Z * math.sqrt((rate * (1 - rate) + pull / 4) / size) / (1 + pull)
    return centre - margin if rate > 0 else 0.0, centre + margin if rate < 1 else 1.0


def _student(cell: Moments) -> tuple[float | None, float | None]:
    from scipy.special import stdtrit  # slow to import

    if (size := cell.measured.size) < 2:
        return None, None
    margin = float(stdtrit(size - 1, 0.975)) * math.sqrt(cell.squares / (size - 1) / size)
    return cell.mean - margin, cell.mean + margin
