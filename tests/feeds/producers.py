"""Messages as Confluent's own serializers write them, registering their schemas as they go."""

import io
from datetime import UTC, datetime

import fastavro
import orjson
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass

from scripts.harness import fresh_name
from streamclust.ingest.schemas.protoc import compile_text

MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
EVENT_PROTO = """
syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
message Event { string key = 1; string item = 2; google.protobuf.Timestamp ts = 3; }
"""
EVENT_JSON = {"title": "Event", "type": "object", "properties": {"key": {"type": "string"}}}


def record(name, /, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


EVENT_AVRO = record("Event", key="string", item="string", ts=MILLIS)


def bare_avro(schema, row):
    fastavro.schemaless_writer(out := io.BytesIO(), schema, row)
    return out.getvalue()


def proto_type(text, name, imports=None):
    return GetMessageClass(compile_text(text, imports or {}).pool.FindMessageTypeByName(name))


class Producer:
    def __init__(self, registry):
        self.client = SchemaRegistryClient({"url": registry})
        self.context = SerializationContext(fresh_name("topic"), MessageField.VALUE)

    def avro(self, schema, rows):
        schema = orjson.dumps(schema).decode() if isinstance(schema, dict) else schema
        return self._all(AvroSerializer(self.client, schema, conf=self._conf), rows)

    def json(self, schema, rows):
        text = orjson.dumps(schema).decode()
        return self._all(JSONSerializer(text, self.client, conf=self._conf), rows)

    def protobuf(self, kind, rows):
        serialize = ProtobufSerializer(kind, self.client, self._conf)
        return self._all(serialize, [ParseDict(row, kind()) for row in rows])

    def events(self, form, events):
        """Events with a key, an item and a time in seconds, in one of the three forms."""
        times = [datetime.fromtimestamp(event["ts"], UTC) for event in events]
        if form == "avro":
            return self.avro(
                EVENT_AVRO, [e | {"ts": t} for e, t in zip(events, times, strict=True)]
            )
        rows = [e | {"ts": t.isoformat()} for e, t in zip(events, times, strict=True)]
        if form == "json":
            return self.json(EVENT_JSON, rows)
        return self.protobuf(proto_type(EVENT_PROTO, "shop.Event"), rows)

    @property
    def _conf(self):
        # The default strategy first asks for associations, which only Confluent's registry has.
        subject = fresh_name("subject")
        return {"subject.name.strategy": lambda *_: subject}

    def _all(self, serialize, rows):
        return [serialize(row, self.context) for row in rows]
