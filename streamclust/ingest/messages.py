"""JSON messages as records."""

import json
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import orjson

from streamclust.engine.events import Events
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.records import FLAW, Ledger, Records
from streamclust.sequences.texts import Texts
from streamclust.settings import Settings

MAX_MESSAGE_BYTES = 262_144
_NOTHING: dict[str, Any] = {}


class Message(Protocol):
    @property
    def value(self) -> bytes | None: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...


class MessageReader:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._mapping = settings, Mapping(settings)

    def events(self, messages: Sequence[Message], ledger: Ledger) -> Events:
        """Positions are offsets. `ledger.latest_skips()` then tells which were skipped, and why."""
        return self._mapping.events(_records(messages, self._settings), ledger)

    def trouble(self, ledger: Ledger) -> str | None:
        """A warning if most messages were skipped. It is for logs, so it holds no values."""
        return ledger.trouble()


def _records(messages: Sequence[Message], settings: Settings) -> Records:
    """A message without a time takes the broker's timestamp."""
    flaws = np.zeros(len(messages), np.int8)
    objects: list[Any] = []
    for row, message in enumerate(messages):
        value = message.value
        if value is None or len(value) > MAX_MESSAGE_BYTES:
            flaws[row], parsed = FLAW["null" if value is None else "oversized"], _NOTHING
        else:
            try:
                parsed = orjson.loads(value)
            except orjson.JSONDecodeError:
                parsed = None
            if type(parsed) is not dict:
                flaws[row], parsed = FLAW["malformed"], _NOTHING
        objects.append(parsed)

    def column(field: str) -> list[str]:
        values = [parsed.get(field) for parsed in objects]
        return [
            value
            if type(value) is str
            else str(value)
            if type(value) is int
            else _text(value, message, field)
            for value, message in zip(values, messages, strict=True)
        ]

    times = column(settings.time)
    if not all(times):
        times = [
            time or f"{m.timestamp / 1000:.3f}" for time, m in zip(times, messages, strict=True)
        ]
    keys, items = column(settings.key), column(settings.item)
    positions = np.array([message.offset for message in messages], np.int64)
    return Records(Texts.of(keys), Texts.of(items), Texts.of(times), positions, flaws)


def _text(value: Any, message: Message, field: str) -> str:
    if value is None:
        return ""
    try:
        if type(value) is float and abs(value) >= 2**63:
            # orjson rounds integers past 64 bits, which would make two keys one.
            return str(json.loads(message.value or b"")[field])
        return orjson.dumps(value).decode()
    except (orjson.JSONEncodeError, RecursionError):  # nested too deeply to be a name
        return ""
