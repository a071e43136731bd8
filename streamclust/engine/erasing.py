"""Taking keys and persons out of everything that a partition holds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclust.columns.ragged import row_numbers
from streamclust.columns.texts import Texts
from streamclust.engine.open_answers import NO_MODEL
from streamclust.engine.partition import Partition
from streamclust.engine.window import Chunk
from streamclust.kernels import Bools, Int64s
from streamclust.sequencing.corrections.live import Corrections
from streamclust.sequencing.corrections.tables import KEY
from streamclust.sequencing.details import first_filled
from streamclust.sequencing.erasures import ERASED, Erasures, Whose
from streamclust.sequencing.links.visitors import PERSONS, ROLES, by_visitor
from streamclust.sequencing.open import OpenSequences
from streamclust.sequencing.shaping import RawSequences

_SLOTS_AT_ONCE = 1 << 16


class Erased(NamedTuple):
    """What an erasure took out of a partition."""

    found: Erasures  # who was there, and the keys that their persons had used
    open_events: int
    closed_sequences: int


def erase(partition: Partition, erasures: Erasures) -> Erased:
    """All that is theirs goes, whatever its time. The next piece of a snapshot is then a base."""
    settings, merges = partition.settings, partition.sequencer.links.merges
    formers, survivors, _ = merges.entries(merges.rows())
    found = erasures.aliases(formers, survivors, settings.person in (None, settings.key))
    erasures |= found
    found |= Erasures.join([erasures.found_in(each) for each in _everything(partition, erasures)])
    erasures |= found
    open_events = _from_open(partition.open, erasures) + partition.sequencer.links.forget(
        lambda keys, persons: erasures.covers(Whose.of_keys(keys.hashes()).named(persons))
    )
    _from_corrections(partition.sequencer.corrections, erasures)
    partition.skipped[ERASED] += open_events + _from_waiting(partition, erasures)
    closed = _from_window(partition, erasures)
    partition.forget_unused_names()
    return Erased(found, open_events, closed)


def _everything(partition: Partition, erasures: Erasures) -> Iterator[Whose]:
    store = partition.open
    yield from map(Whose.of_sequences, partition.window.batches() + partition.waiting)
    yield from (whose for _, whose in _open_events(store, _suspects(store, erasures)))
    yield Whose.of_keys(store.keys.texts.hashes())
    if dropped := store.dropped.held:
        yield Whose.of_events(dropped)
    if undone := partition.sequencer.corrections.undone:
        yield Whose.of_events(undone)
    for persons, keys, times in partition.sequencer.links.pairs():
        yield Whose(keys.hashes(), persons.hashes(), times)


def _listed(texts: Texts, erasures: Erasures) -> Bools:
    return erasures.covers(Whose.of_keys(texts.hashes()))


def _suspects(store: OpenSequences, erasures: Erasures) -> Bools:
    """The slots that may have an event of theirs. A close look at all would stall the service."""
    suspects, names = _listed(store.keys.texts, erasures), _listed(store.names.texts, erasures)
    for slots in _in_blocks(store.occupied()) if names.any() else ():
        if (persons := store.peek_column(PERSONS, slots)) is not None:
            suspects[slots.repeat(store.slots["events"][slots])[names[persons]]] = True
    return suspects


def _in_blocks(slots: Int64s) -> Iterator[Int64s]:
    return (slots[first : first + _SLOTS_AT_ONCE] for first in range(0, len(slots), _SLOTS_AT_ONCE))


def _open_events(store: OpenSequences, wanted: Bools) -> Iterator[tuple[Int64s, Whose]]:
    """Of these slots, some at a time. An event that names nobody belongs to its visit's person."""
    for slots in _in_blocks(np.flatnonzero(wanted & (store.slots["events"] > 0))):
        raw, _ = store.peek(slots)
        rows = row_numbers(raw.sequences.starts)
        whose = Whose.of_keys(raw.keys.hashes()[rows])._replace(times=raw.times)
        if (persons := raw.columns.get(PERSONS)) is not None:
            whose = whose.named(_visitors(raw, store.rules.gap)).named(raw.names.take(persons))
        yield slots, whose


def _visitors(raw: RawSequences, gap: int) -> Texts:
    """The person of each event's visit, or an empty text."""
    visits = raw._replace(positions=np.arange(len(raw.times)))
    visits = by_visitor(visits, gap)[0] if ROLES in raw.columns else visits
    starts = visits.sequences.starts
    persons = first_filled(visits.columns[PERSONS], raw.names, starts).take(row_numbers(starts))
    return Texts.blank(len(raw.times)).put(visits.positions, persons)


def _from_open(store: OpenSequences, erasures: Erasures) -> int:
    """By now, every key that their persons have used here is on the list."""
    before, listed = store.slots["events"].copy(), _listed(store.keys.texts, erasures)
    for slots, whose in _open_events(store, listed):
        if (theirs := erasures.covers(whose)).any():
            store.remove(slots, theirs)
    removed = before - store.slots["events"]
    store.slots["model"][removed > 0] = NO_MODEL  # what remains on a shared key is answered anew
    store.keep_keys(~listed | (store.slots["events"] > 0))
    if dropped := store.dropped.held:
        store.dropped.keep(np.flatnonzero(~erasures.covers(Whose.of_events(dropped))))
    store.clock.forget(erasures)
    return int(removed.sum())


def _from_corrections(corrections: Corrections, erasures: Erasures) -> None:
    """The history names no person, so all goes that is on a key of theirs."""
    corrections.start_step()
    if table := corrections.history.table:
        corrections.history.keep(~erasures.covers(Whose.of_keys(table[KEY])))
    if undone := corrections.undone:
        corrections.undone = undone.filtered(~erasures.covers(Whose.of_events(undone)))


def _from_waiting(partition: Partition, erasures: Erasures) -> int:
    """Returns their events, which will now be in no final."""

    def events() -> int:
        return sum(int(batch.facts["length"].sum()) for batch in partition.waiting)

    before, kept = events(), (each.take(erasures.others(each)) for each in partition.waiting)
    partition.waiting = [batch for batch in kept if batch.size]
    return before - events()


def _from_window(partition: Partition, erasures: Erasures) -> int:
    window = partition.window
    gone = window.remove([erasures.covers(Whose.of_sequences(b)) for b in window.batches()])
    partition.count_out(gone)
    size = Chunk.join(gone).batch.size
    partition.closed -= size
    return size
