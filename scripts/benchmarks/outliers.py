"""Whether the outlier flag keeps its promise on real traffic that the model has not seen."""

import gzip
from collections.abc import Iterator

import numpy as np
import polars as pl

from scripts.benchmarks._data import DATA, sessions
from scripts.benchmarks._measure import Row, verdict
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import Events
from streamclust.engine.engine import Engine
from streamclust.engine.learning import refresh
from streamclust.model.model import Model
from streamclust.sequencing.cutting import cut
from streamclust.settings import Settings

SEEDS = range(3)
MOST = 45_000  # sequences of a log
Lists = list[list[str]]


def real_logs() -> Iterator[tuple[str, Lists]]:
    def by_key(path: str, key: str, item: str, separator: str = ",") -> Lists:
        table = pl.read_csv(DATA / path, separator=separator, infer_schema=False)
        return table.group_by(key, maintain_order=True).agg(item)[item].to_list()

    with gzip.open(DATA / "clickstream/nasa_aug95_sessions.txt.gz", "rt") as lines:
        yield "NASA", [line.split() for line in lines]
    yield "MSNBC", sessions("msnbc")
    eshop = "clickstream/eshop_clothing_2008.csv.gz"
    yield "e-shop", by_key(eshop, "session ID", "page 2 (clothing model)", ";")
    yield "billing", by_key("clinical/hospital_billing_10k.csv.gz", "case_id", "activity")
    yield "Sepsis", by_key("clinical/sepsis_pm4py.csv.gz", "case:concept:name", "concept:name")


def events_of(sequences: Lists, rows: range) -> Events:
    return Events.of(
        (str(row), item, row * 10 + at / 1000)
        for row in rows
        for at, item in enumerate(sequences[row])
    )


def models(seen: Lists, settings: Settings) -> tuple[Model, Model]:
    """A fit on two thirds of these, and the same with its centres moved to all of them."""
    engine, early = Engine(settings), len(seen) * 2 // 3
    for rows in range(early), range(early, len(seen)):
        engine.feed(events_of(seen, rows), provisional=False)
        engine.finish()
    engine.partition.catch_up()
    assert engine.model
    return engine.model, refresh(engine.model, engine.summaries(), settings)


def flagged(sequences: Lists, seed: int, algorithm: str | None = None) -> list[float]:
    """Of unseen sequences: finals, finals once the centres have moved, and prefixes."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(sequences))[:MOST]
    seen, unseen = ([sequences[i] for i in part] for part in np.split(order, [len(order) * 2 // 3]))
    settings = Settings(gap=5, seed=seed, algorithm=algorithm)
    first, moved = models(seen, settings)
    batch = cut([events_of(unseen, range(len(unseen)))], settings).batch
    prefixes = SequenceBatch.of(each[: 1 + rng.integers(len(each))] for each in unseen)
    answers = first.label(batch), moved.label(batch), first.predict_prefix(prefixes)
    return [each.outliers.mean() for each in answers]


def rows() -> Iterator[Row]:
    for name, sequences in real_logs():
        shares = np.mean([flagged(sequences, seed) for seed in SEEDS], axis=0)
        yield Row(
            f"{name}: unseen traffic flagged; after centres move; prefixes",
            "; ".join(f"{share:.1%}" for share in shares),
            target=verdict("0.5-2%", 0.005 <= shares.min() <= shares.max() <= 0.02),
        )
