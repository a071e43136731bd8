"""Messages of Confluent's serializers, read through a real registry or with a schema file."""

import decimal
import random
import uuid
from datetime import date, datetime

import orjson
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from scripts.harness import fresh_name
from streamclust.columns.byte_strings import Lines
from streamclust.errors import StreamclustError
from streamclust.ingest.columns import ended_lines
from streamclust.ingest.message_batch import MessageBatch
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.ingest.schemas import registered
from streamclust.ingest.schemas.client import RegistryError
from streamclust.ingest.schemas.protoc import compile_text
from streamclust.settings import Settings
from tests.feeds.producers import (
    EVENT_AVRO,
    EVENT_JSON,
    EVENT_PROTO,
    MILLIS,
    Producer,
    bare_avro,
    proto_type,
    record,
)
from tests.feeds.servers import Gateway, mutual_tls
from tests.ingest.helpers import STAMP, Message, iso, pairs, read_messages
from tests.ingest.test_fuzz import ROUNDS, check, damaged

EVENT = {"key": "ann", "item": "home", "ts": 1772460300}
FORMS = "avro", "protobuf", "json"


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(registered, "SECOND_OPINION_SECONDS", 0)


@pytest.fixture(scope="module")
def producer(registry):
    return Producer(registry)


@pytest.fixture(scope="module")
def bodies(producer):
    return {form: producer.events(form, [EVENT])[0] for form in FORMS}


def register(producer, text, kind, references=()):
    subject = fresh_name("subject")
    number = producer.client.register_schema(subject, Schema(text, kind, list(references)))
    return subject, b"\0" + number.to_bytes(4)


def test_a_topic_may_mix_all_forms(registry, bodies):
    odd = [None, b"\0\0\7\7\7x", b"\0\xff\0\0\0x", bodies["avro"][:-1], bodies["avro"] * 10**6]
    mixed = [*bodies.values(), *odd, orjson.dumps(EVENT), bodies["avro"]]
    events, ledger, _ = read_messages(mixed, schema_registry=registry)
    assert pairs(events) == [("ann", "home")] * 5
    assert events.positions.tolist() == [0, 1, 2, 8, 9]
    assert set(iso(events.times)) == {"2026-03-02T14:05:00.000000Z"}
    reasons = [why for _, why in ledger.latest_skips()]
    assert reasons == ["null", "unknown_schema", "unknown_schema", "malformed", "oversized"]


@pytest.mark.parametrize("form", FORMS)
def test_messages_as_columns_are_read_as_a_list_of_them_is(registry, bodies, form):
    class Columns(MessageBatch):
        def values(self):
            return Lines(ended_lines([message.value for message in self]))

    body, reader = bodies[form], MessageReader(Settings(schema_registry=registry))
    other_forms = [bodies[each] for each in FORMS if each != form]
    for odd in body, body[:-1], body[:5], body[:4], body[:4] + b"\xff" + body[5:], *other_forms:
        messages = [Message(each, row) for row, each in enumerate([body, body, odd])]
        reader.prepare_for(Columns(messages))
        assert reader.is_ready_for(messages)
        one, other = Ledger(), Ledger()
        events = reader.events(Columns(messages), one)
        assert pairs(events) == pairs(reader.events(messages, other))
        assert pairs(events)[:2] == [("ann", "home")] * 2
        assert one.skipped == other.skipped


def test_an_avro_schema_that_evolves_midway(registry, producer):
    first = record("Visit", user="int", step="string", day={"type": "int", "logicalType": "date"})
    local = {"type": "long", "logicalType": "local-timestamp-micros"}
    steps = {"type": "enum", "name": "Step", "symbols": ["admit", "leave"]}
    cost = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    second = record("Visit", patient="long", cost=["null", cost], step=steps, at=local)
    second["fields"][0]["aliases"] = ["user"]
    [old] = producer.avro(first, [{"user": 7, "step": "admit", "day": date(1969, 3, 2)}])
    row = {"patient": 7, "cost": decimal.Decimal("-1.50"), "step": "leave"}
    [new] = producer.avro(second, [row | {"at": datetime(2026, 3, 2, 9)}])
    fields = {"key": "user", "item": "step", "time": "at or day", "value": "cost"}
    events, _, _ = read_messages(
        [old, new, old], schema_registry=registry, timezone="CET", **fields
    )
    assert pairs(events) == [("7", "admit"), ("7", "leave"), ("7", "admit")]
    assert iso(events.times)[:2] == ["1969-03-01T23:00:00.000000Z", "2026-03-02T08:00:00.000000Z"]
    assert events.values[1] == -1.5


def test_avro_references(registry, producer):
    def text(schema):
        return orjson.dumps(schema).decode()

    ids, _ = register(producer, text(record("shop.Id", text="string")), "AVRO")
    uses_id = [SchemaReference("shop.Id", ids, 1)]
    users, _ = register(producer, text(record("shop.User", id="shop.Id")), "AVRO", uses_id)
    click = record("shop.Click", user="User", item="string", ts=MILLIS)
    schema = Schema(text(click), "AVRO", [SchemaReference("shop.User", users, 1)])
    sent = producer.avro(schema, [{"user": {"id": {"text": "ann"}}, "item": "home", "ts": 0}])
    events, _, _ = read_messages(sent, schema_registry=registry, key="user.id.text")
    assert pairs(events) == [("ann", "home")]


COMMON = 'syntax = "proto3"; package common; message User { int64 user_id = 1; string device = 2; }'
CLICKS = """
syntax = "proto3";
import "common/user.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/wrappers.proto";
message Other { string note = 1; }
message Shop {
  message Click {
    enum Kind { VIEW = 0; BUY = 1; }
    common.User user = 1;
    Kind kind = 2;
    int64 sent_ms = 3;
    google.protobuf.DoubleValue price = 4;
    map<string, string> tags = 5;
    repeated Other notes = 6;
    google.protobuf.Struct more = 7;
  }
}
"""


@pytest.mark.parametrize("as_text", [False, True])
def test_protobuf_with_references_and_nested_types(registry, producer, as_text):
    """Confluent's Python client registers compiled files, and its Java client their text."""
    kind = proto_type(CLICKS, "Shop.Click", {"common/user.proto": COMMON})
    full = {"user": {"user_id": 7}, "kind": "BUY", "sent_ms": 1772460300000, "price": 0}
    full |= {"tags": {"a": "b"}, "notes": [{"note": "c"}], "more": {"d": {"e": 5}, "f": None}}
    sent = producer.protobuf(kind, [full, {"user": {"device": "phone"}}, {}])
    if as_text:
        users, _ = register(producer, COMMON, "PROTOBUF")
        references = [SchemaReference("common/user.proto", users, 1)]
        _, prefix = register(producer, CLICKS, "PROTOBUF", references)
        sent = [prefix + body[5:] for body in sent]
    events, ledger, _ = read_messages(
        sent,
        schema_registry=registry,
        key="user.userId or user.device",
        item="{kind}{tags.a}{notes.0.note}{more.d.e} or kind",
        time="sent_ms",
        value="price",
    )
    assert pairs(events) == [("7", "BUYbc5"), ("phone", "VIEW")]
    assert events.times.tolist() == [1772460300 * 10**6, STAMP * 1000]
    assert str(events.values.tolist()) == "[0.0, nan]"
    assert ledger.skipped == {"missing_key": 1}


def test_protobuf_as_kafka_connect_writes_it():
    file = compile_text(
        """syntax = "proto3";
        import "confluent/meta.proto";
        import "confluent/type/decimal.proto";
        import "google/type/date.proto";
        message Row {
          confluent.type.Decimal cost = 1 [(confluent.field_meta) = {params: [{key: "a"}]}];
          google.type.Date day = 2;
        }""",
        {},
    )
    from streamclust.ingest.decoders.protobuf import ProtobufDecoder

    body = b"\n\5\n\1\x96\x18\2" + b"\x12\7\x08\xea\x0f\x10\3\x18\2"
    decoded = ProtobufDecoder(file.message_types_by_name["Row"]).decode([body])
    assert decoded.documents == [{"cost": "-1.06", "day": "2026-03-02"}]


def test_protobuf_times_that_are_absent_or_out_of_range(files):
    kind = proto_type(EVENT_PROTO, "shop.Event")
    times = [None, {"seconds": 2**62}, {"seconds": -1, "nanos": 5000}]
    sent = [kind(key="k", item="x", ts=time).SerializeToString() for time in times]
    events, ledger, _ = read_messages(sent, schema=files["protobuf"])
    assert (events.times.tolist(), ledger.skipped) == ([STAMP * 1000, -999_995], {"bad_time": 1})
    assert read_messages(sent[:1], schema=files["protobuf"])[0].size == 1


def test_a_schema_cannot_write_outside_its_folder():
    with pytest.raises(ValueError, match="no relative path"):
        compile_text(EVENT_PROTO, {"../elsewhere.proto": COMMON})


def test_a_guid_in_a_header(gateway, bodies):
    """The real registry here is older than GUIDs, so the gateway translates this one."""
    guid, body = uuid.UUID(int=5), bodies["protobuf"]
    gateway.aliases[f"/schemas/guids/{guid}"] = f"/schemas/ids/{int.from_bytes(body[1:5])}"
    header = ("__value_schema_id", b"\1" + guid.bytes + body[5:6])
    messages = [Message(body[6:], 0, headers=(("trace", b"x"), header))]
    reader = MessageReader(Settings(schema_registry=gateway.url))
    reader.prepare_for(messages)
    assert pairs(reader.events(messages, Ledger())) == [("ann", "home")]


def test_basic_auth_over_mutual_tls(registry, bodies, tmp_path):
    context, pem = mutual_tls(tmp_path)
    with Gateway(registry, "reader:p@ss", context) as gateway:
        tls = {"schema_registry_ca": pem, "schema_registry_cert": pem}
        login = {"schema_registry_user": "reader", "schema_registry_password": "p@ss"}

        def read(url=gateway.url, **settings):
            return pairs(read_messages([bodies["avro"]], schema_registry=url, **settings)[0])

        assert read(**tls, **login) == [("ann", "home")]
        assert read(gateway.url.replace("//", "//reader:p%40ss@"), **tls) == [("ann", "home")]
        with pytest.raises(RegistryError, match=r"certificate.*check --schema-registry-ca"):
            read(**login)
        with pytest.raises(RegistryError, match=r"HTTP 401.*--schema-registry-user") as refusal:
            read(gateway.url.replace("//", "//reader:hunter2@"), **tls)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("answer", [(503, b""), (404, b"<html>"), (200, b"<html>"), (403, b"{}")])
def test_no_trouble_of_the_registrys_is_blamed_on_a_message(gateway, registry, bodies, answer):
    reader, messages = (
        MessageReader(Settings(schema_registry=gateway.url)),
        [Message(bodies["avro"], 0)],
    )
    gateway.answers["/"] = answer
    with pytest.raises(RegistryError):
        reader.prepare_for(messages)
    assert not reader.is_ready_for(messages)
    assert read_messages([bodies["avro"]], schema_registry=f"{gateway.url},{registry}")[0].size
    gateway.answers.clear()
    reader.prepare_for(messages)
    calls = len(gateway.calls)
    reader.prepare_for(messages)
    assert (reader.events(messages, Ledger()).size, len(gateway.calls)) == (1, calls)


def test_an_unknown_id_is_asked_for_again_later(gateway, bodies, monkeypatch):
    reader, messages = (
        MessageReader(Settings(schema_registry=gateway.url)),
        [Message(bodies["avro"], 0)],
    )
    gateway.answers["/"] = 404, b'{"error_code": 40403}'
    reader.prepare_for(messages)
    assert (reader.is_ready_for(messages), len(gateway.calls)) == (True, 2)
    gateway.answers.clear()
    monkeypatch.setattr(registered.time, "monotonic", lambda: 1e12)
    reader.prepare_for(messages)
    assert reader.events(messages, Ledger()).size == 1


def test_a_schema_that_cannot_be_compiled(gateway, bodies, caplog):
    gateway.answers["/"] = 200, orjson.dumps({"schema": '{"type": "Unheard"}'})
    _, ledger, _ = read_messages([bodies["avro"]], schema_registry=gateway.url)
    assert ledger.skipped == {"bad_schema": 1}
    assert "Unheard" in caplog.text


@pytest.fixture
def files(tmp_path):
    texts = {
        "avro": ("a.avsc", orjson.dumps(EVENT_AVRO)),
        "json": ("a.json", orjson.dumps(EVENT_JSON)),
    }
    texts["protobuf"] = "a.proto", EVENT_PROTO.encode()
    for name, text in texts.values():
        (tmp_path / name).write_bytes(text)
    return {form: tmp_path / name for form, (name, _) in texts.items()}


@pytest.mark.parametrize("form", FORMS)
def test_a_schema_file_reads_bare_and_prefixed_messages(files, bodies, form):
    bare = bodies[form][6 if form == "protobuf" else 5 :]
    sent = [bare, bodies[form], None, bare[:-1], bare]
    events, ledger, _ = read_messages(sent, schema=files[form])
    assert pairs(events) == [("ann", "home")] * 3
    assert ledger.latest_skips() == [(2, "null"), (3, "malformed")]


def test_bare_avro_that_starts_like_a_prefix(tmp_path):
    schema = record("R", note=["null", "string"], key="string", item="string")
    (path := tmp_path / "r.avsc").write_bytes(orjson.dumps(schema))
    bare = bare_avro(schema, {"note": None, "key": "ann", "item": "home"})
    sent = [bare, b"\0\0\0\0\1" + bare, b"\xc3\1" + bytes(8) + bare]
    assert pairs(read_messages(sent, schema=path)[0]) == [("ann", "home")] * 3


def test_a_proto_file_with_imports_and_several_types(tmp_path):
    for name, text in {"common/user.proto": COMMON, "shop/clicks.proto": CLICKS}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    settings = {"schema": tmp_path / "shop/clicks.proto", "key": "user.user_id", "item": "kind"}
    events, _, _ = read_messages([b"\n\2\x08\7\x10\1"], schema_message="Click", **settings)
    assert pairs(events) == [("7", "BUY")]
    with pytest.raises(StreamclustError, match=r"one of Other, Shop, Shop\.Click"):
        read_messages([], schema_message="Clack", **settings)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.proto", 'syntax = "proto3";\nmessage {', r"a\.proto:2:9"),
        ("a.avsc", '{"type": "record"}', "name"),
        ("a.avsc", "protocol P {}", "is not JSON"),
        ("a.desc", "text", "no descriptor set"),
    ],
)
def test_a_bad_schema_file_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(StreamclustError, match=f"cannot use the schema .*{cause}"):
        read_messages([], schema=tmp_path / name)


@pytest.mark.parametrize("form", FORMS)
def test_damaged_messages_never_raise(registry, files, bodies, form):
    rng, (prefix, rest) = random.Random(0), (bodies[form][:5], bodies[form][5:])
    sent = [prefix + damaged(rest, rng) for _ in range(100 * ROUNDS)] + [prefix + rest]
    for settings in {"schema_registry": registry}, {"schema": files[form]}:
        events, ledger, reader = read_messages(sent, **settings)
        check(events, ledger)
        assert ledger.read == len(sent) > events.size > 0
        assert len(reader.as_text([Message(body, 0) for body in sent])) == len(sent)
