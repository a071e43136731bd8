"""What the service knows about itself, for the pages and the metrics to read."""

from collections import Counter
from dataclasses import dataclass, field

from prometheus_client import Histogram

from streamclust.engine.partition import Partition
from streamclust.ingest.records import Ledger
from streamclust.model.model import Model
from streamclust.output.history import History


def _seconds(name: str, text: str) -> Histogram:
    buckets = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
    return Histogram(f"streamclust_{name}_duration_seconds", text, buckets=buckets, registry=None)


@dataclass
class Status:
    """Counts are this process's own since it started, so those of several instances add up."""

    model: Model | None = None
    model_at: float = 0
    partitions: dict[int, Partition] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    skipped: Counter[str] = field(default_factory=Counter)  # by the engine, after the ledger
    closed: Counter[str] = field(default_factory=Counter)  # by reason
    finals: Counter[int] = field(default_factory=Counter)  # by cluster
    changes: Counter[str] = field(default_factory=Counter)  # of lineage, by kind
    counts: Counter[str] = field(default_factory=Counter)
    history: History | None = None  # kept once there is a page to show it
    last_event_at: float = 0
    last_checkpoint_at: float = 0
    lag: dict[tuple[str, int], int] = field(default_factory=dict)
    checkpoint_cpu: float = 0
    leader: bool = False
    not_ready: str | None = "starting"
    unhealthy: str | None = None
    reclusters: Histogram = field(
        default_factory=lambda: _seconds("recluster", "Time to mine and fit.")
    )
    checkpoints: Histogram = field(
        default_factory=lambda: _seconds("checkpoint", "Time to checkpoint.")
    )
    restores: Histogram = field(
        default_factory=lambda: _seconds("restore", "Time to restore a partition.")
    )
