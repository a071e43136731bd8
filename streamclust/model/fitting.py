"""From a sample and the previous model to the next. Pure, and slow enough to run beside ingest."""

import dataclasses
import hashlib
import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.common.starts import number_of_clusters
from streamclust.algorithms.protocol import Algorithm, cluster_sizes
from streamclust.algorithms.registry import DEFAULT, algorithm_named
from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Float64s, Int32s
from streamclust.model import sampling
from streamclust.model.cohorts import find_cohorts
from streamclust.model.descriptions import Description, LabelledSample, describe
from streamclust.model.descriptions.stability import stabilities
from streamclust.model.fit import Fit, merged_for
from streamclust.model.forecast import learn_forecast
from streamclust.model.identity import NO_CLUSTERS
from streamclust.model.model import Model
from streamclust.model.nulls import learnt_nothing
from streamclust.model.outliers import calibrate
from streamclust.model.prefixes import learn_prefix_rule
from streamclust.model.profiles import Profile
from streamclust.model.succession import start_from
from streamclust.patterns.protocol import Matched
from streamclust.sequencing.steps import coarse_times
from streamclust.settings import Settings
from streamclust.settings.carried import Carrier

log = logging.getLogger(__name__)

_ENOUGH_TO_CHOOSE = 400  # sequences; a k from as many gives way only to one that is
_CLEARLY_MORE = 1.4  # times as large


def fit(
    previous: Model | None, sample: SequenceBatch, population: int, settings: Settings
) -> Model:
    """Cluster a canonical sample as the settings say, and describe the clusters."""
    name = settings.algorithm or (previous.algorithm if previous else DEFAULT)
    algorithm = algorithm_named(name, settings.model_dump())
    k = settings.k or (previous.k if previous else None)
    if previous is None and (warning := coarse_times(sample)):
        log.warning(warning)
    model = cluster(previous, sample, algorithm, k, settings.seed, settings.outlier_share)
    if not (previous and learnt_nothing(previous.fit)) and (warning := learnt_nothing(model.fit)):
        log.warning(warning)
    assert model.sample
    earlier = _earlier_stabilities(None if model.lineage else previous, model.ids)
    labels = model.sample.labels[model.sample.rows]
    stable = stabilities(algorithm, sample, labels, earlier, settings.seed)
    names = {each.cluster: each.name for each in previous.descriptions} if previous else {}
    outlines = tuple(
        Description(id_, 0, name=names.get(id_, ""), stability=stability)
        for id_, stability in zip(model.ids.tolist(), stable, strict=True)
    )
    model = described(dataclasses.replace(model, descriptions=outlines), sample, settings)
    carried = settings.carried(Carrier.MODEL)
    if "attributes" in algorithm.columns:  # they name the columns of its records
        carried["attributes"] = settings.attributes
    return dataclasses.replace(
        model,
        fit=dataclasses.replace(model.fit, population=population),
        carried=carried,
        cohorts=find_cohorts(sample, settings) if settings.cohorts else (),
    )


def described(model: Model, sample: SequenceBatch, settings: Settings) -> Model:
    """With its names and cards counted anew on this sample, which may be of any sequences."""
    cards, public = describe(model.fit, model.ids, sample, settings.min_keys, model.descriptions)
    return dataclasses.replace(model, descriptions=cards, public_patterns=public)


def cluster(
    previous: Model | None,
    sample: SequenceBatch,
    algorithm: Algorithm,
    k: int | None,
    seed: int,
    outlier_share: float,
) -> Model:
    """The fit and the ids alone, starting from the previous model's."""
    number = previous.number + 1 if previous else 1
    different, rows = merged_for(algorithm.columns, sample)
    seed += number - 1
    seen = sample if "attributes" in algorithm.columns else sample._replace(attributes=None)
    start = start_from(previous, seen, algorithm, k, seed).of_different(rows)
    learnt = np.flatnonzero(~start.junk)
    warm = None if start.labels is None else start.labels[learnt]
    wanted = k or _grown_k(previous, different, seed)
    clusterer = algorithm.fit(different.take(learnt), wanted, seed, warm)
    matched = Matched.of(different, clusterer.patterns)
    scored = clusterer.assign(matched)
    labels, weights = scored.labels, different.weights
    identity = (previous.identity if previous else NO_CLUSTERS).matched(
        start.recognised, labels, weights, Profile.of_clusters(seen, labels[rows], clusterer.k)
    )
    supports = matched.counts.supports(weights, clusterer.patterns.size)
    fitted = Fit(
        algorithm=algorithm.name,
        names=sample.names,
        clusterer=clusterer,
        digest=_digest(sample.names.data, *clusterer.to_arrays().values()),
        outliers=calibrate(clusterer, matched, scored, outlier_share),
        shares=cluster_sizes(labels, weights, clusterer.k) / sample.size,
        baseline=(supports / sample.size).astype(np.float32),
        sample_size=sample.size,
        population=sample.size,
    )
    labelled = LabelledSample(sample, rows, labels)
    return Model(number, number, k, fitted, identity, sample=labelled)


def elaborate(model: Model, settings: Settings) -> Model:
    """Add the forecast, which no final assignment depends on."""
    if (labelled := model.sample) is None:
        return model
    order = np.random.default_rng(0).permutation(np.flatnonzero(sampling.counted(labelled.batch)))
    batch, labels = labelled.batch.take(order), labelled.labels[labelled.rows][order]
    hints, k = model.hints(batch), len(model.ids)
    forecast = learn_forecast(batch.marked(), hints, labels, k, batch.alphabet)
    prefixes = learn_prefix_rule(batch.sequences, batch.alphabet, settings.outlier_share)
    return dataclasses.replace(model, forecast=forecast, prefixes=prefixes, sample=None)


def _grown_k(previous: Model | None, sample: SequenceBatch, seed: int) -> int | None:
    """A k that was chosen from few sequences is chosen again each time that the sample doubles."""
    if previous is None or previous.fit.columns:  # the trees of records decide theirs at every fit
        return None
    if int(sample.weights.sum()).bit_length() <= previous.fit.sample_size.bit_length():
        return None
    chosen = number_of_clusters(sample, None, seed, None)
    margin = 1 if previous.fit.sample_size < _ENOUGH_TO_CHOOSE else _CLEARLY_MORE
    return chosen if chosen > margin * previous.fit.clusterer.k else None


def _digest(*arrays: NDArray[Any]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def _earlier_stabilities(previous: Model | None, ids: Int32s) -> Float64s:
    known = {each.cluster: each.stability for each in previous.descriptions} if previous else {}
    return np.array([known.get(id_) for id_ in ids.tolist()], np.float64)  # None becomes NaN
