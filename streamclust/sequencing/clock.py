"""A partition's event time: how far its events, and its silence, say that time has come.

The watermark decides only when sequences close, never what is dropped, so it may come back.
`elapsed` never does. It closes the sequences of keys whose own times are no guide.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.events import FOREVER, NEVER, SECOND, microseconds
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts
from streamclust.kernels import Int64s
from streamclust.sequencing.crowd import (
    BUSY,
    PANEL,
    STEPS_PER_GAP,
    Limits,
    Readings,
    follow,
    listen,
    new_crowd,
    set_time,
)
from streamclust.sequencing.erasures import Erasures, Whose
from streamclust.settings.engine import SequenceSettings

DEFAULT_LATENESS = 60 * SECOND
DEFAULT_OUTAGE_GAPS = 4


class Report(NamedTuple):
    """Where a source's clock stood after the events that it has sent so far."""

    source: int
    newest: int
    idle: int  # its silence, whether or not that counts yet
    crowd: int = 0
    panel: int = 0  # how many keys vouch for its time


class Clock:
    """The time that the crowd of keys agrees on, and the wall time spent in silence since."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.lateness = limits, limits.lateness
        self.state = new_crowd()

    @property
    def newest(self) -> int:
        return int(self.state["time"][0])

    @property
    def watermark(self) -> int:
        """No earlier event is expected. Idleness comes on top, and the next event may undo it."""
        return self.newest - self.lateness

    @property
    def elapsed(self) -> int:
        """Only differences mean anything. Idleness comes on top here too."""
        return int(self.state["elapsed"][0])

    @property
    def margin(self) -> int:
        """The most that `elapsed` gains while the crowd catches up with a well-timed event."""
        return (PANEL + PANEL // 3) * (self.limits.gap // STEPS_PER_GAP)

    @property
    def silence(self) -> int:
        return int(self.state["silence"][0])

    @property
    def crowd(self) -> int:
        """About how many keys are heard in a gap."""
        return int(max(self.state["counted"][0], self.state["counted_before"][0]))

    @property
    def idle(self) -> int:
        """The silence, unless it is more likely an outage, with the missing events yet to come."""
        return 0 if self.crowd >= BUSY and self.silence < self.limits.outage else self.silence

    @property
    def in_order(self) -> bool:
        """Whether a key's own latest event shows that its earlier ones have all come."""
        return True

    def advance(self, keys: Texts, times: Int64s) -> Readings:
        readings = Readings(np.empty_like(times), np.empty_like(times), np.empty(len(times), bool))
        follow(self.state, self.limits, keys, times, readings)
        return readings

    def wait(self, duration: int) -> None:
        listen(self.state, self.limits, duration)

    def forget(self, erasures: Erasures) -> None:
        """Those of the panel keep their seats and times, under numbers that are nobody's hash."""
        keys = self.state["keys"][0]
        seats = np.flatnonzero(erasures.covers(Whose.of_keys(keys)))
        keys[seats] = seats + 1

    def as_source(self, number: int) -> Report:
        panel = int(np.count_nonzero(self.state["keys"]))
        return Report(number, self.newest, self.silence, self.crowd, panel)

    def save(self) -> Stored:
        return {"state": self.state.view(np.uint8).copy()}  # or its padding would be random

    def restore(self, stored: Stored) -> None:
        self.state = stored["state"].copy().view(self.state.dtype)


class OrderedClock(Clock):
    """Events sorted by time are never late, and need no second opinion."""

    def advance(self, keys: Texts, times: Int64s) -> Readings:
        now = np.maximum(np.maximum.accumulate(times), self.newest)
        if len(now):
            self.state["time"] = self.state["elapsed"] = now[-1]
            self.state["silence"] = 0
        return Readings(now, now, np.zeros(len(now), bool))


class MergedClock(Clock):
    """The time of events regrouped from several sources, each of which reports its own clock.

    It is the least of them. A source that has been silent for longer than events may be late goes
    along with the others, or one that was never written to would stop time. But it does so only
    up to where they stood at its last report but one: it may have had unread records ever since.
    """

    def __init__(self, limits: Limits, sources: int) -> None:
        super().__init__(limits)
        self.sources = new_sources(sources)
        self._prepaid = 0  # silence that is in `elapsed`, and not yet in the sources' times

    @property
    def crowd(self) -> int:
        return int(self.sources["crowd"].sum())

    @property
    def in_order(self) -> bool:
        return False

    def expect(self, sources: int) -> None:
        """A topic can gain partitions. Time waits for a new source's first report."""
        self.sources = np.append(self.sources, new_sources(max(0, sources - len(self.sources))))

    def advance(self, keys: Texts, times: Int64s) -> Readings:
        if len(times):
            self._end_silence(int(times[0]))
        retraced = np.maximum(times, self.newest) < self.state["reached"]
        return Readings(
            np.full_like(times, self.watermark), np.full_like(times, self.elapsed), retraced
        )

    def report(self, source: int, newest: int, idle: int, crowd: int = 0, panel: int = 0) -> None:
        sources, mine = self.sources, self.sources[source]
        mine["time"], mine["silence"], mine["crowd"], mine["panel"] = newest, idle, crowd, panel
        times, silences = sources["time"], sources["silence"]
        active = silences <= max(self.lateness, SECOND)
        # A source that has heard only a few keys may hold time back, but not take it ahead.
        credible = sources["panel"] >= min(sources["panel"].max(), PANEL // 3)
        lead = times[credible].max()
        agreed = (
            min(times[active].min(), (times + silences)[credible].max()) if active.any() else lead
        )
        if active[source]:
            mine["conceded"] = mine["offered"] = NEVER
        else:
            mine["conceded"], mine["offered"] = mine["offered"], agreed
        if active.any():
            self._end_silence(newest)
        else:
            self.state["silence"] = silences.min()
        time = int(min(agreed, np.maximum(times, sources["conceded"]).min()))
        voices = times[active & credible & (times != NEVER)]
        if time > self.newest:
            self._move_on(time, lead)
        elif len(voices) and voices.max() < self.watermark - self.margin:
            set_time(self.state[0], self.limits, int(voices.max()), 0)

    def save(self) -> Stored:
        return super().save() | {"sources": self.sources.copy(), "prepaid": self._prepaid}

    def restore(self, stored: Stored) -> None:
        super().restore(stored)
        if "sources" in stored:  # a snapshot from before a move to regrouping has none
            self.sources, self._prepaid = stored["sources"].copy(), stored["prepaid"]

    def _end_silence(self, time: int) -> None:
        passed = min(self.idle, max(time - self.newest - self._prepaid, 0))
        self._prepaid += passed
        self.state["elapsed"] += passed
        self.state["silence"] = 0

    def _move_on(self, time: int, lead: int) -> None:
        step = max(time - self.newest - self._prepaid, 0)
        self._prepaid = max(self._prepaid - (time - self.newest), 0)
        # The events of a source that is far ahead are here already, and are not growing old.
        set_time(self.state[0], self.limits, time, step if lead - time <= self.margin // 4 else 0)


def new_sources(count: int) -> NDArray[Any]:
    fields = "time", "silence", "crowd", "panel", "offered", "conceded"
    sources = np.zeros(count, [(name, "i8") for name in fields])
    sources["time"] = sources["offered"] = sources["conceded"] = NEVER
    return sources


def live_clock(settings: SequenceSettings, sources: int | None = None) -> Clock:
    """The clock of events as they come, or as they are regrouped from so many sources."""
    gap, lateness, outage = microseconds(settings.gap), settings.lateness, settings.max_outage
    limits = Limits(
        gap,
        min(gap, DEFAULT_LATENESS) if lateness is None else microseconds(lateness),
        min(DEFAULT_OUTAGE_GAPS * gap, FOREVER) if outage is None else microseconds(outage),
    )
    return MergedClock(limits, sources) if sources else Clock(limits)


def ordered_clock(settings: SequenceSettings) -> Clock:
    return OrderedClock(Limits(microseconds(settings.gap), lateness=0, outage=0))
