"""The open sequences of one partition: events go in by key, and closed sequences come out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.columns import generic
from streamclust.columns.batch import GAP, IDLE, OPEN
from streamclust.columns.events import NEVER, Events
from streamclust.columns.ragged import distinct, starts_of, with_room
from streamclust.columns.sequences import Sequences
from streamclust.columns.stored import Stored
from streamclust.columns.texts import UNKNOWN, Texts, Vocabulary
from streamclust.kernels import Bools, Int32s, Int64s
from streamclust.sequencing import event_lists
from streamclust.sequencing.changes import Changes
from streamclust.sequencing.clock import Clock
from streamclust.sequencing.crowd import Readings
from streamclust.sequencing.dropped import DroppedRecords
from streamclust.sequencing.event_lists import (
    BLANK,
    NIL,
    NODE,
    NOT_DUE,
    SLOT,
    SPAN,
    EventLists,
    Listing,
    Timing,
)
from streamclust.sequencing.optional_columns import (
    NO_TIES,
    OptionalColumns,
    optional_columns,
    text_columns,
    unversioned,
    write_rows,
)
from streamclust.sequencing.pool import NodePool
from streamclust.sequencing.rules import Rules
from streamclust.sequencing.shaping import RawSequences
from streamclust.sequencing.stamps import in_arrival_order

Spans = NDArray[Any]  # of SPAN: stretches of nodes that are sequences
_FEWEST_TO_COMPACT = 4096
_RAW_SLOT = f"V{SLOT.itemsize}"  # NumPy copies records a field at a time, and raw bytes at once


class OpenSequences:
    """Each key has a numbered slot. Slot numbers hold from one `compact` to the next."""

    def __init__(self, rules: Rules, clock: Clock, names: Vocabulary) -> None:
        self.rules, self.clock = rules, clock
        self.keys = Vocabulary()
        self.names = names  # of items, and of the texts in the optional columns
        self.late = 0
        self.dropped = DroppedRecords(rules)
        self.changes = Changes()
        self._lists = EventLists(
            np.zeros(0, SLOT),
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
            np.zeros(0, NODE),
            NO_TIES,
        )
        self._columns: OptionalColumns = {}  # beside the nodes
        self._pool = NodePool()
        quiet = rules.gap + clock.lateness + clock.margin
        self._timing = Timing(clock.lateness, clock.margin, quiet, clock.in_order)
        self._ends_closed = False  # in the present silence
        self._compact_at = _FEWEST_TO_COMPACT

    @property
    def slots(self) -> NDArray[Any]:
        return self._lists.slots[: self.keys.size]

    @property
    def events(self) -> int:
        return self._pool.in_use

    @property
    def size(self) -> int:
        """The number of keys with an open sequence."""
        return int(np.count_nonzero(self._lists.due[: self.keys.size] != NOT_DUE))

    def occupied(self) -> Int64s:
        return np.flatnonzero(self._lists.due[: self.keys.size] != NOT_DUE)

    def slots_for(self, keys: Texts) -> Int32s:
        known = self.keys.size
        numbers = self.keys.add(keys)
        size, (slots, due, seen, *_) = self.keys.size, self._lists
        slots, due, seen = with_room(slots, size), with_room(due, size), with_room(seen, size)
        self._lists = self._lists._replace(slots=slots, due=due, seen=seen)
        self._lists.slots[known:size].view(_RAW_SLOT)[:] = BLANK.view(_RAW_SLOT)
        self._lists.due[known:size], self._lists.seen[known:size] = NOT_DUE, 0
        return numbers

    def insert(
        self, events: Events, slots: Int32s, touched: Int64s, readings: Readings | None = None
    ) -> Spans:
        """Add events to their slots, which `touched` lists once each. Returns what they closed.

        They have `readings` if the clock has been told of them already.
        """
        before = (NEVER, NEVER) if readings else (self.clock.watermark, self.clock.elapsed)
        readings = readings or self.clock.advance(events.keys, events.times)
        watermarks, elapsed, _ = readings
        filling = self._new_nodes(events, slots, touched)
        spans, n_spans, at_turns, row = self._room_for_spans(touched, events.size), 0, [], 0
        lists = self._lists._replace(due=self._lists.due[: self.keys.size])
        while row < events.size:
            # What is due when the watermark turns back closes, as it would have at a batch's end.
            peak = (watermarks[row - 1], elapsed[row - 1]) if row else before
            if watermarks[row] < peak[0]:
                at_turns.append(self._close_by(*peak))
            taken, closed, late = event_lists.insert(
                lists,
                self.rules,
                slots[row:],
                Listing._make(column[row:] for column in filling),
                Readings._make(column[row:] for column in readings),
                self._timing,
                self.names.texts,
                spans[n_spans:],
            )
            row, n_spans, self.late = row + taken, n_spans + closed, self.late + late
        return np.concatenate([spans[:n_spans], *at_turns]) if at_turns else spans[:n_spans]

    def put(self, events: Events) -> None:
        """Add events that take the place of others, and so neither move the clock nor are late."""
        slots = self.slots_for(events.keys)
        filling = self._new_nodes(events, slots, distinct(slots))
        self._lists.seen[slots] = self.clock.elapsed
        event_lists.put(self._lists, self.rules, slots, filling, self.names.texts)

    def bounds(self, keys: Texts) -> tuple[Int64s, Int64s]:
        """For each key, until when its sequences have closed, and when its open ones start."""
        slots = self.keys.find(keys)
        closed, starts = np.full(keys.size, NEVER), np.full(keys.size, NOT_DUE)
        known = np.flatnonzero(slots != UNKNOWN)
        closed[known], heads = (self.slots[name][slots[known]] for name in ("closed_due", "head"))
        starts[known[heads != NIL]] = self._lists.nodes["time"][heads[heads != NIL]]
        return closed, starts

    def close_due(self) -> Spans:
        clock, idle = self.clock, self.clock.idle
        spans = self._close_by(clock.watermark + idle, clock.elapsed + idle)
        if idle:
            spans["reason"][(spans["reason"] == GAP) & (spans["due"] >= clock.watermark)] = IDLE
        if self.rules.end_items and clock.silence > clock.lateness and not self._ends_closed:
            # An end item waits only for stragglers, and not for the crowd or an outage.
            slots, self._ends_closed = self.occupied(), True
            slots = slots[
                self._lists.nodes["item"][self.slots["edge"][slots]] < self.rules.end_items
            ]
            ended = self._room_for_spans(slots)
            ended = ended[: event_lists.close_ended(self._lists, self.rules, slots, ended)]
            spans = np.concatenate([spans, ended])
            return np.concatenate([spans, self.close_due()])
        return spans

    def force(self, slots: Int64s, reason: int) -> Spans:
        """Close everything in these slots, due or not."""
        return self._close(slots, np.full(len(slots), NOT_DUE), reason)

    def exceeds(self, max_keys: int, max_events: int) -> bool:
        return self.events > max_events or (self.keys.size > max_keys and self.size > max_keys)

    def excess(self, max_keys: int, max_events: int) -> Int64s:
        """The longest-idle slots, as many as must close for the rest to be within the limits."""
        slots = self.occupied()
        tails = self._lists.nodes[self.slots["tail"][slots]]
        slots = slots[np.lexsort((-tails["position"], -self._lists.seen[slots]))]
        # A little extra, so that a partition at its limit does not sort after every batch.
        fitting = np.searchsorted(
            np.cumsum(self.slots["events"][slots]), max_events * 0.99, "right"
        )
        return slots[min(int(fitting), max_keys - max_keys // 100) :]

    def release(self, spans: Spans) -> RawSequences:
        """The events of closed spans, in an order that does not depend on the batches."""
        spans = spans.take(np.lexsort((spans["position"], spans["due"])))
        raw, listed = self._raw(spans)
        self.changes.note_slots(spans["slot"])
        self._pool.give_back(listed)
        return self.dropped.attached(raw)

    def remove(self, slots: Int64s, unwanted: Bools) -> None:
        """Take out some of the events that `peek` lists for these slots."""
        starts, nodes = starts_of(self.slots["events"][slots]), self._nodes_of(slots)
        self.changes.note_slots(slots)
        self.changes.note_nodes(nodes)  # as an increment can only add to the end of a list
        self._pool.give_back(nodes[unwanted])
        self._link(slots, nodes[~unwanted], starts_of(~unwanted)[starts])

    def peek(self, slots: Int64s, versions: bool = True) -> tuple[RawSequences, Int64s]:
        """The open sequences of these slots, and the slot of each."""
        spans = self._room_for_spans(slots)
        spans = spans[: event_lists.peek(self._lists, self.rules, slots, spans)]
        return self._raw(spans, versions)[0], spans["slot"]

    def peek_column(self, name: str, slots: Int64s) -> NDArray[Any] | None:
        """One optional column of what `peek` would give, at a fraction of its cost."""
        return self._columns[name][self._nodes_of(slots)] if name in self._columns else None

    def slots_with(self, name: str, find: Callable[[NDArray[Any]], Int64s]) -> Int64s:
        """Those with an event that `find` gives the place of, in one of the optional columns."""
        if name not in self._columns or not len(find(self._columns[name][: self._pool.made])):
            return np.zeros(0, np.int64)
        slots = self.occupied()  # a node does not know its slot, so all the lists are walked
        places = find(self._columns[name].take(self._nodes_of(slots)))
        return distinct(
            slots[np.searchsorted(self.slots["events"][slots].cumsum(), places, "right")]
        )

    def compact(self, max_remembered: int) -> None:
        """Now and then, forget the keys that no event could still be late for."""
        if self.keys.size < self._compact_at:
            return
        due, seen = self._lists.due[: self.keys.size], self._lists.seen[: self.keys.size]
        kept = due != NOT_DUE
        recent = ~kept & (seen >= self.clock.elapsed - self._timing.quiet - self.rules.gap)
        kept[np.flatnonzero(recent)[-max_remembered:]] = True
        self.keep_keys(kept)
        self._compact_at = max(2 * self.keys.size, _FEWEST_TO_COMPACT)

    def keep_keys(self, kept: Bools) -> None:
        """Forget the others, which must have no events."""
        if not kept.all():
            rows, lists = np.flatnonzero(kept), self._lists
            self.keys = Vocabulary(self.keys.texts.take(rows))
            self._lists = lists._replace(
                slots=lists.slots.take(rows), due=lists.due[rows], seen=lists.seen[rows]
            )

    def name_columns(self) -> list[Int32s]:
        """Writable views of everything that holds the number of a name. A spare node has -1."""
        columns = self._lists.nodes["item"], *text_columns(self._columns)
        for column in columns:
            column[self._pool.spare] = UNKNOWN
        return [column[: self._pool.made] for column in columns]

    def save(self, since: int = 0) -> Stored:
        """Each key's events in order, with times and positions as steps, which compress well.

        Given the number of a piece, just the slots and events that the pieces before it lack.
        """
        rows = self.changes.slots(since) if since else slice(self.keys.size)
        slots, tails = self.slots[rows], None
        starts = starts_of(slots["events"])
        listing = self._listing(np.full(len(slots), NIL), slots["head"], starts)
        if since:
            places, tails = self.changes.tails(since, listing.nodes, starts)
            listing = Listing._make(column[places] for column in listing)
        columns = generic.take(self._columns, listing.nodes)
        fields = {name: slots[name].copy() for name in event_lists.STORED}
        return {
            "clock": self.clock.save(),
            "late": self.late,
            "dropped": self.dropped.save(),
            "names": self.names.texts.save(),
            "keys": self.keys.texts.save(),
            "slots": fields | {"seen": self._lists.seen[rows].copy()},
            "items": listing.items,
            "time_steps": np.diff(listing.times, prepend=0),
            "position_steps": np.diff(listing.positions, prepend=0),
            "column_names": list(columns),
            "columns": {str(number): column for number, column in enumerate(columns.values())},
            "tails": tails,
        }

    def restore(self, stored: Stored) -> None:
        self.clock.restore(stored["clock"])
        self.dropped.restore(stored.get("dropped"))
        self.late, self.names = stored["late"], Vocabulary(Texts.restore(stored["names"]))
        self.slots_for(Texts.restore(stored["keys"]))
        slots = self.slots
        for name in event_lists.STORED:
            slots[name] = stored["slots"][name]
        self._lists.seen[: len(slots)] = stored["slots"]["seen"]
        new = self._allocate(len(stored["items"]))
        nodes = self._lists.nodes
        nodes["item"], nodes["time"] = stored["items"], np.cumsum(stored["time_steps"])
        nodes["position"] = np.cumsum(stored["position_steps"])
        named = enumerate(stored["column_names"])
        self._write_columns(new, {name: stored["columns"][str(number)] for number, name in named})
        self._link(np.arange(len(slots)), new, starts_of(slots["events"]))

    def _new_nodes(self, events: Events, slots: Int32s, touched: Int64s) -> Listing:
        """With their optional columns written."""
        new = self._allocate(events.size)
        self.changes.note_slots(touched)
        self.changes.note_nodes(new)
        times = self._in_arrival_order(events, slots, touched)
        filling = Listing(new, self.names.add(events.items), times, events.positions)
        if (columns := optional_columns(events, self.names)) or self._columns:
            self._write_columns(new, columns)
        self._ends_closed = False
        return filling

    def _link(self, slots: Int64s, nodes: Int32s, starts: Int64s) -> None:
        """Make each slot's list anew, of its stretch of these nodes."""
        held, lengths = self.slots, np.diff(starts)
        for end in "head", "edge", "beyond", "tail":
            held[end][slots] = NIL
        held["events"][slots], self._lists.due[slots] = lengths, NOT_DUE
        slots, heads, tails = (each[lengths > 0] for each in (slots, starts[:-1], starts[1:] - 1))
        held["head"][slots], held["tail"][slots] = nodes[heads], nodes[tails]
        before, after = np.roll(nodes, 1), np.roll(nodes, -1)
        before[heads] = after[tails] = NIL
        self._lists.nodes["link"][nodes] = before ^ after
        event_lists.settle(self._lists, self.rules, slots)

    def _in_arrival_order(self, events: Events, slots: Int32s, touched: Int64s) -> Int64s:
        if not events.any_stamped:
            return events.times
        tails = self.slots["tail"][touched]
        latest = np.where(tails == NIL, NEVER, self._lists.nodes["time"][tails])
        return in_arrival_order(events, np.searchsorted(touched, slots).astype(np.int32), latest)

    def _write_columns(self, nodes: Int32s, columns: OptionalColumns) -> None:
        write_rows(self._columns, nodes, columns, self._pool.made, self.names)
        self._lists = self._lists._replace(ties=self._columns.get("ties", NO_TIES))
        self.rules = self.rules._replace(sets=self.rules.sets and "ties" not in self._columns)

    def _close_by(self, watermark: int, elapsed: int) -> Spans:
        due, seen = self._lists.due[: self.keys.size], self._lists.seen[: self.keys.size]
        quiet = (seen < elapsed - self._timing.quiet) & (due != NOT_DUE)
        slots = np.flatnonzero((due < watermark) | quiet)
        return self._close(slots, np.where(quiet[slots], NOT_DUE, watermark), OPEN)

    def _close(self, slots: Int64s, watermarks: Int64s, reason: int) -> Spans:
        spans = self._room_for_spans(slots)
        return spans[: event_lists.close(self._lists, self.rules, slots, watermarks, reason, spans)]

    def _room_for_spans(self, slots: Int64s, more: int = 0) -> Spans:
        return np.empty(int(self.slots["events"][slots].sum()) + more, SPAN)

    def _raw(self, spans: Spans, versions: bool = True) -> tuple[RawSequences, Int32s]:
        starts = starts_of(spans["length"])
        listed, items, times, positions = self._listing(spans["before"], spans["first"], starts)
        columns = generic.take(self._columns if versions else unversioned(self._columns), listed)
        keys, sequences = self.keys.texts.take(spans["slot"]), Sequences(items, starts)
        ordinals = spans["ordinal"].copy()
        names, reasons = self.names.texts, spans["reason"]
        return RawSequences(
            keys, sequences, names, times, positions, columns, reasons, ordinals, spans["late"]
        ), listed

    def _nodes_of(self, slots: Int64s) -> Int32s:
        starts = starts_of(self.slots["events"][slots])
        return self._listing(np.full(len(slots), NIL), self.slots["head"][slots], starts).nodes

    def _listing(self, befores: Int64s, firsts: NDArray[Any], starts: Int64s) -> Listing:
        listing = Listing(*(np.empty(starts[-1], kind) for kind in ("i4", "i4", "i8", "i8")))
        cursors = np.column_stack([befores, firsts, starts[:-1], starts[1:]])
        event_lists.gather(self._lists.nodes, cursors.compress(firsts != NIL, axis=0), listing)
        return listing

    def _allocate(self, count: int) -> Int32s:
        nodes = self._pool.take(count)
        self._lists = self._lists._replace(nodes=with_room(self._lists.nodes, self._pool.made))
        return nodes
