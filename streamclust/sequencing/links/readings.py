"""Where the clock stood for each event, after links have held some back and let others go."""

import numpy as np

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.sequencing.clock import Clock
from streamclust.sequencing.crowd import Readings


class Heard:
    """A batch that the clock has been told of as it came. An event that is fed later than it came
    must not be heard again, or it would seem to take time back."""

    def __init__(self, clock: Clock, events: Events | None = None) -> None:
        self._before = clock.watermark, clock.elapsed, False
        self._events = events
        self._readings = Readings(*(np.zeros(0, type(each)) for each in self._before))
        if events:
            self._events = events = (
                events if events.dropped is None else events.filtered(~events.dropped)
            )
            self._readings = clock.advance(events.keys, events.times)

    def readings(self, events: Events) -> Readings:
        """One that was not in the batch has the reading from before it."""
        if events is self._events:
            return self._readings
        marks, rows = Vocabulary(), np.full(len(self._readings.elapsed) + 1, -1)
        if self._events:
            rows[marks.add(_marks(self._events))[::-1]] = np.arange(self._events.size)[::-1]
        rows = rows[marks.find(_marks(events))]
        return Readings._make(
            np.append(column, before)[rows]
            for column, before in zip(self._readings, self._before, strict=True)
        )


def _marks(events: Events) -> Texts:
    """Each one's position and time, as bytes."""
    pairs = np.column_stack([events.positions, events.times])
    return Texts(pairs.view(np.uint8).ravel(), np.arange(events.size + 1) * pairs.itemsize * 2)
