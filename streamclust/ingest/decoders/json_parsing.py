"""What a body of JSON means, in a message as in a line of a file.

NaN and Infinity, which Python writes, are missing values. A trailing comma is malformed. Of a
repeated name, the last value counts.
"""

import codecs
import contextlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from streamclust.columns.texts import Texts
from streamclust.ingest.decoders.nested import as_texts, values_at
from streamclust.ingest.decoders.protocol import MAX_BATCH_BYTES, Decoded, Document
from streamclust.ingest.records import FLAW, USABLE

MAX_JSON_BYTES = MAX_BATCH_BYTES
_STRING_OR_NO_NUMBER = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)


def parse_objects(bodies: Sequence[Any], limit: int = MAX_JSON_BYTES) -> Decoded:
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
    return _Parsed(objects, flaws, bodies=bodies)


def exactly(body: bytes) -> Document | None:
    """Slower than orjson, which rounds integers past 64 bits, and so would make two keys one."""
    with contextlib.suppress(RecursionError, ValueError):
        return dict(json.loads(body, parse_constant=lambda _: None))
    return None


@dataclass
class _Parsed(Decoded):
    """Objects with their bodies, in which a long integer can be looked up again."""

    bodies: Sequence[Any] = ()

    def column(self, field: str) -> Texts:
        values = values_at(self.documents, field)
        texts = as_texts(values)
        if b"e+" in texts.data.tobytes():
            for row, value in enumerate(values):
                rounded = type(value) is float and abs(value) >= 2**63
                if rounded and (document := exactly(self.bodies[row])):
                    values[row] = values_at([document], field)[0] or value
            texts = as_texts(values)
        return texts


def _unusual(body: bytes | None, limit: int) -> tuple[Document, Any]:
    if body is not None and len(body) > limit:
        return {}, FLAW["oversized"]
    if body is None or body.strip() == b"null":
        return {}, FLAW["null"]
    body = body.removeprefix(codecs.BOM_UTF8)
    if b"NaN" in body or b"Infinity" in body:
        body = _STRING_OR_NO_NUMBER.sub(lambda found: found[1] or b"null", body)
    with contextlib.suppress(orjson.JSONDecodeError):
        if type(parsed := orjson.loads(body)) is dict:
            return parsed, USABLE
    return {}, FLAW["malformed"]
