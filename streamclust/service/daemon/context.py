"""What the parts of one running instance share."""

from typing import NamedTuple

from aiokafka import TopicPartition

from streamclust.engine.models.model import Model
from streamclust.engine.storage.model_format import load_model
from streamclust.ingest.messages import MessageReader
from streamclust.kafka import blobs
from streamclust.kafka.clients import consumer
from streamclust.kafka.layout import Layout
from streamclust.kafka.outbox import Outbox
from streamclust.kafka.topics import Shape, Topics
from streamclust.service.node import Node
from streamclust.settings import Settings


class Context(NamedTuple):
    settings: Settings
    topics: Topics
    shapes: dict[str, Shape]
    layout: Layout
    node: Node
    reader: MessageReader
    outbox: Outbox

    @property
    def keeps_given_model(self) -> bool:
        return self.settings.freeze and self.settings.model is not None

    async def stored_model(self) -> Model | None:
        place = TopicPartition(self.topics.model, 0)
        async with consumer(self.settings, fetch_max_wait_ms=20) as reader:
            manifest = await blobs.latest(reader, place)
            return manifest and load_model(await blobs.load(reader, place, manifest), place.topic)

    def place(self, topic: str, number: int) -> TopicPartition:
        """An operator may have made an output topic with another number of partitions."""
        return TopicPartition(topic, number % self.shapes[topic].partitions)
