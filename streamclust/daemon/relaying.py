"""What links need of a service with several partitions."""

import functools
import logging
from collections.abc import Callable
from typing import Any

from streamclust.columns.events import Events
from streamclust.columns.roles import MERGE, PERSONAL, SIGHTING, link_kinds
from streamclust.daemon.context import Context
from streamclust.daemon.sending import Sender
from streamclust.kafka.layout import ScatteredError
from streamclust.kafka.producer import Messages
from streamclust.sequencing.links.live import Links
from streamclust.sequencing.links.relay import RelayedClock

log = logging.getLogger(__name__)

_CAUSES = {
    PERSONAL: "an event names only its person",
    SIGHTING: "an event names both a person and a device",
    MERGE: "one id is merged into another",
}


class Relay:
    """Passes on the events that a partition's links have given another's key, and its time."""

    def __init__(self, context: Context, clock: RelayedClock, links: Links) -> None:
        self._sender, self._clock, self._links = Sender(context), clock, links
        self._told: int | None = None  # the time in the last report

    @property
    def has_news(self) -> bool:
        arrivals = self._clock.arrivals
        moved_on = arrivals.newest != self._told
        return bool(self._links.outgoing) or moved_on or self._sender.owes_all(arrivals.silence)

    def capture(self, note: dict[str, Any]) -> Callable[[], list[Messages]]:
        batches, self._links.outgoing = self._links.outgoing, []
        self._told = self._clock.arrivals.newest
        return self._sender.capture(batches, self._clock.as_relay(), note, to_all=True)


def check_links(context: Context, events: Events) -> None:
    """A keyed input need not be regrouped until an event's sequence may be in another partition.

    That takes both a sighting and an event with only a person, and no partition sees all of either.
    So the service assumes that it has the one, and waits for the other.
    """
    layout, kinds = context.layout, link_kinds(events, context.settings.follows_persons)
    awaited = SIGHTING if layout.deviceless else PERSONAL
    if layout.partitions == 1 or not (kinds := kinds & (MERGE | awaited)):
        return
    cause = _CAUSES[MERGE if kinds & MERGE else awaited]
    if context.settings.regroup != "no":
        raise ScatteredError(f"{cause}, and links reach other partitions only by regrouping")
    _warn(cause)


@functools.cache
def _warn(cause: str) -> None:
    log.warning("%s, and under --regroup no, links hold only within a partition", cause)
