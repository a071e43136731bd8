"""What the parts of one running instance share."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from aiokafka import TopicPartition

from streamclust.engine.engine import Engine
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kafka.layout import Layout
from streamclust.kafka.outbox import Outbox
from streamclust.kafka.topics import Shape, Topics
from streamclust.model.model import Model
from streamclust.settings import Settings
from streamclust.web.status import Status

if TYPE_CHECKING:
    from streamclust.daemon.clustering import Clustering


@dataclass
class Context:
    """One instance of a service: its engine, its topics, and the stages that are running."""

    settings: Settings
    engine: Engine
    status: Status
    reader: MessageReader
    pseudonyms: Pseudonyms
    outbox: Outbox
    topics: Topics
    shapes: dict[str, Shape]
    layout: Layout
    stages: dict[int, "Clustering"] = field(default_factory=dict)  # of the engine's partitions
    settings_stored: bool = False

    def output(self, topic: str, number: int) -> TopicPartition:
        """An operator may have made an output topic with another number of partitions."""
        return TopicPartition(topic, number % self.shapes[topic].partitions)

    def install(self, model: Model) -> None:
        self.status.note_model(model)
        for number, released in self.engine.install_by_partition(model).items():
            self.stages[number].publish(released)
