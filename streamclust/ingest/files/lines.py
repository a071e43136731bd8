"""One sequence a line, plain or as SPMF writes it."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamclust.ingest import columns
from streamclust.ingest.arrow import batch_of
from streamclust.ingest.decoders.nested import as_texts
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.table import BATCH_ROWS, Block, Table

# From a first comment to the last one near the top, as the UCI archive's files have it.
_PREAMBLE = re.compile(rb"% .*\n(?:(?:.*\n){0,20}% .*\n)?")


class SequenceLines(Table):
    """Items with spaces between them. Each is a record, and its key is the number of its line."""

    def __init__(self, content: Content, spmf: bool, key_prefix: str) -> None:
        self.path, self.fields = content.path, ["key", "item"]
        self._content, self._prefix, self.has_sets = content, key_prefix, spmf

    def read(self, fields: list[str]) -> Iterator[Block]:
        sequences = _spmf(self._content.lines()) if self.has_sets else self._plain()
        number = self._content.skipped_lines + 1
        while lines := _about(BATCH_ROWS, sequences):
            keys = as_texts([f"{self._prefix}{n}" for n in range(number, number + len(lines))])
            number += len(lines)
            owners = np.repeat(np.arange(len(lines)), list(map(len, lines)))
            items, steps = as_texts(list(itertools.chain.from_iterable(lines))), None
            if self.has_sets:
                rows = np.flatnonzero(columns.present(items))
                opens_set = np.diff(rows, prepend=-2) > 1
                steps = np.flatnonzero(opens_set)[np.cumsum(opens_set) - 1]
                items, owners = items.take(rows), owners[rows]
            batch = batch_of({"key": keys.take(owners), "item": items})
            yield Block(batch.select(fields), np.zeros(len(owners), np.int8), steps)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        return (block.columns for block in self.read(self.fields))

    def place(self, row: int) -> str:
        return f"item {row + 1}"

    def _plain(self) -> Iterator[list[str]]:
        preamble = _PREAMBLE.match(self._content.head)
        above = preamble[0].count(b"\n") if preamble else 0
        lines = itertools.islice(self._content.lines(), above, None)
        return itertools.chain([[]] * above, map(str.split, lines))


def _about(items: int, sequences: Iterator[list[str]]) -> list[list[str]]:
    taken = []
    for sequence in sequences:
        taken.append(sequence)
        items -= len(sequence) + 1
        if items <= 0:
            break
    return taken


def _spmf(lines: Iterator[str]) -> Iterator[list[str]]:
    """-1 ends an itemset, -2 a sequence, and <7> is a time. An empty item follows each itemset."""
    names: dict[str, str] = {}
    for line in lines:
        if line.startswith("@ITEM="):
            number, _, names[number] = line.removeprefix("@ITEM=").strip().partition("=")
        words = [] if line.startswith(("@", "#", "%")) else line.split()
        items = (word for word in words if not (word[0] == "<" and word[-1] == ">"))
        yield [*("" if item in ("-1", "-2") else names.get(item, item) for item in items), ""]
