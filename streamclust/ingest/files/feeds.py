"""Files of HL7 messages, FHIR resources or Snowplow's TSV, cut into bodies for their decoders."""

import itertools
import re
from collections.abc import Iterator

from streamclust.ingest.decoders.fhir import FhirDecoder, reads_fhir
from streamclust.ingest.decoders.hl7.decoder import Hl7Decoder
from streamclust.ingest.decoders.protocol import MAX_BATCH_BYTES
from streamclust.ingest.decoders.registry import HL7_START
from streamclust.ingest.decoders.snowplow import SnowplowDecoder, is_snowplow
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.decoded import DecodedFile, lines_of
from streamclust.settings.input import Format, InputSettings

MAX_BUNDLE_BYTES = 1 << 28  # it is parsed whole, which takes about ten times that
_MESSAGE_START = re.compile(rb"MSH(?<![^\r\n\x0b\x1c]MSH)[^\w\s]")
# Also in a damaged file, whose segments must not be quoted as the names of columns.
_SEGMENT = re.compile(rb"(?:^|[\r\n\x0b])(?:(?:MSH|FHS|BHS)[^\w\s]{5}|(?:PID|OBX)\|\d*\|)")
_OPEN_FIRST_LINE = re.compile(rb"\s*[^\n]*(?:[{\[,]\r?\n|\n[ \t]*[,\"])")
_TITLES = {"hl7": "HL7 v2", "fhir": "FHIR", "snowplow": "Snowplow's TSV"}
_BUNDLE = re.compile(rb'"resourceType"\s*:\s*"Bundle"')
_SNOWPLOW_START = re.compile(rb"[^\t]*\t[^\t]*\t[^\t]*\t\d{4}-\d\d-\d\d ")


def feed_format(head: bytes, settings: InputSettings) -> Format | None:
    if _SEGMENT.search(head, 0, 8192):
        return "hl7"
    is_bundle = _BUNDLE.search(head, 0, 1024) and "entry." not in settings.key + settings.item
    if head.lstrip().startswith(b"{") and (reads_fhir(settings) or is_bundle):
        return "fhir"
    first = head.partition(b"\n")[0]
    return "snowplow" if is_snowplow(first) and _SNOWPLOW_START.match(first) else None


def open_feed(kind: Format, content: Content, settings: InputSettings) -> DecodedFile:
    if not settings.model_fields_set & {"key", "item", "keep_if"}:
        raise ValueError(f"it is {_TITLES[kind]}: give --preset {kind}, or set --key and --item")
    if kind == "hl7":
        return DecodedFile(content, Hl7Decoder(), _messages, "message")
    if kind == "snowplow":
        return DecodedFile(content, SnowplowDecoder(), lines_of)
    decoder = FhirDecoder(settings, MAX_BUNDLE_BYTES)
    if _OPEN_FIRST_LINE.match(content.head):
        return DecodedFile(content, decoder, _document, "document")
    return DecodedFile(content, decoder, _long_lines)


def _messages(content: Content) -> Iterator[bytes]:
    """Each runs from its MSH to the next. The header of a batch goes with the first."""
    rest = b""
    for chunk in content.chunks():
        text = rest + chunk
        starts = [found.start() for found in _MESSAGE_START.finditer(text)]
        before = text[: starts[0]] if starts else b""
        is_junk = before.strip(b" \r\n\x0b") and not HL7_START.match(before)
        cuts = [0, *starts[0 if is_junk else 1 :]]
        yield from (text[first:stop] for first, stop in itertools.pairwise(cuts))
        if len(rest := text[cuts[-1] :]) > 2 * MAX_BATCH_BYTES:
            # Enough is kept to count it as oversized, and to find the start of the next.
            rest = rest[: MAX_BATCH_BYTES + 1] + rest[-16:]
    yield rest


def _long_lines(content: Content) -> Iterator[bytes]:
    pieces: list[bytes] = []
    for chunk in content.chunks():
        *ended, begun = chunk.split(b"\n")
        if ended:
            yield b"".join([*pieces, ended[0]])
            yield from ended[1:]
            pieces = []
        pieces.append(begun)
        _check_size(pieces)
    if any(pieces):
        yield b"".join(pieces)


def _document(content: Content) -> Iterator[bytes]:
    pieces: list[bytes] = []
    for chunk in content.chunks():
        pieces.append(chunk)
        _check_size(pieces)
    yield b"".join(pieces)


def _check_size(pieces: list[bytes]) -> None:
    if sum(map(len, pieces)) > MAX_BUNDLE_BYTES:
        raise ValueError(
            f"a Bundle is larger than {MAX_BUNDLE_BYTES >> 20} MB: put its resources one a line"
        )
