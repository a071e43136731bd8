"""From a key's events in order to the sequence that is clustered."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.engine.events import SECOND, Events
from streamclust.engine.sequencing.notes import notes_of
from streamclust.engine.traces import FACTS, Traces
from streamclust.kernels import Bools, Hashes, Int64s, kernel
from streamclust.sequences.details import Details
from streamclust.sequences.packed import Sequences
from streamclust.sequences.ragged import row_numbers, starts_of
from streamclust.sequences.texts import Texts, Vocabulary, mix
from streamclust.settings import Settings

SKIP_REASONS = ("duplicate", "too_short")

# The optional columns of events. Texts are numbered by the same vocabulary as items.
EXTRA = np.dtype([("tie", "i4"), ("attributes", "i4"), ("id", "u8"), ("value", "f8")])


class Runs(NamedTuple):
    """Sequences as they were cut, with a time, a position and any extras for every event."""

    keys: Texts
    sequences: Sequences
    times: Int64s
    positions: Int64s
    extras: NDArray[Any]  # empty if the events have none
    reasons: NDArray[Any]
    ordinals: Int64s  # tell apart sequences of one key that start at the same time


class Shaped(NamedTuple):
    traces: Traces
    rows: Int64s  # the run that each trace comes from
    skipped: Counter[str]  # events


def extras_of(events: Events, names: Vocabulary) -> NDArray[Any]:
    columns = {
        "tie": events.ties,
        "attributes": events.attributes,
        "id": events.ids,
        "value": events.values,
    }
    given = {name: column for name, column in columns.items() if column is not None}
    extras = np.zeros(events.size if given else 0, EXTRA)
    for name, column in given.items():
        extras[name] = names.add(column) if isinstance(column, Texts) else column
    return extras


def shape(runs: Runs, names: Texts, settings: Settings) -> Shaped:
    skipped: Counter[str] = Counter()
    if runs.extras["id"].any():
        kept = _first_of_each_id(runs)
        skipped["duplicate"] = len(kept) - int(kept.sum())
        sequences = _only(runs.sequences, kept)
        runs = Runs(
            runs.keys,
            sequences,
            runs.times[kept],
            runs.positions[kept],
            runs.extras[kept],
            runs.reasons,
            runs.ordinals,
        )

    sequences = runs.sequences
    facts = np.empty(sequences.size, FACTS)
    starts, owners = runs.times[sequences.starts[:-1]], runs.keys.hashes()
    facts["id"], facts["owner"] = _ids(owners, starts, runs.ordinals), owners
    facts["start"], facts["end"] = starts, runs.times[sequences.starts[1:] - 1]
    facts["length"], facts["reason"] = sequences.lengths, runs.reasons
    details = Details.blank(sequences.size)
    if runs.times is not runs.positions:
        details = details._replace(durations=(facts["end"] - starts) / SECOND)
    if len(runs.extras) and (settings.attributes or settings.value):
        details = details._replace(notes=notes_of(sequences, runs.extras, names, settings))
    if settings.collapse_repeats:
        changes = np.diff(sequences.items, prepend=-1) != 0
        changes[sequences.starts[:-1]] = True
        sequences = _only(sequences, changes)

    traces = Traces(runs.keys, facts, sequences, details, runs.positions)
    rows = np.flatnonzero(sequences.lengths >= settings.min_length)
    if len(rows) < traces.size:
        traces = traces.take(rows)
        skipped["too_short"] = len(runs.positions) - len(traces.positions)
    return Shaped(traces, rows, +skipped)


def _first_of_each_id(runs: Runs) -> Bools:
    ids, rows = runs.extras["id"], row_numbers(runs.sequences.starts)
    # One plain sort finds the few events that may be repeats; only those are put in order.
    digests = ids + rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    ordered = np.sort(digests)
    suspects = np.flatnonzero(
        np.isin(digests, ordered[1:][ordered[1:] == ordered[:-1]]) & (ids != 0)
    )
    order = suspects[np.lexsort((ids[suspects], rows[suspects]))]
    kept = np.ones(len(ids), np.bool_)
    kept[order[1:][(np.diff(ids[order]) == 0) & (np.diff(rows[order]) == 0)]] = False
    return kept


def _only(sequences: Sequences, kept: Bools) -> Sequences:
    return Sequences(sequences.items[kept], starts_of(kept)[sequences.starts])


@kernel
def _ids(owners: Hashes, starts: Int64s, ordinals: Int64s) -> Hashes:
    ids = np.empty(len(owners), np.uint64)
    for row in range(len(ids)):
        ids[row] = mix(mix(owners[row] + np.uint64(starts[row])) + np.uint64(ordinals[row]))
    return ids
