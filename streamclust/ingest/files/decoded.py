"""A file that is cut into bodies, such as lines, for a decoder."""

import bisect
import itertools
from collections.abc import Callable, Iterator

import pyarrow as pa

from streamclust.ingest.arrow import batch_of
from streamclust.ingest.decoders.nested import paths_in
from streamclust.ingest.decoders.protocol import Decoded, Decoder, Fields
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.table import Block, Table
from streamclust.kernels import Int64s

_BATCH_BODIES = 1 << 11
_BATCH_BYTES = 1 << 23  # as one body may be a whole Bundle


class DecodedFile(Table):
    """A table of the records that a decoder makes of a file's bodies."""

    def __init__(
        self,
        content: Content,
        decoder: Decoder,
        bodies: Callable[[Content], Iterator[bytes]],
        unit: str = "line",
        fields: list[str] | None = None,
    ) -> None:
        """`unit` is what a body is called. Give `fields` if the format has no others."""
        self.path, self._content = content.path, content
        self._decoder, self._bodies, self._unit = decoder, bodies, unit
        self._origins: dict[int, tuple[int, Int64s | None]] = {}  # and first body, by first row
        self.sampled = fields is None
        first = itertools.islice(self._batches(), 1)
        self.fields = fields or paths_in(each for batch in first for each in batch.documents)

    def survey(self) -> None:
        if self.sampled:
            later = (path for batch in self._batches() for path in paths_in(batch.documents))
            self.fields = list(dict.fromkeys(itertools.chain(self.fields, later)))

    def read(self, fields: list[str]) -> Iterator[Block]:
        for batch in self._batches(tuple(fields)):
            yield Block(batch_of({field: batch.column(field) for field in fields}), batch.flaws)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        names = (name for batch in self._batches() for each in batch.documents for name in each)
        fields = list(dict.fromkeys(names)) if self.sampled else self.fields
        return (block.columns for block in self.read(fields))

    def place(self, row: int) -> str:
        firsts = list(self._origins)
        first = firsts[bisect.bisect_right(firsts, row) - 1]
        body, origins = self._origins[first]
        body += row - first if origins is None else int(origins[row - first])
        above = self._content.skipped_lines if self._unit == "line" else 0
        return f"{self._unit} {above + body + 1}"

    def _batches(self, fields: Fields = None) -> Iterator[Decoded]:
        bodies, first, body = self._bodies(self._content), 0, 0
        while some := _some(bodies):
            batch = self._decoder.decode(some, fields)
            self._origins[first] = body, batch.origins
            first, body = first + len(batch.flaws), body + len(some)
            yield batch


def _some(bodies: Iterator[bytes]) -> list[bytes]:
    some, size = [], 0
    for body in itertools.islice(bodies, _BATCH_BODIES):
        some.append(body)
        if (size := size + len(body)) > _BATCH_BYTES:
            break
    return some


def lines_of(content: Content) -> Iterator[bytes]:
    return (line for chunk in content.whole_lines() for line in bytes(chunk).split(b"\n")[:-1])
