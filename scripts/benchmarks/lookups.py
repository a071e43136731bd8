"""Look-ups among a million open sequences, and what NAME.current costs, on a real broker."""

import contextlib
import http.client
import os
import secrets
import time
from collections.abc import Iterable, Iterator

import numpy as np
import orjson

from scripts.benchmarks._data import event_file, scratch
from scripts.benchmarks._measure import Row, verdict
from scripts.benchmarks.checkpoints import Meter, Traffic, caught_up
from scripts.benchmarks.daemon import PARTITIONS, cpu_until, fill, start
from scripts.harness import Broker, Daemon, eventually, fresh_name

TOKEN = secrets.token_hex(16)


def timed(daemon: Daemon, paths: Iterable[str]) -> tuple[float, str]:
    """The median in milliseconds, and a line about them."""
    took, headers = [], {"Authorization": f"Bearer {TOKEN}"}
    with contextlib.closing(http.client.HTTPConnection(daemon.address[7:])) as connection:
        for path in paths:
            started = time.perf_counter()
            connection.request("GET", path, headers=headers)
            body = (response := connection.getresponse()).read()
            took.append(1000 * (time.perf_counter() - started))
            assert response.status == 200, body
    median, high = np.percentile(took, [50, 99])
    return median, f"median {median:.1f} ms, 99th percentile {high:.1f} ms"


def latency(broker: Broker, keys: int = 1_000_000) -> Iterator[Row]:
    traffic = Traffic(rate=1000, length=10, open=keys, closed=keys // 20)
    topic, name = broker.topic(PARTITIONS), fresh_name("bench")
    os.environ["STREAMCLUST_API_TOKEN"] = TOKEN
    with caught_up(broker, traffic, topic, name) as daemon:
        eventually(lambda: daemon.metric("cluster_open_sequences") > 0.99 * traffic.open, 300)
        held = daemon.metric("open_sequences")

        def paths(first: int) -> list[str]:
            some, _ = traffic.events(first, first + keys // 20)
            return [f"/api/answer?key={key.decode()}" for key in some[:: len(some) // 500 + 1]]

        median, text = timed(daemon, paths(traffic.history // 2))
        yield Row(f"a look-up among {held:,.0f} open", text, target=verdict("10 ms", median < 10))
        time.sleep(12)  # until no final is answered from memory any more
        yield Row("the same, of a closed sequence", timed(daemon, paths(0))[1])
        cluster = orjson.loads(daemon.get("/api/clusters")[1])["clusters"][0]["cluster"]
        yield Row(
            "listing 100 of a cluster", timed(daemon, [f"/api/open?cluster={cluster}"] * 50)[1]
        )
    del os.environ["STREAMCLUST_API_TOKEN"]


def cost(broker: Broker, events: int | None = None) -> Iterator[Row]:
    lines = event_file("msnbc").read_bytes().splitlines()[:events]
    keys = [line.split(b'"', 4)[3] for line in lines]
    topic, sent = fill(broker, keys, lines), sum(map(len, keys + lines)) / 1e6

    def measured(*flags: str) -> str:
        name, meter = fresh_name("bench"), Meter()
        with start(broker, topic, name, "--gap", "30m", "-k", 8, *flags) as daemon:
            seconds = cpu_until(
                daemon, lambda: meter.read() or broker.group_offset(name, topic) >= len(keys)
            )
        written, shares = meter.written(topic)
        speed = len(keys) / seconds
        return f"{speed:,.0f} a CPU-second, {written / sent:.2f} times the input ({shares})"

    yield Row("MSNBC events with NAME.current", measured(), f"without: {measured('--no-current')}")


def rows() -> Iterator[Row]:
    with Broker(scratch("kafka")) as broker:
        yield from latency(broker)
        yield from cost(broker)
