"""Kafka messages as events."""

import codecs
import contextlib
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import orjson

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.ingest.access_log import parse_line
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.nested import as_texts, paths_in, values_at
from streamclust.ingest.records import FLAW, USABLE, Flaws, Ledger, Records, listed
from streamclust.ingest.time_reader import TimeReader
from streamclust.ingest.times import BAD, LATEST
from streamclust.kernels import Int64s
from streamclust.settings import Settings

MAX_MESSAGE_BYTES = 262_144
_REGISTRY_PREFIX = 5  # a zero byte and the schema's id
_AVRO_STARTS = (b"Obj\1", b"\xc3\1")  # a container file, and the single-object encoding
_SAMPLED = 20  # messages that the fields seen are taken from


class Message(Protocol):
    @property
    def value(self) -> bytes | None: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int | None: ...


class MessageReader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._mapping, self._times = Mapping(settings), TimeReader(settings)
        self._sample: list[dict[str, Any]] = []

    def events(self, messages: Sequence[Message], ledger: Ledger) -> Events:
        """Positions are offsets. `ledger.latest_skips()` then tells which were skipped, and why."""
        bodies = [message.value for message in messages]
        objects, flaws = _objects(bodies)
        records = Records(
            {field: _column(objects, field, bodies) for field in self._mapping.fields},
            np.array([message.offset for message in messages], np.int64),
            flaws,
            lambda: _stamps(messages),
        )
        events = self._mapping.events(records, ledger, self._times)
        if events.size < len(messages) or not self._sample:
            self._sample = (objects[:_SAMPLED] + self._sample)[:_SAMPLED]
        return events

    def trouble(self, ledger: Ledger) -> str | None:
        """A warning if most messages were skipped, or lacked their time field. It is for logs.

        A nested or rare name may be a user's id in a map, so it gives only the usual outer ones.
        """
        counts = Counter(name for each in self._sample for name in each)
        usual = [name for name, count in counts.items() if count > max(1, len(self._sample) // 2)]
        mistimed = self._settings.given("time") and 2 * self._mapping.stamped > ledger.events
        warning = ledger.trouble(usual) or (self._stamped(usual) if mistimed else None)
        return warning and f"{warning}. `streamclust inspect --topic` lists all the fields."

    def notes(self, ledger: Ledger) -> list[str]:
        """For the end of a finite read: what stood in for missing values, and the warning."""
        seen = list(paths_in(self._sample))
        lines = self._stamped(seen), *self._mapping.notes(), ledger.trouble(seen)
        return [line for line in lines if line]

    def _stamped(self, seen: list[str]) -> str | None:
        if not (self._mapping.time and self._mapping.stamped):
            return None
        return (
            f"{self._mapping.stamped:,} messages had no {self._settings.time!r} and took Kafka's "
            f"timestamp (see --time). Fields seen: {listed(seen)}"
        )


def _objects(bodies: list[Any]) -> tuple[list[dict[str, Any]], Flaws]:
    """A message that is no JSON object gets a flaw, and an empty one."""
    flaws = np.zeros(len(bodies), np.int8)
    objects: list[Any] = []
    loads = orjson.loads
    for body in bodies:
        try:
            parsed = loads(body) if len(body) <= MAX_MESSAGE_BYTES else None
        except (orjson.JSONDecodeError, TypeError):
            parsed = None
        if type(parsed) is not dict:
            parsed, flaws[len(objects)] = _unusual(body)
        objects.append(parsed)
    return objects, flaws


def _unusual(body: bytes | None) -> tuple[dict[str, Any], Any]:
    if body is not None and len(body) > MAX_MESSAGE_BYTES:
        return {}, FLAW["oversized"]
    if body is None or body.strip() == b"null":
        return {}, FLAW["null"]
    try:
        parsed = orjson.loads(_unframed(body))
    except orjson.JSONDecodeError:
        parsed = parse_line(body.decode(errors="replace"))
    if type(parsed) is dict:
        return parsed, USABLE
    binary = _is_framed(body) or body.startswith(_AVRO_STARTS)
    cut_short = _unframed(body).startswith(b'{"')
    return {}, FLAW["avro_or_protobuf" if binary and not cut_short else "malformed"]


def _is_framed(body: bytes) -> bool:
    return len(body) > _REGISTRY_PREFIX and body[0] == 0


def _unframed(body: bytes) -> bytes:
    return body[_REGISTRY_PREFIX:] if _is_framed(body) else body.removeprefix(codecs.BOM_UTF8)


def _column(objects: list[dict[str, Any]], field: str, bodies: list[Any]) -> Texts:
    values = values_at(objects, field)
    texts = as_texts(values)
    # orjson rounds integers past 64 bits to floats, which would make two keys one.
    if b"e+" in texts.data.tobytes():
        for row, value in enumerate(values):
            if type(value) is float and abs(value) >= 2**63:
                with contextlib.suppress(RecursionError, ValueError):
                    [values[row]] = values_at([json.loads(_unframed(bodies[row]))], field)
        texts = as_texts(values)
    return texts


def _stamps(messages: Sequence[Message]) -> Int64s:
    """Kafka has -1 for a message without one."""
    stamps = np.array([-1 if m.timestamp is None else m.timestamp for m in messages], np.int64)
    return np.where((stamps >= 0) & (stamps <= LATEST // 1000), stamps * 1000, BAD)
