"""Records that `--drop` keeps from the model, but that an outcome has to see.

They come among the events, with no item. They are set aside before cutting, so they start, extend
and end no sequence. Each then counts for the first sequence of its key that an event of its time
could still have joined, unless it is more than a gap before that one's start.
"""

import numpy as np

from streamclust.columns.batch import END_ITEM, LENGTH
from streamclust.columns.details import restore_columns, save_columns
from streamclust.columns.events import Events
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Vocabulary
from streamclust.kernels import Int64s
from streamclust.sequencing.rules import Rules
from streamclust.sequencing.shaping import RawSequences

_FEWEST_TO_PRUNE = 4096


class DroppedRecords:
    """Those that wait for their sequence to close."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._parts: list[Events] = []
        self._hashes = np.zeros(0, np.uint64)  # of their keys
        self._prune_at = _FEWEST_TO_PRUNE

    @property
    def held(self) -> Events | None:
        if self._parts[1:]:
            self._parts = [Events.join(self._parts)]
        return self._parts[0] if self._parts else None

    def set_aside(self, events: Events) -> Events:
        """Hold the dropped ones among these, and return the others."""
        if (dropped := events.dropped) is None:
            return events
        self._hold(events.take(np.flatnonzero(dropped)))
        return events.take(np.flatnonzero(~dropped))

    def attached(self, raw: RawSequences, for_good: bool = True) -> RawSequences:
        """The sequences with their dropped records, which are let go if that is `for_good`."""
        if not (raw.keys.size and (held := self.held)):
            return raw
        places, rows = self._homes(held, raw)
        if for_good and len(places):
            self.keep(np.delete(np.arange(held.size), places))
        if held.ids is not None:
            pairs = np.column_stack([rows, held.ids[places].view(np.int64)])
            counted = pairs[:, 1] == 0
            counted[np.unique(pairs, axis=0, return_index=True)[1]] = True
            places, rows = places[counted], rows[counted]
        return raw._replace(dropped=(held.take(places), rows))

    def prune(self, keys: Vocabulary, watermark: int, most: int) -> None:
        """Now and then, forget those that no sequence can claim, and the oldest past `most`."""
        if len(self._hashes) >= self._prune_at and (held := self.held):
            wanted = np.isin(self._hashes, keys.texts.hashes())
            self.keep(np.flatnonzero(wanted | (held.times + self._rules.gap >= watermark))[-most:])
            self._prune_at = max(2 * len(self._hashes), _FEWEST_TO_PRUNE)

    def keep(self, places: Int64s) -> None:
        """Only these of those that are `held`."""
        self._parts = [part.take(places) for part in self._parts if len(places)]
        self._hashes = self._hashes[places]

    def save(self) -> Stored | None:
        return save_columns(held.columns()) if (held := self.held) else None

    def restore(self, stored: Stored | None) -> None:
        if stored:
            self._hold(Events.from_columns(restore_columns(stored)))

    def _hold(self, events: Events) -> None:
        self._parts.append(events)
        self._hashes = np.append(self._hashes, events.keys.hashes())

    def _homes(self, held: Events, raw: RawSequences) -> tuple[Int64s, Int64s]:
        """The places of those that belong to one of these sequences, and the row of each's."""
        rules, bounds, keys = self._rules, raw.sequences.starts, raw.keys.hashes()
        starts, ends = raw.times[bounds[:-1]], raw.times[bounds[1:] - 1]
        dues = np.minimum(ends + rules.gap, starts + rules.max_duration)
        dues = np.where(np.isin(raw.reasons, (END_ITEM, LENGTH)), ends, dues)
        places = np.flatnonzero(np.isin(self._hashes, keys))
        hashes, times = self._hashes[places], held.times[places]
        # Sorted together by key and time, each record is followed by its sequence, if any.
        order = np.lexsort((np.append(times, dues), np.append(hashes, keys)))
        is_sequence = order >= len(places)
        sequences = np.append(order[is_sequence] - len(places), -1)
        records, rows = order[~is_sequence], sequences[np.cumsum(is_sequence)[~is_sequence]]
        found = (rows >= 0) & (keys[rows] == hashes[records])
        found &= times[records] >= starts[rows] - rules.gap
        return places[records[found]], rows[found]
