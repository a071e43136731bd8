"""Which version of its event each record is, in a feed that has corrections."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamclust.columns.details import MERGED_FROM, PERSON, ROLE
from streamclust.columns.events import NEVER, Events
from streamclust.columns.texts import Texts
from streamclust.columns.versions import (
    AMENDMENT,
    CONTENT,
    COUNTS,
    KIND,
    LEFT_OUT,
    MOVED,
    ORDER,
    ORIGINAL,
    RETRACTION,
    SERIES,
    UNDATED,
    Versions,
)
from streamclust.ingest import columns
from streamclust.ingest.mapping.expressions import Condition, Expression, any_holds
from streamclust.ingest.records import FLAW, USABLE, Flaws, Records
from streamclust.ingest.times.reader import UNSETTLED, TimeReader
from streamclust.kernels import Bools, Float64s, Hashes, Int64s
from streamclust.settings import Settings

ARRIVAL = "arrival"  # as a version: the order of rows or offsets
_NO_KEY = r"^[0[:punct:]]*$"  # Debezium puts zeros in a column that was not sent and cannot be null


class Identity(NamedTuple):
    """Which event each record is of."""

    keys: Texts
    ids: Hashes
    series: Hashes  # or else the id

    @property
    def known(self) -> Bools:
        return np.asarray(columns.present(self.keys) & (self.series != 0))


class _View(dict[str, Texts]):
    """The columns of some records, under other names."""

    def __init__(self, records: Records, source: Callable[[str], str]) -> None:
        self._records, self._source = records, source

    def __missing__(self, field: str) -> Texts:
        return self._records.column(self._source(field))


@dataclass
class Versioner:
    """Gives events their versions, and keeps the records that are no events but may end one."""

    settings: Settings
    orders: list[Expression | None]  # None is the order of arrival
    amend_if: Collection[Condition]
    retract_if: Collection[Condition]
    time: Expression | None
    identify: Callable[[Records], Identity]

    def __post_init__(self) -> None:
        self._read_versions = TimeReader(self.settings)
        self._of_orders = {field for order in self.orders if order for field in order.fields()}

    def former(self, field: str) -> str:
        """Where a record has what this field held before the change."""
        now, _, before = (self.settings.former or "").partition("=>")
        for outer in ["", f"{self.settings.envelope}."] if before else []:
            if f"{field}.".startswith(prefix := f"{outer}{now.strip()}."):
                return f"{outer}{before.strip()}{field[len(prefix) - 1 :]}"
        return field

    def __call__(
        self,
        records: Records,
        events: Events,
        identity: Identity,
        counts: Bools,
        flaws: Flaws,
        read_times: TimeReader | None,
    ) -> tuple[Events, Flaws]:
        """`events` has a row for each record, of which only those that `counts` are events."""
        retracts = any_holds(self.retract_if, records)
        amends = any_holds(self.amend_if, records) & ~retracts
        times, before, times_before = events.times, identity, events.times
        keyless = np.zeros(len(flaws), bool)
        if self.settings.former and (amends | retracts).any():
            formerly = records._replace(columns=_View(records, self.former))
            before = self.identify(formerly)
            times_before = read_times(self.time(formerly)) if read_times and self.time else times
            keyless = retracts & (before.series != 0) & ~identity.known
            if keyless.any():  # a row's id is enough to find it by
                keyless &= columns.matching(before.keys, _NO_KEY)
                before = before._replace(keys=columns.only(~keyless, before.keys))
            identity = _where(as_before := retracts & before.known | keyless, before, identity)
            times = np.where(as_before, times_before, times)

        orders, unordered = self._orders(records)
        travels = (identity.known | keyless) & ~unordered & (flaws != FLAW["oversized"])
        asked = (flaws == FLAW["filtered"]) | (flaws == FLAW["dropped"])
        flaws = np.where(unordered & ~asked & (records.flaws == USABLE), FLAW["bad_version"], flaws)
        aimless = retracts & (~asked | (identity.series != 0)) | amends & (flaws == USABLE)
        aimless &= ~(identity.known | keyless)
        flaws = np.where(aimless, FLAW["bad_correction"], flaws)
        flaws = np.where(retracts & travels, FLAW["retraction"], flaws)
        counts = counts & ~(retracts | unordered | aimless)
        travels &= records.flaws == USABLE

        kinds = np.where(counts, ORIGINAL, LEFT_OUT).astype(np.uint8)
        kinds[amends], kinds[retracts] = AMENDMENT, RETRACTION
        kinds[counts] |= COUNTS
        if amends.any():
            kinds[amends & self._undated(records, read_times)] |= UNDATED
        items = columns.only(flaws == USABLE, events.items)
        versions: Versions = {KIND: kinds, CONTENT: _content(events._replace(items=items))}
        versions |= orders

        def rows(chosen: Bools, of: Identity, its_times: Int64s) -> Events:
            return events._replace(
                keys=of.keys,
                items=items,
                times=np.where(its_times > UNSETTLED, its_times, NEVER),
                ids=of.ids,
                versions=versions | ({SERIES: of.series} if self.settings.event_series else {}),
            ).filtered(chosen)

        kept = rows(counts | travels, identity, times)
        if before is identity or not (moved := amends & _moved(before, identity)).any():
            return kept, flaws
        left = rows(moved, before, times_before)
        assert left.versions
        kinds = np.full(left.size, RETRACTION | MOVED, np.uint8)
        left = left._replace(items=Texts.blank(left.size), versions=left.versions | {KIND: kinds})
        both = Events.join([left, kept])
        return both.take(np.argsort(both.positions, kind="stable")), flaws

    def _orders(self, records: Records) -> tuple[dict[str, Float64s], Bools]:
        """And which records have a version that is neither a number nor a time.

        A preset names all that its feeds may have, so there such a version is only missing.
        """
        orders, unordered = dict[str, Float64s](), np.zeros(len(records.flaws), bool)
        for text, order in zip(self.settings.event_version, self.orders, strict=True):
            values = records.positions.astype(np.float64)
            if order:
                values = self._numbers(texts := order(records))
                if not self.settings.from_preset("event_version", text):
                    unordered |= columns.present(texts) & np.isinf(values)
            orders[f"{ORDER}.{len(orders)}"] = values
        return orders, unordered

    def _numbers(self, texts: Texts) -> Float64s:
        """What is missing comes first."""
        if not len(texts.data):
            return np.full(texts.size, -np.inf)
        texts, which = columns.distinct(texts)
        values = columns.numbers(texts)
        rows = np.flatnonzero(np.isnan(values))
        times = self._read_versions(texts.take(rows))
        values[rows] = np.where(times > UNSETTLED, times, -np.inf)
        return values.take(which)

    def _undated(self, records: Records, read_times: TimeReader | None) -> Bools:
        """Which have no time but a version's, a row's number or Kafka's stamp."""
        if not (self.time and read_times):
            return np.ones(len(records.flaws), bool)
        view = _View(records, lambda field: "" if field in self._of_orders else field)
        return ~columns.present(self.time(records._replace(columns=view)))


def combined(hashes: Hashes, others: Hashes) -> Hashes:
    return np.asarray(hashes * np.uint64(0x9E3779B97F4A7C15) + others)


def _where(condition: Bools, chosen: Identity, otherwise: Identity) -> Identity:
    keys = columns.where(condition, chosen.keys, otherwise.keys)
    ids = np.where(condition, chosen.ids, otherwise.ids)
    return Identity(keys, ids, np.where(condition, chosen.series, otherwise.series))


def _moved(before: Identity, after: Identity) -> Bools:
    elsewhere = (before.keys.hashes() != after.keys.hashes()) | (before.ids != after.ids)
    return np.asarray(before.known & elsewhere)


def _content(events: Events) -> Hashes:
    """Without the person, whom a hash that needs no secret would give away."""
    details = [c for n, c in (events.details or {}).items() if n not in (PERSON, MERGED_FROM, ROLE)]
    hashes = events.items.hashes()
    for column in events.values, *(events.attributes or {}).values(), *details:
        if isinstance(column, Texts):
            hashes = combined(hashes, column.hashes())
        elif column is not None:
            hashes = combined(hashes, column.astype(np.float64).view(np.uint64))
    return hashes
