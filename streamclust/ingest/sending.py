"""The events of files as messages for a topic."""

import time
from collections.abc import Iterator

import numpy as np
import orjson

from streamclust.columns.events import NEVER, Events, microseconds
from streamclust.columns.roles import LINK, has_roles, having
from streamclust.columns.texts import Texts
from streamclust.columns.versions import KIND, MOVED, UNDATED
from streamclust.ingest.columns import only
from streamclust.ingest.files.source import FileSource
from streamclust.settings import Settings
from streamclust.settings.input import NONE


def as_messages(source: FileSource, settings: Settings) -> Iterator[Events]:
    """The source's events, each with the JSON body of its message in place of its item.

    They can be put in time order like any events. Produce `keys` as the Kafka keys and `items`
    as the values, and a MessageReader with the same settings reads the same events back.

    A body is flat, and holds the fields that the settings name just as the file had them, so that
    they are mapped only once. The time alone is written anew, as the file may have been needed to
    read it. Where their names are free, `key`, `item` and `ts` serve a reader without settings.
    A file without times is dated now, a microsecond a row: Kafka's milliseconds would make sets.
    """
    epoch = 0 if source.timed else microseconds(time.time())
    for records, events in source.records_and_events():
        undated = np.zeros(events.size, bool)
        if events.versions:  # the reader makes a move's retraction anew, and dates corrections
            events = events.filtered(events.versions[KIND] & MOVED == 0)
            undated = (events.versions or {})[KIND] & UNDATED > 0
        rows = events.positions - records.positions[0]
        fields = {"key": events.keys.to_list(), "item": events.items.to_list()}
        if has_roles(events):  # to a reader without settings, a link is no event
            fields["item"] = only(~having(events, LINK), events.items).to_list()
        moments = (epoch + events.times).view("datetime64[us]")
        times = np.where(events.times == NEVER, "", np.datetime_as_string(moments, timezone="UTC"))
        fields |= {"ts": times.tolist()}
        fields |= {name: records.column(name).take(rows).to_list() for name in source.fields}
        if settings.time != NONE:
            undated &= np.diff(records.column(settings.time).starts)[rows] == 0
            undated &= settings.time not in settings.event_version  # which must have one spelling
            fields[settings.time] = np.where(undated, "", times).tolist()
        bodies = (
            {name: value for name, value in zip(fields, row, strict=True) if value}
            for row in zip(*fields.values(), strict=True)
        )
        texts = Texts.of(orjson.dumps(body).decode() for body in bodies)
        yield Events(events.keys, texts, events.times, events.positions)
