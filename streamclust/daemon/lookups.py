"""What look-ups need of a running service: its closed sequences, and its other instances."""

import asyncio
import functools

import orjson
from aiokafka import TopicPartition

from streamclust.columns.texts import Texts
from streamclust.daemon.context import Context
from streamclust.daemon.peers import Peers, peers_of
from streamclust.daemon.runtime import cancel, first_of, persistently
from streamclust.kafka.current import FinalsIndex
from streamclust.kafka.partitioners import java
from streamclust.kafka.trouble import TROUBLE
from streamclust.web.lookups import Reply, Service, UnsureError

_ROUND_SECONDS = 0.5


class KafkaService(Service):
    """The owner of each partition of the state also indexes that partition of NAME.current."""

    def __init__(self, token: str | None) -> None:
        super().__init__(token)
        self.address: str | None = None  # of this instance
        self._serving: tuple[Context, Peers] | None = None
        self._indexes: dict[int, tuple[FinalsIndex, asyncio.Task[None]]] = {}

    async def serve(self, context: Context) -> None:
        assert self.token
        assert context.address
        async with peers_of(context.settings, self.token) as peers:
            self._serving = context, peers
            finding = functools.partial(peers.follow, context.address)
            try:
                await first_of(persistently("finding the other instances", finding), self._index())
            finally:
                self._serving, indexes, self._indexes = None, self._indexes, {}
                await cancel(*(task for _, task in indexes.values()))

    def partitions(self) -> tuple[list[int], int]:
        context, _ = self._present()
        return list(context.stages), context.layout.partitions

    async def closed(self, key: Texts) -> Reply:
        context, _ = self._present()
        for stage in context.stages.values():
            if line := stage.fresh_final(key):
                return {"fresh": orjson.loads(line)}
        if (home := int(java(key, self._width(context) or 1)[0])) not in self._own(context):
            return {}
        if home not in self._indexes or not self._indexes[home][0].ready:
            raise UnsureError(f"{context.topics.current} is still being read")
        try:
            line = await self._indexes[home][0].find(key)
        except TROUBLE:
            raise UnsureError("the broker does not answer") from None
        return {"stored": orjson.loads(line)} if line else {}

    async def ask_others(self, path: str, query: dict[str, str]) -> list[Reply]:
        context, peers = self._present()
        alone = len(context.stages) == context.layout.partitions
        return [] if alone else await peers.ask(path, query)

    def _present(self) -> tuple[Context, Peers]:
        if self._serving is None:
            raise UnsureError("the instance is starting")
        return self._serving

    def _width(self, context: Context) -> int:
        return (
            0 if context.settings.no_current else context.shapes[context.topics.current].partitions
        )

    def _own(self, context: Context) -> set[int]:
        numbers = range(self._width(context))
        return {
            number for number in numbers if number % context.layout.partitions in context.stages
        }

    async def _index(self) -> None:
        context, _ = self._present()
        settings, topic = context.settings, context.topics.current
        while True:
            own = self._own(context)
            # In a rebalance all partitions go for a moment, and most come back.
            if not context.status.not_ready:
                await cancel(*(self._indexes.pop(n)[1] for n in self._indexes.keys() - own))
            for number in own - self._indexes.keys():
                capacity = -(-settings.max_open // self._width(context))
                index = FinalsIndex(settings, TopicPartition(topic, number), capacity)
                following = persistently(f"reading {topic}", index.follow)
                self._indexes[number] = index, asyncio.create_task(following)
            for _, task in self._indexes.values():
                if task.done():
                    task.result()
            await asyncio.sleep(_ROUND_SECONDS)
