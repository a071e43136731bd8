"""Shapes of input that nothing was tuned on, each at one size and at ten times that."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from scripts.benchmarks._data import generated, scratch, with_fields, with_panels
from scripts.benchmarks._measure import Row, growth, seconds
from scripts.benchmarks.daemon import cpu_until, fill, start
from scripts.harness import Broker, fresh_name
from streamclust import cluster
from streamclust.algorithms.registry import ALGORITHMS, DEFAULT
from streamclust.estimators.sequences import KSPAM, POPC, SCWSPS, Bottleneck, PSClu

SMALL = 200_000
GAP = ["--gap", "30m"]
OUTCOMES = ["buy=has /p3", "spent=sum price", "wait=from /p0 to /p25"]
FEATURES = {
    "no feature": (with_fields, {}),
    "`--timing`": (with_fields, {"timing": True}),
    "three outcomes, `--by` a field and by day": (
        with_fields,
        {"outcome": OUTCOMES, "by": ["country", "day"]},
    ),
    "`--why`": (with_fields, {"why": True}),
    "`--report`": (with_fields, {"report": scratch("report.html")}),
    "40-item lab panels": (with_panels, {}),
    "lab panels, `--timing` and `--why`": (with_panels, {"timing": True, "why": True}),
}


def written(table: pl.DataFrame, kind: str) -> Path:
    path = scratch(f"wide.{kind}")
    {"csv": table.write_csv, "jsonl": table.write_ndjson, "parquet": table.write_parquet}[kind](
        path
    )
    return path


def scaling(work: str, flags: list, small: int = SMALL, kind: str = "jsonl", **shape: float) -> Row:
    def words(size: int) -> list[object]:
        path = written(generated(size, **shape), kind)
        return ["replay", path, "--out", scratch("finals.jsonl"), *flags]

    return growth(work, words, small)


def feature(work: str, make: Callable[[int], pl.DataFrame], settings: dict) -> Iterator[Row]:
    """Through `replay`, and through `cluster` on a frame, which has no imports to wait for."""
    flags = []
    for name, value in settings.items():
        values = value if isinstance(value, list) else [value]
        flags += [f"--{name}" + ("" if each is True else f"={each}") for each in values]

    def words(size: int) -> list[object]:
        return ["replay", written(make(size), "parquet"), "--out", scratch("finals.jsonl"), *flags]

    def call(size: int) -> float:
        frame = make(size)
        return seconds(lambda: cluster(frame, **settings).assignments)

    yield growth(work, words, SMALL)
    yield in_process("the same through `cluster`", call)


def running(broker: Broker, count: int, regroup: str, algorithm: str = DEFAULT) -> Row:
    table, name = generated(10 * SMALL), fresh_name("bench")
    keys, lines = table["key"].cast(pl.Binary).to_list(), table.write_ndjson().encode().splitlines()
    topic, visitors = fill(broker, keys, lines, broker.topic(count)), len(set(keys))
    with start(broker, topic, name, *GAP, "--regroup", regroup, "--algorithm", algorithm) as daemon:
        started = time.monotonic()

        def done() -> bool:
            if broker.group_offset(name, topic) < len(keys):
                return False
            return (
                daemon.metric("sequences_closed_total") + daemon.metric("open_sequences")
                >= visitors
            )

        cpu = cpu_until(daemon, done)
        text = f"{len(keys) / cpu:,.0f} a CPU-second, {time.monotonic() - started:.0f} s"
    return Row(f"`run`, {algorithm}, partitions: {count}, regrouped: {regroup}", text)


def in_python(kind: type) -> Row:
    def fit(size: int) -> float:
        lists = generated(size).group_by("key", maintain_order=True).agg("item")["item"].to_list()
        return seconds(lambda: kind(8).fit_predict(lists))

    return in_process(f"{kind.__name__}(8).fit_predict on lists", fit)


def in_process(work: str, run: Callable[[int], float]) -> Row:
    _, quick, slow = map(run, (2000, SMALL, 10 * SMALL))  # the first compiles
    return Row(
        f"{work}: {SMALL:,} and {10 * SMALL:,} events",
        f"{quick:.2f} s; {slow:.2f} s",
        result=f"{slow / quick:.1f}x the time",
    )


def rows() -> Iterator[Row]:
    yield scaling("tiny", [], small=100)
    yield scaling("huge, with a gap", GAP, small=5_000_000, kind="parquet")
    for kind in "csv", "jsonl", "parquet":
        yield scaling(kind, [], kind=kind)
    yield scaling("17 items, with a gap", GAP, items=17)
    yield scaling("100,000 items, with a gap", GAP, items=100_000)
    yield scaling("2 events a sequence, with a gap", GAP, length=2)
    yield scaling("10,000 events a sequence, with a gap", GAP, length=10_000)
    yield scaling("one key with half the events, with a gap", GAP, hot=0.5)
    for k in 2, 100:
        yield scaling(f"k = {k}, with a gap", [*GAP, "-k", k])
    for algorithm in ALGORITHMS:
        yield scaling(f"{algorithm}, with a gap", [*GAP, "--algorithm", algorithm])
    for work, (make, settings) in FEATURES.items():
        yield from feature(work, make, settings)
    yield from map(in_python, (Bottleneck, SCWSPS, KSPAM, POPC, PSClu))
    with Broker(scratch("kafka")) as broker:
        for count, regroup in (1, "no"), (64, "no"), (4, "yes"):
            yield running(broker, count, regroup)
        for algorithm in ALGORITHMS:
            yield running(broker, 4, "no", algorithm)
