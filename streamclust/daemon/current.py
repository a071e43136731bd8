"""What a checkpoint writes to NAME.current: one answer for each key that has had a new one."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from aiokafka import TopicPartition

from streamclust.columns.byte_strings import Lines
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.engine.open_answers import OpenAnswers
from streamclust.kafka.packing import Packed, packed, without_small_parts
from streamclust.kafka.partitioners import java
from streamclust.kernels import Bools
from streamclust.model.assignments import Assignments
from streamclust.output.lines import json_lines

_BATCH_BYTES = 256 * 1024  # before compression: whoever wants one record has to unpack them all


class Said(NamedTuple):
    """Assignments as they are published."""

    keys: Texts
    lines: Texts

    @staticmethod
    def of(assignments: Assignments) -> "Said":
        return Said(assignments.traces.keys, json_lines(assignments))

    def values(self) -> Sequence[bytes]:
        return Lines(self.lines)


class Current:
    """Gathers a partition's provisionals between checkpoints, to weigh them against its finals.

    A key's latest answer is that of its open sequence, if one stands, and otherwise its last final.
    A key is always where Java's producer would put it, or compaction could leave two answers.
    """

    def __init__(self, topic: str, partitions: int, message_bytes: int) -> None:
        self._topic, self._partitions = topic, partitions
        self._batch_bytes = min(_BATCH_BYTES, message_bytes)
        self._provisionals: list[Said] = []

    def note(self, provisionals: Said) -> int:
        """Returns the bytes that they take."""
        self._provisionals.append(provisionals)
        return len(provisionals.keys.data) + len(provisionals.lines.data)

    def capture(
        self, finals: list[Assignments], standing: OpenAnswers
    ) -> Callable[[list[Said]], list[Packed]]:
        """The rest of the work can be on any thread, given those finals as they are published."""
        provisionals, self._provisionals = self._provisionals, []
        counted = [np.ones(sum(each.keys.size for each in provisionals), bool)]
        counted += [standing.find(each.traces.keys) < 0 for each in finals]
        return lambda said: list(self._latest(provisionals + said, np.concatenate(counted)))

    def _latest(self, said: list[Said], counted: Bools) -> Iterator[Packed]:
        if not counted.any():
            return
        keys = Texts.join([each.keys for each in said])
        distinct, rows = Vocabulary(), np.flatnonzero(counted)
        numbers, last = distinct.add(keys), np.full(keys.size, -1)
        np.maximum.at(last, numbers[rows], rows)
        # In the order in which they were said, like lines stand together and compress best.
        rows = np.sort(last[last >= 0])
        homes = java(distinct.texts, self._partitions)[numbers[rows]]
        used, first = np.flatnonzero(np.bincount(homes)).tolist(), 0
        for keys, lines in without_small_parts(said, len(used) * self._batch_bytes):
            own = slice(*np.searchsorted(rows, [first, first + keys.size]))
            for home in used:
                target, chosen = TopicPartition(self._topic, home), rows[own][homes[own] == home]
                batches = packed(target, keys, lines, chosen - first, self._batch_bytes)
                yield from map(Packed.compressed, batches)
            first += keys.size
