"""The latest closed sequences of one partition, oldest first."""

from collections import deque
from typing import NamedTuple

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import NEVER
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Int32s, Int64s

UNCOUNTED = -2  # the label of a sequence that is not in the running statistics of the present model
ITEMS_PER_SEQUENCE = 200  # the window also ends at this many items for each sequence allowed
_CHUNK_ITEMS = 8192


class Chunk(NamedTuple):
    """A run of the window's sequences, with what the window notes of each."""

    batch: SequenceBatch
    ends: Int64s  # what each ages from
    labels: Int32s  # the cluster whose sum each is in, UNASSIGNED, or UNCOUNTED

    @staticmethod
    def join(parts: "list[Chunk]") -> "Chunk":
        return Chunk(
            SequenceBatch.join([part.batch for part in parts]),
            np.concatenate([np.zeros(0, np.int64), *(part.ends for part in parts)]),
            np.concatenate([np.zeros(0, np.int32), *(part.labels for part in parts)]),
        )

    @property
    def items(self) -> int:
        return len(self.batch.sequences.items)

    @property
    def uncounted(self) -> int:
        """How many are not in the running statistics. They are always the oldest."""
        return int(np.count_nonzero(self.labels == UNCOUNTED))

    def between(self, first: int, stop: int) -> "Chunk":
        rows = slice(first, stop)
        return Chunk(self.batch.between(first, stop), self.ends[rows], self.labels[rows])

    def take(self, rows: Int64s) -> "Chunk":
        return Chunk(self.batch.take(rows), self.ends[rows], self.labels[rows])


class Window:
    """Kept in chunks, so that adding and expiring cost what they move and not what is held."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.chunks: deque[Chunk] = deque()
        self.size = self.items = 0
        self.entered = 0  # since it was made

    def batches(self) -> list[SequenceBatch]:
        """None of them ever changes, so another thread may read them."""
        return [chunk.batch for chunk in self.chunks]

    def add(self, chunk: Chunk) -> None:
        self.size += chunk.batch.size
        self.entered += chunk.batch.size
        self.items += chunk.items
        if self.chunks and self.chunks[-1].items < _CHUNK_ITEMS // 2:
            chunk = Chunk.join([self.chunks.pop(), chunk])
        for rows, batch in chunk.batch.blocks(_CHUNK_ITEMS):
            self.chunks.append(Chunk(batch, chunk.ends[rows], chunk.labels[rows]))

    def uncount(self) -> None:
        for chunk in self.chunks:
            chunk.labels[:] = UNCOUNTED

    def renumber(self, numbers: Int32s, names: Texts) -> None:
        self.chunks = deque(
            chunk._replace(batch=chunk.batch.renumbered(numbers, names)) for chunk in self.chunks
        )

    def remove(self, unwanted: list[Bools]) -> list[Chunk]:
        """Remove and return these sequences of each chunk."""
        pairs = list(zip(self.chunks, unwanted, strict=True))
        gone = [chunk.take(np.flatnonzero(rows)) for chunk, rows in pairs if rows.any()]
        kept = (chunk.take(np.flatnonzero(~rows)) if rows.any() else chunk for chunk, rows in pairs)
        self.chunks = deque(chunk for chunk in kept if chunk.batch.size)
        self.size -= sum(chunk.batch.size for chunk in gone)
        self.items -= sum(chunk.items for chunk in gone)
        return gone

    def keep_latest(self, count: int) -> None:
        self._remove_oldest(NEVER, count)

    def expire(self, oldest_end: int) -> list[Chunk]:
        """Remove and return, from the front, whatever is past the bounds."""
        return self._remove_oldest(oldest_end, self.capacity)

    def _remove_oldest(self, oldest_end: int, most: int) -> list[Chunk]:
        expired = []
        max_items = max(self.capacity * ITEMS_PER_SEQUENCE, 1_000_000)
        while self.chunks:
            chunk = self.chunks[0]
            size, starts = chunk.batch.size, chunk.batch.sequences.starts
            count = max(self.size - most, 0)
            if self.items > max_items:
                count = max(count, int(np.searchsorted(starts, self.items - max_items)))
            if chunk.ends[0] < oldest_end:
                count = max(count, int(np.argmax(np.append(chunk.ends >= oldest_end, True))))
            if (count := min(count, size)) == 0:
                break
            expired.append(chunk.between(0, count))
            self.size -= count
            self.items -= int(starts[count])
            self.chunks.popleft()
            if count < size:
                self.chunks.appendleft(chunk.between(count, size))
        return expired

    def save(self, newest: int | None = None) -> Stored:
        """All of it, or at most so many of its newest sequences."""
        wanted, parts = self.size if newest is None else newest, []
        for chunk in reversed(self.chunks):
            if wanted <= 0:
                break
            parts.append(chunk.between(max(chunk.batch.size - wanted, 0), chunk.batch.size))
            wanted -= chunk.batch.size
        batch, ends, labels = Chunk.join(parts[::-1])
        return {"sequences": batch.save(), "ends": ends, "labels": labels}

    def restore(self, stored: Stored, names: Texts) -> None:
        batch = SequenceBatch.restore(stored["sequences"], names)
        self.add(Chunk(batch, stored["ends"], stored["labels"]))
