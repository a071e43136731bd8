"""NAME.erasures: who is to be erased, as hashes, and how far the service has come with it.

The first request makes the topic, and says so in NAME.layout. Until then nobody reads it.
A request's number is the offset after it. The key of a record tells its kind:

    request   these are to be erased. Whoever finds more keys of a person makes one too
    found     these were met on the way, up to these times
    applied   a stage has carried out the requests up to a number, in the checkpoint that says so
    done      the leader has done the rest, up to a number
    closed    Kafka has had the chance to compact what those requests made obsolete
"""

import asyncio
from collections import Counter
from typing import Any

import numpy as np
import orjson
from aiokafka import TopicPartition

from streamclust.errors import StreamclustError
from streamclust.kafka.admin import ensure
from streamclust.kafka.clients import admin, consumer
from streamclust.kafka.decisions import decide
from streamclust.kafka.layout import Layout
from streamclust.kafka.producer import Messages, producer
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.topics import Shape, Topics, where
from streamclust.sequencing.erasures import NOBODY, Erasures
from streamclust.settings import Settings

IN_USE = "erasures"  # the decision in NAME.layout
REQUEST, FOUND, APPLIED, DONE, CLOSED = b"request", b"found", b"applied", b"done", b"closed"
_ENTRIES_A_MESSAGE = 90  # which fit the smallest message that a topic may allow


class ErasureLog:
    """What the topic has said so far, from an offset on."""

    def __init__(self, topics: Topics, first: int = 0) -> None:
        self.topic_partition, self._topics = TopicPartition(topics.erasures, 0), topics
        self.everyone = self.found = NOBODY
        self.requested = self.done = 0
        self.applied: dict[str, int] = {}  # by the name of a stage
        self.removed: Counter[str] = Counter()  # by all stages
        self.outcome: dict[str, Any] = {}  # what the last `done` said, and when
        self.unclosed: dict[int, float] = {}  # the time of each that is not yet `closed`
        self._unfinished: dict[int, Erasures] = {}
        self._next, self._turn = first, asyncio.Lock()

    @property
    def under_way(self) -> bool:
        return self.requested > self.done

    def after(self, number: int) -> Erasures:
        """Who has been requested or found since that request, and is not yet done."""
        return Erasures.join([each for at, each in self._unfinished.items() if at > number])

    def awaited(self, layout: Layout) -> list[str]:
        """The stages that have yet to carry out the last request."""
        stores = [TopicPartition(self._topics.state, n) for n in range(layout.partitions)]
        if layout.regrouped:
            stores += [TopicPartition(self._topics.forwarded, n) for n in range(layout.sources)]
        return [name for name in map(where, stores) if self.applied.get(name, 0) < self.requested]

    def entries(self, kind: bytes, erasures: Erasures) -> Messages:
        rows = [
            slice(n, n + _ENTRIES_A_MESSAGE) for n in range(0, len(erasures), _ENTRIES_A_MESSAGE)
        ]
        values = [
            orjson.dumps([erasures.marks[r].tolist(), erasures.untils[r].tolist()]) for r in rows
        ]
        return Messages(self.topic_partition, [kind] * len(values), values)

    def findings(self, found: Erasures) -> list[Messages]:
        """A key that is news here may be held elsewhere too, under nobody's name."""
        known = self.after(self.done).marks
        new = found.where(~np.isin(found.marks, known))
        return [self.entries(FOUND, found), self.entries(REQUEST, new)]

    def notice(self, kind: bytes, number: int, **more: Any) -> Messages:
        return Messages(self.topic_partition, [kind], [orjson.dumps({"through": number} | more)])

    async def catch_up(self, reader: Any) -> Erasures:
        """Returns the entries that it has read."""
        async with self._turn:
            oldest, end = await bounds(reader, self.topic_partition)
            batches = read(reader, self.topic_partition, max(oldest, self._next), end)
            records = [record async for batch in batches for record in batch]
            try:
                entries = [(record.key, self._take(record)) for record in records]
            except (ValueError, TypeError, KeyError, OverflowError):
                raise StreamclustError(f"{self._topics.erasures} is damaged") from None
            self._next, news = max(self._next, end), Erasures.join([each for _, each in entries])
            self.everyone |= news
            self.found |= Erasures.join([each for kind, each in entries if kind == FOUND])
            return news

    def _take(self, record: Any) -> Erasures:
        said, number = orjson.loads(record.value), record.offset + 1
        if record.key in (REQUEST, FOUND):
            marks, untils = said
            self._unfinished[number] = Erasures(
                np.array(marks, np.uint64), np.array(untils, np.int64)
            )
            self.requested = number if record.key == REQUEST else self.requested
            return self._unfinished[number]
        through = said["through"]
        if record.key == APPLIED:
            self.applied[said["stage"]] = through
            self.removed.update(said["removed"])
        elif record.key == DONE and through > self.done:
            self.done, self.outcome = through, said | {"at": record.timestamp / 1000}
            self.unclosed[through] = self.outcome["at"]
            later = self._unfinished.items() if self.requested > through else ()
            self._unfinished = {at: each for at, each in later if at > through}
        elif record.key == CLOSED:
            self.unclosed = {at: time for at, time in self.unclosed.items() if at > through}
        return NOBODY


async def ensure_log(settings: Settings, topics: Topics, like: Shape) -> dict[str, Shape]:
    """It is made as safe as that other topic."""
    async with admin(settings) as client:
        topics.check(found := await ensure(client, topics.for_erasures(like), like.replicas), False)
    return found


async def request(settings: Settings, topics: Topics, like: Shape, erasures: Erasures) -> range:
    """Returns the offsets from its first message to its last."""
    await ensure_log(settings, topics, like)
    log, _, values, _ = ErasureLog(topics).entries(REQUEST, erasures)
    async with producer(settings) as writer:
        offsets = [await writer.send_one(log, REQUEST, value) for value in values]
    await decide(settings, topics, IN_USE, {})
    return range(offsets[0], offsets[-1] + 1)


async def listed(settings: Settings, topics: Topics) -> Erasures:
    """Everyone who has been erased."""
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        return await ErasureLog(topics).catch_up(reader)
