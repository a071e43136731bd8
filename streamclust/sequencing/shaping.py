"""From a key's events in order to the sequence that is clustered."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.details import Details
from streamclust.columns.events import SECOND
from streamclust.columns.ragged import starts_of
from streamclust.columns.sequences import Sequences
from streamclust.columns.texts import TABLE_SEED, Texts, mix
from streamclust.columns.traces import FACTS, Traces
from streamclust.kernels import Bools, Hashes, Int64s, kernel, lean_kernel
from streamclust.sequencing.extras import Extras
from streamclust.sequencing.notes import notes_of
from streamclust.settings import Settings

SKIP_REASONS = ("duplicate", "too_short")


class Runs(NamedTuple):
    """Sequences as they were cut, with a time, a position and any extras for every event."""

    keys: Texts
    sequences: Sequences
    times: Int64s
    positions: Int64s
    extras: Extras
    reasons: NDArray[Any]
    ordinals: Int64s  # tell apart sequences of one key that start at the same time


class Shaped(NamedTuple):
    traces: Traces
    rows: Int64s  # the run that each trace comes from
    skipped: Counter[str]  # events


def shape(runs: Runs, names: Texts, settings: Settings) -> Shaped:
    skipped: Counter[str] = Counter()
    if len(runs.extras.ids) and not (kept := _first_of_each_id(runs)).all():
        skipped["duplicate"] = len(kept) - int(kept.sum())
        sequences = _only(runs.sequences, kept)
        runs = Runs(
            runs.keys,
            sequences,
            runs.times[kept],
            runs.positions[kept],
            runs.extras.take(kept),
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
    if len(runs.extras.attributes) or len(runs.extras.values):
        details = details._replace(notes=notes_of(sequences, runs.extras, names))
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
    kept = np.ones(len(runs.times), np.bool_)
    table = np.full(2 << int(runs.sequences.lengths.max()).bit_length(), -1)
    _strike_repeats(runs.extras.ids, runs.sequences.starts, TABLE_SEED, table, kept)
    return kept


@lean_kernel
def _strike_repeats(ids: Hashes, starts: Int64s, seed: int, table: Int64s, kept: Bools) -> None:
    """The table holds places of events. Those of earlier sequences count as free, so it is never
    cleared."""
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            slot = np.int64(mix(ids[at] ^ np.uint64(seed))) & (len(table) - 1)
            while table[slot] >= starts[row] and ids[table[slot]] != ids[at]:
                slot = (slot + 1) & (len(table) - 1)
            kept[at] = table[slot] < starts[row] or ids[at] == 0
            table[slot] = at


def _only(sequences: Sequences, kept: Bools) -> Sequences:
    return Sequences(sequences.items[kept], starts_of(kept)[sequences.starts])


@kernel
def _ids(owners: Hashes, starts: Int64s, ordinals: Int64s) -> Hashes:
    ids = np.empty(len(owners), np.uint64)
    for row in range(len(ids)):
        ids[row] = mix(mix(owners[row] + np.uint64(starts[row])) + np.uint64(ordinals[row]))
    return ids
