"""Kernels that keep each key's unclosed events in a linked list, in event-time order.

A list may hold several sequences, since an event still to come can join or part them. The first
of them ends at the slot's `edge`, and closes when the watermark passes the slot's `due` time. All
of them close once the key has been quiet for long enough, whatever its clock said.

Nodes are most of the memory, so both links share one field: `link` is the XOR of a node's two
neighbours, and either of them gives the other. A walk therefore carries two adjacent nodes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.batch import END_ITEM, GAP, LENGTH, OPEN
from streamclust.columns.events import FOREVER, NEVER
from streamclust.columns.texts import Texts
from streamclust.kernels import Int32s, Int64s, lean_kernel
from streamclust.kernels.intrinsics import AHEAD, prefetch
from streamclust.sequencing.crowd import Readings
from streamclust.sequencing.rules import Rules, deadline, is_fragment

NIL = -1
NOT_DUE = 4 * FOREVER
_IN_STEP = 256

NODE = np.dtype([("time", "i8"), ("position", "i8"), ("item", "i4"), ("link", "i4")])
SLOT = np.dtype(
    [
        ("head", "i4"),
        ("edge", "i4"),
        ("beyond", "i4"),  # the node after the edge
        ("tail", "i4"),
        ("events", "i4"),
        ("closed_due", "i8"),  # an event up to this time belonged to a sequence that has closed
        ("closed_start", "i8"),  # with the ordinal, keeps ids apart when starts are tied
        ("ordinal", "i4"),
        ("ended", "?"),  # that sequence closed on an end item
        ("late_until", "i8"),  # the time of the key's newest late event
        ("hold", "i8"),  # events behind the watermark wait for company until this one
        # The last provisional assignment, which `engine.open_answers` keeps.
        ("told", "u4"),  # the low bits of its sequence's id
        ("cluster", "i4"),
        ("score", "u2"),
        ("outlier", "?"),
        ("model", "i4"),
    ]
)
STORED = (SLOT.names or ())[4:]  # the links are rebuilt from the order of the events
BLANK = np.array([(*[NIL] * 4, 0, NEVER, NEVER, 0, False, NEVER, NEVER, *[0] * 5)], SLOT)
_SPAN_FIELDS = "slot", "before", "first", "position", "length", "ordinal", "due", "reason", "late"
SPAN = np.dtype([(name, "i8") for name in _SPAN_FIELDS])


class Listing(NamedTuple):
    """Events as columns, each with the node that holds it."""

    nodes: Int32s
    items: Int32s
    times: Int64s
    positions: Int64s


class Timing(NamedTuple):
    """How to read a clock."""

    lateness: int
    margin: int
    quiet: int  # after so much has elapsed without an event, a key has no more to come
    in_order: bool


class EventLists(NamedTuple):
    """A slot for each key, and the nodes of all their lists."""

    slots: NDArray[Any]
    due: Int64s  # apart from the slots, so that finding the due ones scans little memory
    seen: Int64s  # the clock's elapsed time at each key's last event
    nodes: NDArray[Any]
    ties: Int32s  # beside the nodes, the number of the text that settles ties; or empty


@lean_kernel
def insert(
    lists: EventLists,
    rules: Rules,
    slots: Int32s,
    events: Listing,
    readings: Readings,
    timing: Timing,
    ties: Texts,
    spans: NDArray[Any],
) -> tuple[int, int, int]:
    """Fill and link nodes, first closing what each finds overdue. Returns (taken, cuts, late).

    It stops where the watermark turns back while something is due.
    """
    n_spans = n_late = 0
    for row in range(len(slots)):
        turns = row > 0 and readings.watermarks[row] < readings.watermarks[row - 1]
        if turns and _any_due(
            lists, readings.watermarks[row - 1], readings.elapsed[row - 1] - timing.quiet
        ):
            return row, n_spans, n_late
        _fetch_ahead(lists, slots, events.nodes, row)
        number, watermark = slots[row], readings.watermarks[row]
        slot, node, time = lists.slots[number], lists.nodes[events.nodes[row]], events.times[row]
        node.time, node.position, node.item = time, events.positions[row], events.items[row]
        quiet = readings.elapsed[row] - lists.seen[number]
        lists.seen[number] = readings.elapsed[row]
        while _is_over(lists, rules, timing, number, time, watermark, quiet):
            _close_first(lists, rules, number, OPEN, spans[n_spans])
            n_spans += 1
        retraced = readings.retraced[row]
        if slot.events == 0 and quiet > timing.quiet + rules.gap:
            # Compaction may drop a slot that has been so quiet, and must make no difference.
            slot.closed_due = slot.closed_start = slot.late_until = slot.hold = NEVER
            slot.ended = False
        if watermark <= time < slot.closed_start - rules.gap and not retraced:
            # What closed was dated ahead. This is not late for it, but must not take its id.
            slot.late_until = max(slot.late_until, slot.closed_due + 1)
            slot.closed_due, slot.closed_start, slot.ended = NEVER, NEVER, False
        late = _is_late(lists.nodes, slot, time, watermark, retraced, rules.gap)
        if late:
            slot.late_until = max(slot.late_until, time)
            n_late += 1
        if late or time < watermark or slot.hold > watermark + rules.gap:
            slot.hold = watermark + rules.gap
        _link(lists, rules, ties, number, events.nodes[row])
        if slot.events >= rules.max_length:
            _close_first(lists, rules, number, LENGTH, spans[n_spans])
            n_spans += 1
    return len(slots), n_spans, n_late


@lean_kernel
def _any_due(lists: EventLists, watermark: int, quiet_since: int) -> bool:
    for number in range(len(lists.due)):
        due = lists.due[number]
        if due < watermark or (due != NOT_DUE and lists.seen[number] < quiet_since):
            return True
    return False


@lean_kernel
def _is_over(
    lists: EventLists,
    rules: Rules,
    timing: Timing,
    number: int,
    time: int,
    watermark: int,
    quiet: int,
) -> bool:
    """Whether a key's first sequence had closed by the time that this event of the key came."""
    slot = lists.slots[number]
    if slot.events == 0:
        return False
    if lists.due[number] < watermark or quiet > timing.quiet:
        return True
    # A key that is far from the crowd runs on its own clock, or one that never rests would pile up.
    start, last = lists.nodes[slot.head].time, lists.nodes[slot.edge]
    astray = time < watermark or start > watermark + timing.lateness + timing.margin
    if not (astray and timing.in_order):
        return False
    return deadline(rules, start, last.item, last.time)[0] < time - timing.lateness


@lean_kernel
def _fetch_ahead(lists: EventLists, slots: Int32s, nodes: Int32s, row: int) -> None:
    """What later events will need: first their slots, and then the nodes that those point to."""
    if row + 2 * AHEAD < len(slots):
        prefetch(lists.slots, slots[row + 2 * AHEAD])
        prefetch(lists.slots, slots[row + 2 * AHEAD] + 1)  # a slot spans two cache lines
        prefetch(lists.due, slots[row + 2 * AHEAD])
        prefetch(lists.seen, slots[row + 2 * AHEAD])
        prefetch(lists.nodes, nodes[row + AHEAD])
        prefetch(lists.nodes, lists.slots[slots[row + AHEAD]].head)
        prefetch(lists.nodes, lists.slots[slots[row + AHEAD]].tail)


@lean_kernel
def close(
    lists: EventLists,
    rules: Rules,
    slots: Int64s,
    watermarks: Int64s,
    reason: int,
    spans: NDArray[Any],
) -> int:
    """Close what is due by each slot's watermark. A reason other than OPEN forces the last."""
    n_spans = 0
    for row in range(len(slots)):
        slot = lists.slots[slots[row]]
        while lists.due[slots[row]] < watermarks[row]:
            forced = reason if slot.edge == slot.tail else OPEN
            _close_first(lists, rules, slots[row], forced, spans[n_spans])
            n_spans += 1
    return n_spans


@lean_kernel
def close_ended(lists: EventLists, rules: Rules, slots: Int64s, spans: NDArray[Any]) -> int:
    """Close the sequences that have had their end item, up to one that has not."""
    n_spans = 0
    for number in slots:
        slot = lists.slots[number]
        while slot.events and lists.nodes[slot.edge].item < rules.end_items:
            _close_first(lists, rules, number, OPEN, spans[n_spans])
            n_spans += 1
    return n_spans


@lean_kernel
def peek(lists: EventLists, rules: Rules, slots: Int64s, spans: NDArray[Any]) -> int:
    """Describe every sequence in these slots as it stands."""
    n_spans = 0
    for number in slots:
        slot = lists.slots[number]
        before, first, last, beyond = NIL, slot.head, slot.edge, slot.beyond
        start, ordinal = slot.closed_start, slot.ordinal
        due, ended = slot.closed_due, slot.ended
        while first != NIL:
            time = lists.nodes[first].time
            if before != NIL:
                last, beyond = _edge(
                    lists.nodes, rules, time, first, lists.nodes[first].link ^ before
                )
            start, ordinal = time, ordinal + 1 if time == start else 0
            _describe(lists, number, before, first, last, ordinal, spans[n_spans])
            node = lists.nodes[last]
            spans[n_spans].late = time <= slot.closed_due or (
                ended and is_fragment(rules, due, time, node.item)
            )
            due, ended = deadline(rules, time, node.item, node.time)[0], node.item < rules.end_items
            n_spans += 1
            before, first = last, beyond
    return n_spans


@lean_kernel
def gather(nodes: NDArray[Any], cursors: NDArray[Any], out: Listing) -> None:
    """Copy out lists. A cursor is a node's predecessor, the node, and a stretch of `out` to fill.

    Many are followed in step, so that their waits for memory overlap. The cursors are used up.
    """
    for block in range(0, len(cursors), _IN_STEP):
        active = cursors[block : block + _IN_STEP]
        while len(active):
            kept = 0
            for row in range(len(active)):
                number, at, end = active[row, 1], active[row, 2], active[row, 3]
                node = nodes[number]
                after = node.link ^ active[row, 0]
                prefetch(nodes, after)
                out.nodes[at], out.items[at] = number, node.item
                out.times[at], out.positions[at] = node.time, node.position
                active[kept, 0], active[kept, 1] = number, after
                active[kept, 2], active[kept, 3] = at + 1, end
                kept += at + 1 < end
            active = active[:kept]


@lean_kernel
def settle(lists: EventLists, rules: Rules, slots: Int64s) -> None:
    """For slots that have events, and whose lists are new."""
    for number in slots:
        head = lists.slots[number].head
        _settle(lists, rules, number, head, lists.nodes[head].link ^ NIL)


@lean_kernel
def put(lists: EventLists, rules: Rules, slots: Int32s, events: Listing, ties: Texts) -> None:
    """Fill and link nodes, and close nothing."""
    for row in range(len(slots)):
        node = lists.nodes[events.nodes[row]]
        node.time, node.position = events.times[row], events.positions[row]
        node.item = events.items[row]
        _link(lists, rules, ties, slots[row], events.nodes[row])


@lean_kernel
def _settle(lists: EventLists, rules: Rules, number: int, known: int, after: int) -> None:
    """Find a slot's edge and due time, given a node of its first sequence and the one after it."""
    slot = lists.slots[number]
    start = lists.nodes[slot.head].time
    slot.edge, slot.beyond = _edge(lists.nodes, rules, start, known, after)
    last = lists.nodes[slot.edge]
    due, reason = deadline(rules, start, last.item, last.time)
    lists.due[number] = max(due, slot.hold) if reason == GAP or start <= slot.late_until else due


@lean_kernel
def _edge(nodes: NDArray[Any], rules: Rules, start: int, node: int, after: int) -> tuple[int, int]:
    """Walk on to the last node of the sequence, and the one after it."""
    while after != NIL:
        if nodes[after].time > deadline(rules, start, nodes[node].item, nodes[node].time)[0]:
            break
        node, after = after, nodes[after].link ^ node
    return node, after


@lean_kernel
def _is_late(
    nodes: NDArray[Any], slot: Any, time: int, watermark: int, retraced: bool, gap: int
) -> bool:
    """A closed key is remembered for a while; after that, its events are a gap behind."""
    if time <= slot.closed_due:
        return True
    if time + gap >= watermark and not retraced:
        return False
    start = NOT_DUE if slot.events == 0 else nodes[slot.head].time
    return bool(time + (0 if retraced else gap) < start or start <= slot.late_until)


@lean_kernel
def _precedes(lists: EventLists, rules: Rules, ties: Texts, one: int, other: int) -> bool:
    """By time, then by the text that settles ties or with end items last, then by position."""
    nodes, texts = lists.nodes, lists.ties
    if nodes[one].time != nodes[other].time:
        return bool(nodes[one].time < nodes[other].time)
    if len(texts) and texts[one] != texts[other]:
        left = ties.data[ties.starts[texts[one]] : ties.starts[texts[one] + 1]]
        right = ties.data[ties.starts[texts[other]] : ties.starts[texts[other] + 1]]
        for at in range(min(len(left), len(right))):
            if left[at] != right[at]:
                return bool(left[at] < right[at])
        return len(left) < len(right)
    ends = nodes[other].item < rules.end_items
    if rules.sets and (nodes[one].item < rules.end_items) != ends:
        return bool(ends)
    return bool(nodes[one].position < nodes[other].position)


@lean_kernel
def _link(lists: EventLists, rules: Rules, ties: Texts, number: int, new: int) -> None:
    slot, nodes = lists.slots[number], lists.nodes
    before, after = slot.tail, NIL
    while before != NIL and _precedes(lists, rules, ties, new, before):
        before, after = nodes[before].link ^ after, before
    nodes[new].link = before ^ after
    if before == NIL:
        slot.head = new
    else:
        nodes[before].link ^= after ^ new
    if after == NIL:
        slot.tail = new
    else:
        nodes[after].link ^= before ^ new
    slot.events += 1
    if before == NIL or (
        nodes[new].item < rules.end_items and _precedes(lists, rules, ties, new, slot.edge)
    ):
        _settle(lists, rules, number, new, after)
    else:
        _settle(lists, rules, number, slot.edge, new if before == slot.edge else slot.beyond)


@lean_kernel
def _describe(
    lists: EventLists, number: int, before: int, first: int, last: int, ordinal: int, span: Any
) -> None:
    nodes = lists.nodes
    slot = lists.slots[number]
    whole = first == slot.head and last == slot.tail
    behind, node, length = before, first, slot.events if whole else 1
    while node != last and not whole:
        behind, node, length = node, nodes[node].link ^ behind, length + 1
    if nodes[first].time <= slot.late_until:
        # A redelivered event has the key and time of a sequence already published.
        ordinal = -1 - nodes[first].position
    span.slot, span.before, span.first, span.length = number, before, first, length
    span.position, span.ordinal, span.due, span.reason = (
        nodes[last].position,
        ordinal,
        NOT_DUE,
        OPEN,
    )


@lean_kernel
def _close_first(lists: EventLists, rules: Rules, number: int, forced: int, span: Any) -> None:
    slot, nodes = lists.slots[number], lists.nodes
    start, last = nodes[slot.head].time, nodes[slot.edge]
    slot.ordinal = slot.ordinal + 1 if start == slot.closed_start else 0
    _describe(lists, number, NIL, slot.head, slot.edge, slot.ordinal, span)
    span.due, span.reason = deadline(rules, start, last.item, last.time)
    if forced != OPEN and span.reason != END_ITEM:
        span.due, span.reason = last.time - 1, forced
    span.late = start <= slot.closed_due or (
        slot.ended and is_fragment(rules, slot.closed_due, start, last.item)
    )
    slot.ended = span.reason == END_ITEM
    slot.closed_start, slot.closed_due = start, max(slot.closed_due, span.due)
    slot.events -= span.length
    slot.head = slot.beyond
    if slot.head == NIL:
        slot.edge = slot.tail = NIL
        lists.due[number] = NOT_DUE
    else:
        after = nodes[slot.head].link ^ slot.edge
        nodes[slot.head].link = NIL ^ after
        _settle(lists, rules, number, slot.head, after)
