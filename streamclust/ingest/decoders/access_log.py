"""The lines of a web server's log. Fields have nginx's names, whichever server wrote them."""

import functools
import re
from collections.abc import Callable, Sequence

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest import columns
from streamclust.ingest.decoders.addresses import client_address, visitor
from streamclust.ingest.decoders.log_layout import Layout
from streamclust.ingest.decoders.protocol import MAX_MESSAGE_BYTES, Decoded, Fields
from streamclust.ingest.records import FLAW, USABLE, Flaws
from streamclust.kernels import Bools, Int64s

# `_start` is all that precedes the time, and `_rest` all that follows the layout.
_COMMON = '$_start [$time_local] "$request" $status $body_bytes_sent'
_BALANCER = (
    "$time_iso8601 $_ $remote_addr $upstream_addr $_ $_ $_ $status $_ $_ $body_bytes_sent "
    '"$request" "$http_user_agent"'
)
_ENVOY = (
    '[$time_iso8601] "$request" $status $_ "$http_x_forwarded_for" "$http_user_agent" "$_" "$host"'
)
# Each with what may not be left of a line, as its fields would then be others than they seem.
_KNOWN = {
    f'{_COMMON} "$http_referer" "$http_user_agent"': '^ "Mozilla/',
    _COMMON: '"',
    _BALANCER: None,
    f"$type {_BALANCER}": None,
    _ENVOY: None,
}
LOOKS_LIKE_LOG = re.compile(rb'[^"]*(\] "([^"\\]|\\.)*+" \d\d\d |[\d-] "[A-Z]+ \S+ HTTP/[\d.]+" ")')
_REQUEST = Layout.parse("$request_method $request_uri")
_NEXT_QUOTED = Layout.parse(' "$_"')
# Apache writes a quote as \" and nginx as \x22. Other escapes stand for bytes, and are kept.
_ESCAPE = re.compile(r'\\(["\\]|x22|x5[cC])')
_SOURCES = {
    "remote_addr": ["_start"],
    "remote_user": ["_start"],
    "request_method": ["request"],
    "request_uri": ["request", "uri"],
    "http_x_forwarded_for": ["_rest"],
    "time_iso8601": ["date"],
}
_ALWAYS = ["http_referer", "http_user_agent"]  # which are - where a layout has none


class LogReader:
    """Reads each line by the first layout that fits it: the user's, or the well-known ones."""

    def __init__(self, log_format: str | None = None) -> None:
        try:
            formats = {log_format: None} if log_format else _KNOWN
            self._layouts = [(Layout.parse(text), stray) for text, stray in formats.items()]
        except ValueError as error:
            raise StreamclustError(f"--log-format {log_format!r}: {error}") from None
        self._guess = not log_format

    def fields(self, lines: Texts | None = None) -> list[str]:
        """Those of the layouts that these lines have, or of all."""
        used = [each for each, _ in self._layouts if not lines or each.cut(lines)[1].any()]
        names = [name for layout in used or [self._layouts[0][0]] for name in layout.names]
        sources = [*names, "_rest"] if self._guess else names
        names += [name for name, others in _SOURCES.items() if set(others) & set(sources)]
        return [name for name in dict.fromkeys(names + _ALWAYS) if name[0] != "_"]

    def read(self, lines: Texts, fields: list[str]) -> tuple[dict[str, Texts], Flaws]:
        """Each line must end in a line feed."""
        flaws = np.full(lines.size, FLAW["malformed"])
        found = dict.fromkeys(fields, Texts.blank(lines.size))
        comments = lines.data[lines.starts[:-1]] == ord("#")
        flaws[comments] = FLAW["blank"]
        fitting = columns.sizes(lines) <= MAX_MESSAGE_BYTES
        flaws[~fitting] = FLAW["oversized"]
        left = np.flatnonzero(fitting & ~comments & columns.valid_utf8(lines))
        for layout, stray in self._layouts:
            if not len(left):
                break
            some = lines if len(left) == lines.size else lines.take(left)
            spans, fits = layout.cut(some)
            rest = columns.spans(some.data, spans[:, -1, 0], spans[:, -1, 1] * fits)
            if stray and len(rest.data):
                fits &= ~columns.matching(rest, stray)
            if fits.any():
                parts = _Parts(some, layout, spans, fits, self._guess)
                found = {f: columns.put(found[f], left[fits], parts.field(f)) for f in fields}
                flaws[left[fits]], left = USABLE, left[~fits]
        if len(left):
            flaws[left[columns.matching(lines.take(left), r"^\s*$")]] = FLAW["blank"]
        return found, flaws


class AccessLogDecoder:
    """Reads one line of a log from each body."""

    def __init__(self, log_format: str | None = None) -> None:
        self._reader = LogReader(log_format)
        self._fields = self._reader.fields()

    def decode(self, bodies: Sequence[bytes | None], fields: Fields = None) -> Decoded:
        wanted = [field for field in self._fields if fields is None or field in fields]
        found, flaws = self._reader.read(columns.ended_lines(bodies), wanted or self._fields[:1])
        flaws[flaws == FLAW["blank"]] = FLAW["malformed"]  # as a topic has no comments
        rows = zip(*(texts.to_list() for texts in found.values()), strict=True)
        documents = [{f: text for f, text in zip(found, row, strict=True) if text} for row in rows]
        return Decoded(documents, flaws)


class _Parts:
    """The fields of the lines that fit one layout, and those that follow from them."""

    def __init__(self, lines: Texts, layout: Layout, spans: Int64s, fits: Bools, guess: bool):
        self._text, self._spans = lines.data, spans if fits.all() else spans[fits]
        self._names = layout.names + ["_rest"] * guess

    def field(self, name: str) -> Texts:
        source = next((n for n in [name, *_SOURCES.get(name, [])] if n in self._names), None)
        if source is None:
            return columns.repeated("-" * (name in _ALWAYS), len(self._spans))
        texts = self._written(source)
        if source == "request" and name != source:
            return self._request[name]
        if source == "date" and name != source and "time" in self._names:
            return columns.side_by_side(
                [texts, columns.repeated(" ", texts.size), self._written("time")]
            )
        if source == "_rest":  # nginx's main format has the forwarded address next
            spans, fits = _NEXT_QUOTED.cut(texts)
            texts = columns.spans(texts.data, spans[:, 0, 0], spans[:, 0, 1] * fits)
        clean = _CLEANERS.get((name, source))
        return columns.each_distinct(texts, clean) if clean and len(texts.data) else texts

    def _written(self, name: str) -> Texts:
        spans = self._spans[:, self._names.index(name)]
        texts = columns.spans(self._text, spans[:, 0], spans[:, 1])
        if b"\\" not in texts.data.tobytes():
            return texts
        return columns.each_distinct(texts, lambda text: _ESCAPE.sub(_unescaped, text))

    @functools.cached_property
    def _request(self) -> dict[str, Texts]:
        """What is no request, such as the start of a TLS handshake, has neither part."""
        requests = self._written("request")
        spans, fits = _REQUEST.cut(requests)
        methods, which = columns.distinct(columns.spans(requests.data, *spans[:, 0].T))
        fits &= columns.matching(methods, "^[A-Z]+$")[which]
        return {
            name: columns.spans(requests.data, spans[:, at, 0], spans[:, at, 1] * fits)
            for at, name in enumerate(_REQUEST.names)
        }


def _user(start: str) -> str:
    return start.partition(" - ")[2] or start.rpartition(" ")[2]


def _unescaped(escape: re.Match[str]) -> str:
    return '"' if escape[1] in ('"', "x22") else "\\"


_CLEANERS: dict[tuple[str, str], Callable[[str], str]] = {
    ("remote_addr", "_start"): visitor,
    ("remote_user", "_start"): _user,
    ("remote_addr", "remote_addr"): lambda text: client_address(text) or text,
    ("http_x_forwarded_for", "_rest"): client_address,
    ("http_x_forwarded_for", "http_x_forwarded_for"): client_address,
}
