"""Which reader a file needs. Each is imported only when it does, as some are slow to."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from streamclust.errors import StreamclustError
from streamclust.ingest.decoders.access_log import FIELDS, AccessLogDecoder, parse_line
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.decoded import DecodedFile, lines_of
from streamclust.ingest.files.feeds import feed_format, open_feed
from streamclust.ingest.files.header import WITHIN_LINES
from streamclust.ingest.files.table import Table
from streamclust.settings import Settings
from streamclust.settings.input import Format

_UNREAD = {
    b"PK\3\4": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook: save the sheet as CSV",
    b"Obj\1": "Avro: convert it to Parquet or JSON Lines",
}
_NOT_UTF8 = "its encoding is not the one expected: set --encoding, such as cp1252 or utf-16"
_SPACED_NUMBERS = re.compile(rb" *[-\d.]+( +[-\d.]+)+ *")
_SPMF_LINE = re.compile(r"^[\d <>-]* -1 +-2\s*$", re.MULTILINE)


def open_table(
    path: Path, settings: Settings, wanted: Sequence[str] = (), several: bool = False
) -> Table:
    """Any file that we can read. Read from it inside `reading`, for errors of one line.

    Fields that are `wanted` help to tell a header from a title. Without any it is a plain table.
    Among `several` files, keys that are made from line numbers also name the file.
    """
    with reading(path):
        content = Content(path, settings)
        if not content.head.strip():
            raise StreamclustError(f"{path} is empty")
        below_header = content.head.splitlines()[1:WITHIN_LINES] if not wanted else []
        if below_header and all(map(_SPACED_NUMBERS.fullmatch, below_header)):
            raise ValueError(
                "its columns must be separated by commas, semicolons or tabs, not spaces"
            )
        match kind := settings.format or _format_of(content, settings):
            case "csv":
                from streamclust.ingest.files.delimited import Delimited

                return Delimited(content, wanted)
            case "jsonl":
                from streamclust.ingest.files.jsonl import JsonLines

                return JsonLines(content, settings.threads)
            case "parquet":
                from streamclust.ingest.files.parquet import Parquet

                return Parquet(content)
            case "xes":
                from streamclust.ingest.files.xes import Xes

                return Xes(content, recoded=settings.encoding != "utf-8")
            case "access-log":
                return DecodedFile(content, AccessLogDecoder(), lines_of, fields=FIELDS)
            case "hl7" | "fhir" | "snowplow":
                return open_feed(kind, content, settings)
            case "sequences" | "spmf":
                from streamclust.ingest.files.lines import SequenceLines

                return SequenceLines(content, kind == "spmf", f"{path}:" if several else "")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Readers raise ValueError for what is wrong with a file."""
    try:
        yield
    except OSError as error:
        raise StreamclustError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, pa.ArrowException) as error:
        cause = _NOT_UTF8 if isinstance(error, UnicodeError) else str(error).partition("\n")[0]
        raise StreamclustError(f"cannot read {path}: {cause}") from None


def _format_of(content: Content, settings: Settings) -> Format:
    head, suffixes = content.head, {suffix.lower() for suffix in content.path.suffixes}
    if head.startswith(b"PAR1"):
        return "parquet"
    if head[:4] in _UNREAD:
        raise ValueError(f"it is {_UNREAD[head[:4]]}")
    if b"\0" in head[:8]:
        raise ValueError(_NOT_UTF8)
    if feed := feed_format(head, settings):
        return feed
    text = head[:8192].decode(errors="replace").lstrip()
    if text.startswith("<") and re.search(r"<\?xml|<log\b", text):
        return "xes"
    if re.match(r"\{|\[\s*\{", text) or suffixes & {".jsonl", ".ndjson", ".json"}:
        return "jsonl"
    if any(map(parse_line, text.splitlines()[:10])):
        return "access-log"
    if text.startswith("@CONVERTED") or ".spmf" in suffixes or _SPMF_LINE.search(text):
        return "spmf"
    if " " in text and not text.strip("0123456789 \r\n") and not settings.given("key"):
        return "sequences"
    return "csv"
