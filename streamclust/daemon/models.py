"""Publishing a service's model: by its leader, or from outside while it runs."""

import dataclasses
import gzip
from collections.abc import Callable
from typing import Any

import orjson
from aiokafka import TopicPartition

from streamclust.daemon.runtime import in_thread, persistently
from streamclust.daemon.stored import Service, look_up, refuse_misfit, stored_model
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.errors import StreamclustError
from streamclust.kafka import blobs
from streamclust.kafka.checkpoints import Checkpoint, Store, open_store
from streamclust.kafka.layout import refuse_if_succeeded
from streamclust.kafka.producer import Messages
from streamclust.kafka.topics import Topics, message_bytes
from streamclust.kafka.trouble import as_one_line
from streamclust.model.catalogue import Edit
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
    catalogue = model.catalogue._replace(news=0)
    return dataclasses.replace(
        model, number=number, recluster=number, identity=identity, catalogue=catalogue
    )


async def current(settings: Settings) -> Model:
    return await _stored(await _service(settings))


async def install(settings: Settings, model: Model) -> Model:
    service = await _service(settings)
    refuse_misfit(model, service.settings, service.kept)
    return await _replace(service, lambda last: following(last, model) if last else model)


async def edit(settings: Settings, change: Callable[[Model], Model]) -> Model:
    """Make the change once, to whatever model is the last."""
    service, tried = await _service(settings), set[Edit]()
    change(await _stored(service))  # a mistake is refused before it disturbs the leader

    def changed(last: Model | None) -> Model:
        assert last
        if tried.intersection(last.catalogue.edits):  # a commit whose reply was lost
            return last
        model = change(dataclasses.replace(last, catalogue=last.catalogue._replace(news=0)))
        tried.add(model.catalogue.edits[-1])
        return model

    return await _replace(service, changed)


async def _service(settings: Settings) -> Service:
    with as_one_line(settings):
        service = await look_up(settings, settings.name)
    if service is None:
        raise StreamclustError(f"there is no service {settings.name}: start it with --model")
    return service


async def _stored(service: Service) -> Model:
    with as_one_line(service.settings):
        model = await stored_model(service.settings, service.topics)
    if model is None:
        raise StreamclustError(f"the service {service.settings.name} has no model yet")
    return model


async def _replace(service: Service, successor: Callable[[Model | None], Model]) -> Model:
    """Every instance follows the model topic. The leader is fenced, and starts again from it."""
    settings, topics = service.settings, service.topics
    refuse_if_succeeded(settings, service.decided)
    target, room = TopicPartition(topics.model, 0), message_bytes(service.shapes, topics)

    async def attempt() -> Model:
        async with open_store(settings, target, room, compressing=True) as store:
            if store.manifest and store.manifest.note.get("pinned"):
                raise StreamclustError(
                    f"{settings.name} runs with --freeze --model, which wins over a stored model: "
                    "restart its instances with the new file, or with --freeze alone"
                )
            if (model := successor(last := await model_in(store))) is not last:
                await publish(store, topics, model.shown_under(settings))
        return model

    return await persistently("installing the model", attempt)


def _brief(cluster: dict[str, Any]) -> dict[str, Any]:
    return {name: cluster.get(name) for name in _BRIEF} | {"name": cluster["name"][:_BRIEF_NAME]}
