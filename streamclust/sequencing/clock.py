"""A partition's event time: how far its events, and its idleness, say that time has come."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.events import NEVER, SECOND, microseconds
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts, hash_text
from streamclust.kernels import Int64s, kernel, lean_kernel
from streamclust.settings.engine import SequenceSettings

DEFAULT_LATENESS = 60 * SECOND
WITNESSES = 3  # different keys that must confirm a jump of more than the gap

STATE = np.dtype(
    [
        ("newest", "i8"),  # the newest plausible event time
        ("idle", "i8"),  # wall time spent idle and caught up since that event
        ("elapsed", "i8"),  # all time seen to pass, jumps apart; only differences mean anything
        ("witnesses", "i8"),
        ("witness_keys", "u8", WITNESSES),
        ("witness_times", "i8", WITNESSES),
    ]
)


class Clock:
    """The newest plausible event time, and the wall time spent idle since."""

    def __init__(self, gap: int, lateness: int, witnesses: int = WITNESSES) -> None:
        self.gap, self.lateness, self._witnesses = gap, lateness, witnesses
        self.state = np.zeros(1, STATE)
        self.sources = np.zeros((0, 2), np.int64)  # the newest time and the idleness of each
        self.state["newest"] = NEVER

    @property
    def newest(self) -> int:
        return int(self.state["newest"][0])

    @property
    def idle(self) -> int:
        return int(self.state["idle"][0])

    @property
    def elapsed(self) -> int:
        return int(self.state["elapsed"][0])

    @property
    def watermark(self) -> int:
        """No earlier event is expected. Idleness comes on top, and the next event undoes it."""
        return self.newest - self.lateness

    @property
    def complete(self) -> bool:
        """Whether a key's own latest event shows that its earlier ones have all come."""
        return True

    def advance(self, keys: Texts, times: Int64s) -> Int64s:
        """Take in events, and return the watermark as each arrives."""
        newest = _advance(self.state, keys, times, self.gap, self.lateness, self._witnesses)
        return newest - self.lateness

    def wait(self, duration: int) -> None:
        self.state["idle"] += duration
        self.state["elapsed"] += duration

    def save(self) -> Stored:
        return {"state": self.state.copy(), "sources": self.sources.copy()}

    def restore(self, stored: Stored) -> None:
        self.state, self.sources = stored["state"], stored["sources"]


class MergedClock(Clock):
    """The time of events regrouped from several sources, each of which reports its own clock.

    It is the least of them. A source that has been idle for longer than events may be late has no
    say, or one that was never written to would stop time.
    """

    def __init__(self, gap: int, lateness: int, sources: int) -> None:
        super().__init__(gap, lateness)
        self.sources = np.full((sources, 2), (NEVER, 0))

    @property
    def complete(self) -> bool:
        return self.idle > 0

    def advance(self, keys: Texts, times: Int64s) -> Int64s:
        self.state["idle"] = 0
        return np.full(len(times), self.watermark)

    def expect(self, sources: int) -> None:
        """A topic can gain partitions. Time waits for a new source's first report."""
        new = np.full((max(0, sources - len(self.sources)), 2), (NEVER, 0))
        self.sources = np.concatenate([self.sources, new])

    def report(self, source: int, newest: int, idle: int) -> None:
        self.sources[source] = newest, idle
        times, idles = self.sources.T
        active = idles <= max(self.lateness, SECOND)
        newest = times[active].min() if active.any() else times.max()
        self.state["newest"] = max(self.newest, newest)
        idle = 0 if active.any() else int(idles.min())
        self.state["elapsed"] += max(0, idle - self.idle)
        self.state["idle"] = idle


def live_clock(settings: SequenceSettings, sources: int | None = None) -> Clock:
    """The clock of events as they come, or as they are regrouped from so many sources."""
    gap = microseconds(settings.gap)
    lateness = (
        min(gap, DEFAULT_LATENESS) if settings.lateness is None else microseconds(settings.lateness)
    )
    return MergedClock(gap, lateness, sources) if sources else Clock(gap, lateness)


def ordered_clock(settings: SequenceSettings) -> Clock:
    """Events sorted by time are never late, and need no second opinion."""
    return Clock(microseconds(settings.gap), lateness=0, witnesses=1)


@kernel
def _advance(
    state: NDArray[Any], keys: Texts, times: Int64s, gap: int, lateness: int, needed: int
) -> Int64s:
    clock = state[0]
    newest = np.empty(len(times), np.int64)
    for row in range(len(times)):
        time = times[row]
        if time > clock.newest + clock.idle + gap:
            _witness(clock, hash_text(keys, row, 0), time, gap, needed)
        elif time >= clock.newest - lateness:
            clock.witnesses = 0  # business as usual: whoever claimed a jump was wrong
            if time >= clock.newest:
                clock.elapsed += max(0, time - clock.newest - clock.idle)
                clock.newest, clock.idle = time, 0
        newest[row] = clock.newest
    return newest


@lean_kernel
def _witness(clock: Any, owner: np.uint64, time: int, gap: int, needed: int) -> None:
    keys, times = clock.witness_keys, clock.witness_times
    at = 0
    while at < clock.witnesses and keys[at] != owner:
        at += 1
    keys[at], times[at] = owner, time
    clock.witnesses = max(clock.witnesses, at + 1)
    if clock.witnesses < needed:
        return
    # All agree that the earliest of their times has come; any still a jump away must wait.
    for at in range(needed):
        time = min(time, times[at])
    clock.newest, clock.idle, clock.witnesses = time, 0, 0
    for at in range(needed):
        if times[at] <= time + gap:
            clock.newest = max(clock.newest, times[at])
        else:
            keys[clock.witnesses], times[clock.witnesses] = keys[at], times[at]
            clock.witnesses += 1
