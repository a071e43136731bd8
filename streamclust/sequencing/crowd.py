"""The time that a crowd of keys agrees on, whatever a minority of their clocks say.

A **panel** holds the latest time of each of the last twelve keys. The crowd's time moves forward to
what three quarters of them have reached, and back if three quarters are well behind it.

Wrong clocks can come in a row and fill the panel, so a step also needs a **quorum**: half as many
different keys as are usually heard in so much time. A steady feed has that without waiting. Keys
are counted by the cells that their hashes hit, which bounds the state.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.events import NEVER, SECOND
from streamclust.columns.texts import Texts, hash_text
from streamclust.kernels import Bools, Int64s, lean_kernel

PANEL = 12
BUSY = PANEL  # keys in a gap: with so many, a long silence is no coincidence
STEPS_PER_GAP = 64  # a longer step shows that a time has come, but not how much has passed
_CELLS = 4096
_SHORTEST_HUSH = 10 * SECOND
_FASTEST_DECLINE = 8  # in the crowd's size from one gap to the next, which an outage may cut short

CROWD = np.dtype(
    [
        ("time", "i8"),
        ("elapsed", "i8"),  # never more than has really passed, and never less than it was
        ("reached", "i8"),  # the latest time that the crowd has really lived through
        ("leapt_from", "i8"),  # what it had reached before it last leapt by more than a gap
        ("leapt_at", "i8"),  # and what had elapsed
        ("silence", "i8"),  # wall time spent caught up since the last event
        ("members", "i8"),
        ("oldest", "i8"),  # the member that the next new key replaces
        ("unread", "i8"),  # events since the panel was last read
        ("proposal", "i8"),  # a time that waits for its quorum, or NEVER
        ("backers", "i8"),  # different keys heard since it was made
        ("since", "i8"),  # the crowd's time when the count of keys was last begun
        ("counted", "i8"),
        ("counted_before", "i8"),
        ("stalled", "i8"),  # time that seems to have passed since the crowd last moved
        ("unmoved", "i8"),  # events since then
        ("front", "i8"),  # the latest time among the last of those
        ("behind_front", "i8"),
        ("keys", "u8", PANEL),
        ("times", "i8", PANEL),
        ("spoke", "u1", PANEL),  # since the crowd last moved
        ("counted_cells", "u1", _CELLS),
        ("backer_cells", "u1", _CELLS),
    ],
    align=True,
)


class Limits(NamedTuple):
    """The settings about time, as kernels take them."""

    gap: int
    lateness: int
    outage: int


class Readings(NamedTuple):
    """Where a clock stood as each event arrived."""

    watermarks: Int64s
    elapsed: Int64s
    retraced: Bools  # time has come back, and this event may have been seen before


def new_crowd(time: int = NEVER) -> NDArray[Any]:
    """If it starts at a time, nameless members hold it there until real keys outvote them."""
    state = np.zeros(1, CROWD)
    state["time"] = state["times"] = state["since"] = time
    state["reached"] = state["leapt_from"] = state["proposal"] = state["front"] = NEVER
    state["members"] = 0 if time == NEVER else PANEL
    return state


@lean_kernel
def follow(state: NDArray[Any], limits: Limits, keys: Texts, times: Int64s, out: Readings) -> None:
    crowd = state[0]
    for row in range(len(times)):
        if crowd.silence:
            _end_silence(crowd, limits, times[row])
        _hear(crowd, hash_text(keys, row, 0), times[row])
        _watch_for_stall(crowd, limits, times[row])
        crowd.unread += 1
        if crowd.unread > min(_size(crowd) // STEPS_PER_GAP, PANEL):
            _read_panel(crowd, limits)
        out.watermarks[row], out.elapsed[row] = crowd.time - limits.lateness, crowd.elapsed
        out.retraced[row] = max(crowd.time, times[row]) < crowd.reached


@lean_kernel
def listen(state: NDArray[Any], limits: Limits, duration: int) -> None:
    """Add to the silence. Once a whole panel could have objected, a step needs no quorum."""
    crowd = state[0]
    crowd.silence += duration
    if crowd.members == PANEL and crowd.silence > _SHORTEST_HUSH:
        time = _ranked(crowd, PANEL // 4)
        if time > crowd.time and crowd.silence / limits.gap * _size(crowd) > PANEL:
            _move(crowd, limits, time)


@lean_kernel
def _size(crowd: Any) -> int:
    return int(max(crowd.counted, crowd.counted_before))


@lean_kernel
def _end_silence(crowd: Any, limits: Limits, time: int) -> None:
    """A silence counts as far as the event that ends it bears it out: a backlog undoes it."""
    passed = min(crowd.silence, max(time - crowd.time, 0)) if crowd.members else 0
    if _size(crowd) >= BUSY and crowd.silence < limits.outage:
        passed = min(passed, limits.lateness)  # that one event may have a fast clock
    crowd.since -= crowd.silence - passed
    crowd.time += passed
    crowd.elapsed += passed
    crowd.front += passed
    crowd.silence = 0
    if crowd.proposal != NEVER:
        crowd.proposal += passed
    for member in range(crowd.members):
        crowd.times[member] += passed
    if crowd.time - crowd.since > limits.gap:
        _count_anew(crowd)


@lean_kernel
def _hear(crowd: Any, key: np.uint64, time: int) -> None:
    member = crowd.oldest
    for other in range(PANEL):
        member = other if crowd.keys[other] == key else member
    if crowd.keys[member] != key:
        crowd.oldest = member + 1 if member + 1 < PANEL else 0
        crowd.members = max(crowd.members, member + 1)
    crowd.keys[member], crowd.times[member], crowd.spoke[member] = key, time, True
    cell = np.int64(key >> np.uint64(32)) & (_CELLS - 1)
    crowd.counted += not crowd.counted_cells[cell]
    crowd.counted_cells[cell] = True
    if crowd.proposal != NEVER:
        crowd.backers += not crowd.backer_cells[cell]
        crowd.backer_cells[cell] = True


@lean_kernel
def _read_panel(crowd: Any, limits: Limits) -> None:
    crowd.unread = 0
    quarter, ahead, behind = crowd.members // 4, 0, 0
    for member in range(crowd.members):
        ahead += crowd.times[member] > crowd.time
        behind += crowd.times[member] < crowd.time - limits.lateness
    if ahead < crowd.members - quarter and behind <= quarter:  # the usual case, without ranking
        crowd.proposal = NEVER
        return
    time = _ranked(crowd, quarter)
    if time < crowd.time - limits.lateness and crowd.members == PANEL:
        time = min(_ranked(crowd, PANEL - 1 - quarter), crowd.time)
    if crowd.time - limits.lateness <= time <= crowd.time:
        crowd.proposal = NEVER
        return
    backers = PANEL - PANEL // 4
    if crowd.proposal != NEVER and (crowd.proposal > crowd.time) == (time > crowd.time):
        backers += crowd.backers
        # The shorter step is the one that all these keys have backed.
        time = min(time, crowd.proposal) if time > crowd.time else max(time, crowd.proposal)
    else:
        crowd.proposal = NEVER
    if backers >= _size(crowd) / 2 * min(abs(time - crowd.time) / limits.gap, 1):
        _move(crowd, limits, time)
        return
    if crowd.proposal == NEVER:
        crowd.backers = 0
        for cell in range(_CELLS):
            crowd.backer_cells[cell] = False
    crowd.proposal = time


@lean_kernel
def _ranked(crowd: Any, rank: int) -> int:
    """The latest of the panel's times that has at most `rank` others before it."""
    found = NEVER
    for member in range(crowd.members):
        time, before = crowd.times[member], 0
        for other in range(PANEL):
            before += (crowd.times[other] < time) & (other < crowd.members)
        found = max(found, time if before <= rank else NEVER)
    return found


@lean_kernel
def set_time(crowd: Any, limits: Limits, time: int, passed: int) -> None:
    if crowd.time != NEVER:
        crowd.elapsed += min(max(passed, 0), limits.gap // STEPS_PER_GAP)
    settled = crowd.elapsed - crowd.leapt_at > limits.gap // 4
    if settled and time > crowd.time + limits.gap:
        crowd.leapt_from, crowd.leapt_at = crowd.reached, crowd.elapsed
    elif not settled and crowd.leapt_from - limits.gap <= time < crowd.time:
        crowd.reached = crowd.leapt_from  # the leap was a mistake
    crowd.time, crowd.reached = time, max(crowd.reached, time)


@lean_kernel
def _move(crowd: Any, limits: Limits, time: int) -> None:
    set_time(crowd, limits, time, time - crowd.time)
    crowd.proposal = NEVER
    crowd.stalled = crowd.unmoved = 0
    for member in range(PANEL):
        crowd.spoke[member] = False
    if abs(time - crowd.since) > limits.gap:
        _count_anew(crowd)


@lean_kernel
def _count_anew(crowd: Any) -> None:
    crowd.counted_before = max(crowd.counted, crowd.counted_before // _FASTEST_DECLINE)
    crowd.since, crowd.counted = crowd.time, 0
    for cell in range(_CELLS):
        crowd.counted_cells[cell] = False


@lean_kernel
def _watch_for_stall(crowd: Any, limits: Limits, time: int) -> None:
    """If a few keys carry on for gap after gap and nobody else is heard, they are the crowd."""
    crowd.unmoved += 1
    if crowd.unmoved <= PANEL:
        crowd.front, crowd.behind_front = time, 0
        return
    crowd.stalled += min(max(time - crowd.front, 0), limits.gap // STEPS_PER_GAP)
    crowd.behind_front += 1
    if time > crowd.front or crowd.behind_front > STEPS_PER_GAP:
        crowd.front, crowd.behind_front = time, 0
    if crowd.stalled > limits.gap:
        if _size(crowd) < BUSY:
            _dismiss_the_silent(crowd)
        crowd.stalled = 0
        _count_anew(crowd)


@lean_kernel
def _dismiss_the_silent(crowd: Any) -> None:
    kept = 0
    for member in range(crowd.members):
        key, time, spoke = crowd.keys[member], crowd.times[member], crowd.spoke[member]
        crowd.keys[member], crowd.spoke[member] = 0, False
        if spoke:
            crowd.keys[kept], crowd.times[kept] = key, time
            kept += 1
    crowd.members, crowd.oldest = kept, kept % PANEL
