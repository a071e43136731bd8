"""What the parts of one running instance share."""

import asyncio
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from aiokafka import TopicPartition

from streamclust.columns.byte_strings import ByteStrings
from streamclust.daemon.current import Said
from streamclust.engine.engine import Engine
from streamclust.errors import StreamclustError
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kafka.decisions import Decision
from streamclust.kafka.erasures import IN_USE, ErasureLog, ensure_log
from streamclust.kafka.layout import Layout
from streamclust.kafka.outbox import Outbox
from streamclust.kafka.producer import Messages
from streamclust.kafka.topics import Shape, Topics, message_bytes
from streamclust.model.model import Model
from streamclust.settings import Settings
from streamclust.web.status import Status

if TYPE_CHECKING:
    from streamclust.daemon.clustering import Clustering
    from streamclust.daemon.unpublished import Unpublished


log = logging.getLogger(__name__)


@dataclass
class Context:
    """One instance of a service: its engine, its topics, and the stages that are running."""

    settings: Settings
    engine: Engine
    status: Status
    pseudonyms: Pseudonyms
    topics: Topics
    shapes: dict[str, Shape]
    layout: Layout
    address: str | None = None  # where other instances can ask it, if it has the token

    def __post_init__(self) -> None:
        self.reader = MessageReader(self.settings)
        self.message_bytes = message_bytes(self.shapes, self.topics)
        self.outbox = Outbox(self.settings, self.message_bytes)
        self.stages: dict[int, Clustering] = {}  # of the engine's partitions
        self.settings_stored = False
        self.unpublished: dict[TopicPartition, Unpublished] | None = None  # by a predecessor
        self.taking_over = asyncio.Lock()
        self.erasures = ErasureLog(self.topics)

    @property
    def answers_lookups(self) -> bool:
        return self.address is not None

    def output(self, topic: str, number: int) -> TopicPartition:
        """An operator may have made an output topic with another number of partitions."""
        return TopicPartition(topic, number % self.shapes[topic].partitions)

    def messages(self, topic: str, number: int, said: Said) -> list[Messages]:
        """In the partition of their events; or, where there is none such, where Java puts keys."""
        partitions, values = self.shapes[topic].partitions, said.values()
        if not self.layout.regrouped and partitions == self.layout.partitions:
            return [Messages(TopicPartition(topic, number), ByteStrings(said.keys), values)]
        return Messages.by_key(topic, partitions, said.keys, values)

    def lose(self, records: int, problem: str, consequence: str) -> None:
        """Stop, unless the user has accepted such losses."""
        if not self.settings.accept_loss:
            raise StreamclustError(f"{problem}: give --accept-loss to {consequence}")
        log.error("%s; carrying on, as --accept-loss allows", problem)
        self.status.counts["records_lost"] += records

    async def follow_erasures(self, decided: dict[str, Decision], reader: Any) -> None:
        """If the service has ever been asked for one."""
        if IN_USE not in decided:
            return
        if is_new := self.topics.erasures not in self.shapes:
            found = await ensure_log(self.settings, self.topics, self.shapes[self.topics.layout])
            self.shapes = self.shapes | found
        await self.read_erasures(reader)
        if is_new and not self.erasures.requested:
            log.error("%s has lost the list of who is erased: give --erased", self.topics.erasures)

    async def read_erasures(self, reader: Any) -> None:
        """Their earlier events are skipped from now on. Each stage then erases what it holds."""
        news = await self.erasures.catch_up(reader)
        self.engine.erasures |= news

    def install(self, model: Model) -> None:
        self.status.note_model(model := model.shown_under(self.settings))
        for number, released in self.engine.install_by_partition(model).items():
            self.stages[number].publish(released)
