"""From a key's events in order to the sequence that is clustered."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns import generic
from streamclust.columns.batch import FACTS, SequenceBatch
from streamclust.columns.delays import delays_of
from streamclust.columns.details import KEY_HASH, PERSON, of_kinds
from streamclust.columns.events import Events, microseconds
from streamclust.columns.ragged import starts_of
from streamclust.columns.sequences import Sequences
from streamclust.columns.texts import TABLE_SEED, Texts, mix
from streamclust.kernels import Bools, Hashes, Int64s, kernel, lean_kernel
from streamclust.sequencing import steps
from streamclust.sequencing.details import apply_tests, details_of, first_filled
from streamclust.sequencing.links.visitors import ROLES, by_visitor
from streamclust.sequencing.optional_columns import OptionalColumns, unversioned
from streamclust.settings.engine import SequenceSettings

SKIP_REASONS: tuple[str, ...] = ("duplicate", "too_short", "filtered_sequence", "erased", "link")
SKIP_REASONS += "superseded", "late_correction"


class RawSequences(NamedTuple):
    """Sequences as they were cut, with a time, a position and optional columns for every event."""

    keys: Texts
    sequences: Sequences
    names: Texts  # of the items, and of the texts in the optional columns
    times: Int64s
    positions: Int64s
    columns: OptionalColumns
    reasons: NDArray[Any]
    ordinals: Int64s  # tell apart sequences of one key that start at the same time
    late: NDArray[Any]
    dropped: tuple[Events, Int64s] | None = None  # for outcomes to see, each with its row

    def at(self, places: Int64s, starts: Int64s) -> "RawSequences":
        """With these of its events, in this order."""
        return self._replace(
            sequences=Sequences(self.sequences.items[places], starts),
            times=self.times[places],
            positions=self.positions[places],
            columns=generic.take(self.columns, places),
        )

    def events(self, places: Int64s) -> Events:
        """Some of its events, as they were fed."""
        columns = {
            "keys": self.keys.take(np.searchsorted(self.sequences.starts, places, "right") - 1),
            "items": self.names.take(self.sequences.items[places]),
            "times": self.times[places],
            "positions": self.positions[places],
        }
        for name, column in generic.take(self.columns, places).items():
            columns[name] = self.names.take(column) if column.dtype == np.int32 else column
        return Events.from_columns(columns)


class Shaped(NamedTuple):
    """The sequences that are kept, the raw row of each, and the events left out by reason."""

    batch: SequenceBatch
    rows: Int64s
    skipped: Counter[str]


def shape(raw: RawSequences, settings: SequenceSettings) -> Shaped:
    skipped: Counter[str] = Counter()
    has_sets = False
    raw = raw._replace(columns=unversioned(raw.columns))
    if settings.ties == "sets":
        simultaneous = steps.same_as_before(raw.sequences, raw.times)
        if has_sets := bool(simultaneous.any()):
            order = steps.fixed_order(raw.sequences, raw.names, raw.columns, simultaneous)
            raw = raw.at(order, raw.sequences.starts)
    if "ids" in raw.columns and not (kept := _first_of_each_id(raw)).all():
        skipped["duplicate"] = len(kept) - int(kept.sum())
        raw = raw.at(np.flatnonzero(kept), starts_of(kept)[raw.sequences.starts])
    origins = None
    if ROLES in raw.columns:
        before = len(raw.times)
        raw, origins = by_visitor(raw, microseconds(settings.gap))
        skipped["link"] = before - len(raw.times)
    sequences, facts = raw.sequences, np.empty(raw.sequences.size, FACTS)
    starts, owners = raw.times[sequences.starts[:-1]], raw.keys.hashes()
    facts["id"], facts["owner"] = _ids(owners, starts, raw.ordinals), owners
    facts["start"], facts["end"] = starts, raw.times[sequences.starts[1:] - 1]
    facts["length"], facts["reason"] = sequences.lengths, raw.reasons
    facts["late"] = raw.late
    values, attributes = raw.columns.get("values"), _attributes(raw)
    batch = SequenceBatch(
        sequences, raw.names, raw.keys, facts, raw.times, values, attributes, raw.positions
    )
    wanted = np.ones(batch.size, bool)
    if of_kinds(raw.columns, "details"):
        batch, wanted = _with_details(batch, raw)
    if settings.timing:
        batch = batch._replace(delays=delays_of(raw.times, sequences.starts))
    if has_sets:
        tie_break = [raw.columns["ties"]] if "ties" in raw.columns else []
        tied = steps.same_as_before(sequences, raw.times, *tie_break)
        batch = steps.without_repeated_items(batch._replace(tied=tied))
    if settings.collapse_repeats and batch.size:
        batch = steps.without_repeated_steps(batch)
        sequences = batch.sequences
    rows = np.flatnonzero(wanted & (sequences.lengths >= settings.min_length))
    if len(rows) < batch.size:
        batch = batch.take(rows)
        skipped["filtered_sequence"] = int(facts["length"][~wanted].sum())
        skipped["too_short"] = int(facts["length"][wanted].sum() - batch.facts["length"].sum())
    return Shaped(batch, rows if origins is None else origins[rows], +skipped)


def _attributes(raw: RawSequences) -> dict[str, Texts]:
    fields = of_kinds(raw.columns, "attributes").items()
    return {field: first_filled(texts, raw.names, raw.sequences.starts) for field, texts in fields}


def _with_details(batch: SequenceBatch, raw: RawSequences) -> tuple[SequenceBatch, Bools]:
    """And which sequences pass the tests. A sequence's owner is its person, if it names one."""
    columns, starts = of_kinds(raw.columns, "details"), raw.sequences.starts
    details = details_of(columns, raw.names, starts, raw.times, raw.dropped)
    details, kept = apply_tests(details, batch.size)
    if persons := details.get(PERSON):
        details[KEY_HASH] = batch.owners.copy()
        np.copyto(batch.owners, persons.hashes(), where=np.diff(persons.starts) > 0)
    return batch._replace(details=details or None), kept


def _first_of_each_id(raw: RawSequences) -> Bools:
    kept = np.ones(len(raw.times), np.bool_)
    table = np.full(2 << int(raw.sequences.lengths.max(initial=1)).bit_length(), -1)
    _strike_repeats(raw.columns["ids"], raw.sequences.starts, TABLE_SEED, table, kept)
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


@kernel
def _ids(owners: Hashes, starts: Int64s, ordinals: Int64s) -> Hashes:
    ids = np.empty(len(owners), np.uint64)
    for row in range(len(ids)):
        ids[row] = mix(mix(owners[row] + np.uint64(starts[row])) + np.uint64(ordinals[row]))
    return ids
