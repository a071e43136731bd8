"""Access logs, among them those of the W3C's format, whose #Fields lines name their fields."""

import re
from collections.abc import Iterator

import pyarrow as pa

from streamclust.ingest.arrow import batch_of
from streamclust.ingest.decoders.access_log import LogReader
from streamclust.ingest.files.content import Content, split_lines
from streamclust.ingest.files.table import Block, Table, in_parallel
from streamclust.ingest.records import USABLE

W3C_FIELDS = re.compile(rb"^#Fields:(.*)\n(?:#.*\n)*(.*)", re.MULTILINE)
_W3C_NAMES = {
    "c-ip": "remote_addr",
    "cs-method": "request_method",
    "cs-uri": "request_uri",
    "cs-uri-stem": "request_uri",
    "cs-username": "remote_user",
    "cs(referer)": "http_referer",
    "cs(user-agent)": "http_user_agent",
    "cs(x-forwarded-for)": "http_x_forwarded_for",
    "sc-bytes": "body_bytes_sent",
    "sc-status": "status",
    "x-forwarded-for": "http_x_forwarded_for",
}


class AccessLog(Table):
    """A table of requests."""

    def __init__(self, content: Content, log_format: str | None, threads: int | None) -> None:
        self.path, self._content = content.path, content
        self._log_format, self._threads = log_format, threads
        head = bytearray(content.head + b"\n")
        if not log_format and W3C_FIELDS.search(head):
            self.fields = list(dict.fromkeys(f for r, _ in self._parts() for f in r.fields()))
            return
        reader, lines = LogReader(log_format), split_lines(head)
        self.fields = reader.fields(lines)
        if not any((block.flaws == USABLE).any() for block in self.read(self.fields[:1])):
            content.check_text()
            raise ValueError(
                "no line fits --log-format"
                if log_format
                else "its lines are not in the combined or common log format, nor in another that "
                "is known: describe them with --log-format"
            )

    def read(self, fields: list[str]) -> Iterator[Block]:
        def block(part: tuple[LogReader, bytearray]) -> Block:
            columns, flaws = part[0].read(split_lines(part[1]), fields)
            return Block(batch_of(columns), flaws)

        return in_parallel(block, self._parts(), self._threads)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        return (block.columns for block in self.read(self.fields))

    def place(self, row: int) -> str:
        return self._content.line_place(row)

    def _parts(self) -> Iterator[tuple[LogReader, bytearray]]:
        """Runs of lines with their reader, as a server may change its fields within a file."""
        reader = LogReader(self._log_format)
        for chunk in self._content.whole_lines():
            start = 0
            changes = not self._log_format and b"#Fields:" in chunk
            for header in W3C_FIELDS.finditer(chunk) if changes else ():
                separator = "\t" if b"\t" in header[2] else " "
                named = LogReader(separator.join(map(_variable, header[1].decode().split())))
                above = chunk[start : header.start()]
                if above:
                    yield named if above.startswith(b"#") and not start else reader, above
                reader, start = named, header.start()
            yield reader, chunk[start:] if start else chunk


def _variable(name: str) -> str:
    return "${" + _W3C_NAMES.get(name.lower(), name) + "}"
