"""What checkpoints write, how long finals wait for them, and restoring, on a real broker."""

import asyncio
import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import orjson
from aiokafka import TopicPartition

from scripts.benchmarks._data import event_file, scratch
from scripts.benchmarks._measure import Row, verdict
from scripts.benchmarks.daemon import PARTITIONS, fill, start
from scripts.harness import Broker, Daemon, eventually, fresh_name
from streamclust.kafka.blocking import topic_sink
from streamclust.kafka.clients import consumer
from streamclust.settings import Settings

EPOCH, LATENESS = 1_700_000_000, 60
QUIET_SECONDS = 300  # takes in a recluster
BUSY_SECONDS = 150  # takes in a base
_CPU = "process_cpu_seconds_total", "checkpoint_cpu_seconds_total"


class Traffic(NamedTuple):
    """Visitors come at a steady rate, see a page every few seconds, and never return."""

    rate: int  # events a second
    length: int
    open: int
    closed: int  # before the measurement begins

    @property
    def flags(self) -> list[object]:
        return ["--gap", self.gap, "--lateness", LATENESS, "-k", 8]

    @property
    def gap(self) -> int:
        return self.open * self.length // self.rate - LATENESS

    @property
    def history(self) -> int:
        return (self.open + self.closed) * self.length

    def events(self, first: int, stop: int) -> tuple[list[bytes], list[bytes]]:
        numbers, arrivals = np.arange(first, stop), self.rate // self.length
        visitors = numbers // self.length + (self.length - numbers % self.length) * 3 * arrivals
        rng = np.random.default_rng(first)
        pages = visitors % 8 * 20 + rng.integers(30, size=len(numbers))
        times = EPOCH + (numbers + rng.random(len(numbers))) / self.rate
        keys = [b"visitor-%08x" % each for each in (visitors * 2654435761 % (1 << 32)).tolist()]
        rows = zip(keys, pages.tolist(), times.tolist(), strict=True)
        return keys, [b'{"key":"%s","item":"/page/%d","ts":%.3f}' % row for row in rows]


class Meter:
    """Bytes appended to the broker's logs. Read it often, as compaction shrinks them."""

    def __init__(self) -> None:
        self._sizes: Counter[tuple[str, str]] = Counter()
        self.read()
        self._before = self._sizes.copy()

    def read(self) -> None:
        for segment in scratch("kafka").glob("data/*/*.log"):
            with contextlib.suppress(FileNotFoundError):
                self._sizes |= {(segment.parent.name, segment.name): segment.stat().st_size}

    def written(self, source: str) -> tuple[float, str]:
        """Megabytes in all but the input, Kafka's own topics included; and their shares."""
        self.read()
        topics: Counter[str] = Counter()
        for (folder, _), size in (self._sizes - self._before).items():
            if (topic := folder.rpartition("-")[0]) != source:
                topics[topic.partition(".")[2] or "Kafka's own"] += size
        total = topics.total()
        return total / 1e6, ", ".join(f"{t} {n / total:.0%}" for t, n in topics.most_common())


@contextlib.contextmanager
def caught_up(broker: Broker, traffic: Traffic, topic: str, name: str) -> Iterator[Daemon]:
    for first in range(0, traffic.history, 500_000):
        fill(broker, *traffic.events(first, min(first + 500_000, traffic.history)), topic)
    with start(broker, topic, name, *traffic.flags) as daemon:
        eventually(lambda: broker.group_offset(name, topic) >= traffic.history, 600)
        # The backlog's finals wait for the first model, and are no part of what is measured.
        closed = eventually(lambda: daemon.metric("assignments_total"), 300)
        eventually(lambda: broker.size(f"{name}.assignments") >= max(closed, 0.9 * traffic.closed))
        time.sleep(2 * Settings().checkpoint_interval)
        yield daemon


def flow(
    broker: Broker, traffic: Traffic, topic: str, seconds: int, meter: Meter
) -> tuple[float, float]:
    """In real time. Returns the megabytes sent, and how far the events' clock is behind ours."""
    sent, step = 0, traffic.rate // 10
    with topic_sink(topic, broker.settings) as send:
        started = time.time()
        for tenth in range(10 * seconds):
            first = traffic.history + tenth * step
            keys, values = traffic.events(first, first + step)
            time.sleep(max(0, started + (tenth + 1) / 10 - time.time()))
            send(keys, values)
            sent += sum(map(len, keys + values))
            if tenth % 10 == 0:
                meter.read()
    return sent / 1e6, started - (EPOCH + traffic.history / traffic.rate)


@contextlib.contextmanager
def watching(settings: Settings, topic: str) -> Iterator[list[tuple[float, float]]]:
    """For a sample of finals, when each could first be read and when its sequence ended."""
    seen, done = [], threading.Event()

    async def watch() -> None:
        async with consumer(settings, auto_offset_reset="latest") as reader:
            reader.assign([TopicPartition(topic, number) for number in range(PARTITIONS)])
            while not done.is_set():
                for records in (await reader.getmany(timeout_ms=100)).values():
                    ends = (orjson.loads(record.value)["end"] for record in records[::20])
                    seen.extend((time.time(), datetime.fromisoformat(e).timestamp()) for e in ends)

    (thread := threading.Thread(target=lambda: asyncio.run(watch()))).start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


def quiet(broker: Broker) -> Iterator[Row]:
    traffic = Traffic(rate=20, length=5, open=200_000, closed=100_000)
    topic, name = broker.topic(PARTITIONS), fresh_name("bench")
    with caught_up(broker, traffic, topic, name) as daemon:
        flow(broker, traffic, topic, QUIET_SECONDS, meter := Meter())
        (written, shares), held = meter.written(topic), daemon.metric("open_sequences")
    rate = 60 * written / QUIET_SECONDS
    work = f"written at 20 events a second, {held:,.0f} open"
    yield Row(work, f"{rate:.2f} MB a minute", "", shares, verdict("3 MB", rate <= 3))


def against_input(work: str, meter: Meter, topic: str, sent: float) -> Row:
    written, shares = meter.written(topic)
    text = f"{written / sent:.2f} times the input of {sent:.0f} MB"
    return Row(work, text, "", shares, verdict("3 times", written <= 3 * sent))


def backlog(broker: Broker) -> Iterator[Row]:
    lines = event_file("msnbc").read_bytes().splitlines()
    keys = [line.split(b'"', 4)[3] for line in lines]
    topic, name, meter = fill(broker, keys, lines), fresh_name("bench"), Meter()
    with start(broker, topic, name, "--gap", "30m", "-k", 8):
        eventually(lambda: meter.read() or broker.group_offset(name, topic) >= len(keys), 600)
    sent = sum(map(len, keys + lines)) / 1e6
    yield against_input("written for MSNBC at top speed", meter, topic, sent)


def busy(broker: Broker) -> Iterator[Row]:
    traffic = Traffic(rate=20_000, length=10, open=1_000_000, closed=50_000)
    topic, name = broker.topic(PARTITIONS), fresh_name("bench")
    with caught_up(broker, traffic, topic, name) as daemon:
        before = np.array([daemon.metric(each) for each in _CPU])
        with watching(broker.settings, f"{name}.assignments") as seen:
            sent, behind = flow(broker, traffic, topic, BUSY_SECONDS, meter := Meter())
        total, checkpointing = np.array([daemon.metric(each) for each in _CPU]) - before
        eventually(lambda: broker.group_offset(name, topic) >= broker.size(topic))
        held = daemon.metric("open_sequences")
        assert daemon.stop() == 0
    work = f"written at {traffic.rate:,} events a second, {held:,.0f} open"
    yield against_input(work, meter, topic, sent)
    yield Row("the same: CPU on checkpoints", f"{checkpointing:.1f} of {total:.0f} s")

    read_at, ends = np.array(seen).T
    due = ends + traffic.gap + LATENESS
    # Those of the backlog fell due before there was a model, and may come out as the flow begins.
    delays = (read_at - (due + behind))[due >= EPOCH + traffic.history / traffic.rate]
    median, high, worst = np.percentile(delays, [50, 99, 100])
    limit = 2 * Settings().checkpoint_interval
    text = f"median {median:.1f} s, 99th percentile {high:.1f} s, most {worst:.1f} s"
    target = verdict(f"{limit:g} s", worst <= limit)
    yield Row("the same: from falling due to a committed final", text, target=target)

    with start(broker, topic, name, *traffic.flags) as daemon:
        started = time.monotonic()
        eventually(lambda: daemon.log.count('"reading partition') == PARTITIONS, 300)
        seconds = time.monotonic() - started
        assert daemon.metric("open_sequences") > 0.99 * held
    target = verdict("10 s", seconds < 10)
    yield Row("restoring them, from joining the group", f"{seconds:.1f} s", target=target)


def rows() -> Iterator[Row]:
    with Broker(scratch("kafka")) as broker:
        for measure in quiet, backlog, busy:
            yield from measure(broker)
