"""What a predecessor left of one partition of the input, for its successor to read again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclust.columns.events import NEVER, Events
from streamclust.ingest.message_batch import MessageBatch
from streamclust.kafka.bookmarks import Bookmark
from streamclust.kernels import Bools, Int64s

ANY_TIME = NEVER
_SPREAD = 0x2545F4914F6CDD1D  # odd and irregular, so that an offset and a time make one number


class Unpublished:
    """The events of these offsets and times, and all from `rest` on.

    Times matter where a message holds several events, of which only some were published.
    """

    def __init__(self, offsets: Int64s, times: Int64s, rest: Bookmark) -> None:
        self.rest = rest
        self.first = rest._replace(offset=int(offsets.min(initial=rest.offset)))
        self._offsets, self._marks = np.unique(offsets), np.unique(offsets * _SPREAD + times)

    def records(self, records: Sequence[Any]) -> Sequence[Any]:
        if records[0].offset >= self.rest.offset:
            return records
        offsets = (batch := MessageBatch.of(records)).offsets()
        wanted = (offsets >= self.rest.offset) | _among(offsets, self._offsets)
        return batch.take(np.flatnonzero(wanted))

    def events(self, events: Events) -> Events:
        wanted = events.positions >= self.rest.offset
        if wanted.all():
            return events
        for times in events.times, ANY_TIME:
            wanted |= _among(events.positions * _SPREAD + times, self._marks)
        return events.take(np.flatnonzero(wanted))


def _among(values: Int64s, ordered: Int64s) -> Bools:
    return np.asarray(np.searchsorted(ordered, values, "right") > np.searchsorted(ordered, values))
