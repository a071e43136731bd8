"""An erasure in a running service.

1. Every instance reads the request. Each stage takes out what it holds, replaces all that it has
   stored, and says so in that same checkpoint.
2. Once all have, the leader clears NAME.current. Keys of a person that either step has found are
   requested in turn, until there are no more.
3. The leader refits the model, clears NAME.regrouped, and says that it is done.
4. It keeps closing segments until compaction can have removed the old records and the tombstones.

Every step can be repeated, so a new owner or leader carries on from what NAME.erasures says.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from aiokafka.errors import KafkaError

from streamclust.daemon.context import Context
from streamclust.daemon.runtime import first_of
from streamclust.daemon.stored import look_up
from streamclust.kafka.admin import shapes
from streamclust.kafka.clients import admin, consumer
from streamclust.kafka.decisions import decisions
from streamclust.kafka.erasures import APPLIED, CLOSED, DONE, IN_USE, listed, request
from streamclust.kafka.producer import Messages, producer
from streamclust.kafka.purging import close_segments, delete_regrouped, their_answers
from streamclust.kafka.topics import Shape
from streamclust.kafka.trouble import described, passes, refusal
from streamclust.sequencing.erasure_list import given_list

log = logging.getLogger(__name__)

Refit = Callable[[int], Awaitable[dict[str, Any]]]  # for the requests up to a number

_LOOK_SECONDS = 0.2
_SPARE_CLOSINGS = 4  # before the first cleaning, and after the tombstones are due


async def adopt_lists(context: Context) -> None:
    """Make those of --erased and of a predecessor the service's own, before anything is read."""
    settings, theirs = context.settings, given_list(context.settings)
    old = await look_up(settings, settings.predecessor) if settings.predecessor else None
    if old and IN_USE in old.decided:
        if old.fingerprint == context.pseudonyms.fingerprint:
            theirs |= await listed(settings, old.topics)
        else:
            log.warning("the erasures of %s are under another key secret", settings.predecessor)
    if not theirs:
        return
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        await context.follow_erasures(await decisions(reader, context.topics), reader)
    if new := theirs.beyond(context.erasures.everyone):
        await request(settings, context.topics, context.shapes[context.topics.layout], new)


async def follow_closely(context: Context) -> None:
    """The watchdog finds a request. Its pace would make each later step take seconds."""
    while True:
        await until(lambda: context.erasures.under_way)
        async with consumer(context.settings, fetch_max_wait_ms=20) as reader:
            while context.erasures.under_way:
                await context.read_erasures(reader)
                await asyncio.sleep(_LOOK_SECONDS)


async def finish_erasures(context: Context, refit: Refit) -> None:
    """The leader's part."""
    await first_of(_keep_finishing(context, refit), _keep_closing_segments(context))


async def _keep_finishing(context: Context, refit: Refit) -> None:
    erasures, layout = context.erasures, context.layout
    while True:
        await until(lambda: erasures.under_way and not erasures.awaited(layout))
        await _finish(context, erasures.requested, refit)


async def _finish(context: Context, number: int, refit: Refit) -> None:
    erasures = context.erasures
    if await _clear_current(context, number):
        await until(lambda: erasures.requested > number)
        return
    outcome = await refit(number)
    if context.layout.regrouped:
        outcome["regrouped"] = await _regrouped_deleted(context)
    await _send(context, erasures.notice(DONE, number, **outcome))
    log.info("an erasure is done", extra=outcome)
    await until(lambda: erasures.done >= number)


async def _clear_current(context: Context, number: int) -> bool:
    """Returns whether it told of further keys, for which the stages need another round."""
    erasures, topic = context.erasures, context.topics.current
    theirs = erasures.after(erasures.done)
    if not (shape := (await _compacted(context)).get(topic)):
        return False
    found, tombstones = await their_answers(context.settings, topic, shape.partitions, theirs)
    met, requested = erasures.findings(found)
    await _send(context, met, requested)  # first, as nothing will tell of the keys afterwards
    await _send(context, *tombstones)
    removed = {"answers": sum(len(each.keys) for each in tombstones)}
    await _send(context, erasures.notice(APPLIED, number, stage=topic, removed=removed))
    return bool(requested.keys)


async def _regrouped_deleted(context: Context) -> bool:
    try:
        await delete_regrouped(context.settings, context.topics, context.layout.partitions)
    except KafkaError as error:
        if passes(error) and not refusal(error):
            raise
        text = "cannot delete from %s, so erased events stay until they expire: grant Delete on it"
        log.warning(text, context.topics.regrouped, extra={"cause": described(error)})
        return False
    return True


async def _keep_closing_segments(context: Context) -> None:
    """Kafka cleans a quiet topic only as segments close, and a tombstone takes two cleanings."""
    erasures = context.erasures
    while True:
        await until(lambda: erasures.unclosed)
        compacted = await _compacted(context)
        await close_segments(context.settings, compacted)
        age = max(shape.roll_seconds for shape in compacted.values()) + 1
        kept = max(shape.tombstone_seconds for shape in compacted.values())
        settled = time.time() - kept - _SPARE_CLOSINGS * age
        if over := [number for number, at in erasures.unclosed.items() if at < settled]:
            await _send(context, erasures.notice(CLOSED, max(over)))
        await asyncio.sleep(age)


async def _compacted(context: Context) -> dict[str, Shape]:
    """As they are now, and with a NAME.current that the service has stopped writing."""
    async with admin(context.settings) as client:
        return await shapes(client, context.topics.compacted)


async def _send(context: Context, *messages: Messages) -> None:
    async with producer(context.settings, message_bytes=context.message_bytes) as writer:
        await writer.send(messages)


async def until(condition: Callable[[], object]) -> None:
    """For what other tasks bring about, as they do by reading NAME.erasures."""
    while not condition():
        await asyncio.sleep(_LOOK_SECONDS)
