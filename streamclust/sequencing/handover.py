"""Passing sequences from one run to another: by when they closed, or as the events still open."""

from datetime import datetime

import numpy as np

from streamclust.columns.batch import CAPACITY, END_ITEM, LENGTH, SequenceBatch
from streamclust.columns.events import Events, microseconds
from streamclust.columns.ragged import distinct, row_numbers
from streamclust.columns.roles import PERSONAL, conformed, having
from streamclust.columns.texts import UNKNOWN, Texts, Vocabulary
from streamclust.columns.versions import COUNTS, KIND, ORIGINAL, UNDATED
from streamclust.kernels import Bools
from streamclust.sequencing.links.visitors import ROLES
from streamclust.sequencing.open import OpenSequences
from streamclust.sequencing.shaping import RawSequences
from streamclust.settings.engine import SequenceSettings


def closed_before(batch: SequenceBatch, time: datetime, settings: SequenceSettings) -> Bools:
    """Whether no event from that time on could change each. A replay and a service agree on it."""
    start, end = batch.facts["start"], batch.facts["end"]
    due = np.minimum(end + microseconds(settings.gap), start + microseconds(settings.max_duration))
    at_once = np.isin(batch.facts["reason"], (END_ITEM, LENGTH))
    return np.asarray(np.where(at_once, end, due) < microseconds(time.timestamp()))


def open_events(store: OpenSequences) -> Events:
    """The events of all open sequences as they were fed, and in that order."""
    events = _as_events(store.peek(store.occupied())[0], store.dropped.held)
    if events.versions:  # whoever is fed them lacks the versions that they have replaced
        kinds = events.versions[KIND] & UNDATED | ORIGINAL | COUNTS
        events = events._replace(versions=events.versions | {KIND: kinds})
    return events.take(np.argsort(events.positions, kind="stable"))


def take_persons(store: OpenSequences, persons: Texts) -> Events:
    """Take out the open events that have these as their keys, and not a device of the same name.

    The newest come first, so that none seems late to the sequence that they are to join.
    """
    slots = distinct(store.keys.find(persons))
    raw, slots = store.peek(slots[slots != UNKNOWN])
    if ROLES in raw.columns:
        slots = slots[row_numbers(raw.sequences.starts)[raw.columns[ROLES] & PERSONAL > 0]]
    dropped = store.dropped.held  # which need not belong to any sequence yet
    if dropped:
        theirs = (Vocabulary(persons).find(dropped.keys) != UNKNOWN) & having(dropped, PERSONAL)
        store.dropped.keep(np.flatnonzero(~theirs))
        dropped = dropped.filtered(theirs)
    before = store.slots[slots := distinct(slots)]
    raw = store.release(store.force(slots, CAPACITY))
    for name in "closed_due", "closed_start", "ordinal", "ended":  # as nothing has been published
        store.slots[name][slots] = before[name]
    events = _as_events(raw, dropped)
    return events.take(np.argsort(-events.times, kind="stable"))


def _as_events(raw: RawSequences, dropped: Events | None) -> Events:
    events = raw.events(np.arange(len(raw.times)))
    return Events.join([dropped, conformed(events.columns(), dropped)]) if dropped else events
