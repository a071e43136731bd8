"""Blobs of any size on a compacted topic: numbered chunks, then a manifest, in one transaction.

Each partition holds one blob at a time, in one piece or several. Their chunks are numbered on from
piece to piece. A new piece takes the place of those from some number on: it overwrites their chunks
key by key and deletes the rest, so compaction leaves nothing of them.
"""

import itertools
import zlib
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import cramjam
import orjson
import pyarrow as pa
from aiokafka import TopicPartition

from streamclust.errors import StreamclustError
from streamclust.kafka.clients import consumer
from streamclust.kafka.producer import Messages, Producer
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.topics import where
from streamclust.settings import Settings

FORMAT = 2
MANIFEST = b"manifest"


class Piece(NamedTuple):
    """Where the chunks are that one transaction wrote."""

    first: int  # the offset of the first
    chunks: int
    checksum: int


class Manifest(NamedTuple):
    """The last record of a blob: its pieces, and its writer's note."""

    format: int
    pieces: list[Piece]
    note: dict[str, Any]

    def to_json(self) -> bytes:
        return orjson.dumps(self._asdict(), default=list)


def compress(*parts: bytes) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        stream.writelines(parts)
    return bytes(sink.getvalue())


async def write(
    producer: Producer,
    topic_partition: TopicPartition,
    data: bytes,
    note: dict[str, Any],
    last: Manifest | None,
    number: int = 0,
) -> Manifest:
    """Write what `compress` gave as the piece of that number, inside the caller's transaction."""
    pieces, size = last.pieces if last else [], producer.message_bytes
    assert number <= len(pieces)
    kept, replaced = (sum(p.chunks for p in part) for part in (pieces[:number], pieces[number:]))
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    keys = [b"%d" % (kept + n) for n in range(max(len(chunks), replaced))]
    first = await producer.send_one(topic_partition, keys[0], chunks[0])
    piece = Piece(first, len(chunks), zlib.crc32(data))
    manifest = Manifest(FORMAT, [*pieces[:number], piece], note)
    values = [*chunks[1:], *[None] * (len(keys) - len(chunks)), manifest.to_json()]
    await producer.send([Messages(topic_partition, [*keys[1:], MANIFEST], values)])
    return manifest


async def latest(reader: Any, topic_partition: TopicPartition) -> Manifest | None:
    """Searches back from the end, so that blobs not yet compacted away cost nothing."""
    start, end = await bounds(reader, topic_partition)
    reach = 2
    while end > start:
        first = max(start, end - reach)
        found = [
            r
            async for rs in read(reader, topic_partition, first, end)
            for r in rs
            if r.key == MANIFEST
        ]
        if found:
            return _manifest(found[-1])
        end, reach = first, min(4 * reach, 256)
    return None


async def load(reader: Any, topic_partition: TopicPartition, manifest: Manifest) -> bytes:
    """Its pieces, end to end."""
    start, end = await bounds(reader, topic_partition)
    chunks: dict[bytes, bytes] = {}
    async for records in read(reader, topic_partition, max(start, manifest.pieces[0].first), end):
        for record in records:
            if record.key == MANIFEST and record.offset > manifest.pieces[-1].first:
                return _joined(chunks, manifest, topic_partition)
            chunks[record.key] = record.value
    raise _damaged(topic_partition)


async def fetch(settings: Settings, topic_partition: TopicPartition) -> bytes | None:
    """The present blob, without fencing its writer."""
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        manifest = await latest(reader, topic_partition)
        return manifest and await load(reader, topic_partition, manifest)


async def follow(
    settings: Settings, topic: str, partitions: int
) -> AsyncIterator[dict[int, bytes]]:
    """The present blob of every partition that has one, and from then on each new one.

    Only for blobs that are written in one piece.
    """
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        topic_partitions, present, resume = (
            [TopicPartition(topic, n) for n in range(partitions)],
            {},
            {},
        )
        for topic_partition in topic_partitions:
            _, resume[topic_partition] = await bounds(reader, topic_partition)
            if manifest := await latest(reader, topic_partition):
                present[topic_partition.partition] = await load(reader, topic_partition, manifest)
    yield present
    async with consumer(settings, fetch_max_wait_ms=5000) as reader:
        reader.assign(topic_partitions)
        for topic_partition in topic_partitions:
            reader.seek(topic_partition, resume[topic_partition])
        chunks: dict[TopicPartition, dict[bytes, bytes]] = {
            topic_partition: {} for topic_partition in topic_partitions
        }
        async for record in reader:
            topic_partition = TopicPartition(topic, record.partition)
            if record.key != MANIFEST:
                chunks[topic_partition][record.key] = record.value
            else:
                blob, chunks[topic_partition] = (
                    _joined(chunks[topic_partition], _manifest(record), topic_partition),
                    {},
                )
                yield {topic_partition.partition: blob}


def _manifest(record: Any) -> Manifest:
    topic_partition = TopicPartition(record.topic, record.partition)
    try:
        fields = orjson.loads(record.value)
        if fields["format"] > FORMAT:
            raise StreamclustError(
                f"{where(topic_partition)} has format {fields['format']} and this release reads "
                f"up to {FORMAT}: upgrade streamclust"
            )
        if fields["format"] == 1:
            fields["pieces"] = [[fields["first"], fields["chunks"], fields["checksum"]]]
        base, *increments = (Piece(*piece) for piece in fields["pieces"])
        return Manifest(fields["format"], [base, *increments], fields["note"])
    except (ValueError, KeyError, TypeError):
        raise _damaged(topic_partition) from None


def _joined(
    chunks: dict[bytes, bytes], manifest: Manifest, topic_partition: TopicPartition
) -> bytes:
    keys, pieces = (b"%d" % number for number in itertools.count()), []
    for piece in manifest.pieces:
        data = b"".join(chunks.get(key) or b"" for key in itertools.islice(keys, piece.chunks))
        if not data or zlib.crc32(data) != piece.checksum:
            raise _damaged(topic_partition)
        pieces.append(cramjam.zstd.decompress(data))
    return b"".join(map(memoryview, pieces))


def _damaged(topic_partition: TopicPartition) -> StreamclustError:
    return StreamclustError(
        f"what is stored in {where(topic_partition)} is damaged: start under a new --name, "
        "with --model to keep the cluster ids, and the state is rebuilt from the events"
    )
