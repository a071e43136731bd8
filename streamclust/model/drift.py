"""How far the window has moved from the sample that the model was fitted on."""

import dataclasses

import numpy as np

from streamclust.algorithms.protocol import cluster_sizes
from streamclust.columns.batch import SequenceBatch
from streamclust.model.model import Model
from streamclust.patterns.protocol import Matched

_PATTERNS = 200  # the commonest, then or now
# So that the default threshold is met by a tenth of the traffic changing cluster or patterns, and
# by a twentieth of it fitting no cluster.
_SHIFT_WEIGHT, _OUTLIER_WEIGHT = 2, 4


def drift(model: Model, recent: Matched) -> float:
    """From 0 to 1: the largest of the shifts in supports, in cluster shares, and in fit."""
    size = recent.sequences.size
    scored = model.fit.clusterer.assign(recent)
    then = model.fit.shares
    now = cluster_sizes(scored.labels, recent.batch.weights, len(then)) / size
    supports = np.bincount(recent.counts.columns, minlength=len(model.fit.baseline)) / size
    top = np.argsort(-np.maximum(supports, model.fit.baseline), kind="stable")[:_PATTERNS]
    shifts: list[tuple[np.ndarray, np.ndarray]] = [
        (then, now),
        (model.fit.baseline[top], supports[top]),
    ]
    scores = [_SHIFT_WEIGHT * _shift(*pair, min(size, model.fit.sample_size)) for pair in shifts]
    flagged = model.fit.outliers.apply(scored, recent.sequences)[1]
    outliers = float(flagged.mean()) - model.fit.outliers.expected_share
    return float(np.clip(max(*scores, _OUTLIER_WEIGHT * outliers), 0, 1))


def with_drift(model: Model, sample: SequenceBatch) -> Model:
    recent = Matched.of(model.fit.numbered(sample), model.fit.clusterer.patterns)
    return dataclasses.replace(model, drift=drift(model, recent))


def _shift(then: np.ndarray, now: np.ndarray, size: int) -> float:
    """The share of the mass that has moved, beyond what samples of this size differ by anyway."""
    mean = (then + now) / 2
    noise = np.sqrt(mean * (1 - mean) / size)
    return float(np.maximum(np.abs(now - then) - noise, 0).sum() / max(2 * mean.sum(), 1e-9))
