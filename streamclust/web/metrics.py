"""Prometheus metrics, built at each scrape so that retired clusters vanish."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamclust.columns.batch import REASONS
from streamclust.engine.lookups import open_by_cluster
from streamclust.engine.view import EngineView
from streamclust.ingest import records
from streamclust.model.identity import KINDS
from streamclust.model.model import Model
from streamclust.output.figures.breakdowns import ALL
from streamclust.sequencing import shaping
from streamclust.settings.outcomes import PERIODS
from streamclust.web.status import Status
from streamclust.web.supports import TOP_PATTERNS, Supports
from streamclust.web.window_figures import WindowFigures

COUNTS = {
    "provisionals_dropped": "Provisional assignments given up while the broker was away.",
    "learning_failures": "Reclusters and refreshes that failed and left the old model in place.",
    "checkpoint_failures": "Times that a partition had to go back to its last checkpoint.",
    "records_lost": "Records that retention deleted before they were read.",
}
_OUTCOME_PARTS = {
    "mean": "An outcome's rate, mean amount or mean seconds",
    "low": "The low end of its 95% interval",
    "high": "The high end of its 95% interval",
    "sequences": "Closed sequences for which it is known",
}
_TOP_VALUES = 20


class Collector:
    """Turns the engine's view and the status into series."""

    def __init__(self, view: Callable[[], EngineView], status: Status, supports: Supports) -> None:
        self._view, self._status, self._supports = view, status, supports

    def collect(self) -> Iterator[Metric]:
        status, ledger, view = self._status, self._status.ledger, self._view()
        counts, progress = view.counts, view.progress
        skips = _all(ledger.skipped + counts.skipped, records.SKIP_REASONS + shaping.SKIP_REASONS)
        yield _counter("records_consumed", "Records read from the input.", ledger.read)
        yield _counter("events_consumed", "Records that became events.", ledger.events)
        yield _counter("records_skipped", "Records left out.", skips, "reason")
        yield _counter(
            "sequences_closed", "Sequences closed.", _all(counts.closed, REASONS[1:]), "reason"
        )
        changes = _all(status.changes, KINDS)
        yield _counter("cluster_changes", "Cluster ids that appeared or ended.", changes, "kind")
        yield _counter(
            "events_late", "Events that came after their sequence had closed.", counts.late
        )
        yield _counter(
            "corrections_late", "Corrections that came after their final.", counts.late_corrections
        )
        yield _counter("outliers", "Final assignments that fit no cluster well.", counts.outliers)
        yield _counter("provisionals", "Provisional assignments made.", counts.provisionals)
        for name, text in COUNTS.items():
            yield _counter(name, text, status.counts[name])
        yield _counter(
            "checkpoint_cpu_seconds", "CPU time spent making snapshots.", status.checkpoint_cpu
        )
        yield _gauge("open_sequences", "Keys with an open sequence.", progress.open)
        yield _gauge("window_sequences", "Closed sequences in the window.", progress.window)
        yield _gauge("partitions", "Partitions whose state is here.", len(view.partitions))
        yield _gauge("leader", "1 on the instance that reclusters.", status.leader)
        yield _gauge(
            "consumer_lag_records", "Records not yet read.", status.lag, "topic", "partition"
        )
        yield _gauge(
            "last_event_timestamp_seconds", "When an event last came.", status.last_event_at
        )
        yield _gauge(
            "last_checkpoint_timestamp_seconds",
            "When a checkpoint was last committed.",
            status.last_checkpoint_at,
        )
        yield _gauge(
            "model_number",
            "The model in use; 0 before the first.",
            view.model.number if view.model else 0,
        )
        if view.model:
            yield from self._of_model(view, view.model)
        for histogram in status.reclusters, status.checkpoints, status.restores:
            yield from histogram.collect()

    def _of_model(self, view: EngineView, model: Model) -> Iterator[Metric]:
        status, ids = self._status, model.ids.tolist()
        sizes: Counter[int] = Counter()
        for partition in view.partitions:
            sizes.update(partition.scoring.sizes(partition.window) if partition.scoring else {})
        durations = {d.cluster: d.duration for d in model.descriptions if d.duration is not None}
        yield _gauge(
            "cluster_duration_seconds",
            "Median duration of a cluster's sequences.",
            durations,
            "cluster",
        )
        yield _gauge(
            "drift_score", "How far the window had moved from the last fit, 0 to 1.", model.drift
        )
        # The model picks them, so that every instance reports the same ones.
        supports = {
            text: int(self._supports.counts[index])
            for index, text in model.top_patterns(TOP_PATTERNS).items()
        }
        yield _gauge(
            "model_age_seconds",
            "Time since the model came into use.",
            time.time() - status.model_at,
        )
        yield _gauge(
            "cluster_sequences",
            "Closed sequences of the window in each cluster.",
            _all(sizes, ids),
            "cluster",
        )
        yield _gauge(
            "cluster_open_sequences",
            "Open sequences in each cluster, by their latest provisional.",
            open_by_cluster(view),
            "cluster",
        )
        yield _counter(
            "assignments",
            "Final assignments to each cluster.",
            _all(view.counts.finals, ids),
            "cluster",
        )
        yield _gauge(
            "pattern_support_sequences",
            "Sequences of the window that contain each top pattern.",
            supports,
            "pattern",
        )


class FigureCollector:
    """Turns outcomes and breakdowns into series. What is withheld has none."""

    def __init__(self, figures: WindowFigures) -> None:
        self._figures = figures

    def collect(self) -> Iterator[Metric]:
        clusters = dict(self._figures.shown)
        overall = clusters.pop(ALL, {})
        for part, text in _OUTCOME_PARTS.items() if "outcomes" in overall else ():
            everyone = _outcome_parts(overall, part)
            each = {
                (id_, name): value
                for id_, own in clusters.items()
                for name, value in _outcome_parts(own, part).items()
            }
            yield _gauge(f"outcome_{part}", f"{text}, in the window.", everyone, "outcome")
            yield _gauge(
                f"cluster_outcome_{part}", f"{text}, by cluster.", each, "cluster", "outcome"
            )
        # A series for each day would grow without end, and Prometheus has time already.
        fields = {name: each for name, each in overall.get("by", {}).items() if name not in PERIODS}
        top = {(name, e["value"]) for name, each in fields.items() for e in each[:_TOP_VALUES]}
        sizes = {
            (id_, name, entry["value"]): entry["sequences"]
            for id_, own in clusters.items()
            for name in fields
            for entry in own["by"][name]
            if entry["value"] is not None and (name, entry["value"]) in top
        }
        if fields:
            text = "Closed sequences of the window in each cluster, by a field's commonest values."
            yield _gauge("cluster_breakdown_sequences", text, sizes, "cluster", "by", "value")


def _outcome_parts(shown: dict[str, Any], part: str) -> dict[str, float]:
    return {name: each[part] for name, each in shown["outcomes"].items() if each[part] is not None}


def _all(counts: Mapping[Any, int], labels: Iterable[Any]) -> dict[Any, int]:
    return {label: counts.get(label, 0) for label in labels}


def _counter(name: str, text: str, values: Any, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"streamclust_{name}", text, labels=labels), values)


def _gauge(name: str, text: str, values: Any, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"streamclust_{name}", text, labels=labels), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Any) -> Metric:
    """`values` is a number, or a dict of numbers by label or by tuple of labels."""
    for labels, value in values.items() if isinstance(values, dict) else [((), values)]:
        family.add_metric(
            [str(v) for v in (labels if isinstance(labels, tuple) else [labels])], value
        )
    return family
