"""Which decoder each message of a topic needs."""

import codecs
import re
from collections.abc import Sequence
from typing import Any

from streamclust.columns.byte_strings import Lines
from streamclust.ingest.decoders.access_log import AccessLogDecoder
from streamclust.ingest.decoders.fhir import json_decoder_for
from streamclust.ingest.decoders.hl7.decoder import Hl7Decoder
from streamclust.ingest.decoders.mixed import Choice, decode_each
from streamclust.ingest.decoders.protocol import (
    Decoded,
    Fields,
    Unreadable,
)
from streamclust.ingest.decoders.snowplow import SnowplowDecoder, is_snowplow
from streamclust.settings import Settings

REGISTRY_PREFIX = 5  # a zero byte and the schema's id
HL7_START = re.compile(rb"(\xef\xbb\xbf)?\s*(MSH|FHS|BHS)[^\w\s]{5}")
_AVRO_STARTS = (b"Obj\1", b"\xc3\1")  # a container file, and the single-object encoding
_JSON_START = re.compile(rb'\s*\{\s*["}]')
_JSON_LIKE = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|null\s*$|$)")


class TextDecoder:
    """Tells JSON, HL7, Snowplow's TSV and the lines of an access log apart, body by body."""

    def __init__(self, settings: Settings) -> None:
        self.json = json_decoder_for(settings)
        self._hl7 = Hl7Decoder(settings.encoding)
        self._snowplow, self._access_log = SnowplowDecoder(), AccessLogDecoder(settings.log_format)
        self._binary = Unreadable("avro_or_protobuf")

    def decode(self, bodies: Sequence[Any], fields: Fields = None) -> Decoded:
        if isinstance(bodies, Lines) and bodies and bodies.all_start_with(b"MSH|"):
            return self._hl7.decode(bodies, fields)
        if not (others := _not_objects(bodies)):
            return self.json.decode(bodies, fields)
        choices: list[Choice] = [(self.json, 0)] * len(bodies)
        for row in others:
            choices[row] = self._choice(bodies[row])
        return decode_each(bodies, choices, fields)

    def _choice(self, body: bytes) -> Choice:
        if body.startswith(b"MSH|"):  # the usual start, which is quicker to tell
            return self._hl7, 0
        if is_framed(body):
            is_json = _JSON_START.match(body, REGISTRY_PREFIX)
            return (self.json, REGISTRY_PREFIX) if is_json else (self._binary, 0)
        if HL7_START.match(body):
            return self._hl7, len(codecs.BOM_UTF8) * body.startswith(codecs.BOM_UTF8)
        if body.startswith(_AVRO_STARTS):
            return self._binary, 0
        if is_snowplow(body):
            return self._snowplow, 0
        if _JSON_LIKE.match(body):
            return self.json, 0
        return self._access_log, 0


def _not_objects(bodies: Sequence[Any]) -> list[int]:
    """The rows of the bodies that start with anything but a brace."""
    if isinstance(bodies, Lines) and bodies.all_start_with(b"{"):
        return []
    return [row for row, body in enumerate(bodies) if body and body[:1] != b"{"]


def is_framed(body: bytes) -> bool:
    return len(body) >= REGISTRY_PREFIX and body[0] == 0
