"""Batches that wait on disk."""

import os
import pickle
import tempfile
from typing import Generic, TypeVar

Batch = TypeVar("Batch")


class Spool(Generic[Batch]):
    """A temporary file with no name, so nobody else can write to it and nothing is left behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="streamclust-")  # noqa: SIM115

    def __enter__(self) -> "Spool[Batch]":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put(self, batch: Batch) -> int:
        """Returns the offset to get it by."""
        offset = self._file.seek(0, os.SEEK_END)
        pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
        return offset

    def get(self, offset: int) -> Batch:
        self._file.seek(offset)
        batch: Batch = pickle.load(self._file)
        return batch
