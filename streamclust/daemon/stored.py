"""What a service has stored besides its partitions: its model, and the settings that it keeps."""

from typing import Any

from aiokafka import TopicPartition

from streamclust.daemon.context import Context
from streamclust.daemon.runtime import in_thread
from streamclust.engine.storage.archive import unpack
from streamclust.engine.storage.model_format import load_model
from streamclust.errors import StreamclustError
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kafka import blobs
from streamclust.kafka.clients import consumer
from streamclust.kafka.decisions import decide, decisions
from streamclust.kafka.topics import Shape, Topics
from streamclust.model.model import Model
from streamclust.settings import Settings, flag_for
from streamclust.settings.carried import Carrier

_SECRET = "key_secret_file"  # stored as a fingerprint, so it can be compared but not inherited
_WAY_OUT = "start a successor under a new --name"


def keeps_given_model(settings: Settings) -> bool:
    """Otherwise a stored model wins over the one in the settings."""
    return settings.freeze and settings.model is not None


async def stored_model(settings: Settings, topics: Topics) -> Model | None:
    data = await blobs.fetch(settings, TopicPartition(topics.model, 0))
    return await in_thread(load_model, data, topics.model) if data else None


async def stored_settings(
    settings: Settings, topics: Topics, found: dict[str, Shape]
) -> dict[str, Any] | None:
    """The first release kept them, and only some, in each snapshot."""
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        decided = await decisions(reader, topics)
    if "settings" in decided or "layout" not in decided or topics.state not in found:
        return decided.get("settings")
    for number in range(found[topics.state].partitions):
        if snapshot := await blobs.fetch(settings, TopicPartition(topics.state, number)):
            return unpack("snapshot", snapshot, topics.state, lambda old: old.get("settings"))
    return None


def inherited(settings: Settings, pseudonyms: Pseudonyms, stored: dict[str, Any]) -> Settings:
    """Settings that are not given are the service's, and those that differ are refused."""
    source, stored = f"the service {settings.name}", dict(stored)
    if (secret := stored.pop(_SECRET, None)) != pseudonyms.fingerprint:
        had = "no" if secret is None else "another" if pseudonyms.fingerprint else "a"
        raise StreamclustError(
            f"{source} was made with {had} key secret ({flag_for(_SECRET)}): "
            f"set that back, or {_WAY_OUT}"
        )
    return settings.inheriting(stored, source, _WAY_OUT)


async def store_settings(context: Context) -> None:
    """Before any checkpoint. Of instances that race, those that differ from the first stop."""
    if context.settings_stored:
        return
    settings = context.settings
    own = settings.carried(Carrier.STATE)
    proposal = own | {_SECRET: context.pseudonyms.fingerprint}
    stored = await decide(settings, context.topics, "settings", proposal)
    agreed = inherited(settings, context.pseudonyms, stored).carried(Carrier.STATE)
    if differing := [flag_for(name) for name in own if own[name] != agreed[name]]:
        raise StreamclustError(
            f"another instance has just begun the service {settings.name} with its own "
            f"{', '.join(differing)}: start this one again, and it will do the same"
        )
    context.settings_stored = True
