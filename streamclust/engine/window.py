"""The latest closed sequences of one partition, oldest first."""

from collections import deque
from typing import NamedTuple

import numpy as np

from streamclust.columns.details import Details
from streamclust.columns.sequences import Sequences
from streamclust.columns.traces import Traces
from streamclust.kernels import Hashes, Int32s, Int64s

UNCOUNTED = -2  # the label of a sequence that is not in the tally of the present model
EVENTS_PER_SEQUENCE = 200  # the window also ends at this many events for each sequence allowed
_CHUNK_EVENTS = 8192


class Closed(NamedTuple):
    sequences: Sequences
    details: Details
    owners: Hashes
    ends: Int64s
    labels: Int32s  # the cluster whose sum each is in, UNASSIGNED, or UNCOUNTED

    @staticmethod
    def of(traces: Traces) -> "Closed":
        owners, ends = traces.facts["owner"].copy(), traces.facts["end"].copy()
        return Closed(
            traces.sequences,
            traces.details,
            owners,
            ends,
            np.full(traces.size, UNCOUNTED, np.int32),
        )

    @staticmethod
    def join(parts: "list[Closed]") -> "Closed":
        return Closed(
            Sequences.join([part.sequences for part in parts]),
            Details.join([part.details for part in parts]),
            np.concatenate([part.owners for part in parts]),
            np.concatenate([part.ends for part in parts]),
            np.concatenate([part.labels for part in parts]),
        )

    @property
    def uncounted(self) -> int:
        """How many are not in the tally. They are always the oldest."""
        return int(np.count_nonzero(self.labels == UNCOUNTED))

    def between(self, first: int, stop: int) -> "Closed":
        rows = slice(first, stop)
        sequences, details = self.sequences.between(first, stop), self.details.between(first, stop)
        return Closed(sequences, details, self.owners[rows], self.ends[rows], self.labels[rows])


EMPTY = Closed(
    Sequences.of([]), Details.blank(0), *(np.zeros(0, kind) for kind in ("u8", "i8", "i4"))
)


class Window:
    """Kept in chunks, so that adding and expiring cost what they move and not what is held."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.chunks: deque[Closed] = deque()
        self.size = self.events = 0

    def all(self) -> Closed:
        return Closed.join([EMPTY, *self.chunks])

    def add(self, closed: Closed) -> None:
        self.size += closed.sequences.size
        self.events += len(closed.sequences.items)
        if self.chunks and len(self.chunks[-1].sequences.items) < _CHUNK_EVENTS // 2:
            closed = Closed.join([self.chunks.pop(), closed])
        for rows, _ in closed.sequences.blocks(_CHUNK_EVENTS):
            self.chunks.append(closed.between(rows.start, rows.stop))

    def renumber(self, numbers: Int32s) -> None:
        self.chunks = deque(
            chunk._replace(sequences=chunk.sequences.renumbered(numbers)) for chunk in self.chunks
        )

    def expire(self, oldest_end: int) -> list[Closed]:
        """Remove and return, from the front, whatever is past the bounds."""
        expired = []
        max_events = max(self.capacity * EVENTS_PER_SEQUENCE, 1_000_000)
        while self.chunks:
            chunk = self.chunks[0]
            size = chunk.sequences.size
            too_long = np.searchsorted(chunk.sequences.starts, self.events - max_events)
            too_old = np.argmax(np.append(chunk.ends >= oldest_end, True))
            count = min(max(self.size - self.capacity, int(too_long), int(too_old)), size)
            if count == 0:
                break
            expired.append(chunk.between(0, count))
            self.size -= count
            self.events -= int(chunk.sequences.starts[count])
            self.chunks.popleft()
            if count < size:
                self.chunks.appendleft(chunk.between(count, size))
        return expired
