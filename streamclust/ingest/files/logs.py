"""Access logs, among them those of the W3C's format, whose #Fields lines name their fields."""

import re
from collections.abc import Iterator

import pyarrow as pa

from streamclust.ingest.arrow import batch_of
from streamclust.ingest.decoders.access_log import LogReader
from streamclust.ingest.files.content import Content, split_lines
from streamclust.ingest.files.table import Block, Table, in_parallel
from streamclust.ingest.records import USABLE

W3C_FIELDS = re.compile(rb"^#Fields:(.*)", re.MULTILINE)
_TABBED_RECORD = re.compile(rb"^[^#\n][^\t\n]*\t", re.MULTILINE)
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
        self._threads = threads
        if b"\n" not in (top := content.head.rstrip()) and b"\r" in top:
            content.recode("utf-8", newline=None)
        head = bytearray(content.head + b"\n")
        header = None if log_format else W3C_FIELDS.search(head)
        self._is_w3c = bool(header)
        if header:
            self._separator = "\t" if _TABBED_RECORD.search(head) else " "
            self._first_reader = self._reader_for(header)
            readers = dict.fromkeys(reader for reader, _ in self._parts())
            self.fields = list(dict.fromkeys(name for each in readers for name in each.fields()))
        else:
            self._first_reader = LogReader(log_format)
            self.fields = self._first_reader.fields(split_lines(head))
        if not header and not any(
            (block.flaws == USABLE).any() for block in self.read(self.fields[:1])
        ):
            content.check_text()
            raise ValueError(
                "no line fits --log-format"
                if log_format
                else "its lines are not in the combined or common log format, nor in another that "
                "is known: describe them with --log-format"
            )

    def read(self, fields: list[str]) -> Iterator[Block]:
        def block(part: tuple[LogReader, bytearray]) -> Block:
            found, flaws = part[0].read(split_lines(part[1]), fields)
            return Block(batch_of(found), flaws)

        return in_parallel(block, self._parts(), self._threads)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        return (block.columns for block in self.read(self.fields))

    def place(self, row: int) -> str:
        return self._content.line_place(row)

    def _parts(self) -> Iterator[tuple[LogReader, bytearray]]:
        """Runs of lines with their reader, as a server may change its fields within a file."""
        reader = self._first_reader
        for chunk in self._content.whole_lines():
            start = 0
            changes = self._is_w3c and b"#" in chunk
            for header in W3C_FIELDS.finditer(chunk) if changes else ():
                if header.start() > start:
                    yield reader, chunk[start : header.start()]
                reader, start = self._reader_for(header), header.start()
            yield reader, chunk[start:] if start else chunk

    def _reader_for(self, header: re.Match[bytes]) -> LogReader:
        names = (_W3C_NAMES.get(name.lower(), name) for name in header[1].decode().split())
        return LogReader(self._separator.join(f"${{{name}}}" for name in names))
