"""The next model of a live engine, from the summaries of its partitions."""

import dataclasses

import numpy as np

from streamclust.engine.running_stats import FIXED_POINT
from streamclust.engine.summary import Summary, merge_samples
from streamclust.model.drift import drift, with_drift
from streamclust.model.fitting import described, elaborate, fit
from streamclust.model.model import Model
from streamclust.patterns.protocol import Matched
from streamclust.settings import Settings

_RECENT = 2000  # sequences that drift is measured on, and that a medoid is picked from


def recluster(
    previous: Model | None, summaries: list[Summary], settings: Settings, thorough: bool = True
) -> Model:
    population = sum(summary.progress.sequences for summary in summaries)
    # A partition that has not noticed a change yet would drown it in what came before.
    drawn = [s for s in summaries if previous and s.strange_to == previous.digest] or summaries
    sample = merge_samples(drawn, settings.sample_size)
    model = fit(previous, sample, population, settings, _displays(summaries))
    return elaborate(model, settings) if thorough else model


def measure(frozen: Model, summaries: list[Summary]) -> Model:
    """The same model under the same number, with its drift as of now."""
    return with_drift(frozen, merge_samples(summaries, _RECENT))


def refresh(
    previous: Model, summaries: list[Summary], settings: Settings, thorough: bool = True
) -> Model:
    """Move the centres to where the running sums have them; or recluster, if there is drift."""
    clusterer = previous.fit.clusterer
    recent = Matched.of(
        previous.fit.numbered(merge_samples(summaries, _RECENT)), clusterer.patterns
    )
    score = drift(previous, recent)
    if score >= settings.drift_threshold:
        return dataclasses.replace(recluster(previous, summaries, settings, thorough), drift=score)
    summaries = [s for s in summaries if s.digest == previous.digest and s.progress.window]
    if not summaries:
        return previous
    # Windows are equally long whatever their traffic, so a busy partition's must count for more.
    weights = np.array([s.progress.closed / s.progress.window for s in summaries])
    weights /= weights.min()
    sums = np.tensordot(weights, [s.sums for s in summaries], 1) / FIXED_POINT
    sizes = weights @ [s.sizes for s in summaries]
    moved = clusterer.recentred(sums, sizes, recent)
    outliers = previous.fit.outliers.moved(clusterer, moved, recent, sums, sizes)
    fitted = dataclasses.replace(previous.fit, clusterer=moved, outliers=outliers)
    model = dataclasses.replace(previous, number=previous.number + 1, fit=fitted, drift=score)
    sample = merge_samples(summaries, settings.sample_size)
    return described(model, sample, settings, _displays(summaries))


def _displays(summaries: list[Summary]) -> dict[str, str]:
    return {item: text for summary in summaries for item, text in summary.displays.items()}
