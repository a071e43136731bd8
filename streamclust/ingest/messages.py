"""Kafka messages as events."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import orjson

from streamclust.columns.byte_strings import Lines
from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest import columns
from streamclust.ingest.decoders.hl7.decoder import HL7_FIELD
from streamclust.ingest.decoders.json_objects import WORTH_SCANNING
from streamclust.ingest.decoders.nested import paths_in
from streamclust.ingest.decoders.protocol import Decoded, Decoder, Document
from streamclust.ingest.decoders.registry import TextDecoder
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.message_batch import Message, MessageBatch
from streamclust.ingest.records import Ledger, Records, listed
from streamclust.ingest.schemas.local import LocalSchemaDecoder
from streamclust.ingest.schemas.registered import RegisteredDecoder
from streamclust.ingest.times.parsing import BAD, LATEST
from streamclust.ingest.times.reader import TimeReader
from streamclust.kernels import Int64s
from streamclust.settings import Settings

_SAMPLED = 20  # messages that the fields seen are taken from
_SCHEMA_HEADER = "__value_schema_id"  # where a producer may put the prefix instead


class _OnDemand(dict[str, Texts]):
    """Columns that are made when first asked for, as most fallbacks never are."""

    def __init__(self, decoded: Decoded) -> None:
        self._decoded = decoded

    def __missing__(self, field: str) -> Texts:
        return self.setdefault(field, self._decoded.column(field))


class MessageReader:
    """Decodes batches of messages and maps their records to events."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._mapping = Mapping(settings)
        self._times = defaultdict[str, TimeReader](lambda: TimeReader(settings))  # by topic
        self._fields = tuple(self._mapping.fields)
        text, unset = TextDecoder(settings), _zero_is_unset(self._mapping)
        self._registered = (
            RegisteredDecoder(settings, text, unset) if settings.schema_registry else None
        )
        self._decoder: Decoder = self._registered or text
        if settings.schema:
            self._decoder = LocalSchemaDecoder(settings, text, unset)
        self._sample: list[bytes | None] = []
        self.latest_offsets = np.zeros(0, np.int64)  # of each record in the latest batch

    def is_ready_for(self, messages: Sequence[Message]) -> bool:
        """Whether reading these takes no call to the schema registry."""
        return not (self._registered and self._registered.to_fetch(self._bodies(messages)))

    def prepare_for(self, messages: Sequence[Message]) -> None:
        """Fetch the schemas that these need. It blocks, and may raise RegistryError."""
        if self._registered:
            self._registered.fetch(self._registered.to_fetch(self._bodies(messages)))

    def warm_up(self) -> None:
        """Compile the kernels that these settings are likely to need."""
        reads_hl7 = any(map(HL7_FIELD.fullmatch, self._fields))
        body = b"MSH|^~\\&|||||2026" if reads_hl7 else b"{}"
        for value in b"{}", b"{}".ljust(WORTH_SCANNING), b"a line of a log", body:
            message: Any = SimpleNamespace(value=value, offset=0, timestamp=0, headers=())
            self.events([message], Ledger())
        values = Texts.of(["null", "a value"])  # those bodies have none for expressions to work on
        columns.side_by_side([values, columns.without(values, b"null")])

    def events(
        self, messages: Sequence[Message], ledger: Ledger, topic: str = "", numbered: bool = False
    ) -> Events:
        """`ledger.latest_skips()` then tells which records were skipped, and why.

        A record's position is its message's offset, or if `numbered` its place among all that the
        ledger has counted. The reader must be ready for the messages.
        """
        bodies = self._bodies(batch := MessageBatch.of(messages))
        decoded = self._decoder.decode(bodies, self._fields)
        origins = slice(None) if decoded.origins is None else decoded.origins
        self.latest_offsets, size = batch.offsets()[origins], len(decoded.flaws)
        records = Records(
            _OnDemand(decoded),
            ledger.read + np.arange(size) if numbered else self.latest_offsets,
            decoded.flaws,
            lambda: _stamps(batch.timestamps()[origins]),
        )
        events = self._mapping.events(records, ledger, self._times[topic])
        if events.size < size or not self._sample:
            first = bodies.first(_SAMPLED) if isinstance(bodies, Lines) else bodies[:_SAMPLED]
            self._sample = [*first, *self._sample][:_SAMPLED]
        return events

    def as_text(self, messages: Sequence[Message]) -> list[tuple[Message, str]]:
        """Each record with its message. One that is binary, or one of several, is given as JSON."""
        decoded = self._decoder.decode(self._bodies(messages))
        origins = range(len(messages)) if decoded.origins is None else decoded.origins.tolist()
        counts, binary = Counter(origins), self._settings.schema or self._registered
        return [
            (messages[origin], orjson.dumps(document, default=str).decode())
            if counts[origin] > 1 or (binary and document)
            else (messages[origin], (messages[origin].value or b"").decode(errors="replace"))
            for origin, document in zip(origins, decoded.documents, strict=True)
        ]

    def require_known_unit(self, topic: str) -> None:
        """By all the times of that topic so far, as one odd message among others proves nothing."""
        if doubt := self._times[topic].doubt():
            raise StreamclustError(f"the times in {topic} {doubt}")

    def trouble(self, ledger: Ledger) -> str | None:
        """A warning if most messages were skipped, or lacked their time field. It is for logs.

        A nested or rare name may be a user's id in a map, so it gives only the usual outer ones.
        """
        mistimed = self._settings.given("time") and 2 * self._mapping.stamped > ledger.events
        if not (mistimed or ledger.trouble()):
            return None
        sample = self._sampled()
        counts = Counter(name for each in sample for name in each)
        usual = [name for name, count in counts.items() if count > max(1, len(sample) // 2)]
        warning = ledger.trouble(usual) or (self._stamped(usual) if mistimed else None)
        return warning and f"{warning}. `streamclust inspect --topic` lists all the fields."

    def notes(self, ledger: Ledger) -> list[str]:
        """For the end of a finite read: what stood in for missing values, and the warning."""
        seen = list(paths_in(self._sampled()))
        blamed = [] if ledger.events else self._mapping.filter_to_blame(seen)
        lines = self._stamped(seen), *self._mapping.notes(), *blamed, ledger.trouble(seen)
        return [line for line in lines if line]

    def _bodies(self, messages: Sequence[Message]) -> Sequence[bytes | None]:
        bodies = (batch := MessageBatch.of(messages)).values()
        if self._registered and (prefixes := batch.header(_SCHEMA_HEADER)):
            return [
                body if body is None else prefixes.get(row, b"") + body
                for row, body in enumerate(bodies)
            ]
        return bodies

    def _sampled(self) -> list[Document]:
        return self._decoder.decode(self._sample).documents

    def _stamped(self, seen: list[str]) -> str | None:
        if not (self._mapping.time and self._mapping.stamped):
            return None
        return (
            f"{self._mapping.stamped:,} messages had no {self._settings.time!r} and took Kafka's "
            f"timestamp (see --time). Fields seen: {listed(seen)}"
        )


def _zero_is_unset(mapping: Mapping) -> set[str]:
    """Where Protobuf's 0 for a number not set would be 1970, a repeated id, or hide a fallback."""
    return {
        field
        for setting, text, expression in mapping.needs
        if setting in ("time", "event_id") or " or " in text
        for field in expression.fields()
    }


def _stamps(stamps: Int64s) -> Int64s:
    return np.where((stamps >= 0) & (stamps <= LATEST // 1000), stamps * 1000, BAD)
