"""Shapes of input that nothing was tuned on, each at one size and at ten times that."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from scripts.benchmarks._data import generated, scratch
from scripts.benchmarks._measure import Row, growth, growth_in_process, seconds
from scripts.benchmarks.daemon import backlog
from scripts.harness import Broker
from streamclust.algorithms.registry import ALGORITHMS, DEFAULT
from streamclust.estimators.sequences import KSPAM, POPC, SCWSPS, Bottleneck, PSClu

SMALL = 200_000
GAP = ["--gap", "30m"]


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


def running(broker: Broker, count: int, regroup: str, algorithm: str = DEFAULT) -> Row:
    flags = *GAP, "--algorithm", algorithm
    work = f"`run`, {algorithm}, partitions: {count}, regrouped: {regroup}"
    return Row(work, backlog(broker, generated(10 * SMALL), count, regroup, *flags))


def in_python(kind: type) -> Row:
    def fit(size: int) -> float:
        lists = generated(size).group_by("key", maintain_order=True).agg("item")["item"].to_list()
        return seconds(lambda: kind(8).fit_predict(lists))

    return growth_in_process(f"{kind.__name__}(8).fit_predict on lists", fit, SMALL)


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
    yield from map(in_python, (Bottleneck, SCWSPS, KSPAM, POPC, PSClu))
    with Broker(scratch("kafka")) as broker:
        for count, regroup in (1, "no"), (64, "no"), (4, "yes"):
            yield running(broker, count, regroup)
        for algorithm in ALGORITHMS:
            yield running(broker, 4, "no", algorithm)
