"""Publishing a service's model: by its leader, or from outside while it runs."""

import dataclasses
import gzip
from typing import Any

import orjson
from aiokafka import TopicPartition

from streamclust.daemon.runtime import in_thread, persistently
from streamclust.daemon.stored import Service, look_up, refuse_misfit
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.errors import StreamclustError
from streamclust.kafka import blobs
from streamclust.kafka.checkpoints import Checkpoint, Store, open_store
from streamclust.kafka.layout import refuse_if_succeeded
from streamclust.kafka.producer import Messages
from streamclust.kafka.topics import Topics, message_bytes
from streamclust.kafka.trouble import as_one_line
from streamclust.model.identity import Change
from streamclust.model.model import Model
from streamclust.output.clusters import clusters_json
from streamclust.settings import Settings

_BRIEF = "cluster", "share", "size", "withheld"
_BRIEF_NAME = 100  # characters


async def model_in(store: Store) -> Model | None:
    stored = await store.load()
    return await in_thread(load_model, stored, store.topic_partition.topic) if stored else None


async def publish(store: Store, topics: Topics, model: Model) -> None:
    """With its description, unless it only moves the centres of the last."""
    is_news = store.manifest is None or model.number == model.recluster

    def checkpoint() -> Checkpoint:
        news = [description(topics, model, store.message_bytes)] if is_news else []
        return Checkpoint(news, blobs.compress(dump_model(model)))

    await store.commit(await in_thread(checkpoint), {})


def description(topics: Topics, model: Model, room: int) -> Messages:
    """For a producer that compresses. If it is too large even so, clusters are only named."""
    text = clusters_json(model)
    if len(text) > room and len(gzip.compress(text)) > room:
        whole = orjson.loads(text)
        text = orjson.dumps(
            whole | {"clusters": list(map(_brief, whole["clusters"])), "brief": True}
        )
    return Messages(TopicPartition(topics.clusters, 0), [b"%d" % model.number], [text])


def following(last: Model, model: Model) -> Model:
    """A model from elsewhere as the one after `last`. It keeps its own cluster ids."""
    before, after = set(last.ids.tolist()), set(model.ids.tolist())
    lineage = [Change("birth", id_) for id_ in sorted(after - before)]
    lineage += [Change("retirement", id_) for id_ in sorted(before - after)]
    next_id = max(last.identity.next_id, model.identity.next_id)
    number = max(last.number + 1, model.number)
    identity = model.identity._replace(next_id=next_id, lineage=tuple(lineage))
    return dataclasses.replace(model, number=number, recluster=number, identity=identity)


async def install(settings: Settings, model: Model) -> Model:
    """Every instance follows the model topic. The leader is fenced, and starts again from it."""
    with as_one_line(settings):
        service = await look_up(settings, settings.name)
    if service is None:
        raise StreamclustError(f"there is no service {settings.name}: start it with --model")
    refuse_if_succeeded(service.settings, service.decided)
    refuse_misfit(model, service.settings, service.kept)
    return await persistently("installing the model", lambda: _install(service, model))


async def _install(service: Service, model: Model) -> Model:
    settings, topics = service.settings, service.topics
    target, room = TopicPartition(topics.model, 0), message_bytes(service.shapes, topics)
    async with open_store(settings, target, room, compressing=True) as store:
        if store.manifest and store.manifest.note.get("pinned"):
            raise StreamclustError(
                f"{settings.name} runs with --freeze --model, which wins over a stored model: "
                "restart its instances with the new file, or with --freeze alone"
            )
        if last := await model_in(store):
            model = following(last, model)
        await publish(store, topics, model)
    return model


def _brief(cluster: dict[str, Any]) -> dict[str, Any]:
    return {name: cluster.get(name) for name in _BRIEF} | {"name": cluster["name"][:_BRIEF_NAME]}
