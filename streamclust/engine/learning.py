"""Making the next model. These are pure functions, slow enough to run beside ingest."""

import dataclasses
import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.protocol import UNASSIGNED, Algorithm
from streamclust.algorithms.registry import DEFAULT, algorithm_named
from streamclust.engine.descriptions import describe
from streamclust.engine.identity import match_ids
from streamclust.engine.model import Model
from streamclust.engine.summary import Draw, Summary, merge_draws
from streamclust.engine.tally import FIXED_POINT
from streamclust.kernels import Int32s
from streamclust.patterns.protocol import Matched
from streamclust.sequences.packed import Corpus, Sample
from streamclust.sequences.texts import Vocabulary
from streamclust.settings import Settings

OUTLIER_SHARE = 0.01  # of the sample: an outlier fits worse than all but this
_MEDOID_CANDIDATES = 1000


def recluster(previous: Model | None, summaries: list[Summary], settings: Settings) -> Model:
    population = sum(summary.progress.sequences for summary in summaries)
    return fit(previous, merge_draws(summaries, settings.sample_size), population, settings)


def fit(previous: Model | None, draw: Draw, population: int, settings: Settings) -> Model:
    """Mine and cluster a sample, starting from the previous model and keeping its ids."""
    name = settings.algorithm or (previous.algorithm if previous else DEFAULT)
    k = settings.k or (previous.k if previous else None)
    number = previous.number + 1 if previous else 1
    old_ids, next_id = (previous.ids, previous.next_id) if previous else (np.zeros(0, np.int32), 0)

    sample, rows = Sample.of(draw.corpus)
    start, recognised = _previous_labels(previous, Corpus(sample.sequences, draw.corpus.names))
    algorithm: Algorithm = algorithm_named(name, settings.model_dump())
    clusterer = algorithm.fit(sample, k, settings.seed + number - 1, start)

    matched = Matched.of(sample.sequences, clusterer.patterns)
    labels, _, fits = clusterer.assign(matched)
    ids, lineage = match_ids(old_ids, next_id, recognised, labels, clusterer.k, sample.weights)
    names, patterns = draw.corpus.names.to_list(), clusterer.patterns
    descriptions, baseline, shown = describe(
        matched.counts, labels, rows, draw.owners, ids, patterns, names, settings.min_keys
    )
    assigned = np.sort(fits[rows][labels[rows] != UNASSIGNED])
    return Model(
        number=number,
        recluster=number,
        fit=_digest(draw.corpus.names.data, *clusterer.to_arrays().values()),
        algorithm=name,
        k=k,
        items=Vocabulary(draw.corpus.names),
        clusterer=clusterer,
        ids=ids,
        next_id=max(next_id, int(ids.max()) + 1),
        outlier_below=float(assigned[int(OUTLIER_SHARE * len(assigned))]) if len(assigned) else 0,
        baseline=baseline,
        shown=shown,
        descriptions=descriptions,
        lineage=lineage,
        sample_size=len(rows),
        population=population,
    )


def refresh(previous: Model, summaries: list[Summary], settings: Settings) -> Model:
    """Move the centres to where the partitions' running sums have them."""
    summaries = [s for s in summaries if s.fit == previous.fit and s.progress.window]
    if not summaries:
        return previous
    # Windows are equally long whatever their traffic, so a busy partition's must count for more.
    weights = np.array([s.progress.closed / s.progress.window for s in summaries])
    weights /= weights.min()
    sums = sum(w * s.sums for w, s in zip(weights, summaries, strict=True)) / FIXED_POINT
    sizes = sum(w * s.sizes for w, s in zip(weights, summaries, strict=True))
    recent = previous.numbered(merge_draws(summaries, _MEDOID_CANDIDATES).corpus)
    clusterer = previous.clusterer.recentred(
        np.asarray(sums), np.asarray(sizes), Matched.of(recent, previous.clusterer.patterns)
    )
    return dataclasses.replace(previous, number=previous.number + 1, clusterer=clusterer)


def _digest(*arrays: NDArray[Any]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def _previous_labels(previous: Model | None, corpus: Corpus) -> tuple[Int32s | None, Int32s]:
    """Where a fit starts, and the labels that vouch for an id: an outlier's does not."""
    nobody = np.full(corpus.sequences.size, UNASSIGNED, np.int32)
    if previous is None:
        return None, nobody
    verdicts = previous.judge(previous.numbered(corpus))
    labels = verdicts.labels
    used = np.unique(labels[labels != UNASSIGNED])
    start = np.where(labels == UNASSIGNED, nobody, np.searchsorted(used, labels)).astype(np.int32)
    return start if len(used) else None, np.where(
        previous.answers(verdicts).outliers, nobody, labels
    )
