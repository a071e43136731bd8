"""Blobs of any size on a compacted topic: numbered chunks, then a manifest, in one transaction.

Each partition holds one blob at a time. The next one overwrites its chunks key by key.
"""

import zlib
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import cramjam
import orjson
from aiokafka import TopicPartition

from streamclust.errors import StreamclustError
from streamclust.kafka.clients import consumer
from streamclust.kafka.producer import Messages, Producer
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.topics import where
from streamclust.settings import Settings

FORMAT = 1
CHUNK_BYTES = 512 * 1024
MANIFEST = b"manifest"


class Manifest(NamedTuple):
    format: int
    first: int  # the offset of the first chunk
    chunks: int
    checksum: int
    note: dict[str, Any]


def compress(data: bytes) -> bytes:
    return bytes(cramjam.zstd.compress(data, level=1))


async def write(
    producer: Producer,
    place: TopicPartition,
    blob: bytes,
    note: dict[str, Any],
    replaces: Manifest | None,
) -> Manifest:
    """Write what `compress` gave, inside the caller's transaction."""
    chunks: list[bytes | None] = [
        blob[at : at + CHUNK_BYTES] for at in range(0, len(blob), CHUNK_BYTES)
    ]
    first = await producer.send_one(place, b"0", chunks[0])
    manifest = Manifest(FORMAT, first, len(chunks), zlib.crc32(blob), note)
    chunks += [None] * ((replaces.chunks if replaces else 0) - len(chunks))
    keys = [b"%d" % number for number in range(1, len(chunks))]
    await producer.send(
        [Messages(place, [*keys, MANIFEST], [*chunks[1:], orjson.dumps(manifest._asdict())])]
    )
    return manifest


async def latest(reader: Any, place: TopicPartition) -> Manifest | None:
    """Searches back from the end, so that blobs not yet compacted away cost nothing."""
    start, end = await bounds(reader, place)
    reach = 2
    while end > start:
        first = max(start, end - reach)
        found = [r async for rs in read(reader, place, first, end) for r in rs if r.key == MANIFEST]
        if found:
            return _manifest(found[-1])
        end, reach = first, min(4 * reach, 256)
    return None


async def load(reader: Any, place: TopicPartition, manifest: Manifest) -> bytes:
    start, end = await bounds(reader, place)
    chunks: dict[bytes, bytes] = {}
    async for records in read(reader, place, max(start, manifest.first), end):
        for record in records:
            if record.key == MANIFEST:
                return _joined(chunks, manifest, place)
            chunks[record.key] = record.value
    raise _damaged(place)


async def follow(
    settings: Settings, topic: str, partitions: int
) -> AsyncIterator[dict[int, bytes]]:
    """The present blob of every partition that has one, and from then on each new one."""
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        places, present, resume = [TopicPartition(topic, n) for n in range(partitions)], {}, {}
        for place in places:
            _, resume[place] = await bounds(reader, place)
            if manifest := await latest(reader, place):
                present[place.partition] = await load(reader, place, manifest)
    yield present
    async with consumer(settings, fetch_max_wait_ms=5000) as reader:
        reader.assign(places)
        for place in places:
            reader.seek(place, resume[place])
        chunks: dict[TopicPartition, dict[bytes, bytes]] = {place: {} for place in places}
        async for record in reader:
            place = TopicPartition(topic, record.partition)
            if record.key != MANIFEST:
                chunks[place][record.key] = record.value
            else:
                blob, chunks[place] = _joined(chunks[place], _manifest(record), place), {}
                yield {place.partition: blob}


def _manifest(record: Any) -> Manifest:
    place = TopicPartition(record.topic, record.partition)
    try:
        fields = orjson.loads(record.value)
        if fields["format"] > FORMAT:
            raise StreamclustError(
                f"{where(place)} has format {fields['format']} and this release reads up to "
                f"{FORMAT}: upgrade streamclust"
            )
        return Manifest(**fields)
    except (orjson.JSONDecodeError, KeyError, TypeError):
        raise _damaged(place) from None


def _joined(chunks: dict[bytes, bytes], manifest: Manifest, place: TopicPartition) -> bytes:
    blob = b"".join(chunks.get(b"%d" % number) or b"" for number in range(manifest.chunks))
    if not blob or zlib.crc32(blob) != manifest.checksum:
        raise _damaged(place)
    return bytes(cramjam.zstd.decompress(blob))


def _damaged(place: TopicPartition) -> StreamclustError:
    return StreamclustError(
        f"what is stored in {where(place)} is damaged: start under a new --name, "
        "with --model to keep the cluster ids, and the state is rebuilt from the events"
    )
