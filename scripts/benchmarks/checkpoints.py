"""What checkpoints and restoring cost with a million open sequences, on a real broker."""

import time
from collections.abc import Iterator

import numpy as np

from scripts.benchmarks._data import scratch
from scripts.benchmarks._measure import Row, verdict
from scripts.benchmarks.daemon import PARTITIONS, fill, start
from scripts.harness import Broker, eventually, fresh_name

STEADY_SECONDS = 100  # of 100,000 events each


def measure(broker: Broker) -> Iterator[Row]:
    """Ten events for each of a million keys; then a steady flow, across several checkpoints."""
    topic, name, rng = broker.topic(PARTITIONS), fresh_name("bench"), np.random.default_rng(0)
    keys = [b"visitor-%d" % number for number in range(1_000_000)]

    def visit(second: int, visitors: list[bytes]) -> None:
        pages = (np.arange(len(visitors)) % 8 * 20 + rng.integers(30, size=len(visitors))).tolist()
        form = b'{"key":"%s","item":"/page/%d","ts":%d.%06d}'
        values = [
            form % (key, page, second, n)
            for n, (key, page) in enumerate(zip(visitors, pages, strict=True))
        ]
        fill(broker, visitors, values, topic)

    for second in range(10):
        visit(1_700_000_000 + second, keys)
    with start(broker, topic, name, "--gap", "30m", "-k", 8) as daemon:
        eventually(lambda: broker.group_offset(name, topic) >= 10 * len(keys), 600)
        names = (
            "process_cpu_seconds_total",
            "checkpoint_cpu_seconds_total",
            "checkpoint_duration_seconds_count",
        )
        before, started = np.array([daemon.metric(each) for each in names]), time.monotonic()
        for step in range(STEADY_SECONDS):
            time.sleep(max(0, started + step - time.monotonic()))
            visit(1_700_000_010 + step, keys[step % 10 :: 10])
        total, checkpointing, count = np.array([daemon.metric(each) for each in names]) - before
        assert daemon.stop() == 0
    share = checkpointing / total
    text = f"{share:.1%} ({checkpointing:.1f} of {total:.0f} s, {count:.0f} checkpoints)"
    yield Row(
        "1M open sequences: CPU spent on checkpoints",
        text,
        target=verdict("under 10%", share < 0.1),
    )
    with start(broker, topic, name, "--gap", "30m", "-k", 8) as daemon:
        started = time.monotonic()
        eventually(lambda: daemon.log.count('"reading partition') == PARTITIONS, 300)
        seconds = time.monotonic() - started
        events = broker.size(topic)
        assert daemon.metric("open_sequences") == len(keys)
    yield Row(f"restoring them, with {events / 1e6:.0f}M events", f"{seconds:.1f} s")


def rows() -> Iterator[Row]:
    with Broker(scratch("kafka")) as broker:
        yield from measure(broker)
