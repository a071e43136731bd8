"""Corrections as they come: each is weighed against all that is known of its series."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streamclust.columns import generic
from streamclust.columns.details import restore_columns, save_columns
from streamclust.columns.events import NEVER, Events
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts
from streamclust.columns.versions import COUNTS, KIND, ORIGINAL, RANK, SERIES
from streamclust.kernels import Bools, Hashes, Int64s
from streamclust.sequencing.corrections.case import Case, LateCorrections
from streamclust.sequencing.corrections.history import (
    SEQUENCE,
    UNKNOWN_SEQUENCE,
    History,
    folded_history,
)
from streamclust.sequencing.corrections.keyless import Keyless, copied_to, with_copies
from streamclust.sequencing.corrections.seen import Seen
from streamclust.sequencing.corrections.tables import (
    KEY,
    TIME,
    Table,
    among,
    events_of_table,
    series_of_keys,
    table_of_events,
    table_of_raw,
)
from streamclust.sequencing.open import OpenSequences
from streamclust.sequencing.shaping import RawSequences

_SLOTS_AT_ONCE = 1 << 14


class Corrections:
    """The versions that one partition remembers, besides those in its open sequences."""

    def __init__(self, most_remembered: int) -> None:
        self.history = History(most_remembered)
        self.keyless = Keyless(most_remembered)
        # Events that a correction of their series removed. The one that it meant may yet come.
        self.undone: Events | None = None
        self.too_late = 0
        self._seen = Seen()  # it is not stored, and has no room until it is first made
        self.start_step()

    def start_step(self) -> None:
        """What the step then brings about is there to be read until the next."""
        self.changed: list[RawSequences] = []  # open sequences, as they were before
        self.late: list[LateCorrections] = []

    def apply(self, events: Events, store: OpenSequences) -> tuple[Events, Counter[str]]:
        """Correct the open sequences. Returns the events that are still to be inserted, and those
        that are now left out, by reason."""
        return self._weighed(self.keyless.applied_to(events), store)

    def retract_keyless(self, retractions: Events, store: OpenSequences) -> Counter[str]:
        """From whichever keys have their events. Returns those that are left out, by reason."""
        self.keyless.add(new := table_of_events(retractions))
        copies = none = retractions.between(0, 0)
        name = f"versions.{SERIES}" if SERIES in (retractions.versions or ()) else "ids"
        raw, _ = store.peek(store.slots_with(name, lambda column: among(column, new[SERIES])))
        for held in raw.events(np.arange(len(raw.times))), store.dropped.held:
            if held and held.versions:
                rows, table = copied_to(table_of_events(held), new)
                copies = with_copies(copies, table, held.keys.take(rows))
        skipped = self._weighed(copies, store)[1]
        if past := self.history.table:
            past = generic.take(past, among(past[SERIES], new[SERIES]))
            _, table = copied_to(generic.take(past, np.flatnonzero(past[SEQUENCE])), new)
            # Of a closed sequence's key, only the hash is kept.
            late = with_copies(none, table, Texts.blank(len(table[KEY])))
            self._weighed(late._replace(versions=(late.versions or {}) | {KEY: table[KEY]}), store)
        return skipped

    def _weighed(self, events: Events, store: OpenSequences) -> tuple[Events, Counter[str]]:
        doubtful = self._doubtful(new := table_of_events(events), store)
        rows, plain = np.flatnonzero(doubtful), ~doubtful & (new[KIND] & COUNTS > 0)
        if not len(rows):
            return events.filtered(plain), Counter()
        case = Case(events.take(rows), store, self.history.table, self.undone)
        self.changed += case.correct_open_sequences()
        for late in case.late_ones():
            self.late.append(late)
            self.too_late += late.events.size
        self.history.add(case.past())
        self.undone = case.undone()
        # An event goes in when its first version came, or its sequence could close without it.
        entering, firsts, its_times = case.entering()
        times, others = events.times.copy(), np.flatnonzero(plain)
        times[rows[entering]] = its_times
        order = np.argsort(np.append(others, rows[firsts]), kind="stable")
        rest = events._replace(times=times).take(np.append(others, rows[entering])[order])
        return rest, case.skipped()

    def note_closed(self, raw: RawSequences, rows: Int64s, ids: Hashes) -> None:
        """The finals that came of these have those ids, and each is of one of those rows."""
        if f"versions.{KIND}" not in raw.columns:
            return
        sequences = np.full(raw.keys.size, UNKNOWN_SEQUENCE, np.uint64)
        sequences[rows] = np.where(np.bincount(rows)[rows] == 1, ids, UNKNOWN_SEQUENCE)
        tables = [table_of_raw(raw) | {SEQUENCE: np.repeat(sequences, raw.sequences.lengths)}]
        if raw.dropped:
            tables.append(table_of_events(raw.dropped[0]) | {SEQUENCE: sequences[raw.dropped[1]]})
        for table in tables:
            self.history.add(generic.take(table, np.flatnonzero(table[SERIES])))

    def follow_merges(self, formers: Texts, survivors: Texts, since: int) -> Events | None:
        """What is known of the versions on those keys holds for these too. Returns the retractions
        of events `since` that time, to be fed again: theirs may be on the survivor."""
        hashes = formers.hashes()
        merged, order = hashes[hashes != survivors.hashes()], np.argsort(hashes)

        def survivors_of(keys: Hashes) -> Texts:
            return survivors.take(order[np.searchsorted(hashes[order], keys)])

        if undone := self.undone:
            places = among(keys := undone.keys.hashes(), merged)
            self.undone = undone._replace(keys=undone.keys.put(places, survivors_of(keys[places])))
        if not (table := self.history.table) or not len(places := among(table[KEY], merged)):
            return None
        table = generic.take(table, places)
        heirs, times = survivors_of(table[KEY]), table[TIME]
        again = (table[KIND] & COUNTS == 0) & ((times >= since) | (times == NEVER))
        self.history.add(
            copies := generic.take(table | {KEY: heirs.hashes()}, np.flatnonzero(~again))
        )
        if self._seen.room < len(copies[KEY]):
            self._seen = Seen()
        else:
            self._seen.add(series_of_keys(copies))
        del table[SEQUENCE]
        return events_of_table(table, heirs).filtered(again)

    def save(self, since: int = 0) -> Stored | None:
        held = {name: each.save(since) for name, each in self._histories().items() if each.table}
        undone = self.undone and save_columns(self.undone.columns())
        return held | {"undone": undone} if held else None

    def saved(self, piece: int) -> None:
        for each in self._histories().values():
            each.saved(piece)

    @staticmethod
    def folded(pieces: list[Stored | None]) -> Stored | None:
        """What the pieces that `save` gave amount to."""
        return pieces[-1] and pieces[-1] | {
            name: folded_history([piece[name] for piece in pieces if piece and name in piece])
            for name in pieces[-1].keys() - {"undone"}
        }

    def restore(self, stored: Stored | None) -> None:
        for name, each in self._histories().items():
            if stored and name in stored:
                each.restore(stored[name])
        if stored and stored["undone"]:
            self.undone = Events.from_columns(restore_columns(stored["undone"]))

    def _histories(self) -> dict[str, History]:
        return {"history": self.history, "keyless": self.keyless}

    def _doubtful(self, new: Table, store: OpenSequences) -> Bools:
        """All but the originals of series that are new."""
        series = series_of_keys(new)
        if self._seen.room < len(series):
            known = list(map(series_of_keys, self._known(store)))
            self._seen = Seen(sum(map(len, known)) + len(series))
            for each in known:
                self._seen.add(each)
        doubtful = self._seen.add(series) | (new[KIND] & (RANK | COUNTS) != ORIGINAL | COUNTS)
        doubtful &= new[SERIES] != 0
        doubtful[among(series, series[doubtful])] = True
        return np.asarray(doubtful)

    def _known(self, store: OpenSequences) -> Iterator[Table]:
        slots = store.occupied()
        for first in range(0, len(slots), _SLOTS_AT_ONCE):
            yield table_of_raw(store.peek(slots[first : first + _SLOTS_AT_ONCE])[0])
        if store.dropped.held:
            yield table_of_events(store.dropped.held)
        if self.history.table:
            yield self.history.table
