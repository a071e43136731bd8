"""What the parts of one running instance share."""

from typing import NamedTuple

from aiokafka import TopicPartition

from streamclust.daemon.node import Node
from streamclust.daemon.runtime import in_thread
from streamclust.engine.storage.model_format import load_model
from streamclust.ingest.messages import MessageReader
from streamclust.kafka import blobs
from streamclust.kafka.clients import consumer
from streamclust.kafka.layout import Layout
from streamclust.kafka.outbox import Outbox
from streamclust.kafka.topics import Shape, Topics
from streamclust.model.model import Model
from streamclust.settings import Settings


class Context(NamedTuple):
    settings: Settings
    topics: Topics
    shapes: dict[str, Shape]
    layout: Layout
    node: Node
    reader: MessageReader
    outbox: Outbox

    def place(self, topic: str, number: int) -> TopicPartition:
        """An operator may have made an output topic with another number of partitions."""
        return TopicPartition(topic, number % self.shapes[topic].partitions)


def keeps_given_model(settings: Settings) -> bool:
    """Otherwise a stored model wins over the one in the settings."""
    return settings.freeze and settings.model is not None


async def stored_model(settings: Settings, topics: Topics) -> Model | None:
    place = TopicPartition(topics.model, 0)
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        manifest = await blobs.latest(reader, place)
        data = manifest and await blobs.load(reader, place, manifest)
    return await in_thread(load_model, data, place.topic) if data else None
