"""From a schema and the fields that are wanted to a program for the machine."""

import base64
import decimal
import functools
import uuid
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from streamclust.ingest.decoders.avro import machine as op
from streamclust.ingest.decoders.protocol import Selection

Conversion = Callable[[bytes], str]

_SKIPPED: Selection = {"": None}  # told by its identity, as {} selects a record without its fields
_PLAIN = {
    "boolean": (op.BOOLEAN, 0),
    "int": (op.LONG, 0),
    "long": (op.LONG, 0),
    "float": (op.REAL, 4),
    "double": (op.REAL, 8),
    "string": (op.STRING, -1),
}
_UNITS = {"millis": (1000, 1), "micros": (1, 1), "nanos": (1, 1000)}
_TIMES = {
    **dict.fromkeys(("date", "io.debezium.time.Date"), (op.DATE, 86_400_000_000, 1)),
    **{f"timestamp-{name}": (op.UTC, *unit) for name, unit in _UNITS.items()},
    **{f"local-timestamp-{name}": (op.LOCAL, *unit) for name, unit in _UNITS.items()},
}
_MARKERS = {"array": 0xDD, "map": 0xDF}
_RECORD_MARKER = b"\xdf"


class Compiler:
    """Takes a schema as fastavro has parsed it, and the named types in it by their full names.

    A record is a routine, so that it can hold itself and is compiled once however often it is used.
    """

    def __init__(
        self, schema: Any, named: dict[str, Any], selection: Selection, many: bool = False
    ) -> None:
        """With `many`, the program reads an array of such records."""
        self.conversions: list[Conversion] = []  # by the number of MessagePack's extension
        self._named = named
        self._code: list[list[int]] = []
        self._constants = bytearray()
        self._conversion_numbers: dict[tuple[str, int], int] = {}
        self._calls: list[tuple[list[int], Any, Selection]] = []
        if many:
            self._entries({"type": "array", "items": schema}, True, selection)
        else:
            self._value(schema, selection)
        self._add(op.RETURN)
        routines: dict[tuple[str, int], int] = {}
        for call, record, inner in self._calls:  # which grow meanwhile
            if (key := (record["name"], id(inner))) not in routines:
                routines[key] = len(self._code)
                self._record(record, inner)
            call[2] = routines[key]
        self.program = op.Program(
            np.array(self._code, np.int64).ravel(), np.frombuffer(self._constants + b"\0", np.uint8)
        )

    def _value(self, schema: Any, selection: Selection) -> None:
        kept = selection is not _SKIPPED
        if isinstance(schema, list):
            self._branches([functools.partial(self._value, each, selection) for each in schema])
            return
        schema = self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
        kind, logical = schema["type"], str(schema.get("logicalType", schema.get("connect.name")))
        if kind in ("record", "error"):
            self._calls.append((self._add(op.CALL), schema, selection))
        elif kind in _MARKERS:
            self._entries(schema, kept)
        elif kind == "null":
            self._constant(None, kept)
        elif kind == "enum":
            symbols = schema["symbols"]
            self._branches([functools.partial(self._constant, each, kept) for each in symbols])
        elif kind in ("bytes", "fixed"):
            self._add(op.BINARY, kept, schema.get("size", -1), self._conversion(logical, schema))
        elif kept and kind in ("int", "long") and logical in _TIMES:
            self._add(op.TIME, *_TIMES[logical])
        else:
            self._add(_PLAIN[kind][0], kept, _PLAIN[kind][1])

    def _record(self, record: Any, selection: Selection) -> None:
        """A field that has been renamed is still found by its alias."""
        names = [
            next((n for n in [field["name"], *field.get("aliases", [])] if n in selection), None)
            if selection is not None
            else field["name"]
            for field in record["fields"]
        ]
        if selection is not _SKIPPED:
            self._bytes(_RECORD_MARKER + (len(names) - names.count(None)).to_bytes(4))
        for name, field in zip(names, record["fields"], strict=True):
            self._constant(name, name is not None)
            self._value(field["type"], _SKIPPED if name is None else selection and selection[name])
        self._add(op.RETURN)

    def _entries(self, schema: Any, kept: bool, selection: Selection = None) -> None:
        self._add(op.OPEN, kept, _MARKERS[schema["type"]])
        start, test = len(self._code), self._add(op.NEXT, kept)
        for part in ["string", schema["values"]] if schema["type"] == "map" else [schema["items"]]:
            self._value(part, selection if kept else _SKIPPED)
        self._add(op.JUMP, a=start)
        test[2] = len(self._code)

    def _branches(self, branches: list[Callable[[], None]]) -> None:
        self._add(op.BRANCH, a=len(branches))
        entries, exits = [self._add(op.JUMP) for _ in branches], []
        for entry, compile_branch in zip(entries, branches, strict=True):
            entry[2] = len(self._code)
            compile_branch()
            exits.append(self._add(op.JUMP))
        for each in exits:
            each[2] = len(self._code)

    def _conversion(self, logical: str, schema: Any) -> int:
        kind = "uuid" if logical == "uuid" and schema.get("size") == 16 else "bytes"
        key = ("decimal", schema.get("scale", 0)) if logical == "decimal" else (kind, 0)
        if key not in self._conversion_numbers:
            self._conversion_numbers[key] = len(self.conversions)
            self.conversions.append(functools.partial(_spelt, *key))
        return self._conversion_numbers[key]

    def _constant(self, value: str | None, kept: bool) -> None:
        if kept:
            self._bytes(msgspec.msgpack.encode(value))

    def _bytes(self, encoded: bytes) -> None:
        self._add(op.CONSTANT, True, len(self._constants), len(encoded))
        self._constants += encoded

    def _add(self, operation: int, kept: int = 0, a: int = 0, b: int = 0) -> list[int]:
        self._code.append([operation, kept, a, b])
        return self._code[-1]


def _spelt(kind: str, scale: int, raw: bytes) -> str:
    if kind == "decimal":
        return str(decimal.Decimal(f"{int.from_bytes(raw, signed=True)}e{-scale}"))
    return str(uuid.UUID(bytes=bytes(raw))) if kind == "uuid" else base64.b64encode(raw).decode()
