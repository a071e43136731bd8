"""Sequences of itemsets, packed like any others: each set in order of name, then a separator."""

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.columns.sequences import Sequences
from streamclust.columns.texts import Texts
from streamclust.kernels import Int64s

SEPARATOR = 0  # its name is the empty text, which sorts first


def with_itemsets(batch: SequenceBatch, times: Int64s) -> SequenceBatch:
    """Take together the neighbouring events of a canonical batch that have the same time."""
    (items, starts), rows = batch.sequences, row_numbers(batch.sequences.starts)
    opens = (np.diff(rows, prepend=-1) != 0) | (np.diff(times, prepend=times[:1]) != 0)
    width = batch.names.size + 2
    sets, ends = np.cumsum(opens) - 1, np.arange(opens.sum()) * width + width - 1
    sets, items = np.divmod(np.unique(np.append(sets * width + items + 1, ends)), width)
    items[items == width - 1] = SEPARATOR
    lengths = np.bincount(rows[opens][sets], minlength=len(starts) - 1)
    names = Texts.join([Texts.of([""]), batch.names])
    return SequenceBatch.of_items(Sequences(items.astype(np.int32), starts_of(lengths)), names)
