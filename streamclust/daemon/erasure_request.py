"""Asking a service to erase keys and persons, and waiting for it, from outside."""

import asyncio
import time
from typing import NamedTuple

import numpy as np

from streamclust.columns.events import NEVER, microseconds
from streamclust.columns.texts import Texts
from streamclust.daemon.stored import Service, look_up
from streamclust.errors import StreamclustError
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kafka.admin import shapes
from streamclust.kafka.clients import admin, consumer
from streamclust.kafka.erasures import IN_USE, ErasureLog, listed, request
from streamclust.kafka.layout import Layout, refuse_if_succeeded
from streamclust.sequencing.erasure_list import list_text
from streamclust.sequencing.erasures import NOBODY, Erasures
from streamclust.settings import Settings

_LOOK_SECONDS = 0.2


class Receipt(NamedTuple):
    """An erasure that is done."""

    service: Service  # with its topics as they are now
    log: ErasureLog  # from the request on
    asked: Erasures

    @property
    def unseen(self) -> int:
        """Of those asked for, how many the service held nothing of."""
        return int(np.count_nonzero(self.log.found.until_of(self.asked.marks) == NEVER))


async def service_named(settings: Settings) -> Service:
    service = await look_up(settings, settings.name)
    if service is None or not service.kept:
        raise StreamclustError(f"there is no service {settings.name} that has stored anything")
    return service


def erasures_of(
    service: Service, keys: Texts, persons: Texts, pseudonyms: Pseudonyms | None
) -> Erasures:
    """As of now. With no pseudonyms, the ids are already as the service has them."""
    name = service.settings.name
    refuse_if_succeeded(service.settings, service.decided)
    if persons.size and not service.kept.get("person"):
        raise StreamclustError(f"the service {name} has no --person, so name the keys instead")
    if pseudonyms:
        way_out = "give --hashed ids" if service.fingerprint else ""
        pseudonyms.require(service.fingerprint, f"the service {name}", way_out)
        keys, persons = pseudonyms.hashed(keys), pseudonyms.hashed(persons)
    elif not service.fingerprint:
        raise StreamclustError(f"the service {name} does not hash keys: leave out --hashed")
    return Erasures.of(keys, persons, microseconds(time.time()))


async def erase(service: Service, erasures: Erasures, timeout: float) -> Receipt:
    settings, topics = service.settings, service.topics
    offsets = await request(settings, topics, service.shapes[topics.layout], erasures)
    log, deadline = ErasureLog(topics, offsets.start), time.monotonic() + timeout
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        while log.done < offsets.stop:
            await asyncio.sleep(_LOOK_SECONDS)
            await log.catch_up(reader)
            if log.done < offsets.stop and time.monotonic() > deadline:
                raise StreamclustError(
                    f"NOT ERASED YET: {_delay(service, log)} in {timeout:g} s. The request is "
                    f"stored, and {settings.name} will carry it out as soon as it runs: give the "
                    "command again to see that it has, with a longer --timeout for a large service"
                )
    async with admin(settings) as client:
        return Receipt(service._replace(shapes=await shapes(client, topics.written)), log, erasures)


async def whole_list(service: Service) -> str:
    """Of everyone who has been erased from it, up to this moment."""
    service = await service_named(service.settings)
    in_use = IN_USE in service.decided
    everyone = await listed(service.settings, service.topics) if in_use else NOBODY
    return list_text(everyone, service.fingerprint)


def _delay(service: Service, log: ErasureLog) -> str:
    forwarded = service.shapes.get(service.topics.forwarded)
    awaited = log.awaited(Layout.of(service.decided, forwarded.partitions if forwarded else 0))
    if not log.applied:
        return "no instance has answered"
    if awaited:
        return f"the owner of {awaited[0]} has not answered"
    return "every partition has answered, but the leader has not finished"
