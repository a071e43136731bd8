"""Starting and stopping an instance."""

import asyncio
import contextlib
import functools
import gc
import logging
import sys

from streamclust.daemon.context import Context, keeps_given_model, stored_model
from streamclust.daemon.group import Member
from streamclust.daemon.leader import follow_model
from streamclust.daemon.logs import start_logging
from streamclust.daemon.node import Node
from streamclust.daemon.runtime import first_of, in_thread, persistently, stop_signal
from streamclust.daemon.warmup import warm_up
from streamclust.errors import StreamclustError
from streamclust.ingest.messages import MessageReader
from streamclust.kafka.clients import CLOSE_SECONDS, admin, as_one_line
from streamclust.kafka.layout import settle_layout
from streamclust.kafka.outbox import Outbox
from streamclust.kafka.topics import Shape, Topics, ensure, shape_of
from streamclust.model.model import Model
from streamclust.output.model_files import saving_model, starting_model
from streamclust.settings import Settings
from streamclust.web.server import serving

log = logging.getLogger(__name__)


async def run(settings: Settings) -> None:
    stop, node, topics = stop_signal(), Node(), Topics(settings)
    reader = MessageReader(settings)
    with as_one_line(settings):
        shape, model = await _first_contact(settings, topics)

    async with serving(node.status, settings) as address:
        start_logging(settings.log_level)
        log.info("serving", extra={"address": address})
        if model:
            node.install(model)
        refusal = None
        # Also when refusing to go on, as the model is how a fresh start keeps its cluster ids.
        with saving_model(settings, lambda: node.status.model):
            try:
                preparing = asyncio.ensure_future(_prepare(settings, topics, shape, node, reader))
                await first_of(preparing, stop.wait())
                if not stop.is_set():
                    await _serve(preparing.result(), stop)
            except StreamclustError as error:
                refusal = error
        if refusal:
            raise refusal
    log.info("stopped")


async def _first_contact(settings: Settings, topics: Topics) -> tuple[Shape, Model | None]:
    model = starting_model(settings) if settings.model else None
    async with admin(settings) as client:
        shape = await shape_of(client, topics.events)
        found = await ensure(client, topics.first(), shape.replicas)
    if topics.model in found and not keeps_given_model(settings):
        model = await stored_model(settings, topics) or model
    if settings.freeze and model is None:
        raise StreamclustError("--freeze needs --model: there is no stored model to keep")
    return shape, model


async def _prepare(
    settings: Settings, topics: Topics, shape: Shape, node: Node, reader: MessageReader
) -> Context:
    async def connect() -> Context:
        layout = await settle_layout(settings, topics, shape.partitions)
        wanted = topics.own(layout.partitions, layout.regrouped, settings.dead_letters)
        async with admin(settings) as client:
            shapes = await ensure(client, wanted, shape.replicas)
        for topic in topics.state, topics.summaries, topics.regrouped, topics.forwarded:
            if topic in wanted and shapes[topic].partitions != layout.partitions:
                raise StreamclustError(
                    f"{topic} must have {layout.partitions} partitions, like {topics.events}"
                )
        return Context(settings, topics, shapes, layout, node, reader, Outbox(settings))

    log.info("loading kernels; a first run compiles them")
    await in_thread(warm_up, settings, node.status.model)
    node.status.not_ready = None  # a topic that is still empty is no fault of ours
    context = await persistently("starting", connect)
    node.status.not_ready = "joining the group"
    log.info("joining the group", extra=context.layout._asdict())
    return context


async def _serve(context: Context, stop: asyncio.Event) -> None:
    async def take_part() -> None:
        await persistently("joining the group", functools.partial(Member(context).run, stop))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(context.outbox.sent.wait(), CLOSE_SECONDS)

    jobs = [take_part(), persistently("sending provisionals", context.outbox.deliver)]
    if not keeps_given_model(context.settings):
        jobs.append(persistently("following the model", functools.partial(follow_model, context)))
    sys.setswitchinterval(0.0005)  # or every kernel call could wait 5 ms for the learner's GIL
    gc.freeze()  # all that was loaded stays, and need not be searched for cycles again
    await first_of(*jobs)
