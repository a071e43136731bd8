"""The events of files as messages for a topic."""

from collections.abc import Iterator

import orjson

from streamclust.engine.events import SECOND, Events
from streamclust.ingest.files.source import FileSource
from streamclust.sequences.texts import Texts
from streamclust.settings import Settings


def as_messages(source: FileSource, settings: Settings) -> Iterator[Events]:
    """The source's events, each with the JSON body of its message in place of its item.

    They can be put in time order like any events. Produce `keys` as the Kafka keys and `items`
    as the values, and a MessageReader with the same settings reads the same events back.
    """
    for events in source.events():
        rows = zip(
            events.keys.to_list(), events.items.to_list(), events.times.tolist(), strict=True
        )
        bodies = (
            {settings.key: key, settings.item: item}
            | ({settings.time: f"{time / SECOND:.6f}"} if source.timed else {})
            for key, item, time in rows
        )
        texts = Texts.of(orjson.dumps(body).decode() for body in bodies)
        yield Events(events.keys, texts, events.times, events.positions)
