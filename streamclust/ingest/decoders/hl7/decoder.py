"""HL7 v2 messages as records: one for each OBX, for each order, and for an ADT message itself.

A message with none of these gives one record too. The field `record` says which kind a record is,
and `segment` where in its message it stands. Other fields are named as in the standard: PID.3.1 is
the first component of the first repetition of PID-3, and PID.3[2].1 that of the second.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamclust.columns.ragged import starts_of
from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.decoders.hl7.scanning import MSH, as_iso, cut, find_segments
from streamclust.ingest.decoders.protocol import MAX_BATCH_BYTES, Decoded, Document, Fields
from streamclust.ingest.records import FLAW
from streamclust.kernels import Bools, Int64s

_KINDS = Texts.of(["message", "order", "observation", ""])
_MESSAGE, _ORDER, _OBSERVATION, _NO_KIND = range(4)
HL7_FIELD = re.compile(
    r"([A-Z][A-Z0-9]{2})[.-](N)(?:\[(N)\])?(?:\.(N)(?:\.(N))?)?".replace("N", "[1-9][0-9]{0,3}")
)
_RESULTS = "^(ORU|OUL|ORF|OPU|MDM)$"  # whose ORC and OBR repeat an earlier order
_OF_AN_ORDER = {"ORC", "OBR", "TQ1", "SPM", "RXO", "RXE", "RXD", "RXG", "RXA", "RXR", "ODS"}
_TIMES = {
    *("MSH.7", "EVN.2", "EVN.3", "EVN.6", "PID.7", "PID.29", "PV1.44", "PV1.45", "ORC.9", "ORC.15"),
    *("OBR.6", "OBR.7", "OBR.8", "OBR.14", "OBR.22", "OBX.14", "OBX.19", "RXA.3", "RXA.4", "TQ1.7"),
    *("TXA.4", "DG1.5", "PR1.5"),
}
_ESCAPED = {"F": 0, "S": 1, "R": 2, "E": 3, "T": 4}  # by their places among the separators
_MOST_LISTED = 60  # fields of a segment


@dataclass(eq=False)
class Hl7Decoder:
    """Reads the messages in each body. Only the fields asked for need be text in `encoding`."""

    encoding: str = "utf-8"

    def decode(self, bodies: Sequence[bytes | None], fields: Fields = None) -> Decoded:
        batch = _Batch(bodies, self.encoding)
        if fields is None:
            batch.documents = batch.spelt_out()
        elif not batch.is_ascii:  # then reading a field can show a flaw, so it cannot wait
            for field in fields:
                batch.column(field)
        return batch


class _Batch(Decoded):
    """Each record is one segment, its anchor, and reads other fields from the segments around it.

    The record of a body without a message has -1 for an anchor.
    """

    def __init__(self, bodies: Sequence[bytes | None], encoding: str) -> None:
        oversized = np.array([len(body or b"") > MAX_BATCH_BYTES for body in bodies], bool)
        parts = [b"" if over else body or b"" for body, over in zip(bodies, oversized, strict=True)]
        starts = starts_of(np.fromiter(map(len, parts), np.int64, len(parts)))
        self._data, self._encoding = np.frombuffer(bytearray().join(parts), np.uint8), encoding
        self.is_ascii = bool(self._data.max(initial=0) < 128)
        self._segments = find_segments(Texts(self._data, starts))
        self._columns: dict[str, Texts] = {}
        self._sources: dict[str, tuple[Int64s, Int64s]] = {}
        kinds = self._kinds()

        anchors = np.flatnonzero(kinds != _NO_KIND)
        origins = np.searchsorted(starts, self._segments.firsts[anchors], "right") - 1
        empty = np.flatnonzero(np.bincount(origins, minlength=len(bodies)) == 0)
        places = np.searchsorted(origins, empty)
        self._anchors, origins = np.insert(anchors, places, -1), np.insert(origins, places, empty)
        reasons = np.where(oversized[origins], FLAW["oversized"], FLAW["malformed"])
        super().__init__([], np.where(self._anchors < 0, reasons, 0).astype(np.int8), origins)
        self._columns["record"] = _KINDS.take(np.append(kinds, _NO_KIND)[self._anchors])

    def column(self, field: str) -> Texts:
        if field not in self._columns:
            self._columns[field] = self._numbers() if field == "segment" else self._field(field)
        return self._columns[field]

    def spelt_out(self) -> list[Document]:
        """Every field that has a value, for listings."""
        documents: list[Document] = [{} for _ in self.flaws]
        flaws = self.flaws.copy()
        for field in "record", "segment", *self._field_names():
            texts = self.column(field)
            rows = np.flatnonzero(columns.present(texts))
            for row, text in zip(rows.tolist(), texts.take(rows).to_list(), strict=True):
                documents[row][field] = text
        self.flaws = flaws
        return documents

    def _field_names(self) -> Iterator[str]:
        for code in dict.fromkeys(self._segments.names.tolist()):
            yield from (f"{code.to_bytes(3).decode()}.{n}" for n in range(1, _MOST_LISTED))

    def _kinds(self) -> Int64s:
        """Which kind of record each segment anchors. Also numbers their messages and orders."""
        names = self._segments.names
        is_header, is_control, is_request = names == MSH, self._are("ORC"), self._are("OBR")
        self._headers, self._messages = np.flatnonzero(is_header), np.cumsum(is_header) - 1
        # An order starts at its ORC, or at an OBR that has none.
        starts_order, marks = is_control | is_request, is_header | is_control | is_request
        marked = np.flatnonzero(marks)
        starts_order[marked[1:][is_request[marked[1:]] & is_control[marked[:-1]]]] = False
        self._orders = np.cumsum(starts_order | is_header | self._are("PID"))

        types = self._cut(self._headers, [8, 0, 0])
        types, which = columns.distinct(self._readable(types, self._headers)[0])
        is_result, is_adt = (
            columns.matching(types, r).take(which)[:-1] for r in (_RESULTS, "^ADT$")
        )
        kinds = np.where(self._are("OBX"), _OBSERVATION, _NO_KIND)
        kinds[starts_order & ~is_result[self._messages]] = _ORDER
        records = np.bincount(self._messages[kinds != _NO_KIND], minlength=len(self._headers))
        kinds[self._headers[is_adt | (records == 0)]] = _MESSAGE
        return kinds

    def _are(self, name: str) -> Bools:
        return np.equal(self._segments.names, int.from_bytes(name.encode()))

    def _numbers(self) -> Texts:
        numbers = np.arange(len(self._messages)) - self._headers[self._messages] + 1
        numbers = np.append(numbers, 0)[self._anchors]
        return Texts.of(str(n or "") for n in range(numbers.max(initial=0) + 1)).take(numbers)

    def _field(self, field: str) -> Texts:
        found = HL7_FIELD.fullmatch(field)
        if not found:
            return Texts.blank(len(self.flaws))
        name, number, repetition, *inner = found.groups()
        rows, which = self._sources_of(name)
        if not len(rows) or (name == "MSH" and int(number) < 3):  # which are the separators
            return Texts.blank(len(self.flaws))
        path = [int(number) - (name == "MSH"), int(repetition or 1) - 1]
        path += [int(each) - 1 for each in inner if each]
        if f"{name}.{number}" in _TIMES and not any(path[2:]):
            sent = self._sent.take(np.append(self._messages[rows], 0))
            texts = as_iso(self._cut(rows, [*path[:2], 0]), sent)
        else:
            texts = self._cut(rows, path)
        texts, unreadable = self._readable(texts, rows)
        if unreadable:
            self.flaws[np.isin(which, unreadable)] = FLAW["malformed"]
        return texts.take(which) if len(texts.data) else Texts.blank(len(which))

    def _sources_of(self, name: str) -> tuple[Int64s, Int64s]:
        """The segments of this name, and which of them each record reads, or else their count.

        That is the latest one up to the anchor, or else the first after it: within the order for
        an order's segments, and within the message for the rest. An OBX is read only by itself.
        """
        if name not in self._sources:
            rows, anchors = np.flatnonzero(self._are(name)), self._anchors
            scopes = self._orders if name in _OF_AN_ORDER else self._messages
            scopes = np.arange(len(scopes)) if name == "OBX" else scopes
            theirs, ours = np.append(scopes[rows], -2), np.append(scopes, -1)[anchors]
            after = np.searchsorted(rows, anchors, "right")
            which = np.where(theirs[after] == ours, after, len(rows))
            self._sources[name] = rows, np.where(theirs[after - 1] == ours, after - 1, which)
        return self._sources[name]

    def _cut(self, rows: Int64s, path: list[int]) -> Texts:
        return cut(self._data, self._segments, rows, np.array(path, np.int64))

    def _readable(self, texts: Texts, rows: Int64s) -> tuple[Texts, list[int]]:
        """In UTF-8 and with escapes undone, and which of the texts are not in the encoding."""
        raw = texts.data.tobytes()
        if raw.isascii() and not any(escape in raw for escape in self._escapes):
            return texts, []
        values, unreadable = [], []
        headers = self._segments.headers[rows].tolist()
        for value, header in zip(texts.to_bytes(), headers, strict=False):
            separators = self._data[header + 3 : header + 8].tobytes().decode()
            try:
                values.append(_unescaped(value.decode(self._encoding), separators))
            except UnicodeError:
                unreadable.append(len(values))
                values.append("")
        return Texts.of([*values, ""]), unreadable

    @functools.cached_property
    def _sent(self) -> Texts:
        return self._cut(self._headers, [6, 0, 0])

    @functools.cached_property
    def _escapes(self) -> set[int]:
        return set(self._data[self._segments.firsts[self._headers] + 6].tobytes())


def _unescaped(text: str, separators: str) -> str:
    """Escapes that stand for no separator, such as those for formatting, are kept."""
    escape = separators[_ESCAPED["E"]]
    pieces = text.split(escape)
    for index in range(1, len(pieces), 2):
        closed, code = index + 1 < len(pieces), pieces[index]
        known = closed and code in _ESCAPED
        pieces[index] = separators[_ESCAPED[code]] if known else escape + code + escape * closed
    return "".join(pieces)
