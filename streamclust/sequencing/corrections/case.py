"""What a batch's corrections change: in the open sequences, or too late for a closed one."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from streamclust.columns import generic
from streamclust.columns.events import NEVER, Events
from streamclust.columns.ragged import distinct
from streamclust.columns.versions import COUNTS, KIND, ORIGINAL, RANK, RETRACTION, SERIES
from streamclust.kernels import Bools, Hashes, Int64s
from streamclust.sequencing.corrections.history import SEQUENCE, UNKNOWN_SEQUENCE
from streamclust.sequencing.corrections.resolving import DUPLICATE, SUPERSEDED, Verdict, resolve
from streamclust.sequencing.corrections.tables import (
    ID,
    KEY,
    TIME,
    Table,
    among,
    repeated,
    series_of_keys,
    table_of_events,
    table_of_raw,
)
from streamclust.sequencing.open import OpenSequences
from streamclust.sequencing.shaping import RawSequences

LATE = "late_correction"  # why such an event is left out
_MOST_UNDONE = 512  # as every piece of a snapshot has them all
# Where a version is. Of two copies, the one in the earlier place stands.
_OPEN, _DROPPED, _UNDONE, _HISTORY, _NEW = range(5)


class LateCorrections(NamedTuple):
    """Corrections of events whose sequences have closed. One with no item removes its event."""

    events: Events
    sequences: Hashes  # the id of each one's, or 0 where that is not known


class Case:
    """Some new records, and every other version of their series, as the rows of one table."""

    def __init__(
        self, new: Events, store: OpenSequences, history: Table, undone: Events | None
    ) -> None:
        self._store, self._earlier_undone = store, undone
        tables = {_NEW: table_of_events(new)}
        self._events, self._found = {_NEW: new}, dict[int, Int64s]()  # the latter in their sources

        def relevant(table: Table) -> Int64s:
            rows = among(table[KEY], tables[_NEW][KEY])
            theirs = series_of_keys({name: table[name][rows] for name in (KEY, SERIES)})
            return rows[among(theirs, series_of_keys(tables[_NEW]))]

        slots = store.keys.find(new.keys)
        raw, spans = store.peek(distinct(slots[slots >= 0]))
        self._slots_of_open = np.repeat(spans, raw.sequences.lengths)
        if raw.keys.size:
            self._found[_OPEN] = relevant(table_of_raw(raw))
            self._events[_OPEN] = raw.events(self._found[_OPEN])
        for place, held in (_DROPPED, store.dropped.held), (_UNDONE, undone):
            if held:
                self._found[place] = relevant(table_of_events(held))
                self._events[place] = held.take(self._found[place])
        for place, events in self._events.items():
            tables[place] = table_of_events(events) | {SEQUENCE: np.zeros(events.size, np.uint64)}
        if history:
            tables[_HISTORY] = generic.take(history, relevant(history))
        places = sorted(tables)
        self.table = generic.join([{n: tables[p][n] for n in tables[_NEW]} for p in places])
        self.places = np.repeat(places, [len(tables[place][KEY]) for place in places])
        self.verdict: Verdict = resolve(self.table)
        self._is_new, self._has_item = self.places == _NEW, np.zeros(len(self.places), bool)
        for place, events in self._events.items():
            self._has_item[self.places == place] = events.has_item
        self._judge()

    def _judge(self) -> None:
        table, verdict, places = self.table, self.verdict, self.places
        heirs, everyone = verdict.heirs, np.arange(len(places))
        # The last version that is known to be in a closed sequence, for each heir.
        closed, published = np.flatnonzero(table[SEQUENCE]), np.full(len(places), -1)
        published[heirs[closed]] = closed
        self._sequences = np.where(published >= 0, table[SEQUENCE][published], 0)
        self._unchanged = (published >= 0) & verdict.same[published]
        self._sequences[self._misses_its_sequence() & (published < 0)] = UNKNOWN_SEQUENCE
        self._late = self._is_new & (heirs == everyone) & (self._sequences > 0)
        is_in = np.isin(places, (_OPEN, _DROPPED))
        self._leaves = is_in & (~verdict.stands | (verdict.times != table[TIME]))
        self._enters = verdict.stands & (places != _HISTORY) & (self._sequences == 0)
        self._enters = np.where(is_in, verdict.stands & self._leaves, self._enters)
        # What has the place of an open event is not new to its key, and moves no clock.
        self._in_place = self._enters & ~self._is_new
        self._in_place[heirs[places == _OPEN]] = True
        self._in_place &= self._enters

    def _misses_its_sequence(self) -> Bools:
        """Which new corrections have the time of a sequence that has closed."""
        store, verdict, is_new = self._store, self.verdict, self._is_new
        times, (closed_until, starts) = verdict.times[is_new], store.bounds(self._events[_NEW].keys)
        missed = np.zeros(len(is_new), bool)
        missed[is_new] = (times <= closed_until) & (times != NEVER)
        # An open fragment has such times too, and can be corrected.
        dues = np.full(len(is_new), NEVER)
        dues[is_new] = closed_until
        is_open = self.places == _OPEN
        heirs = verdict.heirs[is_open]
        missed[heirs[self.table[TIME][is_open] <= dues[heirs]]] = False
        # With no earlier version to go by, what would be late as an event is late as a correction.
        series = series_of_keys(self.table)
        alone, behind = ~repeated(series), times + store.rules.gap
        old = (behind < np.minimum(store.clock.watermark, starts)) & (times != NEVER)
        missed[is_new] |= old & alone[is_new]
        kinds = self.table[KIND]
        applies = np.where(
            kinds & COUNTS, kinds & RANK > ORIGINAL, alone & (kinds & RANK == RETRACTION)
        )
        applies[heirs[kinds[heirs] & COUNTS > 0]] = True
        return np.asarray(missed & applies)

    def correct_open_sequences(self) -> list[RawSequences]:
        """Returns those of the keys that change, as they were."""
        store, before = self._store, []
        if len(leaving := self._sources(_OPEN, self._leaves)):
            before.append(store.peek(slots := distinct(self._slots_of_open[leaving]))[0])
            unwanted = np.zeros(len(self._slots_of_open), bool)
            unwanted[leaving] = True
            store.remove(slots, unwanted[np.isin(self._slots_of_open, slots)])
        if len(leaving := self._sources(_DROPPED, self._leaves)) and (held := store.dropped.held):
            store.dropped.keep(np.delete(np.arange(held.size), leaving))
        for place in self._events:
            if (events := store.dropped.set_aside(self._taken(place, self._in_place))).size:
                store.put(events._replace(stamped=None))
        return before

    def entering(self) -> tuple[Int64s, Int64s, Int64s]:
        """The new records to be inserted, the first version of each among them, and its time."""
        new = np.flatnonzero(self._is_new)
        firsts = np.arange(len(self.places))
        np.minimum.at(firsts, self.verdict.heirs[new], new)
        rows = np.flatnonzero(self._is_new & self._enters & ~self._in_place)
        return rows - new[0], firsts[rows] - new[0], self.verdict.times[rows]

    def past(self) -> Table:
        """The versions that are now history."""
        rows = np.flatnonzero(self._left_out() & ~self.verdict.repeats)
        sequences = np.where(self._late & self.verdict.stands, self._sequences, 0)
        return generic.take(self.table | {TIME: self.verdict.times, SEQUENCE: sequences}, rows)

    def undone(self) -> Events | None:
        table, verdict, parts = self.table, self.verdict, []
        if earlier := self._earlier_undone:
            back = self._sources(_UNDONE, self._enters)
            parts.append(earlier.take(np.delete(np.arange(earlier.size), back)))
        by_series = self._left_out() & ~verdict.repeats & (table[ID] != table[ID][verdict.heirs])
        if by_series.any():
            parts += [self._taken(place, by_series) for place in self._events if place != _UNDONE]
        parts = [part._replace(stamped=None) for part in parts if part.size]
        # After a change of settings, an event from before has other columns than those to come.
        parts = [part for part in parts if part.columns().keys() == parts[-1].columns().keys()]
        if not parts:
            return None
        undone = Events.join(parts)
        return undone.between(max(undone.size - _MOST_UNDONE, 0), undone.size)

    def skipped(self) -> Counter[str]:
        left_out = self._left_out() & self._has_item
        skipped = self.verdict.reasons(left_out & ~self._late)
        skipped[DUPLICATE] += int(np.count_nonzero(left_out & self._late & self._unchanged))
        skipped[LATE] = int(np.count_nonzero(left_out & self._late & ~self._unchanged))
        back = self._enters & self._has_item & (self.places == _UNDONE)
        skipped[SUPERSEDED] -= int(np.count_nonzero(back))
        return skipped

    def late_ones(self) -> list[LateCorrections]:
        if not (late := self._late & ~self._unchanged).any():
            return []
        sequences = self._sequences[late]
        sequences[sequences == UNKNOWN_SEQUENCE] = 0
        return [LateCorrections(self._taken(_NEW, late), sequences)]

    def _left_out(self) -> Bools:
        return np.asarray((self._is_new | self._leaves) & ~self._enters)

    def _sources(self, place: int, chosen: Bools) -> Int64s:
        return self._found.get(place, np.zeros(0, np.int64)).compress(chosen[self.places == place])

    def _taken(self, place: int, chosen: Bools) -> Events:
        here = self.places == place
        events = self._events[place]._replace(times=self.verdict.times[here])
        return events.take(np.flatnonzero(chosen[here]))
