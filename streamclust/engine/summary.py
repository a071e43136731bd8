"""What a partition tells whoever learns: its progress, a sample, and its running sums."""

from typing import NamedTuple

import numpy as np

from streamclust.columns.sequences import Corpus
from streamclust.kernels import Int64s
from streamclust.model.sampling import Draw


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
