"""What a service decides once, in its layout topic.

The first record with a key is the decision, so instances that race to make it agree.
"""

from typing import Any

import orjson
from aiokafka import TopicPartition

from streamclust.errors import StreamclustError
from streamclust.kafka.clients import consumer
from streamclust.kafka.producer import producer
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.topics import Topics
from streamclust.settings import Settings

Decision = dict[str, Any]
WAY_OUT = "start under a new --name, with --model to keep the cluster ids"


async def decisions(reader: Any, topics: Topics) -> dict[str, Decision]:
    log, decided = TopicPartition(topics.layout, 0), dict[str, Decision]()
    async for records in read(reader, log, *await bounds(reader, log)):
        for record in records:
            try:
                decided.setdefault(record.key.decode(), dict(orjson.loads(record.value)))
            except (ValueError, TypeError, AttributeError):
                raise StreamclustError(f"{topics.layout} is damaged: {WAY_OUT}") from None
    return decided


def latest(decided: dict[str, Decision], subject: str) -> Decision | None:
    """Of a subject that can be decided again."""
    return next((decided[key] for key in reversed(decided) if key.startswith(f"{subject} ")), None)


async def decide_again(settings: Settings, topics: Topics, subject: str, wanted: Decision) -> None:
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        while latest(decided := await decisions(reader, topics), subject) != wanted:
            await decide(settings, topics, f"{subject} {len(decided)}", wanted)


async def decide(settings: Settings, topics: Topics, key: str, proposal: Decision) -> Decision:
    """The proposal, unless there was an earlier one."""
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        while key not in (decided := await decisions(reader, topics)):
            async with producer(settings) as writer:
                log = TopicPartition(topics.layout, 0)
                await writer.send_one(log, key.encode(), orjson.dumps(proposal))
    return decided[key]
