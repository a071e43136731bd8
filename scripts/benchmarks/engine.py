"""The engine alone, from columns, beside river's streaming clusterers. All in CPU time."""

import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
from river import cluster

from scripts.benchmarks._data import event_file
from scripts.benchmarks._measure import Row
from streamclust.columns.events import Events
from streamclust.engine.engine import Engine
from streamclust.ingest.files.source import FileSource
from streamclust.settings import Settings

BATCH = 10_000
FIRST_SEQUENCES = 20  # STREAMKMeans cannot predict before it has centres
RIVER_EVENTS = 150_000
SETTINGS = Settings(gap="30m", k=8)


def ours(events: Events) -> tuple[float, float]:
    """Events a second in all, and without learning. A key gets an answer once in each batch."""
    engine, started, feeding = Engine(SETTINGS), time.process_time(), 0.0
    for first in range(0, events.size, BATCH):
        before = time.process_time()
        engine.feed(events.between(first, first + BATCH))
        feeding += time.process_time() - before
        engine.learn()
    return events.size / (time.process_time() - started), events.size / feeding


def theirs(events: Events, model) -> float:
    """Predict after every event from counts of 1-2-grams, and learn from each whole sequence."""
    keys, items = events.keys.to_list(), events.items.to_list()
    last, counts, previous = {key: at for at, key in enumerate(keys)}, {}, {}
    learnt, started = 0, time.process_time()
    for at, (key, item) in enumerate(zip(keys, items, strict=True)):
        grams = counts.setdefault(key, Counter())
        grams[item] += 1
        if key in previous:
            grams[f"{previous[key]} {item}"] += 1
        previous[key] = item
        if learnt > FIRST_SEQUENCES:
            model.predict_one(grams)
        if last[key] == at:
            model.learn_one(counts.pop(key))
            learnt += 1
        if at % 1000 == 999 and time.process_time() - started > 10:
            break
    return (at + 1) / (time.process_time() - started)


def rows() -> Iterator[Row]:
    for name in "msnbc", "fifa":
        events = Events.join(list(FileSource([event_file(name)], SETTINGS).events()))
        ours(events.between(0, 300_000))
        in_all, feeding = np.transpose([ours(events) for _ in range(3)])
        models = (
            cluster.KMeans(8, seed=0),
            cluster.STREAMKMeans(n_clusters=8, seed=0),
            cluster.DBSTREAM(),
        )
        peer, best = max(
            (theirs(events.between(0, RIVER_EVENTS), m), type(m).__name__) for m in models
        )
        work = f"{name.upper()} events a CPU-second, in batches of {BATCH:,}"
        yield _row(work, in_all, best, peer)
        yield _row("the same, leaving out the time of learning", feeding, best, peer)


def _row(work: str, speeds: np.ndarray, peer: str, its_speed: float) -> Row:
    text = f"{np.median(speeds):,.0f} ({min(speeds):,.0f}-{max(speeds):,.0f})"
    return Row(work, text, f"{peer}: {its_speed:,.0f}", f"{np.median(speeds) / its_speed:.1f}x")
