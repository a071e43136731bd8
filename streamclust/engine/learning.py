"""Making the next model. These are pure functions, slow enough to run beside ingest."""

import dataclasses
import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.protocol import UNASSIGNED
from streamclust.algorithms.registry import DEFAULT, algorithm_named
from streamclust.columns.sequences import Corpus, Sample
from streamclust.columns.texts import Vocabulary
from streamclust.engine.running_stats import FIXED_POINT
from streamclust.engine.summary import Summary, merge_draws
from streamclust.kernels import Float64s, Int32s
from streamclust.model.cohorts import find_cohorts
from streamclust.model.descriptions import Fitted, describe
from streamclust.model.drift import drift
from streamclust.model.forecast import learn_forecast
from streamclust.model.identity import match_ids
from streamclust.model.model import Model
from streamclust.model.sampling import Draw
from streamclust.patterns.protocol import Matched
from streamclust.settings import Settings
from streamclust.settings.algorithms import ON_RECORDS

_RECENT = 2000  # sequences that drift is measured on, and that a medoid is picked from


def recluster(
    previous: Model | None, summaries: list[Summary], settings: Settings, thorough: bool = True
) -> Model:
    population = sum(summary.progress.sequences for summary in summaries)
    draw = merge_draws(summaries, settings.sample_size)
    model = fit(previous, draw, population, settings)
    return elaborate(model, settings) if thorough else model


def fit(previous: Model | None, draw: Draw, population: int, settings: Settings) -> Model:
    """Mine and cluster a sample, starting from the previous model and keeping its ids."""
    name = settings.algorithm or (previous.algorithm if previous else DEFAULT)
    k = settings.k or (previous.k if previous else None)
    number = previous.number + 1 if previous else 1
    old_ids, next_id = (previous.ids, previous.next_id) if previous else (np.zeros(0, np.int32), 0)

    sample, rows = Sample.of(draw.corpus, merge=name not in ON_RECORDS)
    start, recognised = _previous_labels(
        previous, Corpus(sample.sequences, draw.corpus.names, sample.details)
    )
    algorithm = algorithm_named(name, settings.model_dump())
    clusterer = algorithm.fit(sample, k, settings.seed + number - 1, start)

    matched = Matched.of(sample.sequences, clusterer.patterns, sample.details)
    labels, _, fits = clusterer.assign(matched)
    ids, lineage = match_ids(old_ids, next_id, recognised, labels, clusterer.k, sample.weights)
    earlier = _earlier_stabilities(None if lineage else previous, ids)
    fitted = Fitted(draw, sample, rows, matched, labels, ids, algorithm, clusterer, earlier)
    descriptions, baseline, shown = describe(fitted, settings, thorough=False)
    known = np.sort(fits[rows][labels[rows] != UNASSIGNED])
    outlier_below = float(known[int(settings.outlier_share * len(known))]) if len(known) else 0
    return Model(
        number=number,
        recluster=number,
        digest=_digest(draw.corpus.names.data, *clusterer.to_arrays().values()),
        algorithm=name,
        k=k,
        items=Vocabulary(draw.corpus.names),
        clusterer=clusterer,
        ids=ids,
        next_id=max(next_id, int(ids.max()) + 1),
        outlier_below=outlier_below,
        outlier_share=1 - int(np.count_nonzero(known >= outlier_below)) / len(rows),
        baseline=baseline,
        shown=shown,
        descriptions=descriptions,
        lineage=lineage,
        cohorts=find_cohorts(draw, settings) if settings.cohorts else (),
        sample_size=len(rows),
        population=population,
        fitted=fitted,
    )


def elaborate(model: Model, settings: Settings) -> Model:
    """Add what no final assignment depends on: full descriptions, and the forecast."""
    if model.fitted is None:
        return model
    descriptions, _, _ = describe(model.fitted, settings, thorough=True)
    draw, labels = model.fitted.draw, model.fitted.labels[model.fitted.rows]

    order = np.random.default_rng(0).permutation(np.flatnonzero(draw.counted))
    sequences = draw.corpus.sequences.take(order)
    hints = model.hints(sequences, draw.details.take(order))
    forecast = learn_forecast(sequences, hints, labels[order], len(model.ids), model.items.size)
    return dataclasses.replace(model, descriptions=descriptions, forecast=forecast, fitted=None)


def refresh(
    previous: Model, summaries: list[Summary], settings: Settings, thorough: bool = True
) -> Model:
    """Move the centres to where the running sums have them; or recluster, if there is drift."""
    recent = merge_draws(summaries, _RECENT).corpus
    matched = Matched.of(previous.numbered(recent), previous.clusterer.patterns, recent.details)
    score = drift(previous, matched)
    if score >= settings.drift_threshold:
        return dataclasses.replace(recluster(previous, summaries, settings, thorough), drift=score)
    summaries = [s for s in summaries if s.fit == previous.digest and s.progress.window]
    if not summaries:
        return previous
    # Windows are equally long whatever their traffic, so a busy partition's must count for more.
    weights = np.array([s.progress.closed / s.progress.window for s in summaries])
    weights /= weights.min()
    sums = sum(w * s.sums for w, s in zip(weights, summaries, strict=True)) / FIXED_POINT
    sizes = sum(w * s.sizes for w, s in zip(weights, summaries, strict=True))
    clusterer = previous.clusterer.recentred(np.asarray(sums), np.asarray(sizes), matched)
    return dataclasses.replace(
        previous, number=previous.number + 1, clusterer=clusterer, drift=score
    )


def _digest(*arrays: NDArray[Any]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def _earlier_stabilities(previous: Model | None, ids: Int32s) -> Float64s:
    known = {each.cluster: each.stability for each in previous.descriptions} if previous else {}
    return np.array([known.get(id_) for id_ in ids.tolist()], np.float64)  # None becomes NaN


def _previous_labels(previous: Model | None, corpus: Corpus) -> tuple[Int32s | None, Int32s]:
    """Where a fit starts, and the labels that vouch for an id: an outlier's does not."""
    nobody = np.full(corpus.sequences.size, UNASSIGNED, np.int32)
    if previous is None:
        return None, nobody
    scored = previous.predict(previous.numbered(corpus), corpus.details)
    labels = scored.labels
    used = np.unique(labels[labels != UNASSIGNED])
    start = np.where(labels == UNASSIGNED, nobody, np.searchsorted(used, labels)).astype(np.int32)
    vouching = np.where(previous.answers(scored).outliers, nobody, labels)
    return start if len(used) else None, vouching
