"""Which keys and events an increment must hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.ragged import starts_of, with_room
from streamclust.columns.stored import Stored
from streamclust.kernels import Bytes, Int32s, Int64s, lean_kernel


class Changes:
    """For each slot and node, the number of the piece of a snapshot that has its last change.

    Piece 0 is the base. Nothing is noted until there is one, so a backfill pays nothing.
    """

    def __init__(self) -> None:
        self._next = 0  # the piece that will have what changes now
        self._slots, self._nodes = np.zeros(0, np.uint8), np.zeros(0, np.uint8)

    def note_slots(self, slots: NDArray[Any]) -> None:
        self._slots = self._noted(self._slots, slots)

    def note_nodes(self, nodes: Int32s) -> None:
        self._nodes = self._noted(self._nodes, nodes)

    def saved(self, piece: int) -> None:
        """This piece has been saved, in the place of any from its number on."""
        if piece < self._next:
            for pieces in self._slots, self._nodes:
                np.minimum(pieces, piece, out=pieces)
        self._next = piece + 1

    def slots(self, since: int) -> Int64s:
        """Those that the pieces before this one do not have as they are."""
        return np.flatnonzero(self._slots >= since)

    def tails(self, since: int, nodes: Int32s, starts: Int64s) -> tuple[Int64s, Stored]:
        """Of the lists of those slots, the places from each one's first new event to its end.

        With them, how long each tail is, and how many of its events earlier pieces have too.
        Sequences close from the front, so those are the last that they have of the key.
        """
        lengths, repeated = np.zeros((2, len(starts) - 1), np.int32)
        _measure_tails(self._nodes, since, nodes, starts, lengths, repeated)
        ends = starts_of(lengths)
        places = np.arange(ends[-1]) + np.repeat(starts[1:] - ends[1:], lengths)
        slot_steps = np.diff(self.slots(since), prepend=0)
        return places, {"slot_steps": slot_steps, "lengths": lengths, "repeated": repeated}

    def _noted(self, pieces: Bytes, rows: NDArray[Any]) -> Bytes:
        if self._next and len(rows):
            pieces = with_room(pieces, int(rows.max()) + 1)
            pieces[rows] = self._next
        return pieces


@lean_kernel
def _measure_tails(
    pieces: Bytes, since: int, nodes: Int32s, starts: Int64s, lengths: Int32s, repeated: Int32s
) -> None:
    for row in range(len(lengths)):
        for node in nodes[starts[row] : starts[row + 1]]:
            if node < len(pieces) and pieces[node] >= since:
                lengths[row] += 1
            elif lengths[row]:
                lengths[row] += 1
                repeated[row] += 1
