"""The versions that no open sequence holds: those that were replaced, retracted or published."""

import numpy as np

from streamclust.columns import generic
from streamclust.columns.details import restore_columns, save_columns
from streamclust.columns.ragged import with_room
from streamclust.columns.stored import Stored
from streamclust.kernels import Bools
from streamclust.sequencing.corrections.tables import KEY, Table

SEQUENCE = "sequence"  # a further column: the id of the closed sequence that had it, or else 0
UNKNOWN_SEQUENCE = 1  # it has closed, but gave no final or it is not known which


class History:
    """A table that grows at its end, and forgets its oldest rows to stay within `most`."""

    def __init__(self, most: int) -> None:
        self._most, self._size = most, 0
        self._columns: Table = {}
        self._added = 0
        self._added_by_piece: list[int] = []

    @property
    def table(self) -> Table:
        """It has no columns until the first call of `add`."""
        return generic.between(self._columns, 0, self._size)

    def add(self, rows: Table) -> None:
        count = len(rows[KEY])
        if self._size + count > self._most:  # by a quarter, so that rows are seldom moved
            staying = max(self._most * 3 // 4 - count, 0)
            self.keep(np.arange(self._size) >= self._size - staying)
            rows = generic.between(rows, max(count - self._most, 0), count)
        first, self._size = self._size, self._size + len(rows[KEY])
        self._added += self._size - first
        for name, column in rows.items():
            self._columns[name] = with_room(self._columns.get(name, column[:0]), self._size)
            self._columns[name][first : self._size] = column

    def keep(self, kept: Bools) -> None:
        """Unless only the oldest go, the next piece of a snapshot must be a base."""
        size = int(np.count_nonzero(kept))
        for column in self.table.values():
            column[:size] = column[kept]
        self._size = size

    def save(self, since: int = 0) -> Stored:
        """Given the number of a piece, just the rows that the pieces before it lack."""
        new = self._added - sum(self._added_by_piece[since - 1 : since]) if since else self._size
        rows = np.arange(max(self._size - new, 0), self._size)
        return {"size": self._size, "rows": save_columns(generic.take(self._columns, rows))}

    def saved(self, piece: int) -> None:
        earlier = self._added_by_piece[:piece]
        self._added_by_piece = [*earlier, *[0] * (piece - len(earlier)), self._added]

    def restore(self, stored: Stored) -> None:
        self.add(restore_columns(stored["rows"]))


def folded_history(pieces: list[Stored]) -> Stored:
    """What the pieces that `save` gave amount to."""
    tables = [restore_columns(piece["rows"]) for piece in pieces]
    rows, size = generic.join(tables), pieces[-1]["size"]
    stop = len(rows[KEY])
    return {"size": size, "rows": save_columns(generic.between(rows, stop - size, stop))}
