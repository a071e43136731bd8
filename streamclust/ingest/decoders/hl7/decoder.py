"""HL7 v2 messages as records: one for each OBX, for each order, and for an ADT message itself.

A message with none of these gives one record too. The field `record` says which kind a record is,
`segment` where in its message it stands, and `movement` what an ADT message makes or cancels.
Other fields are named as in the standard: PID.3.1 is the first component of the first repetition
of PID-3, and PID.3[2].1 that of the second.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamclust.columns.ragged import take_spans
from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.decoders.hl7.outline import MESSAGE, NO_KIND, Outline, find_sources
from streamclust.ingest.decoders.hl7.scanning import Path, Pieces, cut, find_segments
from streamclust.ingest.decoders.hl7.times import as_iso
from streamclust.ingest.decoders.protocol import MAX_BATCH_BYTES, Decoded, Document, Fields
from streamclust.ingest.records import FLAW
from streamclust.kernels import Bytes, Int64s

_KINDS = Texts.of(["message", "order", "observation", ""])
HL7_FIELD = re.compile(
    r"([A-Z][A-Z0-9]{2})[.-](N)(?:\[(N)\])?(?:\.(N)(?:\.(N))?)?".replace("N", "[1-9][0-9]{0,3}")
)
_RESULTS = "^(ORU|OUL|ORF|OPU|MDM)$"  # whose ORC and OBR repeat an earlier order
_MOVEMENTS = {"A01": "admission", "A04": "admission", "A02": "transfer", "A03": "discharge"}
_MOVEMENTS |= {"A11": "admission", "A12": "transfer", "A13": "discharge"}
_OF_AN_ORDER = {"ORC", "OBR", "TQ1", "SPM", "RXO", "RXE", "RXD", "RXG", "RXA", "RXR", "ODS"}
_TIMES = {
    *("MSH.7", "EVN.2", "EVN.3", "EVN.6", "PID.7", "PID.29", "PV1.44", "PV1.45", "ORC.9", "ORC.15"),
    *("OBR.6", "OBR.7", "OBR.8", "OBR.14", "OBR.22", "OBX.14", "OBX.19", "RXA.3", "RXA.4", "TQ1.7"),
    *("TXA.4", "DG1.5", "PR1.5"),
}
_ESCAPED = {"F": 0, "S": 1, "R": 2, "E": 3, "T": 4}  # by their places among the separators
_MOST_LISTED = 60  # fields of a segment

_Spans = tuple[Bytes, Int64s, Int64s]


class _Address(NamedTuple):
    """What a field's name says."""

    segment: str
    path: Path
    is_time: bool


_TYPE, _SENT = _Address("MSH", (8, 0, 0), False), _Address("MSH", (6, 0, 0), True)


@dataclass(eq=False)
class Hl7Decoder:
    """Reads the messages in each body. Only the fields asked for need be text in `encoding`."""

    encoding: str = "utf-8"

    def decode(self, bodies: Sequence[bytes | None], fields: Fields = None) -> Decoded:
        batch = _Batch(bodies, self.encoding, fields or ())
        if fields is None:
            batch.documents = batch.spelt_out()
        else:
            batch.read_unusual(fields)
        return batch


class _Batch(Decoded):
    """Each record is one segment, its anchor, and reads other fields from the segments around it.

    The record of a body without a message has -1 for an anchor.
    """

    def __init__(
        self, bodies: Sequence[bytes | None], encoding: str, fields: tuple[str, ...]
    ) -> None:
        lines = columns.ended_lines(bodies)
        self._data, self._encoding = lines.data, encoding
        self._segments = find_segments(lines, MAX_BATCH_BYTES + 1)
        self._wanted = [_TYPE, _SENT, *filter(None, map(_address, fields))]
        self._pieces: dict[_Address, tuple[Pieces, int]] = {}
        self._rows: dict[str, Int64s] = {}  # by the name of a segment
        self._sources: dict[str, Int64s] = {}
        types, which = columns.distinct(self._of_each_message(_TYPE))
        is_result, self._is_adt = (columns.matching(types, r)[which] for r in (_RESULTS, "^ADT$"))
        outline = Outline.of(self._segments.names, is_result, self._is_adt)
        self._messages, self._orders = outline.messages, outline.orders

        anchors = np.flatnonzero(outline.kinds != NO_KIND)
        headers = self._segments.firsts[self._rows_of("MSH")]
        homes = np.searchsorted(lines.starts, headers, "right") - 1
        origins, kinds = homes.take(self._messages.take(anchors)), outline.kinds.take(anchors)
        flaws = np.zeros(len(anchors), np.int8)
        if len(empty := np.flatnonzero(np.bincount(homes, minlength=len(bodies)) == 0)):
            places = np.searchsorted(origins, empty)
            oversized = columns.sizes(lines)[empty] > MAX_BATCH_BYTES + 1
            reasons = np.where(oversized, FLAW["oversized"], FLAW["malformed"])
            anchors, origins = np.insert(anchors, places, -1), np.insert(origins, places, empty)
            flaws, kinds = np.insert(flaws, places, reasons), np.insert(kinds, places, NO_KIND)
        super().__init__([], flaws, origins)
        self._anchors, self._kinds, self._columns = anchors, kinds, {"record": _KINDS.take(kinds)}

    def column(self, field: str) -> Texts:
        if field not in self._columns:
            derived = {"segment": self._numbers, "movement": self._movements}.get(field)
            self._columns[field] = derived() if derived else self._field(field)
        return self._columns[field]

    def read_unusual(self, fields: tuple[str, ...]) -> None:
        """A field with more than ASCII can show a flaw, so reading it cannot wait."""
        for field in fields:
            if (address := _address(field)) and len(self._rows_of(address.segment)):
                pieces, number = self._pieces_of(address)
                if np.count_nonzero(pieces.unusual[number]):
                    self.column(field)

    def spelt_out(self) -> list[Document]:
        """Every field that has a value, for listings."""
        documents: list[Document] = [{} for _ in self.flaws]
        flaws = self.flaws.copy()
        for field in "record", "segment", "movement", *self._field_names():
            texts = self.column(field)
            rows = np.flatnonzero(columns.present(texts))
            for row, text in zip(rows.tolist(), texts.take(rows).to_list(), strict=True):
                documents[row][field] = text
        self.flaws = flaws
        return documents

    def _field_names(self) -> Iterator[str]:
        for code in dict.fromkeys(self._segments.names.tolist()):
            yield from (f"{code.to_bytes(3).decode()}.{n}" for n in range(1, _MOST_LISTED))

    def _numbers(self) -> Texts:
        numbers, found = np.zeros_like(self._anchors), self._anchors >= 0
        anchors = self._anchors[found]
        numbers[found] = anchors - self._rows_of("MSH").take(self._messages.take(anchors)) + 1
        return Texts.of(str(n or "") for n in range(numbers.max(initial=0) + 1)).take(numbers)

    def _movements(self) -> Texts:
        whole = np.flatnonzero(self._kinds == MESSAGE)
        rows = whole[self._is_adt[self._messages[self._anchors[whole]]]]
        events, others = (self.column(field).take(rows) for field in ("MSH.9.2", "EVN.1"))
        events = columns.where(columns.present(events), events, others)
        movements = columns.each_distinct(events, lambda event: _MOVEMENTS.get(event, ""))
        return columns.put(Texts.blank(len(self._anchors)), rows, movements)

    def _field(self, field: str) -> Texts:
        if not (address := _address(field)) or not len(self._rows_of(address.segment)):
            return self._blank
        (data, firsts, stops), unreadable = self._cut(address)
        if not np.count_nonzero(stops) and not unreadable:
            return self._blank
        which = self._sources_of(address.segment)
        if unreadable:
            self.flaws[np.isin(which, unreadable)] = FLAW["malformed"]
        if not address.is_time:
            return Texts(*take_spans(data, firsts.take(which), stops.take(which)))
        messages = np.append(self._messages[self._rows_of(address.segment)], 0)
        return as_iso(Texts(*take_spans(data, firsts, stops)), self._sent, messages).take(which)

    def _rows_of(self, name: str) -> Int64s:
        if name not in self._rows:
            self._rows[name] = np.flatnonzero(self._segments.names == int.from_bytes(name.encode()))
        return self._rows[name]

    def _sources_of(self, name: str) -> Int64s:
        """Which of the segments of this name each record reads, or else their count.

        That is the latest one up to the anchor, or else the first after it: within the order for
        an order's segments, and within the message for the rest. An OBX is read only by itself.
        """
        if name not in self._sources:
            scopes = self._orders if name in _OF_AN_ORDER else self._messages
            scopes = np.arange(len(scopes)) if name == "OBX" else scopes
            self._sources[name] = which = np.empty_like(self._anchors)
            find_sources(self._rows_of(name), scopes, self._anchors, which)
        return self._sources[name]

    def _pieces_of(self, address: _Address) -> tuple[Pieces, int]:
        """All that are wanted of a segment are cut at once. This is one of their rows."""
        if address not in self._pieces:
            others = (each for each in self._wanted if each.segment == address.segment)
            together = sorted({address, *others} - self._pieces.keys())
            rows, paths = self._rows_of(address.segment), [each.path for each in together]
            pieces = cut(self._data, self._segments, rows, paths)
            self._pieces |= {each: (pieces, number) for number, each in enumerate(together)}
        return self._pieces[address]

    def _cut(self, address: _Address) -> tuple[_Spans, list[int]]:
        """A piece of each segment of a name and then an empty text, in UTF-8 and with escapes
        undone; and which of them are not in the encoding."""
        rows, (pieces, number) = self._rows_of(address.segment), self._pieces_of(address)
        spans = pieces.data, pieces.firsts[number], pieces.stops[number]
        if not len(odd := np.flatnonzero(pieces.unusual[number])):
            return spans, []
        texts, values, unreadable = Texts(*take_spans(*spans)), [], []
        marks = self._segments.separators[rows[odd]].tolist()
        for row, value, its in zip(odd.tolist(), texts.take(odd).to_bytes(), marks, strict=True):
            try:
                separators = its.to_bytes(5, "little").decode()
                values.append(_unescaped(value.decode(self._encoding), separators))
            except UnicodeError:
                unreadable.append(row)
                values.append("")
        data, starts = columns.put(texts, odd, Texts.of(values))
        return (data, starts[:-1], starts[1:]), unreadable

    def _of_each_message(self, address: _Address) -> Texts:
        return Texts(*take_spans(*self._cut(address)[0]))

    @functools.cached_property
    def _sent(self) -> Texts:
        return self._of_each_message(_SENT)

    @functools.cached_property
    def _blank(self) -> Texts:
        return Texts.blank(len(self.flaws))


@functools.lru_cache(4096)
def _address(field: str) -> _Address | None:
    if not (found := HL7_FIELD.fullmatch(field)):
        return None
    name, number, repetition, *parts = found.groups()
    inner = [int(each) - 1 for each in parts if each]
    is_time = f"{name}.{number}" in _TIMES and not any(inner)
    path = int(number) - (name == "MSH"), int(repetition or 1) - 1, *([0] if is_time else inner)
    are_separators = name == "MSH" and int(number) < 3
    return None if are_separators else _Address(name, path, is_time)


def _unescaped(text: str, separators: str) -> str:
    """Escapes that stand for no separator, such as those for formatting, are kept."""
    escape = separators[_ESCAPED["E"]]
    pieces = text.split(escape)
    for index in range(1, len(pieces), 2):
        closed, code = index + 1 < len(pieces), pieces[index]
        known = closed and code in _ESCAPED
        pieces[index] = separators[_ESCAPED[code]] if known else escape + code + escape * closed
    return "".join(pieces)
