"""Putting the events of files on a topic, keyed and in time order."""

import itertools
import time

from streamclust.backfill.local import OnProgress
from streamclust.ingest.files.source import FileSource
from streamclust.ingest.ordering import in_steps, in_time_order
from streamclust.ingest.sending import as_messages
from streamclust.kafka.blocking import topic_sink
from streamclust.settings import Settings

_STEP_EVENTS = 20_000
_PACED_STEPS_A_SECOND = 50


def send(source: FileSource, topic: str, settings: Settings, progress: OnProgress) -> None:
    """The files are read to their end first, so that a bad one sends nothing."""
    rate = settings.rate
    step = min(max(1, int(rate / _PACED_STEPS_A_SECOND)), _STEP_EVENTS) if rate else _STEP_EVENTS
    with (
        in_time_order(as_messages(source, settings)) as ordered,
        topic_sink(topic, settings) as sink,
    ):
        started, sent = time.monotonic(), 0
        for messages in in_steps(ordered, itertools.repeat(step)):
            if rate:
                time.sleep(max(0, started + sent / rate - time.monotonic()))
            sink(messages.keys.to_bytes(), messages.items.to_bytes())
            sent += messages.size
            progress("Sending", sent, source.ledger.events)
