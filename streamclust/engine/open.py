"""The open sequences of one partition: events go in by key, and closed traces come out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.engine import chains
from streamclust.engine.chains import BLANK, CUT, NODE, NOT_DUE, SLOT, Chains, Rules
from streamclust.engine.clock import Clock
from streamclust.engine.events import Events
from streamclust.engine.traces import GAP, IDLE, OPEN, Traces
from streamclust.kernels import Int32s, Int64s
from streamclust.sequences.packed import Sequences
from streamclust.sequences.ragged import starts_of, with_room
from streamclust.sequences.texts import Texts, Vocabulary

Cuts = NDArray[Any]  # of CUT: stretches of nodes that are sequences
_FEWEST_TO_COMPACT = 4096


class OpenSequences:
    """Each key has a numbered slot. Slot numbers hold from one `compact` to the next."""

    def __init__(self, rules: Rules, clock: Clock) -> None:
        self.rules, self.clock = rules, clock
        self.keys = Vocabulary()
        self.late = 0
        self._chains = Chains(np.zeros(0, SLOT), np.zeros(0, np.int64), np.zeros(0, NODE))
        self._nodes_made = 0
        self._spare = np.zeros(0, np.int32)
        self._n_spare = 0
        self._ahead = np.zeros(0, np.int64)
        self._compact_at = _FEWEST_TO_COMPACT

    @property
    def slots(self) -> NDArray[Any]:
        return self._chains.slots[: self.keys.size]

    @property
    def events(self) -> int:
        return self._nodes_made - self._n_spare

    @property
    def size(self) -> int:
        """The number of keys with an open sequence."""
        return int(np.count_nonzero(self._chains.due[: self.keys.size] != NOT_DUE))

    def occupied(self) -> Int64s:
        return np.flatnonzero(self._chains.due[: self.keys.size] != NOT_DUE)

    def slots_for(self, keys: Texts) -> Int32s:
        known = self.keys.size
        numbers = self.keys.add(keys)
        size, (slots, due, nodes) = self.keys.size, self._chains
        self._chains = Chains(with_room(slots, size), with_room(due, size), nodes)
        self._chains.slots[known:size], self._chains.due[known:size] = BLANK, NOT_DUE
        return numbers

    def insert(self, events: Events, items: Int32s, slots: Int32s, touched: Int64s) -> Cuts:
        """Add events to their slots, which `touched` lists once each. Returns what they closed."""
        idle = self.clock.idle
        watermarks = self.clock.advance(events.keys.hashes(), events.times)
        new = self._allocate(events.size)
        nodes = self._chains.nodes
        nodes["time"][new], nodes["position"][new] = events.times, events.positions
        nodes["item"][new] = items
        cuts = self._room_for_cuts(touched, events.size)
        n_cuts, late = chains.insert(self._chains, self.rules, slots, new, watermarks, idle, cuts)
        self.late += late
        self.slots["seen"][touched] = self.clock.elapsed
        self._ahead = np.union1d(self._ahead, self._still_ahead(touched))
        return cuts[:n_cuts]

    def due(self) -> tuple[Int64s, Int64s]:
        """The slots with a sequence to close, and the watermark that each has reached."""
        clock, due = self.clock, self._chains.due[: self.keys.size]
        watermark = clock.watermark + clock.idle
        slots = np.flatnonzero(due < watermark)
        watermarks = np.full(len(slots), watermark)
        ahead = self._ahead = self._still_ahead(self._ahead)
        if len(ahead):
            # A key whose time nobody has confirmed runs on its own: right or wrong, it closes.
            last = self._chains.nodes["time"][self.slots["tail"][ahead]]
            own = last + (clock.elapsed - self.slots["seen"][ahead]) - clock.lateness
            ready = due[ahead] < own
            slots, watermarks = np.append(slots, ahead[ready]), np.append(watermarks, own[ready])
        return slots, watermarks

    def close(self, slots: Int64s, watermarks: Int64s) -> Cuts:
        cuts = self._close(slots, watermarks, OPEN)
        if self.clock.idle:
            cuts["reason"][(cuts["reason"] == GAP) & (cuts["due"] >= self.clock.watermark)] = IDLE
        return cuts

    def force(self, slots: Int64s, reason: int) -> Cuts:
        """Close everything in these slots, due or not."""
        return self._close(slots, np.full(len(slots), NOT_DUE), reason)

    def excess(self, max_keys: int, max_events: int) -> Int64s:
        """The longest-idle slots, as many as must close for the rest to be within the limits."""
        if self.events <= max_events and (self.keys.size <= max_keys or self.size <= max_keys):
            return np.zeros(0, np.int64)
        slots = self.occupied()
        tails = self._chains.nodes[self.slots["tail"][slots]]
        slots = slots[np.lexsort((-tails["position"], -self.slots["seen"][slots]))]
        # A little extra, so that a partition at its limit does not sort after every batch.
        fitting = np.searchsorted(
            np.cumsum(self.slots["events"][slots]), max_events * 0.99, "right"
        )
        return slots[min(int(fitting), max_keys - max_keys // 100) :]

    def release(self, cuts: Cuts) -> Traces:
        """The traces of closed cuts, in an order that does not depend on the batches."""
        cuts = cuts[np.lexsort((self._chains.nodes["position"][cuts["last"]], cuts["due"]))]
        traces, listed = self._traces(cuts)
        self._spare = with_room(self._spare, self._n_spare + len(listed))
        self._spare[self._n_spare :][: len(listed)] = listed
        self._n_spare += len(listed)
        return traces

    def peek(self, slots: Int64s) -> tuple[Traces, Int64s]:
        """The open sequences of these slots, and the slot of each."""
        cuts = self._room_for_cuts(slots)
        cuts = cuts[: chains.peek(self._chains, self.rules, slots, cuts)]
        return self._traces(cuts)[0], cuts["slot"]

    def compact(self, max_remembered: int) -> None:
        """Now and then, forget the keys that no event could still be late for."""
        if self.keys.size < self._compact_at:
            return
        slots, due = self.slots, self._chains.due[: self.keys.size]
        kept = due != NOT_DUE
        recent = ~kept & (slots["closed_due"] + self.rules.gap >= self.clock.watermark)
        kept[np.flatnonzero(recent)[-max_remembered:]] = True
        ahead = self._still_ahead(self._ahead)
        self._ahead = (np.cumsum(kept) - 1)[ahead]
        self.keys = Vocabulary(self.keys.texts.take(np.flatnonzero(kept)))
        self._chains = Chains(slots[kept], due[kept], self._chains.nodes)
        self._compact_at = max(2 * self.keys.size, _FEWEST_TO_COMPACT)

    def items(self) -> NDArray[np.int32]:
        """A writable view of the item of every node, spare ones included."""
        return self._chains.nodes["item"][: self._nodes_made]

    def _still_ahead(self, slots: Int64s) -> Int64s:
        slots = slots[self._chains.due[slots] != NOT_DUE]
        starts = self._chains.nodes["time"][self.slots["head"][slots]]
        return np.extract(starts > self.clock.newest, slots)

    def _close(self, slots: Int64s, watermarks: Int64s, reason: int) -> Cuts:
        cuts = self._room_for_cuts(slots)
        return cuts[: chains.close(self._chains, self.rules, slots, watermarks, reason, cuts)]

    def _room_for_cuts(self, slots: Int64s, more: int = 0) -> Cuts:
        return np.empty(int(self.slots["events"][slots].sum()) + more, CUT)

    def _traces(self, cuts: Cuts) -> tuple[Traces, Int32s]:
        nodes, starts = self._chains.nodes, starts_of(cuts["length"])
        listed = np.empty(starts[-1], np.int32)
        chains.list_nodes(nodes, cuts, listed)
        traces = Traces.of(
            self.keys.texts.take(cuts["slot"]),
            Sequences(nodes["item"][listed], starts),
            nodes["position"][listed],
            (nodes["time"][cuts["first"]], nodes["time"][cuts["last"]]),
            cuts["reason"],
            cuts["ordinal"],
        )
        return traces, listed

    def _allocate(self, count: int) -> Int32s:
        reused = min(count, self._n_spare)
        self._n_spare -= reused
        made = np.arange(self._nodes_made, self._nodes_made + count - reused, dtype=np.int32)
        self._nodes_made += len(made)
        self._chains = self._chains._replace(nodes=with_room(self._chains.nodes, self._nodes_made))
        return np.append(self._spare[self._n_spare :][:reused], made)
