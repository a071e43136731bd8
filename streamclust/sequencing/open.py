"""The open sequences of one partition: events go in by key, and closed sequences come out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.events import Events
from streamclust.columns.ragged import distinct, starts_of, with_room
from streamclust.columns.sequences import Sequences
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.columns.traces import GAP, IDLE, OPEN
from streamclust.kernels import Arrays, Int32s, Int64s
from streamclust.sequencing import event_lists
from streamclust.sequencing.clock import Clock
from streamclust.sequencing.event_lists import (
    BLANK,
    NIL,
    NODE,
    NOT_DUE,
    SLOT,
    SPAN,
    EventLists,
    Listing,
    Rules,
)
from streamclust.sequencing.extras import Extras
from streamclust.sequencing.shaping import Runs

Spans = NDArray[Any]  # of CUT: stretches of nodes that are sequences
_FEWEST_TO_COMPACT = 4096
_RAW_SLOT = f"V{SLOT.itemsize}"  # NumPy copies records a field at a time, and raw bytes at once


class OpenSequences:
    """Each key has a numbered slot. Slot numbers hold from one `compact` to the next."""

    def __init__(self, rules: Rules, clock: Clock, names: Vocabulary) -> None:
        self.rules, self.clock = rules, clock
        self.keys = Vocabulary()
        self.names = names  # of items, and of the texts among the extras
        self.late = 0
        self._lists = EventLists(
            np.zeros(0, SLOT), np.zeros(0, np.int64), np.zeros(0, NODE), Extras()
        )
        self._nodes_made = 0
        self._spare = np.zeros(0, np.int32)
        self._n_spare = 0
        self._ahead = np.zeros(0, np.int64)
        self._compact_at = _FEWEST_TO_COMPACT

    @property
    def slots(self) -> NDArray[Any]:
        return self._lists.slots[: self.keys.size]

    @property
    def events(self) -> int:
        return self._nodes_made - self._n_spare

    @property
    def size(self) -> int:
        """The number of keys with an open sequence."""
        return int(np.count_nonzero(self._lists.due[: self.keys.size] != NOT_DUE))

    def occupied(self) -> Int64s:
        return np.flatnonzero(self._lists.due[: self.keys.size] != NOT_DUE)

    def slots_for(self, keys: Texts) -> Int32s:
        known = self.keys.size
        numbers = self.keys.add(keys)
        size, (slots, due, *_) = self.keys.size, self._lists
        self._lists = self._lists._replace(slots=with_room(slots, size), due=with_room(due, size))
        self._lists.slots[known:size].view(_RAW_SLOT)[:] = BLANK.view(_RAW_SLOT)
        self._lists.due[known:size] = NOT_DUE
        return numbers

    def insert(self, events: Events, slots: Int32s, touched: Int64s) -> Spans:
        """Add events to their slots, which `touched` lists once each. Returns what they closed."""
        idle = self.clock.idle
        watermarks = self.clock.advance(events.keys, events.times)
        new = self._allocate(events.size)
        filling = Listing(new, self.names.add(events.items), events.times, events.positions)
        extras = self._lists.extras.with_rows(new, Extras.of(events, self.names), self._nodes_made)
        self._lists = self._lists._replace(extras=extras)
        spans = self._room_for_spans(touched, events.size)
        n_spans, late = event_lists.insert(
            self._lists, self.rules, slots, filling, watermarks, idle, self.names.texts, spans
        )
        self.late += late
        self.slots["seen"][touched] = self.clock.elapsed
        if n_spans or (events.times > self.clock.newest).any():
            self._ahead = distinct(np.append(self._ahead, self._still_ahead(touched)))
        return spans[:n_spans]

    def due(self) -> tuple[Int64s, Int64s]:
        """The slots with a sequence to close, and the watermark that each has reached."""
        clock, due = self.clock, self._lists.due[: self.keys.size]
        watermark = clock.watermark + clock.idle
        slots = np.flatnonzero(due < watermark)
        watermarks = np.full(len(slots), watermark)
        ahead = self._ahead = self._still_ahead(self._ahead)
        if len(ahead) and clock.complete:
            # A key whose time nobody has confirmed runs on its own: right or wrong, it closes.
            last = self._lists.nodes["time"][self.slots["tail"][ahead]]
            own = last + (clock.elapsed - self.slots["seen"][ahead]) - clock.lateness
            ready = due[ahead] < own
            slots, watermarks = np.append(slots, ahead[ready]), np.append(watermarks, own[ready])
        return slots, watermarks

    def close(self, slots: Int64s, watermarks: Int64s) -> Spans:
        spans = self._close(slots, watermarks, OPEN)
        if self.clock.idle:
            spans["reason"][(spans["reason"] == GAP) & (spans["due"] >= self.clock.watermark)] = (
                IDLE
            )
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
        slots = slots[np.lexsort((-tails["position"], -self.slots["seen"][slots]))]
        # A little extra, so that a partition at its limit does not sort after every batch.
        fitting = np.searchsorted(
            np.cumsum(self.slots["events"][slots]), max_events * 0.99, "right"
        )
        return slots[min(int(fitting), max_keys - max_keys // 100) :]

    def release(self, spans: Spans) -> Runs:
        """The events of closed cuts, in an order that does not depend on the batches."""
        spans = spans.take(np.lexsort((spans["position"], spans["due"])))
        runs, listed = self._runs(spans)
        self._spare = with_room(self._spare, self._n_spare + len(listed))
        self._spare[self._n_spare :][: len(listed)] = listed
        self._n_spare += len(listed)
        return runs

    def peek(self, slots: Int64s) -> tuple[Runs, Int64s]:
        """The open sequences of these slots, and the slot of each."""
        spans = self._room_for_spans(slots)
        spans = spans[: event_lists.peek(self._lists, self.rules, slots, spans)]
        return self._runs(spans)[0], spans["slot"]

    def compact(self, max_remembered: int) -> None:
        """Now and then, forget the keys that no event could still be late for."""
        if self.keys.size < self._compact_at:
            return
        slots, due = self.slots, self._lists.due[: self.keys.size]
        kept = due != NOT_DUE
        recent = ~kept & (slots["closed_due"] + self.rules.gap >= self.clock.watermark)
        kept[np.flatnonzero(recent)[-max_remembered:]] = True
        ahead = self._still_ahead(self._ahead)
        self._ahead = (np.cumsum(kept) - 1)[ahead]
        self.keys = Vocabulary(self.keys.texts.take(np.flatnonzero(kept)))
        self._lists = self._lists._replace(slots=slots.compress(kept), due=due[kept])
        self._compact_at = max(2 * self.keys.size, _FEWEST_TO_COMPACT)

    def name_columns(self) -> list[Int32s]:
        """Writable views of everything that holds the number of a name, spare nodes included."""
        _, _, nodes, extras = self._lists
        return [nodes["item"][: self._nodes_made], extras.ties, extras.attributes]

    def to_arrays(self) -> Arrays:
        """Each key's events in order, with times and positions as steps, which compress well."""
        slots = self.slots
        listing, extras = self._gather(
            np.full(len(slots), NIL), slots["head"], starts_of(slots["events"])
        )
        return {
            "keys": self.keys.texts.data,
            "key_lengths": np.diff(self.keys.texts.starts),
            "items": listing.items,
            "time_steps": np.diff(listing.times, prepend=0),
            "position_steps": np.diff(listing.positions, prepend=0),
            **{f"extra_{name}": column for name, column in extras._asdict().items()},
            **{f"slot_{name}": slots[name].copy() for name in event_lists.STORED},
        }

    def restore(self, arrays: Arrays) -> None:
        self.slots_for(Texts(arrays["keys"], starts_of(arrays["key_lengths"])))
        slots = self.slots
        for name in event_lists.STORED:
            slots[name] = arrays[f"slot_{name}"]
        new = self._allocate(len(arrays["items"]))
        nodes = self._lists.nodes
        nodes["item"], nodes["time"] = arrays["items"], np.cumsum(arrays["time_steps"])
        nodes["position"] = np.cumsum(arrays["position_steps"])
        extras = Extras._make(arrays[f"extra_{name}"] for name in Extras._fields)
        self._lists = self._lists._replace(extras=extras)
        occupied, starts = np.flatnonzero(slots["events"]), starts_of(slots["events"])
        heads, tails, before, after = starts[occupied], starts[occupied + 1] - 1, new - 1, new + 1
        slots["head"][occupied], slots["tail"][occupied] = heads, tails
        before[heads] = after[tails] = NIL
        nodes["link"] = before ^ after
        event_lists.settle_all(self._lists, self.rules)
        self._ahead = self._still_ahead(occupied)

    def _still_ahead(self, slots: Int64s) -> Int64s:
        slots = slots[self._lists.due[slots] != NOT_DUE]
        starts = self._lists.nodes["time"][self.slots["head"][slots]]
        return np.extract(starts > self.clock.newest, slots)

    def _close(self, slots: Int64s, watermarks: Int64s, reason: int) -> Spans:
        spans = self._room_for_spans(slots)
        return spans[: event_lists.close(self._lists, self.rules, slots, watermarks, reason, spans)]

    def _room_for_spans(self, slots: Int64s, more: int = 0) -> Spans:
        return np.empty(int(self.slots["events"][slots].sum()) + more, SPAN)

    def _runs(self, spans: Spans) -> tuple[Runs, Int32s]:
        starts = starts_of(spans["length"])
        (listed, items, times, positions), extras = self._gather(
            spans["before"], spans["first"], starts
        )
        keys, sequences = self.keys.texts.take(spans["slot"]), Sequences(items, starts)
        ordinals = spans["ordinal"].copy()
        return Runs(keys, sequences, times, positions, extras, spans["reason"], ordinals), listed

    def _gather(
        self, befores: Int64s, firsts: NDArray[Any], starts: Int64s
    ) -> tuple[Listing, Extras]:
        _, _, nodes, extras = self._lists
        listing = Listing(*(np.empty(starts[-1], kind) for kind in ("i4", "i4", "i8", "i8")))
        cursors = np.column_stack([befores, firsts, starts[:-1], starts[1:]])
        event_lists.gather(nodes, cursors.compress(firsts != NIL, axis=0), listing)
        return listing, extras.take(listing.nodes)

    def _allocate(self, count: int) -> Int32s:
        reused = min(count, self._n_spare)
        self._n_spare -= reused
        made = np.arange(self._nodes_made, self._nodes_made + count - reused, dtype=np.int32)
        self._nodes_made += len(made)
        self._lists = self._lists._replace(nodes=with_room(self._lists.nodes, self._nodes_made))
        return np.append(self._spare[self._n_spare :][:reused], made)
