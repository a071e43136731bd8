"""Where the clock stood for each event, after links have held some back and let others go."""

import numpy as np

from streamclust.columns.events import Events
from streamclust.kernels import Int64s
from streamclust.sequencing.clock import Clock
from streamclust.sequencing.crowd import Readings

_SPREAD = 0x2545F4914F6CDD1D  # odd and irregular, so that a position and a time make one number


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
        heard = _marks(self._events) if self._events else np.zeros(0, np.int64)
        order, marks = np.argsort(heard, kind="stable"), _marks(events)
        rows = np.append(order, -1)[np.searchsorted(heard[order], marks)]
        rows[np.append(heard, 0)[rows] != marks] = -1
        return Readings._make(
            np.append(column, before)[rows]
            for column, before in zip(self._readings, self._before, strict=True)
        )


def _marks(events: Events) -> Int64s:
    return events.positions * _SPREAD + events.times
