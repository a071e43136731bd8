"""Messages whose prefix names a schema in a registry. Each is read with the one that wrote it."""

import logging
import time
from collections.abc import Collection, Sequence
from typing import Any

from streamclust.columns.byte_strings import Lines
from streamclust.ingest.decoders.mixed import Choice, decode_each
from streamclust.ingest.decoders.protocol import MAX_BATCH_BYTES, Decoded, Fields, Unreadable
from streamclust.ingest.decoders.registry import REGISTRY_PREFIX, TextDecoder
from streamclust.ingest.schemas.client import RegistryClient, Schema
from streamclust.ingest.schemas.compiled import (
    CompiledSchema,
    OneType,
    ProtobufTypes,
    avro_decoder,
    protoc,
)
from streamclust.settings import Settings

log = logging.getLogger(__name__)

SECOND_OPINION_SECONDS = 2  # as one of a registry's nodes can lag behind the others
_UNKNOWN_SECONDS = 60  # until an id that the registry lacked is asked for again
_MOST_UNKNOWN = 100_000
_PREFIX_SIZES = {0: REGISTRY_PREFIX, 1: 17}  # by the first byte: an id follows, or a GUID
_UNKNOWN = OneType(Unreadable("unknown_schema"))
_OVERSIZED = Unreadable("oversized")


class RegisteredDecoder:
    """Only `fetch` does I/O, and may run on another thread. Bodies without a prefix are text."""

    def __init__(
        self, settings: Settings, text: TextDecoder, zero_is_unset: Collection[str]
    ) -> None:
        self._client, self._text, self._zero_is_unset = (
            RegistryClient(settings),
            text,
            zero_is_unset,
        )
        self._schemas: dict[bytes, CompiledSchema] = {}  # by prefix
        self._unknown: dict[bytes, float] = {}  # until when

    def to_fetch(self, bodies: Sequence[bytes | None]) -> set[bytes]:
        if isinstance(bodies, Lines) and self._shared_choice(bodies):
            return set()
        return {prefix for prefix in set(_prefixes(bodies)) if prefix and self._is_due(prefix)}

    def fetch(self, prefixes: set[bytes]) -> None:
        lacking = [each for each in prefixes if not self._learn(each)]
        if any(each not in self._unknown for each in lacking):
            time.sleep(SECOND_OPINION_SECONDS)
            lacking = [each for each in lacking if not self._learn(each)]
        earlier = self._unknown if len(self._unknown) < _MOST_UNKNOWN else {}
        self._unknown = earlier | dict.fromkeys(lacking, time.monotonic() + _UNKNOWN_SECONDS)

    def decode(self, bodies: Sequence[Any], fields: Fields = None) -> Decoded:
        if not bodies:
            return self._text.decode(bodies, fields)
        if isinstance(bodies, Lines) and (choice := self._shared_choice(bodies)):
            decoder, start = choice
            return decoder.decode(bodies.after(start), fields)
        choices = list(map(self._choice, bodies, _prefixes(bodies)))
        return decode_each(bodies, choices, fields)

    def _shared_choice(self, bodies: Lines) -> Choice | None:
        """If all are of one known schema and type, as is usual, none is looked at by itself."""
        if not bodies or len(bodies.texts.data) > MAX_BATCH_BYTES:
            return None
        [first] = bodies.first(1)
        [prefix] = _prefixes([first])
        if first is None or prefix not in self._schemas:
            return None
        _, start = choice = self._choice(first, prefix)
        return choice if start and bodies.all_start_with(first[:start]) else None

    def _choice(self, body: bytes, prefix: bytes) -> Choice:
        if not prefix:
            return self._text, 0
        if len(body) > MAX_BATCH_BYTES:
            return _OVERSIZED, 0
        return self._schemas.get(prefix, _UNKNOWN).choice(body, len(prefix))

    def _is_due(self, prefix: bytes) -> bool:
        return prefix not in self._schemas and self._unknown.get(prefix, 0) <= time.monotonic()

    def _learn(self, prefix: bytes) -> bool:
        if schema := self._client.schema(prefix):
            try:
                self._schemas[prefix] = self._compiled(schema)
            except ValueError as error:
                log.error("schema %d cannot be used: %s", int.from_bytes(prefix[1:]), error)
                self._schemas[prefix] = OneType(Unreadable("bad_schema"))
        return schema is not None

    def _compiled(self, schema: Schema) -> CompiledSchema:
        match schema.kind:
            case "AVRO":
                return OneType(avro_decoder(schema.text, list(schema.references.values())))
            case "PROTOBUF":
                file = protoc().compile_text(schema.text, schema.references)
                return ProtobufTypes(file, self._zero_is_unset)
            case "JSON":
                return OneType(self._text.json)
        raise ValueError(f"its type is {schema.kind}")


def _prefixes(bodies: Sequence[bytes | None]) -> list[bytes]:
    """Empty for a body without one."""
    sizes = _PREFIX_SIZES
    return [
        body[:size] if body and len(body) >= (size := sizes.get(body[0], 0)) else b""
        for body in bodies
    ]
