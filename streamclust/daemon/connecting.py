"""Bringing a service's topics into the state that it needs."""

import logging
from typing import Any

from streamclust.daemon.stored import store_threshold
from streamclust.errors import StreamclustError
from streamclust.kafka.admin import configure, ensure, shape_of, shapes, widen
from streamclust.kafka.clients import admin
from streamclust.kafka.inputs import as_one, input_shapes
from streamclust.kafka.layout import Layout, OutdatedError, settle_layout
from streamclust.kafka.topics import COMPACTED, PROMPT_COMPACTION, Plan, Shape, Topics, spelled
from streamclust.settings import Settings

log = logging.getLogger(__name__)


async def connect(
    settings: Settings, topics: Topics, change: OutdatedError | None = None
) -> tuple[Layout, dict[str, Shape]]:
    """The layout, and the shape of every topic that the service reads or writes."""
    async with admin(settings) as client:
        events = as_one(inputs := await input_shapes(client, topics))
        layout = await settle_layout(settings, topics, inputs, change)
        await store_threshold(settings, topics)
        plans = topics.plans(events, layout.partitions, layout.regrouped, settings.dead_letters)
        found = await ensure(client, plans, events.replicas)
        topics.check(found, settings.accept_loss)
        if unseen := [name for name, shape in found.items() if not shape.config]:
            log.warning("cannot check topics without DescribeConfigs", extra={"topics": unseen})
        for name, plan in plans.items():
            if plan.required == COMPACTED and found[name].compacted:
                await _hasten_compaction(client, name, found[name])
        if layout.regrouped:
            await _outlast(
                client, topics.regrouped, found[topics.regrouped], plans[topics.regrouped]
            )
            if found[topics.forwarded].partitions < layout.sources:
                await widen(client, topics.forwarded, layout.sources)
        for name in {topics.state, topics.summaries, topics.regrouped} & plans.keys():
            if found[name].partitions != layout.partitions:
                raise StreamclustError(f"{name} must have {layout.partitions} partitions")
        return layout, await shapes(client, plans) | inputs


async def _hasten_compaction(client: Any, name: str, shape: Shape) -> None:
    """For a topic that an operator or the first release made. What they set on it stays."""
    if shape.roll_seconds > Shape(0, 0).roll_seconds:
        await configure(client, name, PROMPT_COMPACTION, overrule=False)
        if (seconds := (await shape_of(client, name)).roll_seconds) > Shape(0, 0).roll_seconds:
            log.warning("%s may keep old data for %d minutes, by segment.ms", name, seconds // 60)


async def _outlast(client: Any, name: str, shape: Shape, plan: Plan) -> None:
    """Forwarded events must not expire while the input would still have them."""
    if shape.retention < Shape(0, 0, plan.required).retention:
        if not await configure(client, name, plan.required, overrule=True):
            raise StreamclustError(
                f"{name} would expire before the input: set {spelled(plan.required)} on it"
            )
        log.info("set %s on %s, like the input", spelled(plan.required), name)
