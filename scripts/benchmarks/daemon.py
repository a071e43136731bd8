"""`run` on a real broker, with checkpoints, provisional output and metrics on."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import numpy as np
import orjson

from scripts.benchmarks._data import event_file, scratch
from scripts.benchmarks._measure import Row, verdict
from scripts.harness import Broker, Daemon, eventually, fresh_name
from streamclust.kafka.blocking import topic_sink

PARTITIONS = 4
LOOPS = [sys.executable, "-m", "scripts.benchmarks._loops"]
SCRAPE_SECONDS = 5
LATENCY_SECONDS = 30
_STAMPED = {"message.timestamp.type": "LogAppendTime"}


def cpu_seconds(daemon: Daemon) -> float:
    """Of all its threads."""
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def start(broker: Broker, topic: str, name: str, *flags: object) -> Daemon:
    kafka = ["--brokers", broker.address, "--topic", topic, "--name", name, "--regroup", "no"]
    return joined(Daemon(scratch("daemon.log"), "run", *kafka, *flags))


def start_peer(broker: Broker, kind: str, source: str, target: str, share: float = 1) -> Daemon:
    return joined(
        Daemon(scratch("peer.log"), kind, broker.address, source, target, share, program=LOOPS)
    )


def joined(daemon: Daemon) -> Daemon:
    eventually(lambda: "joining the group" in daemon.log, 300)
    return daemon


def cpu_until(daemon: Daemon, done: Callable[[], bool], scrape: bool = False) -> float:
    before, scraped = cpu_seconds(daemon), time.monotonic()
    while not done():
        assert daemon.process.poll() is None, daemon.log
        time.sleep(0.3)
        if scrape and time.monotonic() - scraped > SCRAPE_SECONDS:
            scraped, _ = time.monotonic(), daemon.get("/metrics")
    return cpu_seconds(daemon) - before


def fill(broker: Broker, keys: list[bytes], values: list[bytes], topic: str | None = None) -> str:
    topic = topic or broker.topic(PARTITIONS)
    with topic_sink(topic, broker.settings) as send:
        for first in range(0, len(keys), 20_000):
            send(keys[first : first + 20_000], values[first : first + 20_000])
    return topic


def throughput(
    broker: Broker, keys: list[bytes], lines: list[bytes]
) -> tuple[list[Row], float, float]:
    """Also the events a second of wall time, and the provisionals for each event."""
    topic, name, size = fill(broker, keys, lines), fresh_name("bench"), len(keys)
    with start(broker, topic, name, "--gap", "30m", "-k", 8) as daemon:
        started = time.monotonic()
        ours = size / cpu_until(
            daemon, lambda: broker.group_offset(name, topic) >= size, scrape=True
        )
        top_speed = size / (time.monotonic() - started)
        provisionals = daemon.metric("provisionals_total") / size
        outputs = provisionals + daemon.metric("sequences_closed_total") / size
        reclusters = daemon.metric("recluster_duration_seconds_count")
    out = broker.topic(PARTITIONS)
    with start_peer(broker, "bare", topic, out, outputs) as peer:
        bare = size / cpu_until(peer, lambda: broker.size(out) >= int(size * outputs) - 1)
    out = broker.topic(PARTITIONS)
    with start_peer(broker, "quix", topic, out) as peer:
        eventually(lambda: broker.size(out))
        before = broker.size(out)
        seconds = cpu_until(peer, lambda: broker.size(out) >= before + 500_000)
        quix = (broker.size(out) - before) / seconds
    work = f"MSNBC events a CPU-second ({outputs:.2f} outputs each, {reclusters:.0f} reclusters)"
    found = [
        Row(
            work,
            f"{ours:,.0f}",
            f"Quix Streams: {quix:,.0f}",
            f"{ours / quix:.1f}x",
            verdict("4x", ours >= 4 * quix),
        ),
        Row(
            "the same",
            f"{ours:,.0f}",
            f"bare loop: {bare:,.0f}",
            f"{ours / bare:.0%}",
            verdict("30%", ours >= 0.3 * bare),
        ),
    ]
    return found, top_speed, provisionals


def paced(broker: Broker, topic: str, keys: list[bytes], lines: list[bytes], rate: float) -> float:
    """Send for a while, stamping each event with the moment it leaves. Returns the rate reached."""
    heads = [line.rpartition(b":")[0] + b":" for line in lines[: int(rate * LATENCY_SECONDS)]]
    step = int(rate / 50)
    with topic_sink(topic, broker.settings) as send:
        started = time.monotonic()
        for first in range(0, len(heads) - step, step):
            time.sleep(max(0, started + first / rate - time.monotonic()))
            stamp = b"%.6f}" % time.time()
            send(keys[first : first + step], [head + stamp for head in heads[first : first + step]])
    return len(heads) / (time.monotonic() - started)


def delays(broker: Broker, topic: str) -> np.ndarray:
    """The median and 99th percentile, in milliseconds, until the broker has an answer."""
    records = broker.records(topic)[::20]
    ends = [orjson.loads(record.value)["end"] for record in records]
    sent = [
        datetime.fromisoformat(end).timestamp() if isinstance(end, str) else end for end in ends
    ]
    return np.percentile([record.timestamp for record in records] - 1000 * np.array(sent), [50, 99])


def latency(
    broker: Broker, keys: list[bytes], lines: list[bytes], rate: float, share: float
) -> Iterator[Row]:
    topic, name = broker.topic(PARTITIONS), fresh_name("bench")
    live = broker.topic(PARTITIONS, f"{name}.live", _STAMPED)
    with start(broker, topic, name, "--gap", "2s", "-k", 8) as daemon:
        eventually(lambda: daemon.metric("partitions") == PARTITIONS)
        reached = paced(broker, topic, keys, lines, rate)
        reclusters = daemon.metric("recluster_duration_seconds_count")
    ours = delays(broker, live)
    topic, out = broker.topic(PARTITIONS), broker.topic(PARTITIONS, config=_STAMPED)
    with start_peer(broker, "bare", topic, out, share):
        time.sleep(1)
        paced(broker, topic, keys, lines, rate)
    work = f"event to provisional at {reached:,.0f} a second, {reclusters:.0f} reclusters"
    for label, a, b, limit in zip(
        (f"{work}: median", "the same: p99"), ours, delays(broker, out), (2, 10), strict=True
    ):
        yield Row(
            label,
            f"{a:.0f} ms",
            f"bare loop: {b:.0f} ms",
            f"{a / b:.1f}x",
            verdict(f"at most {limit}x", a <= limit * b),
        )


def rows() -> Iterator[Row]:
    lines = event_file("msnbc").read_bytes().splitlines()
    keys = [line.split(b'"', 4)[3] for line in lines]
    with Broker(scratch("kafka")) as broker:
        found, top_speed, provisionals = throughput(broker, keys, lines)
        yield from found
        yield from latency(broker, keys, lines, top_speed / 2, provisionals)
        for row in latency(broker, keys, lines, top_speed / 4, provisionals):
            yield row._replace(target="")
