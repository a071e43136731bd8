"""The samples that models are fitted on. They are in random order, so any prefix is fair too."""

import numpy as np
from numpy.random import Generator

from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Bools

ITEMS_PER_SEQUENCE = 16  # a sample of n sequences also ends at n times this many items
_LONGEST_COUNTED = 250  # so that a few huge sequences do not crowd out the rest


def shuffled(batch: SequenceBatch, size: int, rng: Generator) -> SequenceBatch:
    return first(batch.take(rng.choice(batch.size, min(size, batch.size), replace=False)), size)


def by_hash(batch: SequenceBatch, size: int) -> SequenceBatch:
    """The sequences whose ids rank first, so that how the input was ordered makes no difference.

    Nor does how it was divided: the sample of the parts' samples is the sample of the whole.
    Nor does the seed, which would otherwise change the clusters by changing what they are of.
    """
    batch = without_late(batch)
    ranks = batch.facts["id"]
    rows = np.argpartition(ranks, min(size, batch.size) - 1)[:size]
    return first(batch.take(rows[np.argsort(ranks[rows])]), size)


def without_late(batch: SequenceBatch) -> SequenceBatch:
    """A fragment is labelled like any sequence, but is no behaviour to learn from."""
    late = batch.facts["late"]
    return batch.take(np.flatnonzero(~late)) if late.any() else batch


def first(batch: SequenceBatch, size: int) -> SequenceBatch:
    """As many as a sample of this size has room for, with their items numbered by name."""
    items = np.cumsum(np.minimum(batch.sequences.lengths, _LONGEST_COUNTED))
    fitting = np.searchsorted(items, size * ITEMS_PER_SEQUENCE) + 1
    return batch.anonymous().between(0, min(size, int(fitting))).canonical()


def counted(sample: SequenceBatch) -> Bools:
    """Those that shares are of: the closed ones, unless there are only open ones standing in."""
    closed = sample.closed
    return closed if closed.any() else ~closed
