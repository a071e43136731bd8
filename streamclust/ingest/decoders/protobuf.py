"""Protobuf messages of one type, one a body, read a field at a time for a whole batch."""

import base64
import decimal
import itertools
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streamclust.ingest.decoders.protocol import Decoded, Document, Fields, Selection, selection_of
from streamclust.ingest.records import FLAW

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS = range(-62_135_596_800, 253_402_300_799)  # of the years 1 to 9999


@dataclass(eq=False)
class ProtobufDecoder:
    """A plain number that was not set reads as 0, so in `zero_is_unset` a 0 counts as missing."""

    descriptor: Any
    zero_is_unset: Collection[str] = ()

    def decode(self, bodies: Sequence[Any], fields: Fields = None) -> Decoded:
        parse, messages = GetMessageClass(self.descriptor).FromString, []
        flaws = np.zeros(len(bodies), np.int8)
        for body in bodies:
            try:
                messages.append(parse(body))
            except DecodeError:
                flaws[len(messages)] = FLAW["malformed"]
                messages.append(parse(b""))
        documents = self._documents(messages, self.descriptor, selection_of(fields), "")
        for row in np.flatnonzero(flaws):
            documents[row] = {}
        return Decoded(documents, flaws)

    def _documents(
        self, messages: list[Any], descriptor: Any, selection: Selection, path: str
    ) -> list[Document]:
        """A field goes by its own name, or by its name in JSON."""
        documents: list[Document] = [{} for _ in messages]
        fields = {f.json_name: f for f in descriptor.fields} | dict(descriptor.fields_by_name)
        for name in descriptor.fields_by_name if selection is None else selection:
            if not (field := fields.get(name)):
                continue
            owners, holders = documents, messages
            if field.has_presence:
                present = list(map(operator.methodcaller("HasField", field.name), messages))
                if not all(present):
                    owners = list(itertools.compress(documents, present))
                    holders = list(itertools.compress(messages, present))
            values = list(map(operator.attrgetter(field.name), holders))
            if field.is_repeated:
                values = self._collections(values, field)
            else:
                values = self._values(values, field, selection and selection[name], path + name)
            if not field.has_presence and path + name in self.zero_is_unset:
                values = [value or None for value in values]
            for owner, value in zip(owners, values, strict=True):
                owner[name] = value
        return documents

    def _collections(self, collections: list[Any], field: Any) -> list[Any]:
        if field.message_type and field.message_type.GetOptions().map_entry:
            flat = [each[key] for each in collections for key in each]
            values = iter(self._values(flat, field.message_type.fields_by_name["value"], None, "."))
            return [{str(key): next(values) for key in each} for each in collections]
        values = iter(self._values(list(itertools.chain(*collections)), field, None, "."))
        return [list(itertools.islice(values, len(each))) for each in collections]

    def _values(self, values: list[Any], field: Any, selection: Selection, path: str) -> list[Any]:
        if not values:
            return values
        if kind := field.message_type:
            if spell := _SPELLINGS.get(kind.full_name):
                return list(map(spell, values))
            if kind.file.name in _WRAPPERS:  # which stand for their one value
                return [_only(each) for each in self._documents(values, kind, None, ".")]
            return self._documents(values, kind, selection, f"{path}.")
        if field.enum_type:
            names = {each.number: each.name for each in reversed(field.enum_type.values)}
            return [names.get(value, value) for value in values]
        if field.type == FieldDescriptor.TYPE_BYTES:
            return [base64.b64encode(value).decode() for value in values]
        if field.type == FieldDescriptor.TYPE_STRING and bytes in map(type, values):
            return [v if type(v) is str else None for v in values]  # proto2 allows bad UTF-8
        return values


def _only(document: Document) -> Any:
    """A Struct has no integers, so 7.0 there is 7."""
    name, value = next(iter(document.items()), ("null_value", 0.0))
    if name == "number_value" and value.is_integer():
        return int(value)
    return None if name == "null_value" else value


def _timestamp(time: Any) -> str:
    if (seconds := time.seconds) not in _SECONDS or not 0 <= (nanos := time.nanos) < 10**9:
        return "infinity"
    return (_EPOCH + timedelta(0, seconds, nanos // 1000)).isoformat()


def _decimal(number: Any) -> str | None:
    if len(number.value) > 1000:
        return None
    return str(decimal.Decimal(f"{int.from_bytes(number.value, signed=True)}e{-number.scale}"))


_WRAPPERS = {"google/protobuf/wrappers.proto", "google/protobuf/struct.proto"}
_SPELLINGS: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": _timestamp,
    "google.type.Date": lambda date: f"{date.year:04}-{date.month:02}-{date.day:02}",
    "confluent.type.Decimal": _decimal,
}
