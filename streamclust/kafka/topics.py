"""The topics of a service: their names, and what each must be like."""

from typing import NamedTuple

from aiokafka import TopicPartition

from streamclust.errors import StreamclustError
from streamclust.settings import Settings
from streamclust.settings.kinds import topic_names

Config = dict[str, str]

FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
STREAM = {"cleanup.policy": "delete"}
COMPACTED = {"cleanup.policy": "compact"}
# The segment being written is never compacted, so it is kept small and young. The least lag lets
# a reader finish a blob.
PROMPT_COMPACTION = {
    "segment.bytes": str(64 << 20),
    "segment.ms": "600000",
    "min.compaction.lag.ms": "120000",
    "max.compaction.lag.ms": "600000",
}
MESSAGE_BYTES = 512 * 1024  # the most that we put in one message or batch: half the usual limit
_FEWEST_MESSAGE_BYTES = 4096
_CURRENT_SECONDS = 7 * 86_400  # beyond the gap, for which a key's latest answer is kept


class Shape(NamedTuple):
    """A topic as it is. Its configuration is empty if we may not read it."""

    partitions: int
    replicas: int
    config: Config = {}  # noqa: RUF012

    @property
    def compacted(self) -> bool:
        return "compact" in self.config.get("cleanup.policy", "")

    @property
    def message_bytes(self) -> int:
        return min(MESSAGE_BYTES, int(self.config.get("max.message.bytes", 2 * MESSAGE_BYTES)) // 2)

    @property
    def retention(self) -> float:
        """Milliseconds for which a record is sure to stay, bar compaction."""
        if "delete" not in self.config.get("cleanup.policy", ""):
            return float("inf")
        if int(self.config.get("retention.bytes", -1)) >= 0:
            return 0
        time = int(self.config.get("retention.ms", -1))
        return time if time >= 0 else float("inf")

    @property
    def roll_seconds(self) -> float:
        """The age at which the next write closes a segment."""
        names = "segment.ms", "max.compaction.lag.ms"
        return min(int(self.config.get(name, PROMPT_COMPACTION[name])) for name in names) / 1000

    @property
    def tombstone_seconds(self) -> float:
        """For which a tombstone stays after it is first compacted."""
        return int(self.config.get("delete.retention.ms", 86_400_000)) / 1000


class Plan(NamedTuple):
    """A topic to create. What is only `preferred` is left out where the broker refuses it."""

    partitions: int
    required: Config
    preferred: Config = {}  # noqa: RUF012


class Topics:
    """The names of a service's topics."""

    def __init__(self, settings: Settings) -> None:
        self.events, self.outputs = settings.topic or "", settings.outputs or settings.name
        own, public = f"{settings.name}.", f"{self.outputs}."
        self.assignments, self.live = public + "assignments", public + "live"
        self.clusters, self.dead = public + "clusters", public + "dead"
        self.current, self.corrections = public + "current", public + "corrections"
        self.layout, self.model = own + "layout", own + "model"
        self.state, self.summaries = own + "state", own + "summaries"
        self.regrouped, self.forwarded = own + "regrouped", own + "forwarded"
        self.erasures = own + "erasures"
        self.written = list(vars(self).values())[2:]
        self.compacted = self.state, self.summaries, self.model, self.forwarded, self.current
        self.published = self.assignments, self.live, self.clusters, self.dead, self.corrections
        self.inputs, self._settings = topic_names(self.events), settings
        for name in {*self.inputs} & {*self.written}:
            raise StreamclustError(f"{name} is one of the service's own topics")

    def first(self, events: Shape) -> dict[str, Plan]:
        """The layout topic, which tells what the others must be."""
        return {self.layout: Plan(1, FOR_EVER, _durability(events))}

    def for_erasures(self, like: Shape) -> dict[str, Plan]:
        """A topic that a service has only once somebody is erased from it."""
        return {self.erasures: Plan(1, FOR_EVER, _durability(like))}

    def plans(self, events: Shape, partitions: int, regrouped: bool, dead: bool) -> dict[str, Plan]:
        """Of all of them, for a service whose state has so many partitions."""
        durable = _durability(events)
        stream = Plan(partitions, STREAM, durable)
        store = Plan(partitions, COMPACTED, durable | PROMPT_COMPACTION)
        plans = self.first(events) | {
            self.assignments: stream,
            self.live: stream,
            self.clusters: Plan(1, STREAM, durable | FOR_EVER),
            self.state: store,
            self.summaries: store,
            self.model: store._replace(partitions=1),
        }
        if not self._settings.no_current:
            kept_for = int(1000 * ((self._settings.gap or 0) + _CURRENT_SECONDS))
            expiring = {"cleanup.policy": "compact,delete", "retention.ms": str(kept_for)}
            plans[self.current] = store._replace(required=expiring)
        if self._settings.has_corrections:
            plans[self.corrections] = stream
        if dead:
            plans[self.dead] = stream
        if regrouped:
            # An event is forwarded after it was written, so it stays here at least as long.
            kept = FOR_EVER | {"retention.ms": events.config.get("retention.ms", "-1")}
            plans[self.regrouped] = Plan(partitions, kept, durable)
            plans[self.forwarded] = store._replace(partitions=events.partitions)
        return plans

    def check(self, found: dict[str, Shape], accept_loss: bool) -> None:
        """Refuse those that would lose what they hold."""
        stores = self.state, self.summaries, self.model, self.forwarded
        for name, shape in found.items():
            if name in self.inputs and shape.compacted and not accept_loss:
                raise StreamclustError(
                    f"{name} is compacted, so Kafka drops all but the last event of each message "
                    "key: use a topic with cleanup.policy=delete, or give --accept-loss"
                )
            if name not in self.inputs and shape.message_bytes < _FEWEST_MESSAGE_BYTES:
                _refuse(name, "takes too small messages", {"max.message.bytes": "1048588"})
            expires = shape.retention < float("inf")
            if name in stores and expires:
                _refuse(name, "would expire", COMPACTED)
            if name in (self.layout, self.erasures) and (expires or shape.compacted):
                _refuse(name, "would lose records", FOR_EVER)
            if name in (self.regrouped, self.dead) and shape.compacted:
                _refuse(name, "cannot be compacted", STREAM)


def message_bytes(found: dict[str, Shape], topics: Topics) -> int:
    """What every topic that the service writes will take."""
    return min(found[name].message_bytes for name in topics.written if name in found)


def where(topic_partition: TopicPartition) -> str:
    return f"partition {topic_partition.partition} of {topic_partition.topic}"


def spelled(config: Config) -> str:
    return ", ".join(f"{name}={value}" for name, value in config.items())


def _durability(events: Shape) -> Config:
    """A new topic would take the broker's default, and so could be less safe than its input."""
    least = events.config.get("min.insync.replicas")
    return {"min.insync.replicas": least} if least else {}


def _refuse(name: str, problem: str, cure: Config) -> None:
    raise StreamclustError(f"the topic {name} {problem}: set {spelled(cure)} on it")
