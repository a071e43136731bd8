"""Fields of parsed records: dictionaries that may hold lists and more dictionaries."""

import contextlib
import itertools
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import orjson

from streamclust.columns.ragged import starts_of
from streamclust.columns.texts import Texts

_DEEPEST_LISTED = 6
_MONGO_TYPES = {
    "$oid",
    "$uuid",
    "$date",
    "$numberInt",
    "$numberLong",
    "$numberDouble",
    "$numberDecimal",
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def values_at(records: list[dict[str, Any]], path: str) -> list[Any]:
    """A name with a dot in it is first looked up as it is, and then as a path."""
    values = _each_at(records, path)
    if "." not in path:
        return values
    inner: list[Any] = records
    for step in path.split("."):
        if not any(inner):  # a preset names many fields that a given feed lacks
            return values
        inner = _each_at(inner, step)
    if values.count(None) == len(values):
        return inner
    return [deep if flat is None else flat for flat, deep in zip(values, inner, strict=True)]


def _each_at(values: list[Any], step: str) -> list[Any]:
    with contextlib.suppress(TypeError):  # unless all are dictionaries, which is usual and quicker
        return list(map(dict.get, values, itertools.repeat(step)))
    index = int(step) if step.isdecimal() and len(step) < 10 else None
    return [
        each.get(step) if type(each) is dict else _within(each, step, index) if each else None
        for each in values
    ]


def _within(value: Any, step: str, index: int | None) -> Any:
    """A step into a list, by index or by an entry's key, or into JSON that is held as text."""
    if type(value) is str and value[0] in "{[":
        with contextlib.suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    if type(value) is dict:
        return value.get(step)
    if type(value) is not list:
        return None
    if index is not None:
        return value[index] if index < len(value) else None
    for entry in value:
        if type(entry) in (list, tuple) and len(entry) == 2 and entry[0] == step:  # of a map
            return entry[1]
        if type(entry) is dict and entry.get("key", entry.get("name")) == step:
            return _untyped(entry.get("value"))
    return None


def _untyped(value: Any) -> Any:
    """GA4 and OpenTelemetry keep a value under the name of its type, such as string_value."""
    if type(value) is dict and all(name.lower().endswith("value") for name in value):
        return next((each for each in value.values() if each is not None), None)
    return value


def as_texts(values: list[Any]) -> Texts:
    """Text stays as it is, null is nothing, and all else is written as JSON."""
    try:
        joined = "".join(values)
    except TypeError:
        if values.count(None) == len(values):
            return Texts.blank(len(values))
        values = _spelt(values)
        joined = "".join(values)
    if not joined.isascii():
        return Texts.of(values)
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    return Texts(np.frombuffer(bytearray(joined, "ascii"), np.uint8), starts_of(lengths))


def paths_in(records: Iterable[Any]) -> list[str]:
    """Every field, the outer ones first. A list is represented by its first entry."""
    paths: dict[str, None] = {}
    level = [("", record) for record in records if type(record) is dict]
    for _ in range(_DEEPEST_LISTED):
        found = [
            (f"{prefix}{name}", inner)
            for prefix, value in level
            for name, inner in (value.items() if type(value) is dict else enumerate(value[:1]))
        ]
        paths |= dict.fromkeys(path for path, _ in found)
        level = [(f"{path}.", inner) for path, inner in found if type(inner) in (dict, list)]
    return list(paths)


def _spelt(values: list[Any]) -> list[str]:
    if {int, float}.issuperset(map(type, values)):  # epoch times, in one call
        with contextlib.suppress(orjson.JSONEncodeError):  # an integer past 64 bits
            return orjson.dumps(values)[1:-1].decode().split(",")
    return [v if type(v) is str else "" if v is None else _json(v) for v in values]


def _unwrapped(value: dict[str, Any]) -> Any:
    """MongoDB's extended JSON keeps a value under the name of its type, such as $oid."""
    if "$binary" in value:
        return binary.get("base64") if type(binary := value["$binary"]) is dict else binary
    name = next(iter(value), None)
    if len(value) != 1 or name not in _MONGO_TYPES:
        return value
    inner = value[name]
    if name == "$date":
        inner = inner.get("$numberLong", inner) if type(inner) is dict else inner
        with contextlib.suppress(ValueError, TypeError, OverflowError):  # unless it is ISO already
            return _EPOCH + timedelta(milliseconds=int(inner))
    return inner


def _json(value: Any) -> str:
    if type(value) is int:
        return str(value)
    if type(value) is dict and type(value := _unwrapped(value)) is str:
        return value
    if value is None:
        return ""
    try:
        text = orjson.dumps(value, default=str).decode()
    except orjson.JSONEncodeError:  # nested too deeply to be a name
        return ""
    return text.strip('"')  # which Parquet's dates and decimals come in
