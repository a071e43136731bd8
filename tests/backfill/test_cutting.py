"""The sort of each key's events, beside its dull twin."""

import numpy as np

from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.sequencing.cutting import _sorting_order


def test_short_and_long_keys_are_sorted_as_one_stable_sort_would():
    rng = np.random.default_rng(0)
    for lengths in [1], [300], [1, 2, 255, 256, 257, 7, 1000, 3]:
        starts = starts_of(np.array(lengths))
        times, ties = rng.integers(20, size=starts[-1]), rng.integers(3, size=starts[-1])
        expected = np.lexsort((ties, times, row_numbers(starts)))
        assert _sorting_order(starts, times, ties).tolist() == expected.tolist()
