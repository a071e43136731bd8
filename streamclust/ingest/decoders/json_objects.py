"""One JSON object a body."""

import codecs
import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from streamclust.columns.texts import Texts
from streamclust.ingest.decoders.access_log import parse_line
from streamclust.ingest.decoders.nested import as_texts, values_at
from streamclust.ingest.decoders.protocol import Decoded
from streamclust.ingest.records import FLAW, USABLE, Flaws

MAX_MESSAGE_BYTES = 262_144
_REGISTRY_PREFIX = 5  # a zero byte and the schema's id
_AVRO_STARTS = (b"Obj\1", b"\xc3\1")  # a container file, and the single-object encoding


class JsonDecoder:
    """Reads JSON objects, and the lines of an access log among them."""

    def decode(self, bodies: Sequence[bytes | None]) -> Decoded:
        return _DecodedJson(*_objects(bodies), bodies=bodies)


@dataclass
class _DecodedJson(Decoded):
    """Keeps the bodies, as orjson rounds integers past 64 bits, which would make two keys one."""

    bodies: Sequence[Any] = ()

    def column(self, field: str) -> Texts:
        values = values_at(self.documents, field)
        texts = as_texts(values)
        if b"e+" in texts.data.tobytes():
            for row, value in enumerate(values):
                if type(value) is float and abs(value) >= 2**63:
                    with contextlib.suppress(RecursionError, ValueError):
                        [values[row]] = values_at([json.loads(_unframed(self.bodies[row]))], field)
            texts = as_texts(values)
        return texts


def _objects(bodies: Sequence[Any]) -> tuple[list[dict[str, Any]], Flaws]:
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
