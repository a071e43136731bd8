"""The bytes of a file: uncompressed, in UTF-8 without a byte-order mark, and readable again."""

import codecs
import contextlib
import io
import itertools
import lzma
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust import s3
from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.kernels import Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import find_byte
from streamclust.settings.input import InputSettings

STANDARD_INPUT = Path("-")
MAX_LINE_BYTES = 1 << 24
HEAD_BYTES = 1 << 20
CHUNK_BYTES = 1 << 22
SET_ENCODING = "set --encoding, such as cp1252 or utf-16"
_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh\d(1AY&SY|\x17rE8P)",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\0",
}
_NEWLINE = ord("\n")
_SHORT_LINE = 24  # bytes


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Readers raise ValueError for what is wrong with a file."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error).partition("\n")[0]
        if isinstance(error, FileNotFoundError):
            cause = "No such file or directory"
        raise StreamclustError(f"cannot read {path}: {cause}") from None
    except (ValueError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
        cause = str(error).partition("\n")[0]
        raise StreamclustError(f"cannot read {path}: {cause}") from None


def split_lines(chunk: bytearray) -> Texts:
    """Each keeps its line feed."""
    data = np.frombuffer(chunk, np.uint8)
    stop, starts = chunk.rfind(b"\n") + 1, np.empty(len(data) // _SHORT_LINE + 1, np.int64)
    if (lines := _find_lines(data, stop, starts)) >= len(starts):
        _find_lines(data, stop, starts := np.empty(lines + 1, np.int64))
    return Texts(data, starts[: lines + 1])


@lean_kernel
def _find_lines(data: Bytes, stop: int, starts: Int64s) -> int:
    """Counts them all, and notes as many as there is room for."""
    starts[0] = at = lines = 0
    while at < stop:
        at, lines = find_byte(data, at, _NEWLINE) + 1, lines + 1
        starts[min(lines, len(starts) - 1)] = at
    return lines


class Content:
    """A file's bytes. What cannot be read where it lies is copied to a temporary file first.

    It holds no open file and no data, as a folder may have thousands.
    """

    def __init__(self, path: Path, settings: InputSettings) -> None:
        self.path = self.location = path
        self.skipped_lines = settings.skip_lines
        if path == STANDARD_INPUT:
            self._copy(sys.stdin.buffer)
        elif s3.is_s3(path) or not path.is_file():
            with s3.open_object(path) if s3.is_s3(path) else path.open("rb") as stream:
                self._copy(stream)
        with self.location.open("rb") as file:
            start = file.read(10)
        found = (name for name, magic in _COMPRESSIONS.items() if re.match(magic, start))
        self.compression = next(found, None)
        self.recoded = False
        if settings.encoding != "utf-8" or self.skipped_lines:
            self.recode(settings.encoding, self.skipped_lines)

    @property
    def head(self) -> bytes:
        return next(self.chunks(HEAD_BYTES), b"")

    def open(self) -> Any:
        if self.compression == "xz":
            return lzma.open(self.location)
        return pa.input_stream(pa.OSFile(str(self.location)), self.compression)

    def chunks(self, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        with self.open() as stream:
            chunk = self._read(stream, size).removeprefix(codecs.BOM_UTF8)
            while chunk:
                yield chunk
                chunk = self._read(stream, size)

    def text(self, encoding: str = "utf-8") -> Iterator[str]:
        """In pieces. An error names the line."""
        decoder = codecs.getincrementaldecoder(encoding)()
        above = self.skipped_lines * self.recoded
        try:
            for chunk in itertools.chain(self.chunks(), [b""]):
                yield (piece := decoder.decode(chunk, not chunk))
                above += piece.count("\n")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                above += error.object[: error.start].decode(encoding, "ignore").count("\n")
            raise ValueError(f"line {above + 1} is not in {encoding}: {SET_ENCODING}") from None

    def check_text(self, encoding: str = "utf-8") -> None:
        for _ in self.text(encoding):
            pass

    def lines(self) -> Iterator[str]:
        try:
            with io.TextIOWrapper(self.open(), "utf-8-sig") as text:
                for number in itertools.count(1):
                    line = text.readline(MAX_LINE_BYTES + 1)
                    if len(line) > MAX_LINE_BYTES:
                        place = self.line_place(number - 1)
                        raise ValueError(f"{place} is longer than {MAX_LINE_BYTES >> 20} MB")
                    if not line:
                        return
                    yield line
        except (UnicodeError, OSError):
            self.check_text()  # which says where, or why
            raise

    def whole_lines(self) -> Iterator[bytearray]:
        """Chunks that end in a line feed. Of a line past the limit, only enough to tell is kept."""
        rest, mark = bytearray(), codecs.BOM_UTF8
        with self.open() as stream:
            while len(chunk := self._read_after(rest, stream)) > len(rest):
                del chunk[: len(mark) * chunk.startswith(mark)]
                mark = b""
                if stop := chunk.rfind(b"\n") + 1:
                    rest = chunk[stop:]
                    del chunk[stop:]
                    yield chunk
                elif len(rest) <= MAX_LINE_BYTES:
                    rest = chunk
        if rest:
            yield rest + b"\n"

    def line_place(self, row: int) -> str:
        return f"line {self.skipped_lines + row + 1}"

    def recode(self, encoding: str, skipped_lines: int = 0, newline: str | None = "") -> None:
        """With `newline` None, a carriage return alone becomes a line feed."""
        copy = self._temporary()
        try:
            with (
                io.TextIOWrapper(self.open(), encoding, newline=newline) as text,
                copy.open("w", encoding="utf-8", newline="") as file,
            ):
                for _ in range(skipped_lines):
                    text.readline()
                shutil.copyfileobj(text, file)
        except (UnicodeError, OSError):
            self.check_text(encoding)
            raise
        self.location, self.compression, self.recoded = copy, None, True

    def _read(self, stream: Any, size: int) -> bytes:
        with self._unpacking():
            return bytes(stream.read(size))

    def _read_after(self, begun: bytearray, stream: Any) -> bytearray:
        """Straight into its place, as a copy would cost as much as the reading."""
        chunk = bytearray(len(begun) + CHUNK_BYTES)
        chunk[: len(begun)] = begun
        with self._unpacking():
            size = len(begun) + stream.readinto(memoryview(chunk)[len(begun) :])
        del chunk[size:]
        return chunk

    @contextlib.contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, lzma.LZMAError) as error:
            if not self.compression:
                raise
            cause = f"its {self.compression} data is cut short or damaged ({error})"
            raise ValueError(cause) from None

    def _copy(self, stream: Any) -> None:
        self.location = self._temporary()
        with self.location.open("wb") as copy:
            shutil.copyfileobj(stream, copy, CHUNK_BYTES)

    def _temporary(self) -> Path:
        folder = tempfile.mkdtemp(prefix="streamclust-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder, "input")
