"""Counts of sequences that know whether enough different persons stand behind them."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.kernels import Hashes, Int64s


class Headcount(NamedTuple):
    """So many sequences. Counts can be added in any order, and take little room."""

    needed: int  # persons, for it to be shown
    size: int = 0
    witnesses: frozenset[int] = frozenset()  # hashes of persons, until there are enough

    @staticmethod
    def of(owners: Hashes, needed: int) -> "Headcount":
        witnesses = frozenset(owners[: 4 * needed].tolist())
        if len(witnesses) < needed and len(owners) > 4 * needed:
            witnesses = frozenset(np.unique(owners)[:needed].tolist())
        return Headcount(needed, len(owners), witnesses)

    @property
    def enough(self) -> bool:
        return len(self.witnesses) >= self.needed

    @property
    def few(self) -> bool:
        """Some, but too few to be shown."""
        return self.size > 0 and not self.enough

    def with_rows(self, owners: Hashes, rows: Int64s) -> "Headcount":
        """Whose they are is looked at only until there are enough."""
        if self.enough:
            return Headcount(self.needed, self.size + len(rows), self.witnesses)
        return self.plus(Headcount.of(owners[rows], self.needed))

    def plus(self, other: "Headcount") -> "Headcount":
        witnesses = self.witnesses if self.enough else self.witnesses | other.witnesses
        return Headcount(self.needed, self.size + other.size, witnesses)


def groups(codes: NDArray[Any]) -> Iterator[tuple[int, Int64s]]:
    """Each code, with the rows that have it."""
    order = np.argsort(codes, kind="stable")
    ordered = codes[order]
    firsts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(codes)])
    bounds = itertools.pairwise([*firsts.tolist(), len(codes)])
    for code, (first, stop) in zip(ordered[firsts].tolist(), bounds, strict=True):
        yield code, order[first:stop]
