"""Which series a partition has met, so that an event of a new one costs a single look-up."""

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.texts import TABLE_SEED, mix
from streamclust.kernels import Bools, Hashes, lean_kernel
from streamclust.kernels.intrinsics import AHEAD, prefetch


class Seen:
    """A set that keeps 32 bits of each hash. It very seldom takes a new one for old, and never the
    other way round. Nothing leaves it, so its owner makes another when it is full."""

    def __init__(self, size: int = 0) -> None:
        """With room for at least half as many again."""
        self._table = np.zeros(1 << (2 * size).bit_length(), np.uint32)
        self.room = 3 * len(self._table) // 4

    def add(self, hashes: Hashes) -> Bools:
        """Returns which were there already. There must be room for all of them."""
        assert len(hashes) <= self.room
        found = np.empty(len(hashes), np.bool_)
        self.room -= _add(self._table, hashes, TABLE_SEED, found)
        return found


@lean_kernel
def _add(table: NDArray[np.uint32], hashes: Hashes, seed: int, found: Bools) -> int:
    mask, added = len(table) - 1, 0
    for row in range(len(hashes)):
        ahead = mix(hashes[min(row + AHEAD, len(hashes) - 1)] ^ np.uint64(seed))
        prefetch(table, np.int64(ahead) & mask)
        word = mix(hashes[row] ^ np.uint64(seed))
        place, tag = np.int64(word) & mask, np.uint32(word >> np.uint64(32) | np.uint64(1))
        while table[place] and table[place] != tag:
            place = (place + 1) & mask
        found[row] = table[place] == tag
        table[place], added = tag, added + (not found[row])
    return added
