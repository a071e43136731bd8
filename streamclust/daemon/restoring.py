"""Making a partition's stage as its last checkpoint left it, or as the service inherits it."""

import contextlib
import copy
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from streamclust.daemon.clustering import Clustering
from streamclust.daemon.context import Context
from streamclust.daemon.forwarding import Forwarding
from streamclust.daemon.moving import left_open, reads_input, until_forwarded
from streamclust.daemon.resuming import refuse_if_read_before, resume
from streamclust.daemon.runtime import in_thread
from streamclust.daemon.stage import AWAITS_EVENTS, Stage
from streamclust.daemon.stored import fenced, stored_model
from streamclust.daemon.succession import unpublished
from streamclust.kafka.blobs import Manifest
from streamclust.kafka.bookmarks import Bookmark
from streamclust.kafka.checkpoints import Store
from streamclust.kafka.layout import OutdatedError
from streamclust.kafka.topics import where


class Parked(NamedTuple):
    """A revoked partition's state, good for as long as nobody else has checkpointed it."""

    stage: Stage
    manifest: Manifest | None


class Restored(NamedTuple):
    """A partition that is ready to be read."""

    store: Store
    stage: Stage
    bookmark: Bookmark


@contextlib.asynccontextmanager
async def restored(
    context: Context, member: Any, source: TopicPartition, parked: Parked | None
) -> AsyncIterator[Restored]:
    layout, topics = context.layout, context.topics
    is_input = source.topic in topics.inputs
    if source.partition >= context.shapes[source.topic].partitions:
        raise OutdatedError(f"{source.topic} has more partitions than it had")
    number = layout.number_of(source) if is_input else source.partition
    kind = Forwarding if is_input and layout.regrouped else Clustering
    if layout.moved and not is_input:
        await until_forwarded(context, number)
    kept_in = topics.forwarded if kind is Forwarding else topics.state
    async with fenced(context, TopicPartition(kept_in, number)) as store:
        manifest = store.manifest
        if parked and manifest and parked.manifest == manifest:
            stage = parked.stage
        else:
            stage = await _loaded(kind(context, number), store)
        note = dict(manifest.note) if manifest else {}

        if isinstance(stage, Forwarding) and not manifest:
            if left := await left_open(context, number):
                stage.forward(left.events)
                note = left.note
        elif isinstance(stage, Clustering) and not is_input:
            if manifest and reads_input(layout, manifest):
                stage.forget_open()
                stage.note, note = {}, {}
            stage.note["regrouped"] = True
        if not (manifest or note):
            await refuse_if_read_before(context, member, source, kept_in)
        if is_input and (not note or note.get(AWAITS_EVENTS)):
            stage.note[AWAITS_EVENTS] = True

        bookmark = Bookmark.of(note) if note else None
        taking_over = not note or note["offset"] < note.get("takeover_ends", 0)
        if is_input and context.settings.predecessor and taking_over:
            inherited = stage.unpublished = await unpublished(context, source)
            stage.changed = True
            stage.note["takeover_ends"] = inherited.rest.offset if inherited else 0
            bookmark = bookmark or (inherited.first if inherited else None)
        start = await resume(context, source, bookmark, counted=bool(note.get("received")))
        stage.changed |= bookmark not in (None, start)
        yield Restored(store, stage, start)


async def _loaded(stage: Stage, store: Store) -> Stage:
    context = stage.context
    if store.manifest and (state := await store.load()):
        # The snapshot may have been made with a first model that has not reached us yet.
        if context.engine.model is None:
            stored = await stored_model(context.settings, context.topics)
            if model := context.engine.model or stored:
                context.install(model)
        await in_thread(stage.restore, state, f"the snapshot in {where(store.topic_partition)}")
        stage.note = copy.deepcopy(store.manifest.note)
    return stage
