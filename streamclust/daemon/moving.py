"""Moving a service to regrouping, with its open sequences.

For each partition there are two steps, and a crash between them loses nothing:

1. Whoever now forwards the input's partition fences its old state, and forwards the open events
   from there as if they had just been read.
2. Once that is committed, the state's new owner drops them, and keeps the rest.
"""

import asyncio
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from streamclust.columns.events import Events
from streamclust.columns.roles import conformed
from streamclust.daemon.context import Context
from streamclust.daemon.runtime import in_thread
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import unpack_snapshot
from streamclust.ingest.records import Ledger
from streamclust.kafka import blobs
from streamclust.kafka.checkpoints import open_store
from streamclust.kafka.clients import consumer
from streamclust.kafka.layout import Layout
from streamclust.sequencing.handover import open_events
from streamclust.settings import Settings

_LOOK_SECONDS = 0.1


class LeftOpen(NamedTuple):
    """The open events and links of a snapshot from before the move, and how far it had read."""

    events: Events
    note: dict[str, Any]


def reads_input(layout: Layout, manifest: blobs.Manifest) -> bool:
    """Whether this snapshot of the state was made from the input itself."""
    return not layout.regrouped or (layout.moved and not manifest.note.get("regrouped"))


async def left_open(context: Context, number: int) -> LeftOpen | None:
    settings, layout, state = context.settings, context.layout, context.topics.state
    if not layout.moved or number >= layout.partitions:
        return None
    async with open_store(settings, TopicPartition(state, number)) as store:
        if not (store.manifest and reads_input(layout, store.manifest)):
            return None
        snapshot = await store.load()
        assert snapshot
    partition = await in_thread(opened, snapshot, settings, state)
    events, links = open_events(partition.open), partition.sequencer.links
    if settings.has_links:
        like = context.reader.events([], Ledger())
        parts = [*links.as_rows(like), events, *links.in_hand()]
        events = Events.join([conformed(each.columns(), like) for each in parts])
    return LeftOpen(events, store.manifest.note)


async def until_forwarded(context: Context, number: int) -> None:
    """The state must not be opened sooner, or the two steps would keep fencing each other."""
    forwarded = TopicPartition(context.topics.forwarded, number)
    async with consumer(context.settings, fetch_max_wait_ms=20) as reader:
        while not await blobs.latest(reader, forwarded):
            await asyncio.sleep(_LOOK_SECONDS)


def opened(snapshot: bytes, settings: Settings, source: str) -> Partition:
    """With no model, only to look at its sequences."""
    partition = Partition(settings)
    unpack_snapshot(snapshot, source, lambda stored: partition.restore(stored, None))
    return partition
