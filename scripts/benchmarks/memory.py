"""Memory: for a million open sequences, at ten times the input, and over a long run."""

import asyncio
import multiprocessing
import resource
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from prometheus_client import CollectorRegistry, generate_latest

from scripts.benchmarks._data import days_of, scratch
from scripts.benchmarks._measure import Row, peak_and_seconds, verdict
from scripts.benchmarks.features import EVERYTHING, with_everything
from streamclust.columns.events import Events
from streamclust.engine.engine import Engine
from streamclust.engine.storage.snapshot import snapshot_of
from streamclust.ingest.arrow import texts_from
from streamclust.ingest.files.frames import Frame
from streamclust.ingest.files.source import FileSource
from streamclust.settings import Settings
from streamclust.web.metrics import Collector
from streamclust.web.status import Status
from streamclust.web.supports import Supports

BATCH = 20_000
SOAK_EVENTS = 100_000_000


def resident() -> float:
    """Megabytes."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def batch(keys: np.ndarray, items: np.ndarray, times: np.ndarray, first: int) -> Events:
    columns = (
        ("visitor-" + pl.Series(keys).cast(pl.String)),
        "/page/" + pl.Series(items).cast(pl.String),
    )
    return Events(*(texts_from(c.to_arrow()) for c in columns), times, first + np.arange(len(keys)))


def a_million_open() -> float:
    rng = np.random.default_rng(0)

    def run(engine: Engine, keys: int) -> None:
        for first in range(0, 10 * keys, BATCH):
            numbers = np.arange(first, first + BATCH)
            pages = numbers % 8 * 20 + rng.integers(30, size=BATCH)
            engine.feed(batch(numbers % keys, pages, numbers, first))

    trainer = Engine(Settings(gap="30m", k=8))
    run(trainer, 10_000)
    trainer.finish()
    engine, idle = Engine(Settings(gap="30m"), trainer.model), resident()
    run(engine, 1_000_000)
    assert engine.partition.progress.open == 1_000_000
    return resident() - idle


def drifting(first: int, rng: np.random.Generator) -> pl.DataFrame:
    """Keys come and go, and pages are replaced."""
    numbers = np.arange(first, first + BATCH)
    keys = numbers // 8 + rng.integers(5000, size=BATCH)
    pages = first // 500_000 + keys % 6 * 40 + rng.integers(20, size=BATCH)
    pages = np.where(rng.random(BATCH) < 0.05, 10**6 + numbers, pages)  # never seen again
    table = pl.DataFrame({"key": keys, "item": pages, "ts": 1_700_000_000 + numbers // 50})
    return table.with_columns(key=pl.format("u{}", "key"), item=pl.format("/p{}", "item"))


def soak() -> list[tuple[float, int, float]]:
    """With every feature on. Memory, series and state after each tenth."""
    with warnings.catch_warnings(action="ignore"):  # of the settings that only the source reads
        rng, engine, marks = np.random.default_rng(0), Engine(Settings(**EVERYTHING)), []
    for first in range(0, SOAK_EVENTS, BATCH):
        frame = Frame(with_everything(drifting(first, rng), first))
        for events in FileSource(frame, engine.settings).events():
            engine.feed(events._replace(positions=events.positions + 2 * first))
        engine.learn()
        if (first + BATCH) % (SOAK_EVENTS // 10) == 0:
            registry, supports = CollectorRegistry(), Supports(engine.view)
            asyncio.run(supports.update())
            registry.register(Collector(engine.view, Status(engine.settings), supports))
            series = sum(line[:1] != b"#" for line in generate_latest(registry).splitlines())
            marks.append((resident(), series, len(snapshot_of(engine.partition)()) / 1e6))
    return marks


def in_own_process(work):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work).result()


def peak_of_replay(days: int) -> float:
    days_of("msnbc", days).sink_parquet(path := scratch("days.parquet"))
    peak, _ = peak_and_seconds("replay", path, "--gap", "30m", "-k", 8)
    path.unlink()
    return peak


def rows() -> Iterator[Row]:
    used = in_own_process(a_million_open)
    yield Row(
        "1M open sequences of 10 events, over idle",
        f"{used:.0f} MB",
        target=verdict("400 MB", used <= 400),
    )
    small, large = peak_of_replay(2), peak_of_replay(20)
    text = f"{small:.0f} MB, {large:.0f} MB"
    yield Row(
        "peak of `replay --gap` on 9M and 94M unsorted events",
        text,
        target=verdict("flat", large < 1.25 * small),
    )
    marks = np.array(in_own_process(soak))
    for name, column in zip(("resident MB", "metric series", "state MB"), marks.T, strict=True):
        early, late = column[1:5].max(), column[5:].max()
        text = f"{early:.0f} in the first half, {late:.0f} in the second"
        yield Row(
            f"soak of 100M drifting events, all features on: most {name}",
            text,
            target=verdict("level", late < 1.15 * early),
        )
