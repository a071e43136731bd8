"""Maximal dimension sets: the runs of entries whose differences span at most delta.

The kernels take two lines of a matrix and the entries to compare them at. An entry that is NaN in
either line is in no window.
"""

import numpy as np

from streamclust.kernels import Float64s, Int32s, lean_kernel


@lean_kernel
def fits(a: Float64s, b: Float64s, entries: Int32s, delta: float) -> int:
    """How many entries, from the first on, lie in one window."""
    low, high = np.inf, -np.inf
    for at in range(len(entries)):
        difference = a[entries[at]] - b[entries[at]]
        low, high = min(low, difference), max(high, difference)
        if difference != difference or high - low > delta:
            return at
    return len(entries)


@lean_kernel
def thin(
    a: Float64s,
    b: Float64s,
    entries: Int32s,
    delta: float,
    least: int,
    keys: Float64s,
    bins: Int32s,
) -> int:
    """Move to the front the entries that may be in a window of `least`, and count them.

    Bins are at least delta wide, so a window lies within two neighbours. That rules out most
    entries without a sort. `keys` gets the differences; `bins` needs three more places.
    """
    size, low, high = 0, np.inf, -np.inf
    for entry in entries:
        difference = a[entry] - b[entry]
        if difference == difference:
            entries[size], keys[size] = entry, difference
            low, high, size = min(low, difference), max(high, difference), size + 1
    if size < least or high - low <= delta:
        return size
    per_unit = 1 / max(delta * 1.0001, (high - low) / size, 1e-300)
    for at in range(int((high - low) * per_unit) + 3):
        bins[at] = 0
    for at in range(size):
        bins[int((keys[at] - low) * per_unit) + 1] += 1
    kept = 0
    for at in range(size):
        own = int((keys[at] - low) * per_unit) + 1
        entries[kept], keys[kept] = entries[at], keys[at]
        kept += bins[own] + max(bins[own - 1], bins[own + 1]) >= least
    return kept


@lean_kernel
def windows(
    a: Float64s,
    b: Float64s,
    entries: Int32s,
    delta: float,
    least: int,
    keys: Float64s,
    ends: Int32s,
) -> int:
    """Reorder the entries and count the maximal windows of `least` or more.

    Window i is `entries[ends[2 * i] : ends[2 * i + 1]]`, and they come in rising order.
    """
    size = thin(a, b, entries, delta, least, keys, ends)
    gap = size
    while gap > 1:  # Shell's sort compiles in a fraction of the time that NumPy's does
        gap = 1 if gap < 20 else gap * 3 // 10 | 1
        for at in range(gap, size):
            key, entry, place = keys[at], entries[at], at
            while place >= gap and keys[place - gap] > key:
                keys[place], entries[place] = keys[place - gap], entries[place - gap]
                place -= gap
            keys[place], entries[place] = key, entry
    count = stop = 0
    for start in range(size):
        before = stop
        while stop < size and keys[stop] - keys[start] <= delta:
            stop += 1
        if stop > before and stop - start >= least:
            ends[2 * count], ends[2 * count + 1] = start, stop
            count += 1
    return count
