"""How much the clusters of real logs owe to the seed, to the sample, and to the order of rows."""

import gzip
import itertools
from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

import streamclust
from scripts.benchmarks._data import DATA, as_events, sessions
from scripts.benchmarks._measure import Row, verdict

SEEDS = range(4)


def _read(path: str, key: str, item: str, time: str, separator: str = ",") -> pl.DataFrame:
    table = pl.read_csv(DATA / path, separator=separator, infer_schema=False)
    return table.select(key=key, item=item, ts=time)


def logs() -> Iterator[tuple[str, pl.DataFrame, str | None]]:
    with gzip.open(DATA / "clickstream/nasa_aug95_sessions.txt.gz", "rt") as lines:
        yield "NASA August", as_events([line.split() for line in lines]), "30m"
    yield "MSNBC", as_events(sessions("msnbc")), "30m"
    shop = "clickstream/eshop_clothing_2008.csv.gz"
    yield "e-shop", _read(shop, "session ID", "page 2 (clothing model)", "order", ";"), None
    billing = "clinical/hospital_billing_10k.csv.gz"
    yield "billing", _read(billing, "case_id", "activity", "timestamp"), None
    yield "Sepsis", sepsis(), None


def sepsis() -> pl.DataFrame:
    fields = "case:concept:name", "concept:name", "time:timestamp"
    return _read("clinical/sepsis_pm4py.csv.gz", *fields)


def finals(events: pl.DataFrame, **settings: object) -> pl.DataFrame:
    given = {name: value for name, value in settings.items() if value is not None}
    found = streamclust.cluster(events, **given).assignments
    return found.select(pl.col("key").str.strip_suffix("~"), pl.col("cluster").fill_null(-1))


def mean_agreement(runs: list[pl.DataFrame]) -> float:
    labels = [run.sort("key")["cluster"] for run in runs]
    return float(
        np.mean([adjusted_rand_score(*pair) for pair in itertools.combinations(labels, 2)])
    )


def rows() -> Iterator[Row]:
    by_seed, by_sample = [], []
    for name, events, gap in logs():
        runs = [finals(events, gap=gap, seed=seed) for seed in SEEDS]
        # Other keys have other hashes, and so give another sample.
        other = finals(events.with_columns(pl.col("key") + "~"), gap=gap, seed=len(SEEDS))
        by_seed.append(mean_agreement(runs))
        by_sample.append(np.mean([mean_agreement([run, other]) for run in runs]))
        ks = ", ".join(str(run["cluster"].max() + 1) for run in runs)
        yield Row(
            f"{name}: ARI between seeds; samples",
            f"{by_seed[-1]:.2f}; {by_sample[-1]:.2f}",
            f"k = {ks}",
        )
    mean = np.mean(by_seed)
    yield Row("mean", f"{mean:.2f}; {np.mean(by_sample):.2f}", target=verdict("0.85", mean >= 0.85))

    events = sepsis()
    ward = pl.col("key").is_in(set(events.filter(item="Admission NC")["key"])).cast(pl.Float64)
    explained = ward.mean().over("cluster").var() / ward.var()
    shares = [finals(events, seed=seed).select(explained).item() for seed in range(10)]
    text = f"{np.mean(shares):.2f} ({min(shares):.2f}-{max(shares):.2f})"
    yield Row(
        "Sepsis: variance in admission explained", text, target=verdict("0.3", min(shares) >= 0.3)
    )

    orders = _read("clinical/mimic-iv-demo/poe.csv.gz", "hadm_id", "order_type", "ordertime")
    for name, log in ("Sepsis", events), ("MIMIC orders", orders):
        same = mean_agreement([finals(log), finals(log.sample(fraction=1, shuffle=True, seed=0))])
        yield Row(
            f"{name}: ARI after shuffling rows", f"{same:.2f}", target=verdict("1", same == 1)
        )
