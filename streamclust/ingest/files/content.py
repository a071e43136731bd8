"""The bytes of a file: uncompressed, in UTF-8 without a byte-order mark, and readable again."""

import codecs
import io
import itertools
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamclust.settings.input import InputSettings

STANDARD_INPUT = Path("-")
MAX_LINE_BYTES = 1 << 24
HEAD_BYTES = 1 << 20
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}


class Content:
    """What cannot be read where it lies is copied to a temporary file first."""

    def __init__(self, path: Path, settings: InputSettings) -> None:
        self.path = self.location = path
        self.skipped_lines = settings.skip_lines
        if path == STANDARD_INPUT:
            self._copy(sys.stdin.buffer)
        elif not path.is_file():
            with path.open("rb") as pipe:
                self._copy(pipe)
        if settings.encoding != "utf-8" or self.skipped_lines:
            self._recode(settings.encoding, self.skipped_lines)
        self.head: bytes = self.open().read(HEAD_BYTES)
        self.marked = self.head.startswith(codecs.BOM_UTF8)
        self.head = self.head.removeprefix(codecs.BOM_UTF8)

    @property
    def compression(self) -> str | None:
        with self.location.open("rb") as file:
            return _COMPRESSIONS.get(file.read(2))

    def open(self) -> Any:
        return pa.input_stream(pa.OSFile(str(self.location)), self.compression)

    def drop_mark(self) -> None:
        """For a reader that does not pass over a byte-order mark by itself."""
        if self.marked:
            stream = self.open()
            stream.read(len(codecs.BOM_UTF8))
            self._copy(stream)

    def chunks(self) -> Iterator[bytes]:
        stream = self.open()
        return iter(lambda: stream.read(HEAD_BYTES), b"")

    def lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self.open(), "utf-8-sig") as text:
            for number in itertools.count(self.skipped_lines + 1):
                line = text.readline(MAX_LINE_BYTES + 1)
                if len(line) > MAX_LINE_BYTES:
                    raise ValueError(f"line {number} is longer than {MAX_LINE_BYTES >> 20} MB")
                if not line:
                    return
                yield line

    def _recode(self, encoding: str, skipped_lines: int) -> None:
        with (
            io.TextIOWrapper(self.open(), encoding, newline="") as text,
            self._temporary().open("w", encoding="utf-8", newline="") as copy,
        ):
            for _ in range(skipped_lines):
                text.readline()
            shutil.copyfileobj(text, copy)

    def _copy(self, stream: Any) -> None:
        with self._temporary().open("wb") as copy:
            shutil.copyfileobj(stream, copy)

    def _temporary(self) -> Path:
        folder = tempfile.mkdtemp(prefix="streamclust-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.location = Path(folder, "input")
        return self.location
