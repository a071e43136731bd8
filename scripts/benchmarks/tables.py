"""The record and matrix algorithms: speed, then F-measure / entropy / purity beside three peers."""

import warnings
from collections.abc import Iterator

import kmedoids
import numpy as np
import orjson
import pandas as pd
from kmodes.kprototypes import KPrototypes
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.preprocessing import minmax_scale

from scripts.benchmarks._agreement import agreement
from scripts.benchmarks._data import DATA
from scripts.benchmarks._measure import Row, compare, process, race, seconds, spread
from scripts.harness import STREAMCLUST
from streamclust import ExDetective, ModEx, PCluster, SeedDetective
from streamclust.tabular.pcluster.cohorts import cohorts

TABLES = DATA / "tables"
MIXED = "heart_statlog", "credit_approval", "german_credit", "contraceptive", "adult"
QUALITY_ROWS = 3000  # PAM holds every distance


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    categorical = orjson.loads((TABLES / "categorical_columns.json").read_bytes())[name]
    table = pd.read_csv(next(TABLES.glob(f"{name}.csv*")), na_values="?")
    return table.drop(columns="label").astype(dict.fromkeys(categorical, "category")), table.label


def for_peers(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Numbers from 0 to 1 with the mean for a missing one, and codes, where missing is one more."""
    numbers, categories = table.select_dtypes("number"), table.select_dtypes("category")
    codes = categories.apply(lambda column: pd.factorize(column, use_na_sentinel=False)[0])
    return minmax_scale(numbers.fillna(numbers.mean())), codes.to_numpy()


def k_means(numbers: np.ndarray, codes: np.ndarray, k: int) -> np.ndarray:
    # Scaled so that another category is as far as the whole range of a number.
    flags = [np.eye(column.max() + 1)[column] / np.sqrt(2) for column in codes.T]
    return KMeans(k, n_init=3, random_state=0).fit_predict(np.hstack([numbers, *flags]))


def k_prototypes(numbers: np.ndarray, codes: np.ndarray, k: int) -> np.ndarray:
    """One start, from random rows: its own starts fail when k is a good share of the rows."""
    both = np.hstack([numbers, codes])
    first = np.random.default_rng(0).permutation(np.unique(both, axis=0))[:k]
    init = np.hsplit(first, [numbers.shape[1]])
    peer = KPrototypes(k, init=init, n_init=1, random_state=0)
    return peer.fit(both, categorical=list(range(numbers.shape[1], both.shape[1]))).labels_


def pam(numbers: np.ndarray, codes: np.ndarray, k: int) -> np.ndarray:
    gaps = cdist(numbers, numbers, "cityblock") + cdist(codes, codes, "hamming") * codes.shape[1]
    return kmedoids.fasterpam(gaps, k, random_state=0, n_cpu=1).labels


def quality() -> Iterator[Row]:
    for name in MIXED:
        table, classes = load(name)
        if len(table) > QUALITY_ROWS:
            table = table.sample(QUALITY_ROWS, random_state=0)
        classes, inputs = classes[table.index], for_peers(table)
        for ours in ExDetective(), ModEx(), SeedDetective(), SeedDetective(classes.nunique()):
            k = ours.fit(table).n_clusters_
            with warnings.catch_warnings(action="ignore"):
                peers = [
                    f"{peer.__name__} {agreement(classes, peer(*inputs, k))}"
                    for peer in (k_means, k_prototypes, pam)
                ]
            work = f"{name}, {ours!r}, {k} clusters"
            yield Row(work, str(agreement(classes, ours.labels_)), "; ".join(peers))


def latest_lab_values() -> np.ndarray:
    events = pd.read_csv(DATA / "clinical" / "mimic-iv-demo" / "labevents.csv.gz")
    events = events.sort_values("charttime", kind="stable")
    return events.pivot_table("valuenum", "hadm_id", "itemid", aggfunc="last").to_numpy()


def speed() -> Iterator[Row]:
    adult, ours = load("adult")[0], SeedDetective()
    times = [seconds(lambda: ours.fit(adult)) for _ in range(4)][1:]
    peer = seconds(lambda: k_prototypes(*for_peers(adult), ours.n_clusters_))
    yield compare(f"Seed-Detective on adult, {ours.n_clusters_} clusters", times, [peer], 10)

    yeast = pd.read_csv(TABLES / "yeast_tavazoie.csv", index_col=0, na_values=-1)
    direct, pruned = (PCluster(2, min_rows=40, min_columns=7, pruning=p) for p in ("none", "plain"))
    row = race("", lambda: direct.fit(yeast), lambda: pruned.fit(yeast), 10)
    assert all(map(np.array_equal, direct.biclusters_, pruned.biclusters_))
    yield row._replace(work=f"pCluster on yeast (40, 7, 2), the same {len(direct.rows_)} clusters")

    labs = latest_lab_values()
    alone = {
        "cohorts of the MIMIC demo's lab values": lambda: cohorts(labs),
        "`table` on heart_statlog": process(*STREAMCLUST, "table", TABLES / "heart_statlog.csv"),
        "`table` on adult": process(*STREAMCLUST, "table", TABLES / "adult.csv.gz"),
    }
    for work, run in alone.items():
        yield Row(work, spread([seconds(run) for _ in range(4)][1:]))


def rows() -> Iterator[Row]:
    yield from speed()
    yield from quality()
