"""Which reader a file needs. Each is imported only when it does, as some are slow to."""

import re
from collections.abc import Sequence
from pathlib import Path

from streamclust.errors import StreamclustError
from streamclust.ingest.decoders.access_log import LOOKS_LIKE_LOG
from streamclust.ingest.files.content import SET_ENCODING, Content, reading
from streamclust.ingest.files.feeds import feed_format, open_feed
from streamclust.ingest.files.header import WITHIN_LINES
from streamclust.ingest.files.logs import W3C_FIELDS, AccessLog
from streamclust.ingest.files.table import Table, find_field
from streamclust.settings import Settings
from streamclust.settings.input import Format

_UNREAD = {
    rb"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "a workbook: save the sheet as CSV",
    rb"(?s).{257}ustar[\0 ]": "a tar archive: unpack it, and name the folder",
    rb"7z\xbc\xaf|Rar!\x1a": "an archive: unpack it",
    rb"\x1f\x9d|\xff\x06\0\0sNaPpY": "compressed in a way that is not read: unpack it",
    rb"ORC[\0-\x1f]|ARROW1\0|SQLite format 3": "ORC, Arrow or SQLite: export it as Parquet or CSV",
}
_SPACED_NUMBERS = re.compile(rb" *[-\d.]+( +[-\d.]+)+ *")
_SPMF_LINE = re.compile(r"^[^,;|\n]* -1( +-2\s*$| [^,;|\n]* -1 )|^[\d ]+ -1 [\d ]+ -2\s*$", re.M)
_HAS_CLOCK = re.compile(rb"\d\d:\d\d:\d\d")


class EmptyFileError(StreamclustError):
    """A file with nothing in it, which is no fault among others."""


def open_table(
    path: Path, settings: Settings, wanted: Sequence[str] = (), several: bool = False
) -> Table:
    """Any file that we can read. Read from it inside `reading`, for errors of one line.

    Fields that are `wanted` help to tell a header from a title. Without any it is a plain table.
    Among `several` files, keys that are made from line numbers also name the file.
    """
    with reading(path):
        content, key_prefix = Content(path, settings), f"{path}:" * several
        if not any(chunk.strip() for chunk in content.chunks(1 << 12)):
            raise EmptyFileError(f"{path} is empty")
        if settings.log_format and settings.format not in (None, "access-log"):
            raise StreamclustError(f"--log-format does nothing with --format {settings.format}")
        kind = "access-log" if settings.log_format else settings.format
        if kind in (None, "wide"):
            kind = _format_of(content, settings) if wanted else _plain_format(content, settings)
        table = _open_as(kind, content, settings, wanted, key_prefix)
        if kind == "csv" and wanted and not settings.format:
            _check_columns(table, content, wanted, settings)
        if kind == "avro" and not table.fields:
            raise EmptyFileError(f"{path} is empty")
        if not wanted:
            table.survey()
        if settings.format != "wide":
            return table
        from streamclust.ingest.files.wide import Wide

        return Wide(table, wanted, key_prefix)


def _open_as(
    kind: Format | None,
    content: Content,
    settings: Settings,
    wanted: Sequence[str],
    key_prefix: str,
) -> Table:
    match kind:
        case "jsonl":
            from streamclust.ingest.files.jsonl import JsonLines

            return JsonLines(content, settings.threads)
        case "parquet":
            from streamclust.ingest.files.parquet import Parquet

            return Parquet(content)
        case "xes":
            from streamclust.ingest.files.xes import Xes

            return Xes(content, key_prefix)
        case "avro":
            from streamclust.ingest.files.avro import Avro

            return Avro(content)
        case "hl7" | "fhir" | "snowplow":
            return open_feed(kind, content, settings)
        case "access-log":
            return AccessLog(content, settings.log_format, settings.threads)
        case "sequences" | "spmf":
            from streamclust.ingest.files.lines import SequenceLines

            return SequenceLines(content, kind == "spmf", key_prefix)
        case _:
            from streamclust.ingest.files.delimited import Delimited

            return Delimited(content, wanted)


def _plain_format(content: Content, settings: Settings) -> Format:
    below_header = content.head.splitlines()[1:WITHIN_LINES]
    if below_header and all(map(_SPACED_NUMBERS.fullmatch, below_header)):
        raise ValueError("its columns must be separated by commas, semicolons or tabs, not spaces")
    return _format_of(content, settings)


def _format_of(content: Content, settings: Settings) -> Format:
    head, suffixes = content.head, {suffix.lower() for suffix in content.path.suffixes}
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith(b"Obj\1"):
        return "avro"
    for start, what in _UNREAD.items():
        if re.match(start, head):
            raise ValueError(f"it is {what}")
    if b"\0" in head[:8]:
        raise ValueError(f"line 1 is not in {settings.encoding}: {SET_ENCODING}")
    if feed := feed_format(head, settings):
        return feed
    text = head[:8192].decode(errors="replace").lstrip()
    if text.startswith("<") and re.search(r"<\?xml|<(\w+:)?log\b", text):
        return "xes"
    if re.match(r"\{|\[\s*\{", text) or suffixes & {".jsonl", ".ndjson", ".json"}:
        return "jsonl"
    top = head[:8192].lstrip().splitlines()[:10]
    if text.startswith("#") and W3C_FIELDS.search(head[:8192]):
        return "access-log"
    if any(map(LOOKS_LIKE_LOG.match, top)):
        return "access-log"
    if text.startswith("@CONVERTED") or ".spmf" in suffixes or _SPMF_LINE.search(text):
        return "spmf"
    if " " in text and not text.strip("0123456789 \r\n") and not settings.given("key"):
        return "sequences"
    return "csv"


def _check_columns(
    table: Table, content: Content, wanted: Sequence[str], settings: Settings
) -> None:
    """CSV is what is left when nothing else fits, so a file without a known column may be none."""
    if any(find_field(name, table.fields) for name in wanted):
        return
    lines = content.head.splitlines()[:WITHIN_LINES]
    is_log = settings.preset == "access-log"
    if is_log or all(_HAS_CLOCK.search(line) and line.count(b" ") > 3 for line in lines):
        raise ValueError(
            "its lines are not in the combined or common log format, nor is it CSV with a header "
            "that is known: describe a log's lines with --log-format"
        )
    if len(table.fields) == 1:
        raise ValueError(
            "it is not CSV, as no commas, semicolons or tabs separate columns: set --format "
            "sequences if each line is a sequence, or describe the lines with --log-format"
        )
