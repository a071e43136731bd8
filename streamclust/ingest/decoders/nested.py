"""Fields of parsed records: dictionaries that may hold lists and more dictionaries."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import orjson

from streamclust.columns.ragged import starts_of
from streamclust.columns.texts import Texts

_DEEPEST_LISTED = 6


def values_at(records: list[dict[str, Any]], path: str) -> list[Any]:
    """A name with a dot in it is first looked up as it is, and then as a path."""
    values = [record.get(path) for record in records]
    if "." not in path:
        return values
    inner: list[Any] = records
    for step in path.split("."):
        if not any(inner):  # a preset names many fields that a given feed lacks
            return values
        index = int(step) if step.isdecimal() and len(step) < 10 else None
        inner = [
            each.get(step)
            if type(each) is dict
            else each[index]
            if index is not None and type(each) is list and index < len(each)
            else None
            for each in inner
        ]
    return [deep if flat is None else flat for flat, deep in zip(values, inner, strict=True)]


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
    return [v if type(v) is str else str(v) if type(v) is int else _json(v) for v in values]


def _json(value: Any) -> str:
    if value is None:
        return ""
    try:
        text = orjson.dumps(value, default=str).decode()
    except orjson.JSONEncodeError:  # nested too deeply to be a name
        return ""
    return text.strip('"')  # which Parquet's dates and decimals come in
