"""Taking over from another service, so that each event is in one final of the two.

The successor writes its name in the predecessor's layout topic and then fences every store. Since
the predecessor looks there after it opens a store, it can commit nothing more. The successor
reads again just the records that the last checkpoints had not published, under its own settings.
"""

from typing import NamedTuple

import numpy as np
from aiokafka import TopicPartition

from streamclust.columns.events import Events
from streamclust.columns.roles import Linking, has_roles
from streamclust.columns.versions import KIND, UNDATED
from streamclust.daemon.context import Context
from streamclust.daemon.models import following
from streamclust.daemon.moving import opened, reads_input
from streamclust.daemon.resuming import resume
from streamclust.daemon.runtime import in_thread
from streamclust.daemon.stored import (
    Service,
    keeps_given_model,
    look_up,
    store_settings,
    stored_model,
)
from streamclust.daemon.unpublished import ANY_TIME, Unpublished
from streamclust.errors import StreamclustError
from streamclust.kafka import blobs
from streamclust.kafka.bookmarks import Bookmark
from streamclust.kafka.checkpoints import open_store
from streamclust.kafka.clients import consumer
from streamclust.kafka.decisions import decide
from streamclust.kafka.layout import Layout
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.regrouping import origins, unwrap
from streamclust.kernels import Int64s
from streamclust.model.model import Model
from streamclust.sequencing.handover import open_events
from streamclust.settings import Settings
from streamclust.settings.carried import Carrier

_TIME_SETTINGS = "time", "timezone", "time_format", "time_unit", "date_order"


class _Held(NamedTuple):
    """Events that are in no final yet."""

    sources: Int64s
    offsets: Int64s
    times: Int64s


async def as_successor(settings: Settings) -> tuple[Settings, Model | None]:
    """With the predecessor's outputs and whatever else is not given; and its model, if needed."""
    old = await _predecessor(settings)
    if old.settings.topic != settings.topic:
        raise StreamclustError(
            f"the service {old.settings.name} reads {old.settings.topic}, not {settings.topic}"
        )
    kept = old.settings.carried(Carrier.STATE) | {"outputs": old.topics.outputs}
    settings = settings.model_copy(update={n: v for n, v in kept.items() if not settings.given(n)})
    model = None if settings.model else await stored_model(old.settings, old.topics)
    if model and settings.item != old.settings.item:
        raise StreamclustError(
            f"the model of {old.settings.name} knows the items of another --item: give --model"
        )
    return settings, model


async def take_over(context: Context) -> None:
    """Stop the predecessor for good, and carry on from its last model."""
    settings, engine = context.settings, context.engine
    if await blobs.fetch(settings, TopicPartition(context.topics.model, 0)):
        return  # only a leader stores one, so an instance has been here before
    old = await _predecessor(settings)
    if "successor" not in old.decided:  # refuse while it still runs, if there will be a reason to
        for source, left in (await _unpublished(old, context, fence=False)).items():
            await resume(context, source, left.first)
    await store_settings(context)
    heir = await decide(old.settings, old.topics, "successor", {"name": settings.name})
    if heir["name"] != settings.name:
        raise StreamclustError(f"the service {old.settings.name} has handed over to {heir['name']}")
    async with open_store(settings, TopicPartition(old.topics.model, 0)):
        last = await stored_model(old.settings, old.topics)
    if last and not keeps_given_model(settings):
        context.install(following(last, engine.model if settings.model and engine.model else last))


async def unpublished(context: Context, source: TopicPartition) -> Unpublished | None:
    """Worked out once for all of an instance's partitions."""
    async with context.taking_over:
        if context.unpublished is None:
            old = await _predecessor(context.settings)
            context.unpublished = await _unpublished(old, context, fence=True)
    return context.unpublished.get(source)


async def _predecessor(settings: Settings) -> Service:
    name = settings.predecessor
    if name == settings.name:
        raise StreamclustError(f"--handover {name} needs another --name for the successor")
    if service := await look_up(settings, str(name)):
        return service
    raise StreamclustError(f"--handover {name} is neither an ISO time nor a service that has run")


async def _unpublished(
    old: Service, context: Context, fence: bool
) -> dict[TopicPartition, Unpublished]:
    layout, topics = Layout.of(old.decided, context.layout.sources), old.topics
    held = [_Held(*np.zeros((3, 0), np.int64))]
    notes = {}
    if layout.regrouped:  # first, so that nothing more comes to the regrouped topic
        for number in range(old.shapes[topics.forwarded].partitions):
            if last := await _last(old, TopicPartition(topics.forwarded, number), fence):
                notes[number] = last[0].note
    for number in range(layout.partitions):
        unread = 0
        if last := await _last(old, TopicPartition(topics.state, number), fence):
            positions, times = await in_thread(_in_snapshot, last[1], old)
            if reads_input(layout, last[0]):
                held.append(_Held(np.full(len(positions), number), positions, times))
                notes.setdefault(number, last[0].note)
            else:
                held.append(_Held(*origins(positions), times))
                unread = last[0].note["offset"]
        if layout.regrouped:
            held += await _on_the_way(old, TopicPartition(topics.regrouped, number), unread)
    sources, offsets, times = map(np.concatenate, zip(*held, strict=True))
    if any(getattr(old.settings, n) != getattr(context.settings, n) for n in _TIME_SETTINGS):
        times[:] = ANY_TIME
    left = {}
    for number, note in notes.items():
        its, source = sources == number, layout.source(number, topics)
        left[source] = Unpublished(offsets[its], times[its], Bookmark.of(note))
    if old.settings.predecessor and any(
        number not in notes or notes[number]["offset"] < notes[number].get("takeover_ends", 0)
        for number in range(layout.partitions)
    ):
        raise StreamclustError(f"{old.settings.name} is itself still taking over: let it catch up")
    return left


async def _last(
    old: Service, store: TopicPartition, fence: bool
) -> tuple[blobs.Manifest, bytes] | None:
    if fence:
        async with open_store(old.settings, store):
            pass
    async with consumer(old.settings, fetch_max_wait_ms=20) as reader:
        manifest = await blobs.latest(reader, store)
        return manifest and (manifest, await blobs.load(reader, store, manifest))


def _in_snapshot(snapshot: bytes, old: Service) -> tuple[Int64s, Int64s]:
    """The positions and times of the events that are open, or wait for a model."""
    partition = opened(snapshot, old.settings, old.topics.state)
    waiting = [batch.positions for batch in partition.waiting if batch.positions is not None]
    held = [open_events(partition.open), *partition.sequencer.links.in_hand()]
    times = [*map(_as_read, held), *(np.full_like(w, ANY_TIME) for w in waiting)]
    return np.concatenate([*(each.positions for each in held), *waiting]), np.concatenate(times)


def _as_read(events: Events) -> Int64s:
    """Their times, but for those that a correction has taken from the version before."""
    if not events.versions:
        return events.times
    return np.where(events.versions[KIND] & UNDATED, ANY_TIME, events.times)


async def _on_the_way(old: Service, source: TopicPartition, first: int) -> list[_Held]:
    """The events that were forwarded, and had not reached a snapshot."""
    found = []
    async with consumer(old.settings, fetch_max_wait_ms=20) as reader:
        oldest, end = await bounds(reader, source)
        async for records in read(reader, source, max(first, oldest), end):
            parcels = (unwrap(record, old.settings.attributes)[0] for record in records)
            for events in filter(None, parcels):
                events = Linking.parted(events).events if has_roles(events) else events
                found.append(_Held(*origins(events.positions), events.times))
    return found
