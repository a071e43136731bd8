"""Batches that wait: in memory while they are few, and otherwise all on disk."""

import functools
import os
import pickle
import tempfile
from typing import IO, Generic, TypeVar

Batch = TypeVar("Batch")

MOST_HELD = 256 << 20  # bytes


class Spool(Generic[Batch]):
    """Its file has no name, so nobody else can write to it and nothing is left behind."""

    def __init__(self) -> None:
        self._held: dict[int, Batch] = {}
        self._offsets: list[int] = []  # of those on disk
        self._count = self._bytes = 0

    def __enter__(self) -> "Spool[Batch]":
        return self

    def __exit__(self, *_: object) -> None:
        if self._offsets:
            self._file.close()

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(prefix="streamclust-")

    def put(self, batch: Batch) -> int:
        """Returns the number to get it by. All are put before any is got."""
        self._held[self._count], self._count = batch, self._count + 1
        if self._bytes <= MOST_HELD:
            self._bytes += _size_of(batch)
        if self._bytes > MOST_HELD:
            for number in list(self._held):
                self._offsets.append(self._file.seek(0, os.SEEK_END))
                pickle.dump(self._held.pop(number), self._file, pickle.HIGHEST_PROTOCOL)
        return self._count - 1

    def get(self, number: int) -> Batch:
        """Each can be got once."""
        if not self._offsets:
            return self._held.pop(number)
        self._file.seek(self._offsets[number])
        batch: Batch = pickle.load(self._file)
        return batch


def _size_of(batch: object) -> int:
    """Without copying its arrays."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(batch, pickle.HIGHEST_PROTOCOL, buffer_callback=arrays.append)
    return len(rest) + sum(memoryview(array).nbytes for array in arrays)
