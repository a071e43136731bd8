"""The published sequence algorithms: speed beside their peers, quality, and replays."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import fastcluster
import kmedoids
import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from scripts.benchmarks._data import DATA, SEPSIS_FIELDS, event_file, labelled, scratch
from scripts.benchmarks._measure import Row, compare, process, race, seconds, verdict
from scripts.harness import STREAMCLUST
from scripts.mutants import mutants
from streamclust import KSPAM, POPC, SCWSPS, Bottleneck, PSClu
from streamclust.algorithms.common.features import PatternBased
from streamclust.algorithms.common.nodes import Means, Sets
from streamclust.algorithms.common.starts import merged
from streamclust.algorithms.scwsps import rarities_of, weighted
from streamclust.columns.batch import SequenceBatch
from streamclust.patterns.rows import Rows

SEEDS = range(3)
START_ROWS = 20_000
VARIANTS = [
    Bottleneck(),
    *(kind(init=init) for kind in (KSPAM, SCWSPS) for init in ("spread", "overcut", "paper")),
    POPC(),
    POPC(linkage="jaccard"),
    PSClu(),
    PSClu(init="paper"),
]


def rows() -> Iterator[Row]:
    yield from psclu_rows()
    yield from start_rows()
    yield from quality_rows()
    yield from replay_rows()


def faster_pam(words: list[str], k: int) -> np.ndarray:
    distances = cdist(words, words, scorer=Levenshtein.distance, dtype=np.int32, workers=-1)
    return kmedoids.fasterpam(distances, k, random_state=0).labels


def psclu_rows() -> Iterator[Row]:
    for delta in 50, 0:
        words, roots = mutants(6, 10_000, 50, delta), np.arange(10_000) % 6
        work, ours, peer = f"PSClu, delta {delta}", PSClu(6), partial(faster_pam, words, 6)
        yield race(f"{work}, beside FasterPAM", partial(ours.fit, words), peer, 50)
        found, theirs = (adjusted_rand_score(roots, labels) for labels in (ours.labels_, peer()))
        goal = verdict("0.99", found >= 0.99)
        yield Row(f"{work}, ARI", f"{found:.3f}", f"{theirs:.3f}", target=goal)
        pruned, full = (PSClu(6, init="paper", prune=prune) for prune in (True, False))
        work = f"{work}, the paper's route beside EDClu"
        yield race(work, partial(pruned.fit, words), partial(full.fit, words), None)


def start_rows() -> Iterator[Row]:
    sample, _ = SequenceBatch.of(mutants(20, 2 * START_ROWS, 16, 0, 25, 50)).distinct()
    patterns, counts, _ = PatternBased(max_pattern_length=2).features(sample)
    width = patterns.size
    firsts = np.unique(counts.dense(width, np.bool_), axis=0, return_index=True)[1]
    counts, ones = counts.take(np.sort(firsts)[:START_ROWS]), np.ones(START_ROWS, np.int64)
    weights = weighted(counts, rarities_of(counts, ones, START_ROWS, width))

    def start(table: Rows, kind: type[Means | Sets], size: int) -> None:
        merged(table.take(np.arange(size)), ones[:size], width, kind, 1, overcut=False)

    def peak(table: Rows, kind: type[Means | Sets], size: int) -> float:
        tracemalloc.start()
        start(table, kind, size)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        return megabytes

    for name, table, kind in ("SCWSPS", weights, Means), ("K-SPAM", counts.present(), Sets):
        start(table, kind, 100)
        yield compare(
            f"{name} start, {START_ROWS:,} by {width}, beside fastcluster",
            [seconds(partial(start, table, kind, START_ROWS))],
            [seconds(partial(fastcluster.linkage_vector, table.dense(width), "median"))],
            2,
        )
        small, large = peak(table, kind, START_ROWS // 4), peak(table, kind, START_ROWS)
        yield Row(
            f"{name} start, memory for a quarter and all of the rows",
            f"{small:.0f} and {large:.0f} MB",
            result=f"{large / small:.1f}x",
            target=verdict("linear", large < 5 * small),
        )


def quality_rows() -> Iterator[Row]:
    sets = [(seed, *each[1:]) for seed in SEEDS for each in labelled(seed)]
    for variant in VARIANTS:
        work, scores, total = repr(variant), [], 0.0
        variant.fit(["ab", "ab", "cd", "ce"])
        for seed, sequences, labels in sets:
            variant.set_params(n_clusters=len(set(labels)), random_state=seed)
            total += seconds(partial(variant.fit, sequences))
            measures = normalized_mutual_info_score, adjusted_rand_score
            scores.append([measure(labels, variant.labels_) for measure in measures])
        nmi, ari = np.mean(scores, axis=0)
        result = f"NMI {nmi:.3f}, ARI {ari:.3f}"
        yield Row(f"{work}, twelve labelled sets", f"{total / len(SEEDS):.3g} s", result=result)


def replay_rows() -> Iterator[Row]:
    sepsis, msnbc = [DATA / "clinical" / "sepsis_pm4py.csv.gz", *SEPSIS_FIELDS], event_file("msnbc")
    inputs = {"Sepsis log": sepsis, "MSNBC events": [msnbc], "with a gap": [msnbc, "--gap", "30m"]}
    for name in "bottleneck", "kspam", "scwsps", "popc", "psclu":
        replay = [*STREAMCLUST, "replay", "--algorithm", name, "--out", scratch("finals.jsonl")]
        process(*replay, *sepsis, "--gap", "1d")()
        times = [f"{seconds(process(*replay, *words)):.3g} s" for words in inputs.values()]
        yield Row(f"replay with {name}: {', '.join(inputs)}", ", ".join(times))
