"""A line of a web server's log, in the combined or the common format. Names are nginx's."""

import re
from collections.abc import Sequence

import numpy as np

from streamclust.ingest.decoders.protocol import Decoded, Fields
from streamclust.ingest.records import FLAW

_QUOTED = r'"((?:[^"\\]++|\\.)*+)"'
_LINE = re.compile(
    rf"(\S++) \S++ ([^\[]*?) \[([^\]]++)\] {_QUOTED} (\d\d\d) (\S++)(?: {_QUOTED} {_QUOTED}|\s*$)"
)
_REQUEST = re.compile(r"([A-Z]+) (\S+)(?: HTTP/[\d.]+)?")
# Apache writes a quote as \" and nginx as \x22. Other escapes stand for bytes, and are kept.
_ESCAPE = re.compile(r'\\(["\\]|x22|x5[cC])')
_IN_LINE = (
    "remote_addr",
    "remote_user",
    "time_local",
    "request",
    "status",
    "body_bytes_sent",
    "http_referer",
    "http_user_agent",
)
FIELDS = [*_IN_LINE, "request_method", "request_uri"]


class AccessLogDecoder:
    """Reads one line of a log from each body."""

    def decode(self, bodies: Sequence[bytes | None], fields: Fields = None) -> Decoded:
        lines = [(body or b"").decode(errors="replace") for body in bodies]
        documents = [parse_line(line) or {} for line in lines]
        flaws = np.zeros(len(lines), np.int8)
        for row, document in enumerate(documents):
            if not document:
                flaws[row] = FLAW["malformed" if lines[row].strip() else "blank"]
        return Decoded(documents, flaws)


def parse_line(line: str) -> dict[str, str] | None:
    found = _LINE.match(line)
    if not found:
        return None
    values = found.groups("-")
    if "\\" in line:
        values = tuple(_ESCAPE.sub(_unescaped, value) for value in values)
    record = dict(zip(_IN_LINE, values, strict=True))
    if request := _REQUEST.fullmatch(record["request"]):
        record["request_method"], record["request_uri"] = request.groups()
    return record


def _unescaped(escape: re.Match[str]) -> str:
    return '"' if escape[1] in ('"', "x22") else "\\"
