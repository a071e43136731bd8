"""Getting what has been erased out of the topics that no checkpoint rewrites."""

import asyncio
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import orjson
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from streamclust.columns.events import NEVER, microseconds
from streamclust.columns.texts import Texts
from streamclust.kafka import blobs
from streamclust.kafka.admin import configure
from streamclust.kafka.clients import CONNECT_SECONDS, admin, consumer
from streamclust.kafka.producer import Messages, producer
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.topics import Shape, Topics
from streamclust.sequencing.erasures import NOBODY, Erasures, Whose
from streamclust.settings import Settings

_LOOK_SECONDS = 0.2
_HOURLY_SEGMENTS = {"segment.ms": "3600000"}  # deleted records leave the disk with their segment


class Answers(NamedTuple):
    """What NAME.current has of those who are erased."""

    found: Erasures
    tombstones: list[Messages]


async def their_answers(
    settings: Settings, topic: str, partitions: int, erasures: Erasures
) -> Answers:
    """Reads the whole topic, as a person's older keys are known nowhere else."""
    found, tombstones = NOBODY, []
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        for source, end in (await _ends(settings, topic, partitions)).items():
            theirs: set[bytes] = set()
            async for records in read(reader, source, (await bounds(reader, source))[0], end):
                found |= await asyncio.to_thread(_follow, records, erasures | found, theirs)
            tombstones.append(Messages(source, sorted(theirs), [None] * len(theirs)))
    return Answers(found, tombstones)


async def delete_regrouped(settings: Settings, topics: Topics, partitions: int) -> None:
    """All that it has now, as soon as checkpoints have taken that in."""
    ends = await _ends(settings, topics.regrouped, partitions)
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        for source, end in ends.items():
            while await _read_up_to(reader, TopicPartition(topics.state, source.partition)) < end:
                await asyncio.sleep(_LOOK_SECONDS)
    async with admin(settings) as client, asyncio.timeout(4 * CONNECT_SECONDS):
        await configure(client, topics.regrouped, _HOURLY_SEGMENTS, overrule=False)
        await client.delete_records({each: RecordsToDelete(end) for each, end in ends.items()})


async def close_segments(settings: Settings, shapes: Mapping[str, Shape]) -> None:
    """Only a write closes a segment that is old enough. This one deletes a key that nothing has."""
    homes = (TopicPartition(t, n) for t, shape in shapes.items() for n in range(shape.partitions))
    async with producer(settings) as writer:
        await writer.send(Messages(home, [b""], [None]) for home in homes)


async def _ends(settings: Settings, topic: str, partitions: int) -> dict[TopicPartition, int]:
    """Past open transactions too, behind which committed ones can hide."""
    async with consumer(settings, isolation_level="read_uncommitted") as reader:
        sources = (TopicPartition(topic, number) for number in range(partitions))
        return {source: (await bounds(reader, source))[1] for source in sources}


async def _read_up_to(reader: Any, state: TopicPartition) -> int:
    manifest = await blobs.latest(reader, state)
    return int(manifest.note["offset"]) if manifest else 0


def _follow(records: list[Any], erasures: Erasures, theirs: set[bytes]) -> Erasures:
    """Keep `theirs` to the keys whose latest record is an answer to erase."""
    answers = [orjson.loads(record.value or b"{}") for record in records]
    whose = Whose.of_keys(Texts.of(answer.get("key", "") for answer in answers).hashes())
    whose = whose.named(Texts.of(answer.get("person") or "" for answer in answers))
    covered = (erasures | erasures.found_in(whose)).covers(whose)
    for row in np.flatnonzero(covered).tolist():
        end = answers[row].get("end")
        whose.times[row] = microseconds(datetime.fromisoformat(end).timestamp()) if end else NEVER
    for record, is_theirs in zip(records, covered.tolist(), strict=True):
        (theirs.add if is_theirs else theirs.discard)(record.key)
    return (erasures | erasures.found_in(whose)).found_in(whose)
