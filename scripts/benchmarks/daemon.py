"""`run` on a real broker, with checkpoints, provisional output and metrics on."""

import os
import shutil
import statistics
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl

from scripts.benchmarks._data import event_file, scratch
from scripts.benchmarks._measure import Row, verdict
from scripts.benchmarks.ingest import segment_call
from scripts.harness import Broker, Daemon, eventually, fresh_name
from streamclust.kafka.blocking import topic_sink

PARTITIONS = 4
BARE_LOOP = [sys.executable, "-m", "scripts.benchmarks._loops"]
KAFKA_STREAMS = Path(__file__).parent / "kafka_streams"
SEGMENT_CALLS = 1_500_000
TURNS = 3
SCRAPE_SECONDS = 5
LATENCY_SECONDS = 15
WARM_UP_EVENTS = 300_000  # enough for a first model
_STAMPED = {"message.timestamp.type": "LogAppendTime"}


class Progress(NamedTuple):
    """How far a process had come through a backlog at some time."""

    events: float
    cpu_seconds: float
    time: float


class Run(NamedTuple):
    """The daemon's way through a backlog."""

    rate: float  # events a CPU-second, past the first third
    top_speed: float  # events a second by the clock, likewise
    outputs: float  # for each event


def cpu_seconds(daemon: Daemon) -> float:
    """Of all its threads."""
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def start(broker: Broker, topic: str, name: str, *flags: object, regroup: str = "no") -> Daemon:
    kafka = ["--brokers", broker.address, "--topic", topic, "--name", name, "--regroup", regroup]
    return joined(Daemon(scratch("daemon.log"), "run", *kafka, *flags))


def start_kafka_streams(broker: Broker, source: str, target: str, share: float) -> Daemon:
    pom = KAFKA_STREAMS / "pom.xml"
    jars = scratch(f"kafka-streams-{zlib.crc32(pom.read_bytes())}")
    if not jars.exists():
        fetch = ["mvn", "--quiet", "--batch-mode", "--file", pom, "dependency:copy-dependencies"]
        subprocess.run([*fetch, f"-DoutputDirectory={jars}.part"], check=True, stdout=sys.stderr)
        shutil.move(f"{jars}.part", jars)
    java = ["java", "-XX:+UseParallelGC", "-Xms2g", "-cp", f"{jars}/*"]
    arguments = KAFKA_STREAMS / "AppendItems.java", broker.address, source, target, share
    return joined(Daemon(scratch("peer.log"), *arguments, scratch("streams"), program=java))


def joined(daemon: Daemon) -> Daemon:
    eventually(lambda: "joining the group" in daemon.log or daemon.process.poll() is not None, 300)
    assert daemon.process.poll() is None, daemon.log
    return daemon


def cpu_until(daemon: Daemon, done: Callable[[], bool], scrape: bool = False) -> float:
    before, scraped_at = cpu_seconds(daemon), time.monotonic()
    while not done():
        assert daemon.process.poll() is None, daemon.log
        time.sleep(0.3)
        if scrape and time.monotonic() - scraped_at > SCRAPE_SECONDS:
            scraped_at, _ = time.monotonic(), daemon.get("/metrics")
    return cpu_seconds(daemon) - before


def fill(broker: Broker, keys: list[bytes], values: list[bytes], topic: str | None = None) -> str:
    topic = topic or broker.topic(PARTITIONS)
    with topic_sink(topic, broker.settings) as send:
        for first in range(0, len(keys), 20_000):
            send(keys[first : first + 20_000], values[first : first + 20_000])
    return topic


def backlog(
    broker: Broker, events: pl.DataFrame, partitions: int, regroup: str, *flags: object
) -> str:
    """How fast a new service takes these, from joining the group."""
    keys = events.select(pl.coalesce(pl.col("^(key|user)$")).cast(pl.Binary)).to_series().to_list()
    lines, name = events.write_ndjson().encode().splitlines(), fresh_name("bench")
    topic, regrouped = fill(broker, keys, lines, broker.topic(partitions)), f"{name}.regrouped"
    with start(broker, topic, name, *flags, regroup=regroup) as daemon:
        started = time.monotonic()
        cpu = cpu_until(daemon, lambda: broker.group_offset(name, topic) >= len(keys))
        forwarded = broker.size(regrouped) - partitions if broker.shape(regrouped) else 0  # markers
        cpu += cpu_until(daemon, lambda: broker.group_offset(name, regrouped) >= forwarded)
        seconds = time.monotonic() - started
    broker.delete(topic)
    return f"{len(keys) / cpu:,.0f} a CPU-second, {seconds:.0f} s"


def past_first_third(
    daemon: Daemon, size: int, look: Callable[[], Progress], done: Callable[[], bool], scrape: bool
) -> tuple[float, Progress]:
    """Events a CPU-second, and how far it had come when those began."""
    while (first := look()).events < size / 3:
        assert daemon.process.poll() is None, daemon.log
        time.sleep(0.3)
    assert first.events < 0.8 * size, "the backlog is too short to time"
    cpu_until(daemon, done, scrape)
    return (size - first.events) / (cpu_seconds(daemon) - first.cpu_seconds), first


def scraped(daemon: Daemon) -> Progress:
    """From one scrape, as a busy daemon goes on while it is being asked."""
    values = {sample.name.removeprefix("streamclust_"): sample.value for sample in daemon.samples()}
    names = "events_consumed_total", "process_cpu_seconds_total", "last_event_timestamp_seconds"
    return Progress(*(values[name] for name in names))


def _printed(peer: Daemon) -> Progress:
    events = int(f"taken 0 {peer.log}".rpartition("taken ")[2].split()[0])
    return Progress(events, cpu_seconds(peer), time.time())


def ours(broker: Broker, topic: str, size: int, *flags: object) -> Run:
    name = fresh_name("bench")
    with start(broker, topic, name, *flags, "-k", 8) as daemon:
        rate, first = past_first_third(
            daemon,
            size,
            lambda: scraped(daemon),
            lambda: broker.group_offset(name, topic) >= size,
            scrape=True,
        )
        outputs = daemon.metric("provisionals_total") + daemon.metric("sequences_closed_total")
        seconds = scraped(daemon).time - first.time
    return Run(rate, (size - first.events) / seconds, outputs / size)


def theirs(broker: Broker, topic: str, size: int, outputs: float) -> float:
    out = broker.topic(PARTITIONS)
    with start_kafka_streams(broker, topic, out, outputs) as peer:
        rate, _ = past_first_third(
            peer,
            size,
            lambda: _printed(peer),
            lambda: broker.group_offset(out, topic) >= size,
            scrape=False,
        )
    return rate


def throughput(
    broker: Broker, work: str, keys: list[bytes], values: list[bytes], *flags: object
) -> tuple[Row, Run]:
    """The two take turns. Also returns the daemon's median run."""
    topic, runs, peer = fill(broker, keys, values), [], []
    for _ in range(TURNS):
        runs.append(ours(broker, topic, len(keys), *flags))
        peer.append(theirs(broker, topic, len(keys), runs[-1].outputs))
    broker.delete(topic)
    run = sorted(runs)[TURNS // 2]
    ratio = run.rate / statistics.median(peer)
    return Row(
        f"{work} a CPU-second ({run.outputs:.2f} outputs each)",
        spread_of_rates([each.rate for each in runs]),
        f"Kafka Streams: {spread_of_rates(peer)}",
        f"{ratio:.1f}x",
        verdict("2.5x", ratio >= 2.5),
    ), run


def spread_of_rates(rates: Sequence[float]) -> str:
    low, middle, high = (round(pick(rates), -3) for pick in (min, statistics.median, max))
    return f"{middle:,.0f} ({low:,.0f}-{high:,.0f})"


def segment_calls(lines: list[bytes]) -> list[bytes]:
    """Of about 800 bytes, as they lack the second copy of the page's properties."""
    calls = []
    for row, event in enumerate(map(orjson.loads, lines)):
        moment = datetime.fromtimestamp(event["ts"], UTC).isoformat(timespec="milliseconds")
        call = segment_call(row, event["key"], event["item"], moment.replace("+00:00", "Z"))
        del call["context"]["page"]
        calls.append(bytes(memoryview(orjson.dumps(call))))  # without orjson's spare room
    return calls


def paced(
    broker: Broker, topic: str, keys: list[bytes], lines: list[bytes], rate: float
) -> np.ndarray:
    """Send fifty times a second. Returns the moment at which each event left."""
    step, moments = int(rate / 50), []
    with topic_sink(topic, broker.settings) as send:
        started = time.time()
        for first in range(0, len(lines), step):
            time.sleep(max(0, started + first / rate - time.time()))
            moments.append(time.time())
            send(keys[first : first + step], lines[first : first + step])
    time.sleep(1)
    return np.repeat(moments, step)[: len(lines)]


def delays(broker: Broker, topic: str, lines: list[bytes], left_at: np.ndarray) -> np.ndarray:
    """The median and 99th percentile, in milliseconds, until the broker has an answer to these."""
    answered_at = {}
    for record in broker.records(topic)[::20]:
        answer = orjson.loads(record.value)
        if isinstance(end := answer["end"], str):
            end = int(datetime.fromisoformat(end).timestamp())
        answered_at.setdefault((answer["key"], end), record.timestamp)
    events = zip(map(orjson.loads, lines), left_at.tolist(), strict=True)
    found = ((answered_at.get((event["key"], event["ts"])), left) for event, left in events)
    return np.percentile([answered - 1000 * left for answered, left in found if answered], [50, 99])


def latency(broker: Broker, keys: list[bytes], lines: list[bytes], rate: float) -> Iterator[Row]:
    """Of the same events under the same settings as `rate` was measured with."""
    earlier = keys[:WARM_UP_EVENTS], lines[:WARM_UP_EVENTS]
    timed = slice(WARM_UP_EVENTS, WARM_UP_EVENTS + int(rate * LATENCY_SECONDS))
    keys, lines = keys[timed], lines[timed]
    topic, name = fill(broker, *earlier), fresh_name("bench")
    live = broker.topic(PARTITIONS, f"{name}.live", _STAMPED)
    with start(broker, topic, name, "--gap", "30m", "-k", 8) as daemon:
        eventually(lambda: daemon.metric("model_number") and daemon.metric("provisionals_total"))
        eventually(lambda: broker.group_offset(name, topic) >= WARM_UP_EVENTS)
        before = daemon.metric("provisionals_total")
        left_at = paced(broker, topic, keys, lines, rate)
        reclusters = daemon.metric("recluster_duration_seconds_count")
        share = (daemon.metric("provisionals_total") - before) / len(lines)
    own, reached = delays(broker, live, lines, left_at), len(lines) / np.ptp(left_at)
    topic, out = fill(broker, *earlier), broker.topic(PARTITIONS, config=_STAMPED)
    arguments = broker.address, topic, out, share
    with joined(Daemon(scratch("peer.log"), *arguments, program=BARE_LOOP)):
        eventually(lambda: broker.size(out) >= int(WARM_UP_EVENTS * share) - 1)
        left_at = paced(broker, topic, keys, lines, rate)
    bare = delays(broker, out, lines, left_at)
    work = f"event to provisional at {reached:,.0f} a second, {reclusters:.0f} reclusters"
    for label, a, b, limit in zip(
        (f"{work}: median", "the same: p99"), own, bare, (2, 10), strict=True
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
        row, run = throughput(broker, "MSNBC events", keys, lines, "--gap", "30m")
        yield row
        calls = segment_calls(lines[:SEGMENT_CALLS])
        work = f"Segment calls of {statistics.fmean(map(len, calls)):.0f} bytes"
        yield throughput(broker, work, keys[:SEGMENT_CALLS], calls, "--preset", "segment")[0]
        yield from latency(broker, keys, lines, run.top_speed / 2)
