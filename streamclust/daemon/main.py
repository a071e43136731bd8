"""Starting and stopping an instance."""

import asyncio
import contextlib
import functools
import gc
import logging
import sys

from streamclust.daemon.context import Context
from streamclust.daemon.group import Member
from streamclust.daemon.leader import follow_model
from streamclust.daemon.logs import start_logging
from streamclust.daemon.runtime import first_of, in_thread, persistently, stop_signal
from streamclust.daemon.stored import inherited, keeps_given_model, stored_model, stored_settings
from streamclust.daemon.warmup import warm_up
from streamclust.engine.engine import Engine
from streamclust.engine.storage.model_file import starting_model
from streamclust.errors import StreamclustError
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kafka.clients import CLOSE_SECONDS, admin, as_one_line
from streamclust.kafka.layout import settle_layout
from streamclust.kafka.outbox import Outbox
from streamclust.kafka.topics import Shape, Topics, ensure, shape_of, shapes
from streamclust.model.model import Model
from streamclust.output.model_files import saving_model
from streamclust.settings import Settings
from streamclust.settings.conditions import Use
from streamclust.web.server import serving
from streamclust.web.status import Status

log = logging.getLogger(__name__)

_NEEDS_GAP = (
    "run needs --gap, the pause that ends a sequence: 30m suits a shop, 30d a hospital stay"
)


async def run(settings: Settings) -> None:
    stop, topics, pseudonyms = stop_signal(), Topics(settings), Pseudonyms(settings)
    MessageReader(settings)  # so that a faulty mapping is refused before any topic is made
    given = starting_model(settings) if settings.model else None
    with as_one_line(settings, "" if settings.gap else "; and a new service needs --gap"):
        shape, settings, stored = await _first_contact(settings, topics, pseudonyms)
    engine, status = Engine(settings, stored or given, partitions=0), Status(settings)

    async with serving(engine.view, status) as address:
        start_logging(settings.log_level)
        log.info("serving", extra={"address": address})
        if stored and given:
            log.warning("the model stored in %s is used, not --model", topics.model)
        for warning in settings.put_to(Use("run", Settings.model_fields, engine.algorithm)):
            log.warning(warning)
        if engine.model:
            status.note_model(engine.model)
        refusal = None
        # Also when refusing to go on, as the model is how a fresh start keeps its cluster ids.
        with saving_model(settings, lambda: engine.model):
            try:
                preparing = asyncio.ensure_future(
                    _prepare(engine, status, pseudonyms, topics, shape)
                )
                await first_of(preparing, stop.wait())
                if not stop.is_set():
                    await _serve(preparing.result(), stop)
            except StreamclustError as error:
                refusal = error
        if refusal:
            raise refusal
    log.info("stopped")


async def _first_contact(
    settings: Settings, topics: Topics, pseudonyms: Pseudonyms
) -> tuple[Shape, Settings, Model | None]:
    """The input's shape, the settings with what the service keeps, and its model."""
    async with admin(settings) as client:
        shape = await shape_of(client, topics.events)
        if settings.gap is None and topics.layout not in await shapes(client):
            raise StreamclustError(_NEEDS_GAP)
        found = await ensure(client, topics.first(), shape.replicas)
    if kept := await stored_settings(settings, topics, found):
        settings = inherited(settings, pseudonyms, kept)
    if settings.gap is None:
        raise StreamclustError(_NEEDS_GAP)
    model = None
    if topics.model in found and not keeps_given_model(settings):
        model = await stored_model(settings, topics)
    return shape, settings, model


async def _prepare(
    engine: Engine, status: Status, pseudonyms: Pseudonyms, topics: Topics, shape: Shape
) -> Context:
    settings = engine.settings

    async def connect() -> Context:
        layout = await settle_layout(settings, topics, shape.partitions)
        wanted = topics.own(layout.partitions, layout.regrouped, settings.dead_letters)
        async with admin(settings) as client:
            found = await ensure(client, wanted, shape.replicas)
        for topic in topics.state, topics.summaries, topics.regrouped, topics.forwarded:
            if topic in wanted and found[topic].partitions != layout.partitions:
                raise StreamclustError(
                    f"{topic} must have {layout.partitions} partitions, like {topics.events}"
                )
        reader, outbox = MessageReader(settings), Outbox(settings)
        return Context(settings, engine, status, reader, pseudonyms, outbox, topics, found, layout)

    log.info("loading kernels; a first run compiles them")
    await in_thread(warm_up, settings, engine.model)
    status.not_ready = None  # a topic that is still empty is no fault of ours
    context = await persistently("starting", connect)
    status.not_ready = "joining the group"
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
