"""What a partition tells whoever learns: its progress, a sample, and its running sums."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamclust.kernels import Bools, Hashes, Int64s
from streamclust.sequences.details import Details
from streamclust.sequences.packed import Corpus

EVENTS_PER_DRAW = 16  # a draw of n sequences also ends at n times this many events
_LONGEST_COUNTED = 250  # so that a few huge sequences do not crowd out the rest


class Progress(NamedTuple):
    events: int = 0  # ever taken in
    closed: int = 0  # ever
    open: int = 0
    window: int = 0  # closed sequences now held

    @staticmethod
    def total(parts: "list[Progress]") -> "Progress":
        return Progress(*map(sum, zip(*parts, strict=True)))

    @property
    def sequences(self) -> int:
        return self.closed + self.open


class Draw(NamedTuple):
    """Sequences in random order, so that any prefix is a fair sample too."""

    corpus: Corpus
    owners: Hashes
    closed: Bools  # the others are open ones that stand in

    @property
    def details(self) -> Details:
        return self.corpus.details or Details.blank(len(self.owners))

    @property
    def counted(self) -> Bools:
        """Those that shares are of: the closed ones, unless there are none yet."""
        return self.closed if self.closed.any() else ~self.closed

    def take(self, rows: Int64s) -> "Draw":
        return Draw(self.corpus.take(rows), self.owners[rows], self.closed[rows])

    def shuffled(self, size: int, rng: Generator) -> "Draw":
        rows = rng.choice(len(self.owners), min(size, len(self.owners)), replace=False)
        return self.take(rows).first(size)

    def first(self, size: int) -> "Draw":
        events = np.cumsum(np.minimum(self.corpus.sequences.lengths, _LONGEST_COUNTED))
        fitting = np.searchsorted(events, size * EVENTS_PER_DRAW) + 1
        draw = self.take(np.arange(min(size, int(fitting), len(self.owners))))
        return draw._replace(corpus=draw.corpus.canonical())


class Summary(NamedTuple):
    progress: Progress
    draw: Draw
    keys: Int64s  # the smallest key hashes: a key in two partitions is picked by both, or neither
    fit: str | None  # that the sums belong to; None if they have not caught up with a model
    sums: Int64s
    sizes: Int64s


def merge_draws(summaries: list[Summary], size: int) -> Draw:
    """One sample, to which each partition gives in proportion to its traffic."""
    traffic = max(sum(summary.progress.sequences for summary in summaries), 1)
    draws = [s.draw.first(-(-size * s.progress.sequences // traffic)) for s in summaries]
    corpus = Corpus.join([draw.corpus for draw in draws]).canonical()
    owners, closed = zip(*((draw.owners, draw.closed) for draw in draws), strict=True)
    return Draw(corpus, np.concatenate(owners), np.concatenate(closed))
