"""Starting and stopping an instance."""

import asyncio
import contextlib
import gc
import logging
import sys
from functools import partial
from typing import NamedTuple

from streamclust.daemon.connecting import connect
from streamclust.daemon.context import Context
from streamclust.daemon.erasing import adopt_lists, follow_closely
from streamclust.daemon.group import Member
from streamclust.daemon.leader import follow_model
from streamclust.daemon.logs import start_logging
from streamclust.daemon.lookups import KafkaService
from streamclust.daemon.peers import advertised
from streamclust.daemon.runtime import first_of, in_thread, persistently, stop_signal
from streamclust.daemon.stored import (
    inherited,
    keeps_given_model,
    look_up,
    refuse_misfit,
    stored_model,
)
from streamclust.daemon.succession import as_successor, take_over
from streamclust.daemon.warmup import warm_up
from streamclust.engine.engine import Engine
from streamclust.engine.storage.model_file import starting_model
from streamclust.errors import StreamclustError
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kafka.admin import ensure
from streamclust.kafka.clients import CLOSE_SECONDS, admin
from streamclust.kafka.current import keep_expiring
from streamclust.kafka.inputs import as_one, input_shapes
from streamclust.kafka.layout import (
    OutdatedError,
    SucceededError,
    refuse_if_succeeded,
)
from streamclust.kafka.topics import Topics
from streamclust.kafka.trouble import as_one_line
from streamclust.model.model import Model
from streamclust.output.model_files import saving_model
from streamclust.settings import Settings
from streamclust.settings.conditions import Use
from streamclust.web.lookups import token_of
from streamclust.web.server import serving
from streamclust.web.status import Status

log = logging.getLogger(__name__)


class _Start(NamedTuple):
    """The settings and model that an instance starts with, and whether the service stored it."""

    settings: Settings
    model: Model | None
    stored: bool


async def run(settings: Settings) -> None:
    stop, pseudonyms = stop_signal(), Pseudonyms(settings)
    service = KafkaService(token_of(settings))
    with as_one_line(settings, "" if settings.gap else "; and a new service needs --gap"):
        start = await _first_contact(settings, pseudonyms)
    engine = Engine(start.settings, start.model, partitions=0)
    status = Status(engine.settings)

    async with serving(engine.view, status, service) as address:
        service.address = advertised(settings, address) if service.token else None
        start_logging(settings.log_level)
        log.info("serving", extra={"address": address})
        if start.stored and settings.model:
            log.warning("the model stored in %s.model is used, not --model", settings.name)
        for warning in settings.put_to(Use("run", Settings.model_fields, engine.algorithm)):
            log.warning(warning)
        if engine.model:
            status.note_model(engine.model)
        refusal = None
        # Also when refusing to go on, as the model is how a fresh start keeps its cluster ids.
        with saving_model(settings, lambda: engine.model):
            try:
                await _keep_serving(engine, status, pseudonyms, service, stop)
            except SucceededError as error:
                log.info(str(error))
            except StreamclustError as error:
                refusal = error
        if refusal:
            raise refusal
    log.info("stopped")


async def _first_contact(settings: Settings, pseudonyms: Pseudonyms) -> _Start:
    """All that can be refused at once, before any topic is made."""
    if settings.topic is None:
        raise StreamclustError("--topic is needed: the topic of events")
    if len(Topics(settings).inputs) > 1 and settings.regroup == "no":
        raise StreamclustError("several topics are merged by regrouping: leave out --regroup no")
    MessageReader(settings)
    model, stored = starting_model(settings) if settings.model else None, None
    async with admin(settings) as client:
        events = as_one(inputs := await input_shapes(client, Topics(settings)))
        Topics(settings).check(inputs, settings.accept_loss)
        service = await look_up(settings, settings.name)
        if service:
            refuse_if_succeeded(settings, service.decided)
            settings = inherited(settings, pseudonyms, service.kept) if service.kept else settings
            if service.topics.model in service.shapes and not keeps_given_model(settings):
                stored = await stored_model(settings, service.topics)
        if settings.predecessor and not (stored or (model and service and service.kept)):
            settings, its_model = await as_successor(settings)
            model = model or its_model
        if settings.gap is None:
            raise StreamclustError(
                "run needs --gap, the pause that ends a sequence: "
                "30m suits a shop, 30d a hospital stay"
            )
        if (model := stored or model) and service:
            refuse_misfit(model, settings, service.kept)
        topics = Topics(settings)
        topics.check(await ensure(client, topics.first(events), events.replicas), False)
    return _Start(settings, model, stored is not None)


async def _keep_serving(
    engine: Engine,
    status: Status,
    pseudonyms: Pseudonyms,
    service: KafkaService,
    stop: asyncio.Event,
) -> None:
    """Whenever the topics change under it, the instance starts again from the last checkpoints."""

    async def prepare(change: OutdatedError | None) -> Context:
        settings, topics = engine.settings, Topics(engine.settings)
        layout, shapes = await connect(settings, topics, change)
        context = Context(
            settings, engine, status, pseudonyms, topics, shapes, layout, service.address
        )
        if settings.predecessor:
            await take_over(context)
        await adopt_lists(context)
        return context

    log.info("loading kernels; a first run compiles them")
    await first_of(in_thread(warm_up, engine.settings, engine.model), stop.wait())
    sys.setswitchinterval(0.0005)  # or every kernel call could wait 5 ms for the learner's GIL
    gc.freeze()  # all that was loaded stays, and need not be searched for cycles again
    status.not_ready, change = None, None  # a topic that is still empty is no fault of ours
    while not stop.is_set():
        preparing = asyncio.ensure_future(persistently("starting", partial(prepare, change)))
        await first_of(preparing, stop.wait())
        change = None  # its traceback holds the state that is about to be restored
        try:
            if not stop.is_set():
                await _serve(preparing.result(), service, stop)
        except OutdatedError as error:
            log.warning("starting again from the last checkpoints: %s", error)
            status.not_ready, change = "the topics changed", error


async def _serve(context: Context, service: KafkaService, stop: asyncio.Event) -> None:
    async def take_part() -> None:
        await persistently("joining the group", partial(Member(context).run, stop))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(context.outbox.sent.wait(), CLOSE_SECONDS)

    context.status.not_ready = "joining the group"
    log.info("joining the group", extra=context.layout._asdict())
    jobs = [take_part(), persistently("sending provisionals", context.outbox.deliver)]
    jobs.append(persistently("following erasures", partial(follow_closely, context)))
    if not keeps_given_model(context.settings):
        jobs.append(persistently("following the model", partial(follow_model, context)))
    if not context.settings.no_current:
        expiring = partial(keep_expiring, context.settings, context.topics.current)
        jobs.append(persistently("expiring old answers", expiring))
    if context.answers_lookups:
        jobs.append(service.serve(context))
    await first_of(*jobs)
