"""The one shape that sequences have, from cutting through fitting to output."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns import details, generic
from streamclust.columns.delays import Delays
from streamclust.columns.details import KEY_HASH, PERSON, Details
from streamclust.columns.events import SECOND
from streamclust.columns.ragged import starts_of, take_rows
from streamclust.columns.sequences import Sequences
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import Bools, Float64s, Hashes, Int32s, Int64s

REASONS = (
    *("open", "gap", "end_item", "length", "duration", "idle", "capacity", "end_of_input"),
    "next_person",
)
OPEN, GAP, END_ITEM, LENGTH, DURATION, IDLE, CAPACITY, END_OF_INPUT, NEXT_PERSON = range(9)

FACTS = np.dtype(
    [
        ("id", "u8"),
        ("owner", "u8"),  # a hash of the person, or else of the key
        ("start", "i8"),
        ("end", "i8"),
        ("length", "i4"),  # in events; the items are fewer where repeats are folded together
        ("reason", "i1"),
        ("late", "?"),  # a fragment that came after its sequence had ended
    ]
)
_OF_EACH_ITEM = "times", "values", "tied", "delays"
MARK_SHIFT = 26  # see `marked`
_RAW_FACTS = f"V{FACTS.itemsize}"  # NumPy copies records a field at a time, and raw bytes at once


class SequenceBatch(NamedTuple):
    """Sequences as columns. An optional column is None where the input or the use has none."""

    sequences: Sequences  # of item numbers
    names: Texts  # of those numbers; some may be unused
    keys: Texts
    facts: NDArray[Any]  # FACTS
    times: Int64s | None = None  # of each item
    values: Float64s | None = None  # of each item, or NaN
    attributes: dict[str, Texts] | None = None  # each field's first value that is not empty
    positions: Int64s | None = None  # of each event in its source
    copies: Int64s | None = None  # how many equal sequences each stands for; see `distinct`
    # Whether each item is in the same step as the one before it. A step is a set, in order of name.
    tied: Bools | None = None
    delays: Delays | None = None  # of each item, if timing is to count
    details: Details | None = None  # of each sequence

    @staticmethod
    def of(rows: Iterable[Iterable[str]]) -> "SequenceBatch":
        numbers: dict[str, int] = {}
        sequences = Sequences.of(
            [numbers.setdefault(item, len(numbers)) for item in row] for row in rows
        )
        return SequenceBatch.of_items(sequences, Texts.of(numbers)).canonical()

    @staticmethod
    def of_items(sequences: Sequences, names: Texts) -> "SequenceBatch":
        """Whole sequences with no keys or times, each with an owner of its own."""
        facts = np.zeros(sequences.size, FACTS)
        facts["id"] = facts["owner"] = np.arange(sequences.size)
        facts["length"], facts["reason"] = sequences.lengths, END_OF_INPUT
        return SequenceBatch(sequences, names, Texts.blank(sequences.size), facts)

    @staticmethod
    def join(parts: "list[SequenceBatch]") -> "SequenceBatch":
        """Of parts that one growing vocabulary has numbered. Otherwise, see `merge`."""
        parts = [part for part in parts if part.size] or parts[:1] or [EMPTY]
        if len(parts) == 1:
            return parts[0]

        def joined(columns: list[Any]) -> Any:
            return None if any(column is None for column in columns) else generic.join(columns)

        has_sets = any(part.tied is not None for part in parts)
        fields = dict.fromkeys(field for part in parts for field in part.attributes or ())
        return SequenceBatch(
            Sequences.join([part.sequences for part in parts]),
            max((part.names for part in parts), key=lambda names: names.size),
            Texts.join([part.keys for part in parts]),
            np.concatenate([part.facts.view(_RAW_FACTS) for part in parts]).view(FACTS),
            joined([part.times for part in parts]),
            joined([part.values for part in parts]),
            {field: Texts.join([part.attribute(field) for part in parts]) for field in fields},
            joined([part.positions for part in parts]),
            tied=np.concatenate([part.ties() for part in parts]) if has_sets else None,
            delays=joined([part.delays for part in parts]),
            details=details.joined([p.details for p in parts], [p.size for p in parts]),
        )

    @staticmethod
    def merge(parts: "list[SequenceBatch]") -> "SequenceBatch":
        """Of parts that each number their items in a way of their own."""
        names = Vocabulary()
        numbers = [names.add(part.names) for part in parts]
        renumbered = map(SequenceBatch.renumbered, parts, numbers, [names.texts] * len(parts))
        return SequenceBatch.join(list(renumbered))

    @property
    def size(self) -> int:
        return len(self.facts)

    @property
    def alphabet(self) -> int:
        return self.names.size

    @property
    def owners(self) -> Hashes:
        return self.facts["owner"]

    @property
    def key_hashes(self) -> Hashes:
        hashes = (self.details or {}).get(KEY_HASH)
        return self.owners if hashes is None else np.where(hashes, hashes, self.owners)

    @property
    def closed(self) -> Bools:
        return np.asarray(self.facts["reason"] != OPEN)

    @property
    def weights(self) -> Int64s:
        return np.ones(self.size, np.int64) if self.copies is None else self.copies

    @property
    def durations(self) -> Float64s:
        """In seconds; NaN without times."""
        seconds = (self.facts["end"] - self.facts["start"]) / SECOND
        return np.full(self.size, np.nan) if self.times is None else seconds

    @property
    def event_starts(self) -> Int64s:
        """Where each sequence's positions start."""
        return starts_of(self.facts["length"])

    @property
    def step_starts(self) -> Int64s:
        """Where each step starts among the items, with one more entry for the end of the last."""
        return np.flatnonzero(np.append(~self.ties(), True))

    @property
    def step_counts(self) -> Int64s:
        if self.tied is None:
            return self.sequences.lengths
        return np.diff(starts_of(~self.tied)[self.sequences.starts])

    def ties(self) -> Bools:
        return np.zeros(len(self.sequences.items), bool) if self.tied is None else self.tied

    def marked(self) -> Sequences:
        """The items, each with its tie and its delay added in the bits from MARK_SHIFT up."""
        if self.tied is None and self.delays is None:
            return self.sequences
        marks = self.ties().astype(np.int32) + (0 if self.delays is None else 2 * self.delays)
        return self.sequences._replace(items=self.sequences.items + (marks << MARK_SHIFT))

    def attribute(self, field: str) -> Texts:
        return (self.attributes or {}).get(field) or Texts.blank(self.size)

    def take(self, rows: NDArray[Any]) -> "SequenceBatch":
        def ragged(column: Any, starts: Int64s) -> Any:
            if column is None:
                return None
            raw = column.view(np.uint8) if column.itemsize == 1 else column  # one kernel fewer
            return take_rows(raw, starts, rows)[0].view(column.dtype)

        return SequenceBatch(
            self.sequences.take(rows),
            self.names,
            self.keys.take(rows),
            self.facts.view(_RAW_FACTS).take(rows).view(FACTS),
            ragged(self.times, self.sequences.starts),
            ragged(self.values, self.sequences.starts),
            generic.take(self.attributes, rows),
            None if self.positions is None else ragged(self.positions, self.event_starts),
            generic.take(self.copies, rows),
            ragged(self.tied, self.sequences.starts),
            ragged(self.delays, self.sequences.starts),
            generic.take(self.details, rows),
        )

    def between(self, first: int, stop: int) -> "SequenceBatch":
        """These rows, without copying their columns."""
        stop = min(stop, self.size)
        if stop - first == self.size:
            return self
        items, positions = self.sequences.starts[[first, stop]].tolist(), self.positions
        if positions is not None:
            collapsed = len(positions) > len(self.sequences.items)
            positions = positions[slice(*self.event_starts[[first, stop]] if collapsed else items)]
        return SequenceBatch(
            self.sequences.between(first, stop),
            self.names,
            self.keys.between(first, stop),
            self.facts[first:stop],
            generic.between(self.times, *items),
            generic.between(self.values, *items),
            generic.between(self.attributes, first, stop),
            positions,
            generic.between(self.copies, first, stop),
            generic.between(self.tied, *items),
            generic.between(self.delays, *items),
            generic.between(self.details, first, stop),
        )

    def blocks(self, items: int) -> Iterator[tuple[slice, "SequenceBatch"]]:
        """Consecutive runs of rows with about so many items, each with its place in this."""
        first, starts = 0, self.sequences.starts
        while first < self.size:
            stop = max(first + 1, int(np.searchsorted(starts, starts[first] + items, "right")) - 1)
            yield slice(first, stop), self.between(first, stop)
            first = stop

    def keeping(self, kept: Bools) -> "SequenceBatch":
        """With only some of the items. The facts stay those of the whole sequences."""
        places = np.flatnonzero(kept)
        sequences = Sequences(self.sequences.items[places], starts_of(kept)[self.sequences.starts])
        columns = {name: generic.take(getattr(self, name), places) for name in _OF_EACH_ITEM}
        return self._replace(sequences=sequences, **columns)

    def anonymous(self) -> "SequenceBatch":
        """Without the keys, persons and positions, which only output needs."""
        kept = {name: each for name, each in (self.details or {}).items() if name != PERSON}
        return self._replace(keys=Texts.blank(self.size), positions=None, details=kept or None)

    def renumbered(self, numbers: Int32s, names: Texts) -> "SequenceBatch":
        return self._replace(sequences=self.sequences.renumbered(numbers), names=names)

    def canonical(self) -> "SequenceBatch":
        """Only the items in use, numbered by name: the same whatever order they were met in."""
        used = np.flatnonzero(np.bincount(self.sequences.items))
        used = used[np.argsort(np.array(self.names.take(used).to_list(), object))]
        numbers = np.zeros(self.names.size, np.int32)
        numbers[used] = np.arange(len(used))
        return self.renumbered(numbers, self.names.take(used))

    def distinct(self) -> tuple["SequenceBatch", Int32s]:
        """Equal sequences once each, with their `copies` and no details; and each row's row."""
        sequences, which = self.marked().distinct()
        merged = SequenceBatch.of_items(sequences, self.names)
        if self.tied is not None or self.delays is not None:
            marks = (sequences.items + 1) >> MARK_SHIFT  # UNKNOWN is -1
            merged = merged._replace(
                sequences=sequences._replace(items=sequences.items - (marks << MARK_SHIFT)),
                tied=None if self.tied is None else (marks & 1).astype(bool),
                delays=None if self.delays is None else (marks >> 1).astype(np.int8),
            )
        return merged._replace(copies=np.bincount(which)), which

    def to_lists(self) -> list[list[str]]:
        names = self.names.to_list()
        return [[names[item] for item in row] for row in self.sequences.to_lists()]

    def save(self) -> Stored:
        """All but the names, which several batches may share. Small numbers compress well."""
        attributes = self.attributes or {}
        return {
            "items": self.sequences.items,
            "lengths": self.sequences.lengths,
            "keys": self.keys.save(),
            "facts": {name: self.facts[name].copy() for name in FACTS.names or ()},
            "time_steps": None if self.times is None else np.diff(self.times, prepend=0),
            "values": self.values,
            "fields": list(attributes),
            "attributes": {str(n): texts.save() for n, texts in enumerate(attributes.values())},
            "positions": self.positions,
            "tied": self.tied,
            "delays": self.delays,
            "details": self.details and details.save_columns(self.details),
        }

    @staticmethod
    def restore(stored: Stored, names: Texts) -> "SequenceBatch":
        facts = np.empty(len(stored["lengths"]), FACTS)
        for name in FACTS.names or ():
            facts[name] = stored["facts"][name]
        fields = enumerate(stored["fields"])
        return SequenceBatch(
            Sequences(stored["items"], starts_of(stored["lengths"])),
            names,
            Texts.restore(stored["keys"]),
            facts,
            None if stored["time_steps"] is None else np.cumsum(stored["time_steps"]),
            stored["values"],
            {field: Texts.restore(stored["attributes"][str(n)]) for n, field in fields},
            stored["positions"],
            tied=stored["tied"],
            delays=stored["delays"],
            details=stored["details"] and details.restore_columns(stored["details"]),
        )


EMPTY = SequenceBatch.of_items(Sequences.of([]), Texts.blank(0))
