"""Passing sequences from one run to another: by when they closed, or as the events still open."""

from datetime import datetime

import numpy as np

from streamclust.columns.batch import END_ITEM, LENGTH, SequenceBatch
from streamclust.columns.events import Events, microseconds
from streamclust.columns.ragged import row_numbers
from streamclust.kernels import Bools
from streamclust.sequencing.open import OpenSequences
from streamclust.settings.engine import SequenceSettings


def closed_before(batch: SequenceBatch, time: datetime, settings: SequenceSettings) -> Bools:
    """Whether no event from that time on could change each. A replay and a service agree on it."""
    start, end = batch.facts["start"], batch.facts["end"]
    due = np.minimum(end + microseconds(settings.gap), start + microseconds(settings.max_duration))
    at_once = np.isin(batch.facts["reason"], (END_ITEM, LENGTH))
    return np.asarray(np.where(at_once, end, due) < microseconds(time.timestamp()))


def open_events(store: OpenSequences) -> Events:
    """The events of all open sequences as they were fed, and in that order."""
    raw, _ = store.peek(store.occupied())
    columns = {
        "keys": raw.keys.take(row_numbers(raw.sequences.starts)),
        "items": raw.names.take(raw.sequences.items),
        "times": raw.times,
        "positions": raw.positions,
    }
    for name, column in raw.columns.items():
        columns[name] = raw.names.take(column) if column.dtype == np.int32 else column
    events = Events.from_columns(columns)
    if dropped := store.dropped.held:
        events = Events.join([dropped, events]) if events.size else dropped
    return events.take(np.argsort(events.positions, kind="stable"))
