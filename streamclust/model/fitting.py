"""From a sample and the previous model to the next. Pure, and slow enough to run beside ingest."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.common.starts import number_of_clusters
from streamclust.algorithms.protocol import Algorithm, cluster_sizes
from streamclust.algorithms.registry import DEFAULT, algorithm_named
from streamclust.columns.batch import SequenceBatch
from streamclust.errors import StreamclustError
from streamclust.kernels import Float64s, Int32s
from streamclust.model import sampling
from streamclust.model.catalogue import NO_EDITS
from streamclust.model.cohorts import find_cohorts
from streamclust.model.descriptions import Description, LabelledSample, describe
from streamclust.model.descriptions.stability import stabilities
from streamclust.model.fit import Fit, merged_for
from streamclust.model.forecast import learn_forecast
from streamclust.model.identity import NO_CLUSTERS
from streamclust.model.labels import NO_LABELS, item_labels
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
    previous: Model | None,
    sample: SequenceBatch,
    population: int,
    settings: Settings,
    displays: Mapping[str, str] = NO_LABELS,
) -> Model:
    """Cluster a canonical sample as the settings say, and describe the clusters."""
    if not sample.size:
        raise StreamclustError("every sequence is a late fragment, and no model learns from those")
    name = settings.algorithm or (previous.algorithm if previous else DEFAULT)
    algorithm = algorithm_named(name, settings.model_dump())
    k = settings.k or (previous.k if previous else None)
    if previous is None and (warning := coarse_times(sample)):
        log.warning(warning)
    model = cluster(previous, sample, algorithm, k, settings.seed, settings.outlier_share)
    if not (previous and learnt_nothing(previous.fit)) and (warning := learnt_nothing(model.fit)):
        log.warning(warning)
    assert model.sample
    earlier = _earlier_stabilities(None if model.lineage else previous, model.identity.ids)
    labels = model.sample.labels[model.sample.rows]
    stable = stabilities(algorithm, sample, labels, earlier, settings.seed)
    outlines = _outlines(model, previous.names if previous else {}, stable)
    model = described(dataclasses.replace(model, descriptions=outlines), sample, settings, displays)
    carried = settings.carried(Carrier.MODEL)
    if "attributes" in algorithm.columns:  # they name the columns of its records
        carried["attributes"] = settings.attributes
    return dataclasses.replace(
        model,
        fit=dataclasses.replace(model.fit, population=population),
        carried=carried,
        cohorts=find_cohorts(sample, settings, model.fit.readable) if settings.cohorts else (),
        period=_period(sample, settings.min_keys),
    )


def described(
    model: Model, sample: SequenceBatch, settings: Settings, displays: Mapping[str, str] = NO_LABELS
) -> Model:
    """With its names and cards counted anew on this sample, which may be of any sequences."""
    labels = item_labels(model.fit, sample, settings.labels, displays)
    fitted, given = dataclasses.replace(model.fit, item_labels=labels), model.catalogue.names
    cards, public = describe(
        fitted, model.ids, model.clusters_of, sample, settings.min_keys, model.descriptions
    )
    cards = tuple(dataclasses.replace(c, name=given.get(c.cluster, c.name)) for c in cards)
    if model.is_too_revealing_for(settings):  # only a fit counts these
        model = dataclasses.replace(model, cohorts=(), period=())
    return dataclasses.replace(
        model,
        fit=fitted,
        descriptions=cards,
        public_patterns=public,
        min_keys=settings.min_keys,
        counted_persons=settings.person is not None,
    )


def recounted(model: Model, sample: SequenceBatch, settings: Settings) -> Model:
    """With new cards under the names that its assignments carry, where those may be shown."""
    counted = described(model, sample, settings)
    cards = tuple(
        card if card.withheld else dataclasses.replace(card, name=model.names[card.cluster])
        for card in counted.descriptions
    )
    return dataclasses.replace(counted, descriptions=cards)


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
    profiles = Profile.of_clusters(seen, labels[rows], clusterer.k)
    old, edits = (previous.identity, previous.catalogue) if previous else (NO_CLUSTERS, NO_EDITS)
    identity = old.matched(start.recognised, labels, weights, profiles, edits.edited)
    edits, identity = edits.after(old, identity)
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
        item_labels=previous.fit.item_labels if previous else {},
    )
    labelled = LabelledSample(sample, rows, labels)
    return Model(number, number, k, fitted, identity, sample=labelled, catalogue=edits)


def elaborate(model: Model, settings: Settings) -> Model:
    """Add the forecast, which no final assignment depends on."""
    if (labelled := model.sample) is None:
        return model
    order = np.random.default_rng(0).permutation(np.flatnonzero(sampling.counted(labelled.batch)))
    batch, labels = labelled.batch.take(order), labelled.labels[labelled.rows][order]
    hints, k = model.hints(batch), len(model.identity.ids)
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


def _outlines(
    model: Model, names: Mapping[int, str], stable: list[float | None]
) -> tuple[Description, ...]:
    """Stability is of a fit's own clusters, so one that is made of several has none."""
    behaviours = list(map(model.catalogue.merged, model.identity.ids.tolist()))
    of = {
        id_: each
        for id_, each in zip(behaviours, stable, strict=True)
        if behaviours.count(id_) == 1
    }
    return tuple(
        Description(id_, 0, name=names.get(id_, ""), stability=of.get(id_))
        for id_ in model.ids.tolist()
    )


def _period(sample: SequenceBatch, min_keys: int) -> tuple[str, ...]:
    """The days by which enough keys had begun, and after which too few went on."""
    if sample.times is None:
        return ()
    days = []
    for times, order in (sample.facts["start"], 1), (sample.facts["end"], -1):
        rows = np.argsort(order * times)
        firsts = np.sort(np.unique(sample.owners[rows], return_index=True)[1])
        days += times[rows[firsts[min_keys - 1 : min_keys]]].tolist()
    return tuple(str(np.datetime64(time, "us").astype("datetime64[D]")) for time in sorted(days))


def _earlier_stabilities(previous: Model | None, ids: Int32s) -> Float64s:
    known = {each.cluster: each.stability for each in previous.descriptions} if previous else {}
    return np.array([known.get(id_) for id_ in ids.tolist()], np.float64)  # None becomes NaN
