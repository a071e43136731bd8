"""Links in a stream, which stand between a partition's events and its open sequences.

Sightings, and events that name only their person, are held until the watermark has passed them. So
each such event is placed by event time, as in a backfill, whichever of the two came first.

Where the input is regrouped, both come to the partition of the person, and a placed event is passed
on to that of its device. Merges come to every partition.
"""

from collections.abc import Callable, Sequence

import numpy as np

from streamclust.columns.details import PERSON
from streamclust.columns.events import FOREVER, NEVER, SECOND, Events
from streamclust.columns.roles import (
    MERGE,
    PERSONAL,
    SIGHTING,
    Linking,
    conformed,
    having,
    link_kinds,
    without_formers,
)
from streamclust.columns.stored import Stored
from streamclust.columns.texts import UNKNOWN, Texts, Vocabulary
from streamclust.kernels import Bools
from streamclust.sequencing.clock import Clock
from streamclust.sequencing.corrections.resolving import final_times
from streamclust.sequencing.corrections.tables import versions_of
from streamclust.sequencing.crowd import Readings
from streamclust.sequencing.links.held import Held, serials, stamped, unstamped
from streamclust.sequencing.links.merges import Merges
from streamclust.sequencing.links.placing import Reach, as_entries, placed
from streamclust.sequencing.links.readings import Heard
from streamclust.sequencing.links.relay import RelayedClock
from streamclust.sequencing.links.table import Chooser, Entries, LinkTable
from streamclust.sequencing.links.visitors import PERSONS
from streamclust.sequencing.shaping import RawSequences
from streamclust.settings import Settings

Progress = tuple[int, int, int]

_UNREAD_ROWS, _UNREAD_BATCHES = 1 << 15, 256  # reading a few costs nearly as much as reading many
_DEVICELESS = 100  # events that waited in vain for a first sighting, after which none waits
_MOST_AHEAD = 86_400 * SECOND  # or one wrong clock would tie a person to its device for years


class Links:
    """Those of one of so many partitions, which share the limits evenly."""

    def __init__(self, settings: Settings, clock: Clock, partitions: int = 1) -> None:
        self.devices, self.merges = LinkTable(), Merges()  # the first from persons
        self.waiting, self._held_sightings = Held(), Held()
        self._unread: list[Events] = []  # batches whose sightings nothing has needed yet
        self._unread_rows = 0
        self.outgoing: list[Events] = []  # for other partitions
        self._relay = clock if isinstance(clock, RelayedClock) else None
        self._clock = self._relay.arrivals if self._relay else clock
        self._follows, self._reach = bool(settings.follow_logins), Reach.of(settings)
        self._most, self._most_merges = -(-settings.max_links // partitions), settings.max_links
        self._serial = 0  # of the next row to come
        self._in_vain: int | None = 0  # None once there has been a sighting
        self._heard: Heard | None = None

    @property
    def progress(self) -> Progress:
        """What `save` needs, to leave out all that has not changed since."""
        return self._serial, self.devices.updates, self.merges.updates

    def feed(self, rows: Events, take_open: Callable[[Texts], Events]) -> Events:
        """The events that can go on now, of these and of those that were held.

        `take_open` takes out the open events of former ids, which go on under the survivors.
        """
        holds = self._follows and PERSON in (rows.details or ())
        self._heard = None
        if not (self._relay or self.waiting.size) and (events := self._plain(rows, holds)):
            return events
        events, sightings, merges = Linking.parted(rows) if self._relay else Linking.of(rows, holds)
        if not (holds or merges.size or self.merges.size):
            return events
        astray = self._clock.newest + self._clock.margin
        self._heard = Heard(self._relay or self._clock, events)
        if merges.size:
            self.merges.add(merges)
            self.merges.prune(NEVER, self._most_merges)
            taken = self._held_of(merges.keys) if holds else [take_open(merges.keys)]
            events = Events.join([*(conformed(each.columns(), events) for each in taken), events])
            sightings = Events.join([*self._sightings_of(merges), sightings])
        if self.merges.size:
            events, sightings = (self._own(self.merges.rekeyed(e)) for e in (events, sightings))
        if not holds:
            return events
        self._hold(sightings)
        if (personal := having(events, PERSONAL)).any() or self.waiting.size:
            events = self._stamped(events)
            self.waiting.add(events.filtered(personal))
            due = self._due(*self._horizon(), self._overtaken(events, astray))
            return _in_order([events.filtered(~personal), *due])
        self._due(*self._horizon())
        return events

    def release(self, everything: bool = False) -> Events | None:
        """The held events that have fallen due with no new ones coming."""
        if not (self.waiting.size or self._sightings.size):
            return None
        self._heard = Heard(self._relay or self._clock)
        due = self._due(*((FOREVER, NEVER) if everything else self._horizon()))
        return _in_order(due) if due else None

    def readings(self, events: Events) -> Readings | None:
        """For those that were just let through; None if the clock has yet to be told of them."""
        return self._heard.readings(events) if self._heard else None

    def with_survivors(self, raw: RawSequences, names: Vocabulary) -> RawSequences:
        """Open events keep the person that they came with, until they are read."""
        if not (self.merges.size and PERSONS in raw.columns):
            return raw
        persons = names.add(self.merges.survivors(raw.names.take(raw.columns[PERSONS])))
        return raw._replace(columns=raw.columns | {PERSONS: persons}, names=names.texts)

    def in_hand(self) -> list[Events]:
        """The events that wait, as they were fed."""
        return list(map(unstamped, self.waiting.rows))

    def as_rows(self, like: Events) -> list[Events]:
        """All the links, for other partitions to take over, with the columns of these events."""
        tables = (self.devices, SIGHTING), (self.merges, MERGE)
        entered = [table.entries(table.rows()).as_rows(role, like) for table, role in tables]
        return [*entered, *map(unstamped, self._sightings.rows)]

    def pairs(self) -> list[Entries]:
        """Everything held, as persons with the keys that are theirs."""
        seen, (formers, survivors, times) = (
            table.entries(table.rows()) for table in (self.devices, self.merges)
        )
        held = [Entries(rows.keys, rows.items, rows.times) for rows in self._sightings.rows]
        held += [Entries(rows.keys, rows.keys, rows.times) for rows in self.waiting.rows]
        return [seen, Entries(survivors, formers, times), *held]

    def forget(self, doomed: Chooser) -> int:
        """Drop what `doomed` picks by its keys and persons. Returns how many were events.

        The next piece of a snapshot must be a base.
        """
        self.devices.forget(lambda persons, devices: doomed(devices, persons))
        self.merges.forget(lambda old, new: doomed(old, new) | doomed(old, old) | doomed(new, new))
        self._sightings.take(lambda rows: doomed(rows.items, rows.keys))
        gone = self.waiting.take(lambda rows: doomed(rows.keys, rows.keys))
        outgoing, self.outgoing = self.outgoing, []
        for rows in outgoing:
            events, sightings, _ = Linking.parted(rows)
            theirs = doomed(events.keys, (events.details or {}).get(PERSON, events.keys))
            gone.append(events.filtered(theirs))
            sightings = sightings.filtered(~doomed(sightings.items, sightings.keys))
            self.outgoing += [events.filtered(~theirs), sightings]
        return sum(int(rows.has_item.sum()) for rows in gone)

    def save(self, since: Progress = (0, 0, 0)) -> Stored | None:
        """Given the `progress` at an earlier save, just what has changed. See `joined`."""
        if not (self._sightings.size or any(self.progress)):
            return None
        piece = {
            "serial": self._serial,
            "in_vain": self._in_vain,
            "waiting": self.waiting.save(since[0]),
            "sightings": self._sightings.save(since[0]),
            "devices": self.devices.save(since[1]),
            "merges": self.merges.save(since[2]),
        }
        return {"0": piece}

    @staticmethod
    def joined(saved: list[Stored | None]) -> Stored:
        """What was saved in turn, each since the one before, as one to restore."""
        return {str(number): each["0"] for number, each in enumerate(filter(None, saved))}

    def restore(self, stored: Stored | None) -> None:
        if not stored:
            return
        pieces = [stored[str(number)] for number in range(len(stored))]
        self._serial, self._in_vain = pieces[-1]["serial"], pieces[-1]["in_vain"]
        self.waiting.restore([piece["waiting"] for piece in pieces])
        self._sightings.restore([piece["sightings"] for piece in pieces])
        for piece in pieces:
            self.devices.update(Entries.restore(piece["devices"]))
            self.merges.update(Entries.restore(piece["merges"]))

    @property
    def _is_deviceless(self) -> bool:
        return (self._in_vain or 0) >= _DEVICELESS

    @property
    def _sightings(self) -> Held:
        if unread := self._unread:
            self._unread, self._unread_rows = [], 0
            self._hold(self.merges.rekeyed(Linking.of(Events.join(unread), True).sightings))
        return self._held_sightings

    def _plain(self, rows: Events, holds: bool) -> Events | None:
        """The usual batch, whose events all go on as they are. None for any other."""
        kinds = link_kinds(rows, holds)
        if kinds & MERGE or (self.merges.size and having(rows, PERSONAL).any()):
            return None
        if kinds & PERSONAL and (kinds & SIGHTING or not self._is_deviceless):
            return None
        events = without_formers(rows)[0]
        if kinds & SIGHTING:
            self._in_vain = None
            if self._unread_rows > _UNREAD_ROWS or len(self._unread) > _UNREAD_BATCHES:
                self._due(*self._horizon())
            self._unread.append(events)
            self._unread_rows += events.size
        return events

    def _hold(self, sightings: Events) -> None:
        if sightings.size:
            self._in_vain = None
            self._held_sightings.add(self._stamped(sightings))

    def _stamped(self, rows: Events) -> Events:
        self._serial += rows.size
        return stamped(rows, np.arange(self._serial - rows.size, self._serial), self._clock.elapsed)

    def _horizon(self) -> tuple[int, int]:
        """Rows are due up to this time, and whatever their time if they came before that much had
        elapsed. After a silence, no straggler is expected."""
        clock = self._clock
        patience = max(clock.lateness, self._reach.lead)
        if clock.silence > patience:
            return FOREVER, NEVER
        if self._is_deviceless:
            return clock.newest + clock.lateness, clock.elapsed - patience
        return clock.watermark, clock.elapsed - patience - clock.margin

    def _overtaken(self, events: Events, astray: int) -> list[Events]:
        """A key far ahead of the crowd is cut by its own times, as all are in a sparse feed. So an
        event as far ahead is due once any has come that is well past it."""
        passed = int(events.times.max(initial=NEVER)) - max(self._clock.lateness, self._reach.lead)
        if passed <= astray or not self._clock.in_order:
            return []
        return self.waiting.take(lambda rows: (rows.times > astray) & (rows.times < passed))

    def _due(self, time: int, arrived: int, taken: Sequence[Events] = ()) -> list[Events]:
        events = self._placed([*taken, *self.waiting.take_due(time, arrived, self._most)], time)
        self._enter_sightings(time, arrived)
        return events

    def _placed(self, due: list[Events], time: int) -> list[Events]:
        if not due:
            return []
        events, lead = Events.join(due), self._reach.lead
        if events.versions:  # those of one event go together, or it could close uncorrected
            events = Events.join([events, *self.waiting.take(versions_of(events))])
        times = final_times(events)
        near = self._sightings.until(int(times.max()) + lead)
        sightings = Events.join(near) if near else events.between(0, 0)
        moved, is_sure = placed(events._replace(times=times), sightings, self._reach, self.devices)
        moved = moved._replace(times=events.times)
        if self._in_vain is not None:
            self._in_vain += events.size
        elif time < FOREVER and self._clock.lateness < lead:  # a sighting may yet follow
            early = ~is_sure & (times <= time) & (times + lead >= self._clock.newest)
            self.waiting.add(events.filtered(early))
            moved = moved.filtered(~early)
        return [self._own(moved, unstamped)]

    def _enter_sightings(self, time: int, arrived: int) -> None:
        if due := self._sightings.take_due(time, arrived, self._most):
            entries, clock = as_entries(Events.join(due), self._reach), self._clock
            latest = clock.newest + _MOST_AHEAD if clock.newest > NEVER else FOREVER
            self.devices.update(entries._replace(times=np.minimum(entries.times, latest)))
            self.devices.prune(clock.watermark - self._reach.age - self._reach.lead, self._most)

    def _own(self, rows: Events, finish: Callable[[Events], Events] = lambda rows: rows) -> Events:
        """Those whose keys belong here. The others are to be passed on."""
        if not self._relay:
            return rows
        here = self._relay.owns(rows.keys)
        self.outgoing += [] if here.all() else [finish(rows.filtered(~here))]
        return rows.filtered(here)

    def _held_of(self, formers: Texts) -> list[Events]:
        return list(map(unstamped, self.waiting.take(_keyed_by(formers))))

    def _sightings_of(self, merges: Events) -> list[Events]:
        last = self.devices.entries(self.devices.rows(merges.keys)).as_rows(SIGHTING, merges)
        return [last, *map(unstamped, self._sightings.take(_keyed_by(merges.keys)))]


def _in_order(parts: list[Events]) -> Events:
    """In that of their coming."""
    events = Events.join(parts)
    return unstamped(events.take(np.argsort(serials(events))))


def _keyed_by(ids: Texts) -> Callable[[Events], Bools]:
    wanted = Vocabulary(ids)
    return lambda rows: wanted.find(rows.keys) != UNKNOWN
