"""One sequence a line, plain or as SPMF writes it."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamclust.ingest.arrow import batch_of
from streamclust.ingest.decoders.nested import as_texts
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.table import BATCH_ROWS, Block


class SequenceLines:
    """Items with spaces between them. Each is a record, and its key is the number of its line."""

    sampled = False

    def __init__(self, content: Content, spmf: bool, key_prefix: str) -> None:
        self.path, self.fields = content.path, ["key", "item"]
        self._content, self._spmf, self._prefix = content, spmf, key_prefix

    def read(self, fields: list[str]) -> Iterator[Block]:
        sequences = _spmf(self._content.lines()) if self._spmf else self._plain()
        number = self._content.skipped_lines + 1
        while lines := _about(BATCH_ROWS, sequences):
            keys = as_texts([f"{self._prefix}{n}" for n in range(number, number + len(lines))])
            number += len(lines)
            owners = np.repeat(np.arange(len(lines)), list(map(len, lines)))
            items = as_texts(list(itertools.chain.from_iterable(lines)))
            batch = batch_of({"key": keys.take(owners), "item": items})
            yield Block(batch.select(fields), np.zeros(len(owners), np.int8))

    def read_all(self) -> Iterator[pa.RecordBatch]:
        return (block.columns for block in self.read(self.fields))

    def place(self, row: int) -> str:
        return f"item {row + 1}"

    def _plain(self) -> Iterator[list[str]]:
        return map(str.split, self._content.lines())


def _about(items: int, sequences: Iterator[list[str]]) -> list[list[str]]:
    taken = []
    for sequence in sequences:
        taken.append(sequence)
        items -= len(sequence) + 1
        if items <= 0:
            break
    return taken


def _spmf(lines: Iterator[str]) -> Iterator[list[str]]:
    """-1 ends an itemset, -2 a sequence, and <7> is a time. Itemsets are taken as written."""
    names: dict[str, str] = {}
    for line in lines:
        if line.startswith("@ITEM="):
            number, _, names[number] = line.removeprefix("@ITEM=").strip().partition("=")
        words = [] if line.startswith(("@", "#", "%")) else line.split()
        yield [names.get(word, word) for word in words if word[0] not in "-<"]
