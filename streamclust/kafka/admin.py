"""Looking at topics, creating them, and changing them."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any

from aiokafka import errors
from aiokafka.admin import NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.metadata import MetadataRequest

from streamclust.errors import StreamclustError
from streamclust.kafka.clients import CONNECT_SECONDS
from streamclust.kafka.topics import FOR_EVER, PROMPT_COMPACTION, Config, Plan, Shape

_WATCHED = [*FOR_EVER, *PROMPT_COMPACTION, "max.message.bytes", "min.insync.replicas"]
_WATCHED += ["delete.retention.ms"]
_SET_ON_TOPIC = 1  # as the source of a configuration value
_DISLIKED = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)


async def shapes(admin: Any, names: Iterable[str]) -> dict[str, Shape]:
    """Of those that exist."""
    async with asyncio.timeout(CONNECT_SECONDS):
        # `describe_topics` would create a missing one, on most brokers.
        request = MetadataRequest(list(names), allow_auto_topic_creation=False)
        described = (await admin._send_request(request)).to_object()["topics"]
        found = {}
        for topic in described:
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise errors.TopicAuthorizationFailedError(topic["topic"])
            if parts := topic["partitions"]:
                found[topic["topic"]] = len(parts), len(parts[0]["replicas"])
        configs = await _configs(admin, found, _WATCHED)
    return {
        name: Shape(*found[name], {key: value for key, value, *_ in configs.get(name, [])})
        for name in found
    }


async def shape_of(admin: Any, topic: str) -> Shape:
    if found := await shapes(admin, [topic]):
        return found[topic]
    others = sorted(name for name in await admin.list_topics() if not name.startswith("__"))
    raise StreamclustError(f"there is no topic {topic!r}; found {', '.join(others[:30]) or 'none'}")


async def ensure(admin: Any, plans: dict[str, Plan], replicas: int = 0) -> dict[str, Shape]:
    """Create those that are missing, and return the shapes that all turn out to have."""
    async with asyncio.timeout(4 * CONNECT_SECONDS):
        found = await shapes(admin, plans)
        if missing := {name: plan for name, plan in plans.items() if name not in found}:
            replicas = replicas or min(3, len((await admin.describe_cluster())["brokers"]))
            await asyncio.gather(*(_create(admin, *each, replicas) for each in missing.items()))
        while plans.keys() - found.keys():
            await asyncio.sleep(0.05)
            found = await shapes(admin, plans)
    return found


async def widen(admin: Any, topic: str, partitions: int) -> None:
    async with asyncio.timeout(2 * CONNECT_SECONDS):
        with contextlib.suppress(errors.InvalidPartitionsError):  # another instance was quicker
            try:
                await admin.create_partitions({topic: NewPartitions(partitions)})
            except errors.TopicAuthorizationFailedError:
                raise StreamclustError(
                    f"{topic} needs {partitions} partitions, like the input: add them, or grant "
                    "the ACL Alter on it"
                ) from None
        while (await shape_of(admin, topic)).partitions < partitions:
            await asyncio.sleep(0.05)


async def configure(admin: Any, topic: str, changes: Config, overrule: bool) -> bool:
    """Returns whether the broker agreed. Only `overrule` replaces what was set on the topic."""
    async with asyncio.timeout(CONNECT_SECONDS):
        if not (entries := (await _configs(admin, [topic], None)).get(topic)):
            return False
        # The request resets whatever it leaves out.
        own = {key: value for key, value, _, source, *_ in entries if source == _SET_ON_TOPIC}
        wanted = own | changes if overrule else changes | own
        if wanted == own:
            return True
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, wanted)
        [response] = await admin.alter_configs([resource])
    return not response.resources[0][0]


async def _configs(admin: Any, topics: Iterable[str], keys: list[str] | None) -> dict[str, Any]:
    asked = keys and dict.fromkeys(keys)
    resources = [ConfigResource(ConfigResourceType.TOPIC, name, asked) for name in topics]
    return {
        name: [entry for entry in entries if entry[1] is not None]
        for response in await admin.describe_configs(resources)
        for _, _, _, name, entries in response.resources
    }


async def _create(admin: Any, name: str, plan: Plan, replicas: int) -> None:
    async def attempt(preferred: Config, validate_only: bool = False) -> tuple[Any, str | None]:
        topic = NewTopic(name, plan.partitions, replicas, topic_configs=plan.required | preferred)
        response = await admin.create_topics([topic], validate_only=validate_only)
        [(_, code, *detail)] = response.topic_errors
        return errors.for_code(code), detail[0] if detail else None

    error, detail = await attempt(plan.preferred)
    if error in _DISLIKED:  # managed clusters each refuse some settings of their own
        allowed: Config = {}
        for key, value in plan.preferred.items():
            if (await attempt(allowed | {key: value}, validate_only=True))[0] not in _DISLIKED:
                allowed[key] = value
        error, detail = await attempt(allowed)
    if error is errors.TopicAuthorizationFailedError:
        detail = "the ACL Create is missing"
    if error not in (errors.NoError, errors.TopicAlreadyExistsError):
        raise StreamclustError(f"cannot create the topic {name}: {detail or error.__name__}")
