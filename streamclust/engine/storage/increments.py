"""A snapshot in pieces: a base, then increments that each hold what changed after those before.

An increment is a snapshot with most of its rows left out. It has the keys and names that are new,
the slots that changed with the new tails of their events, what entered the window or the history
of versions, and the links that changed. Whatever else a part saves is in every piece, and the last
one counts. So a new field needs no line here, provided that an array with a row for each key is
saved among the "slots", and one with a row for each open event among the "columns".

Increments hold state and not input, so reading them takes none of the logic that cuts sequences.
They leave out the running statistics, which the partition recounts as it does after a recluster.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.ragged import starts_of
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.engine.partition import Partition
from streamclust.engine.window import Window
from streamclust.sequencing.corrections.live import Corrections
from streamclust.sequencing.links.live import Links, Progress

FAN_IN = 16  # so many increments of one level become one of the next, which keeps them few
_MOST_PIECES = 128  # a restore takes a few milliseconds for each
_SEALED = -1  # the level of a piece that is too large to be worth writing again in a later one
_GROWING = "keys", "names"


class _Mark(NamedTuple):
    """How far a partition had come when a piece was saved."""

    level: int
    sizes: dict[str, int]  # of its vocabularies
    entered: int  # into its window
    links: Progress


class Chain:
    """The pieces that have been saved of one partition, and the choice of the next."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._marks: list[_Mark] = []
        self._vocabularies: dict[str, Vocabulary] = {}
        self.base_bytes = self._increment_bytes = 0  # those since replaced count too
        self._fed_at_base = self._open_at_base = 0  # events

    @property
    def outweighed(self) -> bool:
        """Whether the increments have grown so large, or so many, that a base is next."""
        surplus = self._increment_bytes - self._growth_bytes()
        return surplus >= self.base_bytes or len(self._marks) == _MOST_PIECES

    def start_afresh(self) -> None:
        """Make the next piece a base. Call it after any change that is not an event or a close."""
        self._marks = []

    def save(self) -> tuple[int, Stored]:
        """A copy of the next piece, and its number. It replaces all pieces from that number on."""
        partition, marks = self._partition, self._marks
        vocabularies = {name: getattr(partition.open, name) for name in _GROWING}
        # Compaction makes a new vocabulary, and what is stored has the numbers of the old one.
        if self.outweighed or vocabularies != self._vocabularies:
            marks.clear()
        level = 0
        while [mark.level for mark in marks[1 - FAN_IN :]] == [level] * (FAN_IN - 1):
            del marks[1 - FAN_IN :]
            level += 1
        number = len(marks)
        stored = self._increment(number, marks[-1]) if marks else partition.save()
        partition.open.changes.saved(number)
        partition.sequencer.corrections.saved(number)
        sizes = {name: vocabulary.size for name, vocabulary in vocabularies.items()}
        entered, links = partition.window.entered, partition.sequencer.links.progress
        marks.append(_Mark(level if number else _SEALED, sizes, entered, links))
        self._vocabularies = vocabularies
        if number == 0:
            self._fed_at_base, self._open_at_base = partition.events, partition.open.events
        return number, stored

    def weigh(self, number: int, size: int) -> None:
        """That piece took so many bytes. Once the increments outweigh the base, a base is next."""
        if number == 0:
            self.base_bytes, self._increment_bytes = size, 0
        else:
            self._increment_bytes += size
        if size * FAN_IN >= self.base_bytes and number < len(self._marks):
            self._marks[number] = self._marks[number]._replace(level=_SEALED)

    def _growth_bytes(self) -> float:
        """Those of the increments that a new base would only repeat, as more events are open."""
        grown = max(self._partition.open.events - self._open_at_base, 0)
        in_increments = self._increment_bytes / max(self._partition.events - self._fed_at_base, 1)
        return grown * min(in_increments, self.base_bytes / max(self._open_at_base, 1))

    def _increment(self, number: int, mark: _Mark) -> Stored:
        partition = self._partition
        stored = partition.save(number, partition.window.entered - mark.entered)
        stored["sequencer"]["links"] = partition.sequencer.links.save(mark.links)
        for name, known in mark.sizes.items():
            texts = self._vocabularies[name].texts
            _open(stored)[name] = texts.between(known, texts.size).save()
        return stored | {"window_size": partition.window.size}


def folded(pieces: list[Stored]) -> Stored:
    """The one snapshot that a base and its increments amount to. It takes one pass over them."""
    if len(pieces) == 1:
        return pieces[0]
    last, opens = pieces[-1], [_open(piece) for piece in pieces]
    texts = {n: Texts.join([Texts.restore(each[n]) for each in opens]) for n in _GROWING}
    whole = opens[-1] | {name: each.save() for name, each in texts.items()}
    whole |= _open_sequences(opens, texts["keys"].size, texts["names"])
    del whole["tails"]
    window = Window(0)
    for piece in pieces:
        window.restore(piece["window"], texts["names"])
    kept = window.save(last["window_size"])
    links = Links.joined([piece["sequencer"].get("links") for piece in pieces])
    corrections = Corrections.folded([piece["sequencer"].get("corrections") for piece in pieces])
    parts = {"open": whole, "links": links, "corrections": corrections}
    return last | {"sequencer": last["sequencer"] | parts, "window": kept}


def _open(stored: Stored) -> Stored:
    part: Stored = stored["sequencer"]["open"]
    return part


def _open_sequences(pieces: list[Stored], keys: int, texts: Texts) -> Stored:
    """A key's events are a stack. Each piece pops those that it repeats, and pushes its tail.

    What is open in the end is the top of the stack, as many as the key's last slot counts.
    """
    counts = pieces[0]["slots"]["events"]
    everything = {"slot_steps": np.sign(np.arange(len(counts))), "lengths": counts, "repeated": 0}
    slots = {name: np.zeros(keys, column.dtype) for name, column in pieces[-1]["slots"].items()}
    heights, pushes = np.zeros(keys, np.int64), []
    for piece in pieces:
        tails = piece.get("tails") or everything
        rows = np.cumsum(tails["slot_steps"])
        for name, column in piece["slots"].items():
            slots[name][rows] = column
        heights[rows] += tails["lengths"] - tails["repeated"]
        pushes.append((rows, tails["lengths"], heights[rows]))
    starts = starts_of(slots["events"])

    places = []  # of each piece's events among those still open; past the end for the others
    for rows, lengths, reached in pushes:
        ends = starts_of(lengths)
        shifts = starts[rows + 1] - (heights[rows] - reached) - ends[1:]
        at = np.arange(ends[-1]) + np.repeat(shifts, lengths)
        at[at < np.repeat(starts[rows], lengths)] = starts[-1]
        places.append(at)

    def laid_out(column_of: Callable[[Stored], Any]) -> NDArray[Any]:
        whole = np.zeros(starts[-1] + 1, column_of(pieces[-1]).dtype)
        for piece, at in zip(pieces, places, strict=True):
            whole[at] = column_of(piece)
        return whole[:-1]

    def steps(name: str) -> NDArray[Any]:
        return np.diff(laid_out(lambda piece: np.cumsum(piece[name])), prepend=0)

    def optional(name: str) -> NDArray[Any]:
        def column_of(piece: Stored) -> Any:
            names = piece["column_names"]
            if name in names:
                return piece["columns"][str(names.index(name))]
            is_text = column_of(pieces[-1]).dtype == np.int32  # then the empty one is among them
            return np.argmin(np.diff(texts.starts)) if is_text else 0

        return laid_out(column_of)

    return {
        "slots": slots,
        "items": laid_out(lambda piece: piece["items"]),
        "time_steps": steps("time_steps"),
        "position_steps": steps("position_steps"),
        "columns": {str(n): optional(name) for n, name in enumerate(pieces[-1]["column_names"])},
    }
