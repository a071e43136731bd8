"""Where a partition carries on, given that nothing may be passed over in silence."""

import asyncio
from typing import Any

from aiokafka import TopicPartition

from streamclust.daemon.context import Context
from streamclust.errors import StreamclustError
from streamclust.kafka.bookmarks import Bookmark
from streamclust.kafka.clients import CONNECT_SECONDS, consumer
from streamclust.kafka.reading import bounds
from streamclust.kafka.topics import where


async def resume(
    context: Context, source: TopicPartition, bookmark: Bookmark | None, counted: bool = False
) -> Bookmark:
    """Where records are `counted`, their reader finds any loss, and offsets mean nothing."""
    async with consumer(context.settings, fetch_max_wait_ms=20) as reader:
        oldest, end = await bounds(reader, source)
        compacted = context.shapes[source.topic].compacted
        if bookmark is None:
            return Bookmark(oldest)
        fits = await bookmark.fits(reader, source, (oldest, end), compacted)
    if fits and bookmark.offset >= oldest:
        return bookmark
    if counted:
        return Bookmark(oldest)
    if fits:
        deleted = f"offsets {bookmark.offset} to {oldest - 1} of {where(source)}"
        problem = f"retention has deleted {deleted} before they were read"
        context.lose(oldest - bookmark.offset, problem, "carry on without them")
    else:
        problem = f"{where(source)} no longer has what was read, so the topic was made anew"
        context.lose(0, problem, "read it from its start and keep the open sequences")
    return Bookmark(oldest)


async def refuse_if_read_before(
    context: Context, member: Any, source: TopicPartition, store: str
) -> None:
    """For a partition that has no snapshot."""
    async with asyncio.timeout(CONNECT_SECONDS):
        committed = await member.committed(source)
    if committed is not None:
        raise StreamclustError(
            f"the group {context.settings.name} has read {where(source)} before, but there is no "
            f"snapshot in {store}: restore that topic, or use a new --name"
        )
