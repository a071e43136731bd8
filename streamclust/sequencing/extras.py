"""The optional columns of events."""

from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from streamclust.columns.events import Events
from streamclust.columns.ragged import with_room
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import Float64s, Hashes, Int32s


class Extras(NamedTuple):
    """A column that the events lack is empty. Texts are numbered by the vocabulary of items."""

    ties: Int32s = np.zeros(0, np.int32)
    attributes: Int32s = np.zeros(0, np.int32)
    ids: Hashes = np.zeros(0, np.uint64)
    values: Float64s = np.zeros(0)

    @staticmethod
    def of(events: Events, names: Vocabulary) -> "Extras":
        rows = zip(*(each.to_list() for each in (events.attributes or {}).values()), strict=True)
        objects = (
            {n: v for n, v in zip(events.attributes or (), r, strict=True) if v} for r in rows
        )
        notes = Texts.of(orjson.dumps(each).decode() if each else "" for each in objects)
        ties, attributes = (
            texts and names.add(texts) for texts in (events.ties, events.attributes and notes)
        )
        given = ties, attributes, events.ids, events.values
        columns: list[Any] = [b if a is None else a for a, b in zip(given, Extras(), strict=True)]
        return Extras(*columns)

    def take(self, rows: NDArray[Any]) -> "Extras":
        return Extras._make(column[rows] if len(column) else column for column in self)

    def with_rows(self, rows: Int32s, new: "Extras", size: int) -> "Extras":
        """These, grown to `size`, with `new` written at the rows."""

        def written(held: Any, given: Any) -> Any:
            if len(held) or len(given):
                held = with_room(held, size)
                held[rows] = given if len(given) else 0
            return held

        return Extras._make(map(written, self, new))
