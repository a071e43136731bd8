"""The sequences that a model is fitted on."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamclust.columns.details import Details
from streamclust.columns.sequences import Corpus
from streamclust.kernels import Bools, Hashes, Int64s

EVENTS_PER_DRAW = 16  # a draw of n sequences also ends at n times this many events
_LONGEST_COUNTED = 250  # so that a few huge sequences do not crowd out the rest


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
