"""What is known of a sequence besides its items."""

from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from streamclust.columns.texts import Texts
from streamclust.kernels import Float64s


class Details(NamedTuple):
    durations: Float64s  # seconds; NaN if the events have no times
    notes: Texts  # JSON objects with "attributes" and the latest "values" by item, or empty texts

    @staticmethod
    def blank(size: int) -> "Details":
        return Details(np.full(size, np.nan), Texts.blank(size))

    @staticmethod
    def join(parts: "list[Details]") -> "Details":
        durations = np.concatenate([part.durations for part in parts])
        return Details(durations, Texts.join([part.notes for part in parts]))

    def take(self, rows: NDArray[Any]) -> "Details":
        return Details(self.durations[rows], self.notes.take(rows))

    def between(self, first: int, stop: int) -> "Details":
        return Details(self.durations[first:stop], self.notes.between(first, stop))

    def read(self, part: str) -> list[dict[str, Any]]:
        """Each sequence's "attributes", or its "values"."""
        return [orjson.loads(note).get(part, {}) if note else {} for note in self.notes.to_bytes()]
