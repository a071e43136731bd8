"""The daemon at its ordinary work, on a real broker."""

import asyncio
import gzip
import itertools
import random
import shutil
import subprocess

import orjson
import pytest
from aiokafka import AIOKafkaProducer
from sklearn.metrics import adjusted_rand_score

from scripts.chaos import check_ids, comparable
from scripts.harness import eventually, fresh_name
from tests.support import leave_out, read_lines

NASA_FIELDS = ["--key", "host", "--item", "url", "--time", "time"]


def assert_same_finals(service, expected):
    wanted = comparable(expected, frozen=True)
    assert comparable(service.finals(wanted.total()), frozen=True) == wanted


def test_the_nasa_log_gives_the_finals_of_replay(service_of, cli, data, tmp_path):
    log, model, out = (
        data / "clickstream/nasa_19950801.tsv.gz",
        tmp_path / "m",
        tmp_path / "o.jsonl",
    )
    replay = ["replay", log, *NASA_FIELDS, "--gap", "30m"]
    cli(*replay, "--save-model", model)
    cli(*replay, "--model", model, "--freeze", "--out", out)
    expected = read_lines(out)
    assert (len(expected), sum(final["length"] for final in expected)) == (3265, 33_996)

    service = service_of(4)
    assert cli("send", log, *NASA_FIELDS, *service.kafka).code == 0
    for partition in range(4):
        keys = service.keys_in(partition, 100, "last")
        later = [{"host": key, "url": "/", "time": 900_000_000} for key in keys]
        service.broker.produce(service.topic, partition, later, [key.encode() for key in keys])
    daemon = service.start(*NASA_FIELDS, "--gap", "30m", "--model", model, "--freeze")
    assert_same_finals(service, expected)
    assert service.broker.read(f"{service.name}.layout")[0]["regrouped"] is False
    assert daemon.metric("events_consumed_total") == 33_996 + 400
    assert daemon.metric("events_late_total") == 0
    assert daemon.stop() == 0
    assert "uplherc" not in daemon.log


def test_ids_survive_reclusters_of_the_nasa_log(service_of, cli, data, tmp_path):
    service, piece = service_of(4), tmp_path / "piece.tsv"
    log = gzip.decompress((data / "clickstream/nasa_19950801.tsv.gz").read_bytes())
    header, *rows = log.splitlines(keepends=True)
    # The service starts on all of the first piece, and each piece waits for a recluster, so that
    # a slow machine neither fits its first model on a fraction nor reclusters less often.
    cuts = [0, *(len(rows) * eighth // 8 for eighth in range(3, 9))]
    for first, last in itertools.pairwise(cuts):
        before = len(service.descriptions())
        piece.write_bytes(b"".join([header, *rows[first:last]]))
        assert cli("send", piece, *NASA_FIELDS, *service.kafka, "--rate", 3400).code == 0
        if not first:
            service.start(*NASA_FIELDS, "--gap", "30m", "--recluster-every", 200)
        eventually(lambda before=before: len(service.descriptions()) > before, 240)
    service.finals(3000)
    descriptions = service.descriptions()
    assert len(descriptions) >= 6
    check_ids(descriptions)
    ids = [{cluster["cluster"] for cluster in each["clusters"]} for each in descriptions]
    assert all(len(old & new) >= 0.9 * len(old) for old, new in itertools.pairwise(ids)), ids
    provisional = {row["sequence"] for row in service.broker.read(f"{service.name}.live")}
    assert len(provisional & {final["sequence"] for final in service.finals()}) > 2000


def test_metrics_pass_promtool_and_add_up_across_instances(service_of, cli, shop):
    if not shutil.which("promtool"):
        leave_out("promtool (from Prometheus) is not installed")
    service = service_of(4)
    daemons = [service.start("--regroup", "no") for _ in range(2)]
    eventually(lambda: [daemon.metric("partitions") for daemon in daemons] == [2, 2], 240)
    cli("send", shop.file, *service.kafka)
    finals = service.finals(len(shop.finals) - 120)

    def total(name):
        return sum(daemon.metric(name) for daemon in daemons)

    assert total("events_consumed_total") == len(shop.events)
    assert total("sequences_closed_total") == total("window_sequences") == len(finals)
    assert (total("open_sequences"), total("leader")) == (120, 1)
    eventually(lambda: total("cluster_sequences") == len(finals))
    assert total("pattern_support_sequences") > 0
    for daemon in daemons:
        text = daemon.get("/metrics")[1]
        check = subprocess.run(
            ["promtool", "check", "metrics"], input=text, text=True, capture_output=True
        )
        assert check.returncode == 0, check.stderr
        assert "buyer-" not in text + daemon.log
        assert daemon.get("/healthz") == daemon.get("/readyz") == (200, "ok\n")
        assert orjson.loads(daemon.get("/api/clusters")[1])["clusters"]
        assert all(orjson.loads(line)["level"] == "info" for line in daemon.log.splitlines())


def test_an_unkeyed_topic_is_regrouped(service_of, shop):
    service, rng = service_of(3), random.Random(0)
    homes = [rng.randrange(3) for _ in shop.events]
    for partition in range(3):
        events = [
            event for event, home in zip(shop.events, homes, strict=True) if home == partition
        ]
        service.broker.produce(service.topic, partition, events)
    service.start(*shop.frozen)
    assert_same_finals(service, shop.finals)
    assert service.broker.read(f"{service.name}.layout")[0]["regrouped"] is True


@pytest.mark.parametrize("regroup", ["no", "yes"])
def test_a_quiet_topic_closes_its_last_sequence_and_passes_over_bad_messages(service_of, regroup):
    service = service_of(2)
    good = [{"key": "secret-ann", "item": item, "ts": 1000 + n / 10} for n, item in enumerate("ab")]
    huge = {"key": "secret-bob", "item": "a" * 900_000, "ts": 1000}
    bad = [
        b"{secret",
        None,
        huge,
        [1],
        {"item": "a"},
        {"key": "secret-cy", "item": "a", "ts": "soon"},
    ]
    service.broker.produce(service.topic, 1, [good[0], *bad, good[1]])
    daemon = service.start(
        "--gap", "1s", "--first-fit-after", "1s", "--dead-letters", "--regroup", regroup
    )
    [final] = service.finals(1)
    assert (final["key"], final["length"], final["cluster"], final["reason"]) == (
        "secret-ann",
        2,
        0,
        "idle",
    )
    reasons = ["malformed", "null", "oversized", "malformed", "missing_key", "bad_time"]
    for reason in reasons:
        assert daemon.metric("records_skipped_total", reason=reason) == reasons.count(reason)
    letters = service.broker.records(f"{service.name}.dead")
    assert [dict(letter.headers)["reason"].decode() for letter in letters] == reasons
    eventually(lambda: "MOST RECORDS WERE SKIPPED" in daemon.log)
    assert "secret" not in daemon.log + daemon.get("/metrics")[1]


def test_a_backfill_starts_the_daemon_with_its_ids_and_a_stored_model_then_wins(
    service_of, cli, shop
):
    service = service_of(1)
    cli("send", shop.file, *service.kafka)
    first = service.start("--model", shop.model)
    finals = {
        final["sequence"]: final["cluster"] for final in service.finals(len(shop.finals) - 120)
    }
    agreeing = sum(finals.get(final["sequence"]) == final["cluster"] for final in shop.finals)
    assert agreeing >= 0.98 * len(finals)
    eventually(lambda: first.metric("recluster_duration_seconds_count"))
    eventually(lambda: first.metric("model_number") > shop.finals[0]["model"])
    assert first.stop() == 0

    second = service.start("--model", shop.model)
    eventually(lambda: second.metric("open_sequences") == 120)
    assert second.metric("model_number") > shop.finals[0]["model"]
    assert second.metric("records_consumed_total") == 0
    assert "is used, not --model" in second.log
    assert len(service.finals()) == len(finals)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_sasl_over_tls(service_of, cli, shop, tmp_path, mechanism):
    service = service_of(2)
    secure, password = service.broker.secure, tmp_path / "password"
    password.write_text(secure.password + "\n")
    login = [
        "--brokers",
        secure.address,
        "--tls-ca",
        secure.authority,
        "--sasl-user",
        "service",
        "--sasl-mechanism",
        mechanism,
    ]
    assert (
        cli(
            "send", shop.file, "--topic", service.topic, *login, "--sasl-password-file", password
        ).code
        == 0
    )
    environment = {"STREAMCLUST_SASL_PASSWORD": secure.password}
    daemon = service.start(*login, *shop.frozen, "--log-level", "debug", environment=environment)
    assert_same_finals(service, shop.finals)
    assert secure.password not in daemon.log

    password.write_text("wrong-password")
    refused = cli("replay", "--topic", service.topic, *login, "--sasl-password-file", password)
    assert (refused.code, refused.err.count("\n")) == (1, 1)
    assert "credentials" in refused.err
    assert "wrong-password" not in refused.err


def test_an_untrusted_certificate_is_refused(broker, cli):
    outcome = cli("replay", "--topic", "any", "--brokers", broker.secure.address, "--tls")
    assert outcome.code == 1
    assert "certificate" in outcome.err


def test_every_compression_is_read(broker, cli):
    topic, codecs = broker.topic(1), ["gzip", "lz4", "snappy", "zstd"]

    async def produce():
        for codec in codecs:
            async with AIOKafkaProducer(
                bootstrap_servers=broker.address, compression_type=codec
            ) as client:
                await client.send_and_wait(topic, orjson.dumps({"key": codec, "item": "a" * 200}))

    asyncio.run(produce())
    outcome = cli("replay", "--brokers", broker.address, "--topic", topic, "--out", "-")
    assert [orjson.loads(line)["key"] for line in outcome.out.splitlines()] == codecs


def test_replay_of_a_topic_over_a_time_range_to_a_topic(service_of, cli, shop, tmp_path):
    service, target, out = service_of(3), fresh_name("backfill"), tmp_path / "o.jsonl"
    cli("send", shop.file, *service.kafka)
    span = [
        "--gap",
        "10m",
        *shop.frozen,
        "--since",
        "2001-09-09T01:48:00",
        "--until",
        "2001-09-09T01:49:00Z",
    ]
    groups = service.broker.administer(lambda client: client.list_consumer_groups())
    assert (
        cli(
            "replay",
            *service.kafka,
            *span,
            "--out-topic",
            target,
            "--events-out",
            tmp_path / "e.jsonl",
        ).code
        == 0
    )
    cli("replay", shop.file, *span, "--out", out)
    within = sum(1_000_000_080 <= event["ts"] < 1_000_000_140 for event in shop.events)
    assert sum(final["length"] for final in read_lines(out)) == within > 0
    assert comparable(service.broker.read(target), True) == comparable(read_lines(out), True)
    assert sum(row["sequence"] is not None for row in read_lines(tmp_path / "e.jsonl")) == within
    assert set(service.broker.administer(lambda client: client.list_consumer_groups())) <= set(
        groups
    )


@pytest.mark.parametrize("algorithm", ["scwsps", "kspam", "popc", "psclu"])
def test_each_published_algorithm_learns_live(service_of, cli, shop, algorithm):
    service = service_of(1)
    cli("send", shop.file, *service.kafka)
    service.start("--algorithm", algorithm, "-k", 5)
    finals = service.finals(len(shop.finals) - 120)
    kinds = [final["key"].split("-")[0] for final in finals]
    assert (
        adjusted_rand_score(kinds, [str(final["cluster"]) for final in finals]) > 0.3
    )  # chance gives 0
    assert service.broker.read(f"{service.name}.clusters")[0]["algorithm"] == algorithm
