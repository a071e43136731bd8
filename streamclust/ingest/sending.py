"""The events of files as messages for a topic."""

from collections.abc import Iterator

import numpy as np
import orjson

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.ingest.files.source import FileSource
from streamclust.settings import Settings


def as_messages(source: FileSource, settings: Settings) -> Iterator[Events]:
    """The source's events, each with the JSON body of its message in place of its item.

    They can be put in time order like any events. Produce `keys` as the Kafka keys and `items`
    as the values, and a MessageReader with the same settings reads the same events back.

    A body is flat, and holds the fields that the settings name just as the file had them, so that
    they are mapped only once. The time alone is written anew, as the file may have been needed to
    read it. Where their names are free, `key`, `item` and `ts` serve a reader without settings.
    """
    for records, events in source.records_and_events():
        rows = events.positions - records.positions[0]
        fields = {"key": events.keys.to_list(), "item": events.items.to_list()}
        times = np.datetime_as_string(events.times.view("datetime64[us]"), timezone="UTC").tolist()
        fields |= {"ts": times} if source.timed else {}
        fields |= {name: records.column(name).take(rows).to_list() for name in source.fields}
        fields |= {settings.time: times} if source.timed else {}
        bodies = (
            {name: value for name, value in zip(fields, row, strict=True) if value}
            for row in zip(*fields.values(), strict=True)
        )
        texts = Texts.of(orjson.dumps(body).decode() for body in bodies)
        yield Events(events.keys, texts, events.times, events.positions)
