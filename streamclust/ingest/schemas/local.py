"""Messages that are all of the schema in one file, with or without a prefix that names it."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from streamclust.errors import StreamclustError
from streamclust.ingest import columns
from streamclust.ingest.decoders.mixed import LEFT_OUT, Choice, Merged, decode_each
from streamclust.ingest.decoders.protocol import (
    MAX_BATCH_BYTES,
    Decoded,
    Decoder,
    Fields,
    Unreadable,
)
from streamclust.ingest.decoders.registry import REGISTRY_PREFIX, TextDecoder, is_framed
from streamclust.ingest.records import FLAW
from streamclust.ingest.schemas.compiled import (
    CompiledSchema,
    OneType,
    ProtobufTypes,
    avro_decoder,
    protoc,
)
from streamclust.settings import Settings

_SINGLE_OBJECT, _SINGLE_OBJECT_PREFIX = b"\xc3\1", 10  # Avro's own marker, then a fingerprint
_DESCRIPTOR_SETS = {".desc", ".binpb", ".pb", ".protoset"}


class LocalSchemaDecoder:
    """Bare Avro can begin like a prefix, so a body has one only if it fails without."""

    def __init__(
        self, settings: Settings, text: TextDecoder, zero_is_unset: Collection[str]
    ) -> None:
        assert settings.schema
        try:
            self._schema, self._bare = _load(settings.schema, text, zero_is_unset)
            if name := settings.schema_message:
                self._bare = _type_named(name, self._schema)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StreamclustError(f"cannot use the schema {settings.schema}: {cause}") from None

    def decode(self, bodies: Sequence[Any], fields: Fields = None) -> Decoded:
        if not bodies or isinstance(self._bare, TextDecoder):
            return self._bare.decode(bodies, fields)
        sizes = columns.sizes(columns.ended_lines(bodies)) - 1
        if sizes.all() and sizes.max() <= MAX_BATCH_BYTES:
            bare = self._bare.decode(bodies, fields)
        else:
            bare = decode_each(bodies, list(map(self._as_bare, bodies)), fields)
        failed = np.flatnonzero(bare.flaws == FLAW["malformed"]).tolist()
        retries = {row: how for row in failed if (how := self._as_prefixed(bodies[row]))}
        if not retries:
            return bare
        again = decode_each([bodies[row] for row in retries], list(retries.values()), fields)
        others = np.arange(len(bodies))
        others[list(retries)] = LEFT_OUT
        return Merged([(others, bare), (list(retries), again)], fields)

    def _as_bare(self, body: bytes | None) -> Choice:
        if body is not None and len(body) <= MAX_BATCH_BYTES:
            return self._bare, 0
        return Unreadable("null" if body is None else "oversized"), 0

    def _as_prefixed(self, body: bytes) -> Choice | None:
        if body.startswith(_SINGLE_OBJECT) and isinstance(self._schema, OneType):
            return self._bare, _SINGLE_OBJECT_PREFIX
        return self._schema.choice(body, REGISTRY_PREFIX) if is_framed(body) else None


def _load(
    path: Path, text: TextDecoder, zero_is_unset: Collection[str]
) -> tuple[CompiledSchema, Decoder]:
    """The schema, and the decoder of a body without a prefix."""
    content = path.read_bytes()
    if path.suffix == ".proto" or path.suffix in _DESCRIPTOR_SETS:
        is_text = path.suffix == ".proto"
        file = protoc().compile_file(path) if is_text else protoc().from_descriptor_set(content)
        types = ProtobufTypes(file, zero_is_unset)
        return types, types.first
    try:
        schema = orjson.loads(content)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"it is not named .proto or .desc, and is not JSON: {error}") from None
    is_json_schema = type(schema) is dict and (
        "$schema" in schema or schema.get("type") == "object"
    )
    decoder = text if is_json_schema else avro_decoder(content.decode())
    return OneType(decoder), decoder


def _type_named(name: str, schema: CompiledSchema) -> Decoder:
    if not isinstance(schema, ProtobufTypes):
        raise ValueError("--schema-message is only for Protobuf")
    found = [each for full, each in schema.by_name.items() if f".{full}".endswith(f".{name}")]
    if len(found) != 1:
        raise ValueError(f"--schema-message must name one of {', '.join(schema.by_name)}")
    return found[0]
