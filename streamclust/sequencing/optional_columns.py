"""The optional columns of events, while those wait in open sequences."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.events import Events
from streamclust.columns.ragged import with_room
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import Int32s

# Named as in `Events.columns`. A column of texts is an int32 one, of their numbers in a vocabulary.
OptionalColumns = dict[str, NDArray[Any]]
NO_TIES = np.zeros(0, np.int32)
_HELD_ELSEWHERE = "keys", "items", "times", "positions", "stamped"


def optional_columns(events: Events, names: Vocabulary) -> OptionalColumns:
    return {
        name: names.add(column) if isinstance(column, Texts) else column
        for name, column in events.columns().items()
        if name not in _HELD_ELSEWHERE
    }


def write_rows(
    held: OptionalColumns, rows: Int32s, new: OptionalColumns, size: int, names: Vocabulary
) -> None:
    """Grow the columns to `size`, and write the new values at the rows.

    Events from before or after a column was asked for have nothing in it.
    """

    def nothing(column: NDArray[Any]) -> int:
        return int(names.add(Texts.blank(1))[0]) if column.dtype == np.int32 else 0

    for name, column in (held | new).items():
        if name not in held:
            held[name] = np.full(size, nothing(column), column.dtype)
        held[name] = with_room(held[name], size)
        held[name][rows] = new[name] if name in new else nothing(column)


def unversioned(columns: OptionalColumns) -> OptionalColumns:
    """Without those that only corrections need."""
    return {name: column for name, column in columns.items() if not name.startswith("versions.")}


def text_columns(columns: OptionalColumns) -> list[Int32s]:
    return [column for column in columns.values() if column.dtype == np.int32]
