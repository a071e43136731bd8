"""What a service has stored besides its partitions: its model, and the settings that it keeps."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from streamclust.daemon.context import Context
from streamclust.daemon.runtime import in_thread
from streamclust.engine.storage.format1 import implied_filters
from streamclust.engine.storage.model_format import load_model
from streamclust.engine.storage.snapshot import unpack_snapshot
from streamclust.errors import StreamclustError
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kafka import blobs
from streamclust.kafka.admin import shapes
from streamclust.kafka.checkpoints import Store, open_store
from streamclust.kafka.clients import admin, consumer
from streamclust.kafka.decisions import Decision, decide, decide_again, decisions, latest
from streamclust.kafka.layout import check_decisions
from streamclust.kafka.topics import Shape, Topics
from streamclust.model.model import Model
from streamclust.settings import Settings, flag_for
from streamclust.settings.carried import Carrier
from streamclust.settings.loading import brief

_SECRET = "key_secret_file"  # stored as a fingerprint, so it can be compared but not inherited
_SWITCHES = {"event_version", "amend_if", "retract_if", "event_series", "former"}
_SWITCHES |= {"follow_logins", "link_if", "merged_from"}
_THRESHOLD = "threshold"
_UNIT = "time_unit"  # may be given late, as only a topic's first events show that it is needed
_WAY_OUT = "start a successor, with a new --name and --handover"


class Service(NamedTuple):
    """A service as Kafka has it, whether or not it is running."""

    settings: Settings  # the caller's, with the service's name, input and `kept`
    topics: Topics
    shapes: dict[str, Shape]
    decided: dict[str, Decision]
    kept: dict[str, Any]

    @property
    def fingerprint(self) -> str | None:
        """Of its key secret."""
        return self.kept.get(_SECRET)


def keeps_given_model(settings: Settings) -> bool:
    """Otherwise a stored model wins over the one in the settings."""
    return settings.freeze and settings.model is not None


async def stored_model(settings: Settings, topics: Topics) -> Model | None:
    data = await blobs.fetch(settings, TopicPartition(topics.model, 0))
    return await in_thread(load_model, data, topics.model) if data else None


async def look_up(settings: Settings, name: str) -> Service | None:
    """The service of that name on the cluster of these settings, if it has ever read anything."""
    settings = settings.model_copy(update={"name": name, "outputs": None, "handover": None})
    topics = Topics(settings)
    async with admin(settings) as client, consumer(settings, fetch_max_wait_ms=20) as reader:
        if not await shapes(client, [topics.layout]):
            return None
        if "layout" not in (decided := await decisions(reader, topics)):
            return None
        kept = decided.get("settings")
        if kept is None:
            kept = await _in_snapshots(settings, await shapes(client, [topics.state]))
        kept = kept | decided.get(_UNIT, {})
        own = {name: value for name, value in kept.items() if name in Settings.model_fields}
        own = (latest(decided, _THRESHOLD) or {}) | own
        own |= {"topic": decided["layout"]["topic"], _SECRET: None}
        topics = Topics(settings := settings.model_copy(update=own))
        return Service(settings, topics, await shapes(client, topics.written), decided, kept)


async def _in_snapshots(settings: Settings, state: dict[str, Shape]) -> dict[str, Any]:
    """The first release kept its settings, and only some, in each snapshot."""
    for topic, shape in state.items():
        for number in range(shape.partitions):
            if snapshot := await blobs.fetch(settings, TopicPartition(topic, number)):
                return unpack_snapshot(snapshot, topic, lambda old: old.get("settings")) or {}
    return {}


@contextlib.asynccontextmanager
async def fenced(
    context: Context, target: TopicPartition, compressing: bool = False
) -> AsyncIterator[Store]:
    """Open a store, and only then ask whether the service has moved on without this instance.

    Whoever moves it says so first and fences second, so either they or we are stopped.
    """
    settings = context.settings
    async with open_store(settings, target, context.message_bytes, compressing) as store:
        async with consumer(settings, fetch_max_wait_ms=20) as reader:
            decided = await decisions(reader, context.topics)
            check_decisions(settings, context.layout, decided)
            await context.follow_erasures(decided, reader)
        yield store


def refuse_misfit(model: Model, settings: Settings, kept: dict[str, Any]) -> None:
    """A model cannot change what the items in a service's state are."""
    needed = model.inherited(settings).carried(Carrier.STATE)
    for name in sorted(model.carried.keys() & kept.keys() & needed.keys()):
        if needed[name] != kept[name]:
            raise StreamclustError(
                f"the model was made with {flag_for(name)} {brief(needed[name])}, and the service "
                f"{settings.name} with {brief(kept[name])}: fit it likewise, or {_WAY_OUT}"
            )


def inherited(settings: Settings, pseudonyms: Pseudonyms, stored: dict[str, Any]) -> Settings:
    """Settings that are not given are the service's, and those that differ are refused."""
    source, stored = f"the service {settings.name}", dict(stored)
    pseudonyms.require(stored.pop(_SECRET, None), source, _WAY_OUT)
    if not stored.get(_UNIT) and not settings.from_preset(_UNIT, settings.time_unit or ""):
        stored.pop(_UNIT, None)
    # What the service was begun without stays off, even if its preset has since gained it.
    fields = Settings.model_fields
    unused = {name: fields[name].default for name in _SWITCHES if name in fields}
    return settings.inheriting(
        unused | implied_filters(settings, stored) | stored, source, _WAY_OUT
    )


async def store_threshold(settings: Settings, topics: Topics) -> None:
    """It may change at any start, and whoever publishes a model from outside must obey it."""
    threshold = settings.model_dump(include={"min_keys", "person", "key"})
    await decide_again(settings, topics, _THRESHOLD, threshold)


async def store_settings(context: Context) -> None:
    """Before any checkpoint. Of instances that race, those that differ from the first stop."""
    if context.settings_stored:
        return
    settings = context.settings
    own = settings.carried(Carrier.STATE)
    proposal = own | {_SECRET: context.pseudonyms.fingerprint}
    stored = await decide(settings, context.topics, "settings", proposal)
    if settings.time_unit and not stored.get(_UNIT):
        stored |= await decide(settings, context.topics, _UNIT, {_UNIT: settings.time_unit})
    agreed = inherited(settings, context.pseudonyms, stored).carried(Carrier.STATE)
    if differing := [flag_for(name) for name in own if own[name] != agreed[name]]:
        raise StreamclustError(
            f"another instance has just begun the service {settings.name} with its own "
            f"{', '.join(differing)}: start this one again, and it will do the same"
        )
    context.settings_stored = True
