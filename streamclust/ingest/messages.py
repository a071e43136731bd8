"""Kafka messages as events."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from streamclust.columns.events import Events
from streamclust.ingest.decoders.nested import paths_in
from streamclust.ingest.decoders.registry import decoder_for
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.records import Ledger, Records, listed
from streamclust.ingest.times.parsing import BAD, LATEST
from streamclust.ingest.times.reader import TimeReader
from streamclust.kernels import Int64s
from streamclust.settings import Settings

_SAMPLED = 20  # messages that the fields seen are taken from


class Message(Protocol):
    """What is used of a Kafka record."""

    @property
    def value(self) -> bytes | None: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int | None: ...


class MessageReader:
    """Decodes batches of messages and maps their records to events."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._decoder = decoder_for(settings)
        self._mapping, self._times = Mapping(settings), TimeReader(settings)
        self._sample: list[dict[str, Any]] = []

    def events(self, messages: Sequence[Message], ledger: Ledger) -> Events:
        """Positions are offsets. `ledger.latest_skips()` then tells which were skipped, and why."""
        decoded = self._decoder.decode([message.value for message in messages])
        if decoded.origins is not None:
            messages = [messages[origin] for origin in decoded.origins.tolist()]
        records = Records(
            {field: decoded.column(field) for field in self._mapping.fields},
            np.array([message.offset for message in messages], np.int64),
            decoded.flaws,
            lambda: _stamps(messages),
        )
        events = self._mapping.events(records, ledger, self._times)
        if events.size < len(messages) or not self._sample:
            self._sample = (decoded.documents[:_SAMPLED] + self._sample)[:_SAMPLED]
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


def _stamps(messages: Sequence[Message]) -> Int64s:
    """Kafka has -1 for a message without one."""
    stamps = np.array([-1 if m.timestamp is None else m.timestamp for m in messages], np.int64)
    return np.where((stamps >= 0) & (stamps <= LATEST // 1000), stamps * 1000, BAD)
