"""Protobuf messages of one type, one a body, read a field at a time for a whole batch."""

import base64
import decimal
import functools
import itertools
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.arrow import texts_from
from streamclust.ingest.decoders.nested import as_texts, values_at
from streamclust.ingest.decoders.protocol import Decoded, Document, Fields
from streamclust.ingest.records import FLAW, Flaws
from streamclust.ingest.times.parsing import EARLIEST, LATEST
from streamclust.kernels import Int64s

_WRAPPERS = {"google/protobuf/wrappers.proto", "google/protobuf/struct.proto"}
_TIMESTAMP = "google.protobuf.Timestamp"
_LONGEST_DECIMAL = 1000  # bytes


@dataclass(eq=False)
class ProtobufDecoder:
    """A plain number that was not set reads as 0, so in `zero_is_unset` a 0 counts as missing."""

    descriptor: Any
    zero_is_unset: Collection[str] = ()

    def decode(self, bodies: Sequence[Any], fields: Fields = None) -> Decoded:
        flaws = np.zeros(len(bodies), np.int8)
        try:  # as one message, which takes half the time
            messages = list(self._batch_type.FromString(_as_entries(bodies)).entries)
        except DecodeError:
            parse, messages = GetMessageClass(self.descriptor).FromString, []
            for body in bodies:
                try:
                    messages.append(parse(body))
                except DecodeError:
                    flaws[len(messages)] = FLAW["malformed"]
                    messages.append(parse(b""))
        if fields is not None:
            return _Parsed(self, messages, flaws)
        documents = _documents(messages, self.descriptor)
        return Decoded([{} if f else d for d, f in zip(documents, flaws, strict=True)], flaws)

    @functools.cached_property
    def _batch_type(self) -> Any:
        own, name = self.descriptor, f"StreamclustBatch_{self.descriptor.full_name.encode().hex()}"
        file = FileDescriptorProto(name=name, dependency=[own.file.name])
        entries = file.message_type.add(name=name).field.add(name="entries", number=1)
        entries.label, entries.type_name = entries.LABEL_REPEATED, f".{own.full_name}"
        entries.type = entries.TYPE_MESSAGE
        added = own.file.pool.AddSerializedFile(file.SerializeToString())
        return GetMessageClass(added.message_types_by_name[name])


def _as_entries(bodies: Sequence[bytes]) -> bytes:
    """Each after the tag of field 1, which is a line feed, and its size in four groups of bits."""
    lines = columns.ended_lines(bodies)
    groups = (columns.sizes(lines)[:, None] - 1) >> np.array([0, 7, 14, 21]) & 0x7F
    groups[:, :-1] |= 0x80
    sizes = Texts(groups.astype(np.uint8).ravel(), 4 * np.arange(lines.size + 1))
    return np.roll(columns.side_by_side([sizes, lines]).data, 1).tobytes()


class _Parsed(Decoded):
    """Messages whose columns are read as they are asked for."""

    def __init__(self, decoder: ProtobufDecoder, messages: list[Any], flaws: Flaws) -> None:
        super().__init__([], flaws)
        self._decoder, self._messages = decoder, messages

    def column(self, field: str) -> Texts:
        blank, rows = Texts.blank(len(self.flaws)), np.arange(len(self.flaws))
        parts, rest = _resolved(field, self._decoder.descriptor)
        if not parts:
            return blank
        values, last = self._messages, parts[-1]
        is_single = not (rest or last.is_repeated)
        if is_single and last.type == FieldDescriptor.TYPE_STRING and not last.default_value:
            # What is not set reads as empty, which is missing, so presence need not be asked.
            values = list(map(operator.attrgetter(".".join(part.name for part in parts)), values))
            return as_texts(_converted(values, last))
        for part in parts:
            values, rows = _present(values, rows, part)
        if is_single and last.message_type and last.message_type.full_name == _TIMESTAMP:
            return columns.put(blank, rows, _timestamps(values))
        values = _converted(values, last)
        if rest:
            values = values_at([{"": value} for value in values], f".{rest}")
        elif not last.has_presence and field in self._decoder.zero_is_unset:
            values = [value or None for value in values]
        return columns.put(blank, rows, as_texts(values))


def _resolved(path: str, kind: Any) -> tuple[list[Any], str]:
    """The fields along a path, by their own names or those in JSON, and what is left of it."""
    parts = []
    while True:
        name, _, path = path.partition(".")
        found = (each for each in kind.fields if name in (each.name, each.json_name))
        if not (part := next(found, None)):
            return [], path
        parts.append(part)
        kind = part.message_type
        if not (path and kind and _is_plain(kind) and not part.is_repeated):
            return parts, path


def _present(messages: list[Any], rows: Int64s, field: Any) -> tuple[list[Any], Int64s]:
    """The field's values where it is set, and those rows."""
    if field.has_presence:
        present = list(map(operator.methodcaller("HasField", field.name), messages))
        if not all(present):
            messages, rows = list(itertools.compress(messages, present)), rows[present]
    return list(map(operator.attrgetter(field.name), messages)), rows


def _documents(messages: list[Any], kind: Any) -> list[Document]:
    documents: list[Document] = [{} for _ in messages]
    for field in kind.fields:
        values, rows = _present(messages, np.arange(len(messages)), field)
        for row, value in zip(rows.tolist(), _converted(values, field), strict=True):
            documents[row][field.name] = value
    return documents


def _converted(values: list[Any], field: Any) -> list[Any]:
    """As JSON would have them."""
    if not field.is_repeated:
        return _each_converted(values, field)
    if field.message_type and field.message_type.GetOptions().map_entry:
        flat = [each[key] for each in values for key in each]
        entries = iter(_each_converted(flat, field.message_type.fields_by_name["value"]))
        return [{str(key): next(entries) for key in each} for each in values]
    entries = iter(_each_converted(list(itertools.chain(*values)), field))
    return [list(itertools.islice(entries, len(each))) for each in values]


def _each_converted(values: list[Any], field: Any) -> list[Any]:
    if not values:
        return values
    if kind := field.message_type:
        if spell := _SPELLINGS.get(kind.full_name):
            return spell(values)
        documents = _documents(values, kind)
        return documents if _is_plain(kind) else list(map(_only, documents))
    if field.enum_type:
        names = {each.number: each.name for each in reversed(field.enum_type.values)}
        return [names.get(value, value) for value in values]
    if field.type == FieldDescriptor.TYPE_BYTES:
        return [base64.b64encode(value).decode() for value in values]
    if field.type == FieldDescriptor.TYPE_STRING and bytes in map(type, values):
        return [v if type(v) is str else None for v in values]  # proto2 allows bad UTF-8
    return values


def _is_plain(kind: Any) -> bool:
    """Whether a type is a record, rather than standing for one value."""
    return kind.full_name not in _SPELLINGS and kind.file.name not in _WRAPPERS


def _only(document: Document) -> Any:
    """A Struct has no integers, so 7.0 there is 7."""
    name, value = next(iter(document.items()), ("null_value", 0.0))
    if name == "number_value" and value.is_integer():
        return int(value)
    return None if name == "null_value" else value


def _timestamps(times: list[Any]) -> Texts:
    seconds, nanos = (
        np.fromiter(map(operator.attrgetter(name), times), np.int64)
        for name in ("seconds", "nanos")
    )
    microseconds = seconds.clip(-(10**12), 10**12) * 10**6 + nanos // 1000
    # Arrow spells a time several times as fast as Python or NumPy does.
    buffers = [None, pa.py_buffer(microseconds.clip(EARLIEST, LATEST))]
    texts = texts_from(
        pa.Array.from_buffers(pa.timestamp("us"), len(times), buffers).cast("string")
    )
    texts = columns.side_by_side([texts, columns.repeated("Z", len(times))])
    texts.data[texts.starts[:-1] + len("2026-03-02")] = ord("T")
    in_range = (microseconds >= EARLIEST) & (microseconds <= LATEST)
    return columns.where(in_range, texts, columns.repeated("infinity", len(times)))


def _dates(dates: list[Any]) -> list[str]:
    return [f"{date.year:04}-{date.month:02}-{date.day:02}" for date in dates]


def _decimals(numbers: list[Any]) -> list[str | None]:
    return [
        str(decimal.Decimal(f"{int.from_bytes(each.value, signed=True)}e{-each.scale}"))
        if len(each.value) <= _LONGEST_DECIMAL
        else None
        for each in numbers
    ]


_SPELLINGS: dict[str, Callable[[list[Any]], list[Any]]] = {
    _TIMESTAMP: lambda times: _timestamps(times).to_list(),
    "google.type.Date": _dates,
    "confluent.type.Decimal": _decimals,
}
