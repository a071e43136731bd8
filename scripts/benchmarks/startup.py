"""A newcomer's first minute: commands on a hundred events, and the demo, with no kernel cache."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

import orjson
import polars as pl

from scripts.benchmarks._data import generated, scratch
from scripts.benchmarks._measure import Row, seconds, spread, verdict
from scripts.harness import STREAMCLUST, Daemon, eventually

Environment = dict[str, str]


def rows() -> Iterator[Row]:
    events, table, out = scratch("hundred.csv"), scratch("table.csv"), scratch("finals.jsonl")
    generated(100).write_csv(events)
    generated(100, items=8).with_columns(size=pl.int_range(100) % 17).write_csv(table)
    for name, *words in (
        ("inspect", events),
        ("patterns", events),
        ("table", table),
        ("replay", events, "--out", out),
    ):
        yield cold_and_warm(f"`{name}` on 100 events", command(name, *words), 4, repeats=3)
    yield cold_and_warm("the demo's first page with clusters", first_page, 8, repeats=1)


def cold_and_warm(
    work: str, run: Callable[[Environment], float], target: float, repeats: int
) -> Row:
    """Each cold run has an empty cache of its own, and the last one's serves a second run."""
    with contextlib.ExitStack() as stack:
        folders = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(repeats)]
        *cold, warm = (run({"NUMBA_CACHE_DIR": folder}) for folder in [*folders, folders[-1]])
    met = statistics.median(cold) <= target
    return Row(work, spread(cold), "", f"again: {warm:.2g} s", verdict(f"{target:g} s", met))


def command(*words: object) -> Callable[[Environment], float]:
    line = [*STREAMCLUST, *map(str, words)]
    return lambda environment: seconds(
        lambda: subprocess.run(line, check=True, capture_output=True, env=os.environ | environment)
    )


def first_page(environment: Environment) -> float:
    start = time.perf_counter()
    with Daemon(scratch("demo.log"), "demo", environment=environment) as demo:
        eventually(lambda: orjson.loads(demo.get("/api/clusters")[1])["clusters"])
        return time.perf_counter() - start
