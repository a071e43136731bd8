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
from streamclust.ingest.decoders.nested import as_texts, values_at
from streamclust.ingest.decoders.protocol import MAX_MESSAGE_BYTES, Decoded, Fields
from streamclust.ingest.records import FLAW, USABLE, Flaws


class JsonDecoder:
    """Reads a JSON object of at most `limit` bytes from each body."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self._limit = limit

    def decode(self, bodies: Sequence[bytes | None], fields: Fields = None) -> Decoded:
        return _DecodedJson(*_objects(bodies, self._limit), bodies=bodies)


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


def _objects(bodies: Sequence[Any], limit: int) -> tuple[list[dict[str, Any]], Flaws]:
    """A message that is no JSON object gets a flaw, and an empty one."""
    flaws = np.zeros(len(bodies), np.int8)
    objects: list[Any] = []
    loads = orjson.loads
    for body in bodies:
        try:
            parsed = loads(body) if len(body) <= limit else None
        except (orjson.JSONDecodeError, TypeError):
            parsed = None
        if type(parsed) is not dict:
            parsed, flaws[len(objects)] = _unusual(body, limit)
        objects.append(parsed)
    return objects, flaws


def _unusual(body: bytes | None, limit: int) -> tuple[dict[str, Any], Any]:
    if body is not None and len(body) > limit:
        return {}, FLAW["oversized"]
    if body is None or body.strip() == b"null":
        return {}, FLAW["null"]
    try:
        parsed = orjson.loads(_unframed(body))
    except orjson.JSONDecodeError:
        parsed = None
    return (parsed, USABLE) if type(parsed) is dict else ({}, FLAW["malformed"])


def _unframed(body: bytes) -> bytes:
    return body.removeprefix(codecs.BOM_UTF8)
