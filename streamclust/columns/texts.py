"""Columns of text without a Python object each, and the table that numbers them."""

import itertools
import secrets
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.ragged import joined_starts, slice_rows, starts_of, take_rows, with_room
from streamclust.columns.stored import Stored
from streamclust.kernels import Bytes, Hashes, Int32s, Int64s, kernel, lean_kernel
from streamclust.kernels.intrinsics import AHEAD, copy, prefetch, word_at

UNKNOWN = -1

# Whoever sends the keys must not be able to choose ones that collide. No result depends on it.
TABLE_SEED = secrets.randbits(63)
_ADD_AT_ONCE = 1 << 16


class Texts(NamedTuple):
    """UTF-8 strings end to end, as Arrow lays them out."""

    data: Bytes
    starts: Int64s

    @staticmethod
    def of(strings: Iterable[str]) -> "Texts":
        encoded = [string.encode() for string in strings]
        data = np.frombuffer(bytearray().join(encoded), np.uint8)
        return Texts(data, starts_of(np.fromiter(map(len, encoded), np.int64)))

    @staticmethod
    def blank(size: int) -> "Texts":
        return Texts(np.zeros(0, np.uint8), np.zeros(size + 1, np.int64))

    @staticmethod
    def join(parts: "list[Texts]") -> "Texts":
        data = np.concatenate([part.data for part in parts])
        return Texts(data, joined_starts([part.starts for part in parts]))

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def take(self, rows: NDArray[Any]) -> "Texts":
        return Texts(*take_rows(self.data, self.starts, rows))

    def between(self, first: int, stop: int) -> "Texts":
        return Texts(*slice_rows(self.data, self.starts, first, stop))

    def put(self, rows: Int64s, others: "Texts") -> "Texts":
        """A copy with the others in these rows."""
        if not len(rows):
            return self
        order = np.arange(self.size)
        order[rows] = self.size + np.arange(len(rows))
        return Texts.join([self, others]).take(order)

    def to_bytes(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[a:b] for a, b in itertools.pairwise(self.starts.tolist())]

    def to_list(self) -> list[str]:
        return [text.decode() for text in self.to_bytes()]

    def ranks(self) -> Int64s:
        """Each text's place in the order of their bytes."""
        return np.argsort(np.argsort(np.array(self.to_bytes(), object)))

    def save(self) -> Stored:
        return {"data": self.data, "lengths": np.diff(self.starts)}

    @staticmethod
    def restore(stored: Stored) -> "Texts":
        return Texts(stored["data"], starts_of(stored["lengths"]))

    def hashes(self, seed: int = 0) -> Hashes:
        """Hashes that are the same in every process and release; sequence ids rest on them."""
        hashes = np.empty(self.size, np.uint64)
        _hash_each(self, seed, hashes)
        return hashes


class Vocabulary:
    """Numbers distinct texts in order of first appearance."""

    def __init__(self, texts: Texts | None = None) -> None:
        self.size = 0
        self._store = Texts.blank(0)
        self._table = np.zeros(16, np.int64)
        if texts is not None:
            self.add(texts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.texts,)  # the table is seeded anew in each process

    @property
    def texts(self) -> Texts:
        starts = self._store.starts[: self.size + 1]
        return Texts(self._store.data[: starts[-1]], starts)

    def add(self, texts: Texts) -> Int32s:
        """The number of each text, giving new ones the next free numbers."""
        numbers = np.empty(texts.size, np.int32)
        # In slices, so that room is reserved for what is new rather than for all that is given.
        for first in range(0, texts.size, _ADD_AT_ONCE):
            part = Texts(texts.data, texts.starts[first : first + _ADD_AT_ONCE + 1])
            self._reserve(part)
            self.size = self._look_up(part, numbers[first:], add=True)
        return numbers

    def find(self, texts: Texts) -> Int32s:
        """The number of each text, or UNKNOWN."""
        numbers = np.empty(texts.size, np.int32)
        self._look_up(texts, numbers, add=False)
        return numbers

    def _look_up(self, texts: Texts, numbers: Int32s, add: bool) -> int:
        hashes = texts.hashes(TABLE_SEED)
        return _probe(self._table, self._store, self.size, texts, hashes, numbers, add)

    def _reserve(self, texts: Texts) -> None:
        size = self.size + texts.size
        data_size = self._store.starts[self.size] + texts.starts[-1] - texts.starts[0]
        self._store = Texts(
            with_room(self._store.data, data_size), with_room(self._store.starts, size + 1)
        )
        if 3 * size > 2 * len(self._table):
            self._table = _rehash(self._table, np.zeros(2 << size.bit_length(), np.int64))


@lean_kernel
def mix(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: every input bit moves every output bit."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@lean_kernel
def hash_text(texts: Texts, row: int, seed: int) -> np.uint64:
    start, stop = texts.starts[row], texts.starts[row + 1]
    word = mix(np.uint64(seed) ^ np.uint64(0xCBF29CE484222325)) + np.uint64(stop - start)
    word *= np.uint64(0x9E3779B97F4A7C15)
    for at in range(start, stop, 8):
        word = mix(word ^ _word(texts.data, at, stop))
    return word


@lean_kernel
def _word(data: Bytes, at: int, stop: int) -> np.uint64:
    """Up to eight bytes, and at least one, as a little-endian number."""
    word = np.uint64(0)
    if at + 8 <= len(data):
        word = word_at(data, at)
    else:
        for place in range(at, stop):
            word |= np.uint64(data[place]) << np.uint64(8 * (place - at))
    unwanted = np.uint64(8 * max(at + 8 - stop, 0))
    return word << unwanted >> unwanted


@lean_kernel
def is_text(data: Bytes, start: int, stop: int, texts: Texts, row: int) -> bool:
    """Whether these bytes are that row's."""
    shift = texts.starts[np.uint64(row)] - start
    if texts.starts[np.uint64(row + 1)] != stop + shift:
        return False
    differences = np.uint64(0)
    for at in range(start, stop, 8):
        differences |= _word(data, at, stop) ^ _word(texts.data, at + shift, stop + shift)
    return bool(differences == 0)


@lean_kernel
def _hash_each(texts: Texts, seed: int, hashes: Hashes) -> None:
    for row in range(len(hashes)):
        hashes[row] = hash_text(texts, row, seed)


@lean_kernel
def _probe(
    table: Int64s,
    store: Texts,
    size: int,
    texts: Texts,
    hashes: Hashes,
    numbers: Int32s,
    add: bool,
) -> int:
    """Linear probing. An entry is 31 bits of hash above the text's number plus one."""
    mask = len(table) - 1
    for row in range(len(hashes)):
        prefetch(table, np.int64(hashes[min(row + AHEAD, len(hashes) - 1)] >> np.uint64(33)) & mask)
        tag = np.int64(hashes[row] >> np.uint64(33))
        slot, number = tag & mask, UNKNOWN
        start, stop = texts.starts[row], texts.starts[row + 1]
        while table[slot] != 0:
            candidate = (table[slot] & 0xFFFFFFFF) - 1
            if table[slot] >> 32 == tag and is_text(texts.data, start, stop, store, candidate):
                number = candidate
                break
            slot = (slot + 1) & mask
        if number == UNKNOWN and add:
            copy(store.data, store.starts[size], texts.data, start, stop - start)
            store.starts[size + 1] = store.starts[size] + stop - start
            number, size = size, size + 1
            table[slot] = (tag << 32) | size
        numbers[row] = number
    return size


@kernel
def _rehash(old: Int64s, table: Int64s) -> Int64s:
    mask = len(table) - 1
    for entry in old:
        if entry != 0:
            slot = (entry >> 32) & mask
            while table[slot] != 0:
                slot = (slot + 1) & mask
            table[slot] = entry
    return table
