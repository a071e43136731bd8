"""From records to events: the one step that files and messages share."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from streamclust.columns.details import BY, DROP, KEEP, PERSON, Details
from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest import columns
from streamclust.ingest.amounts import amounts
from streamclust.ingest.mapping.expressions import Condition, Expression, Parser, any_holds
from streamclust.ingest.mapping.links import link_flaws, with_links
from streamclust.ingest.mapping.measures import Measurer
from streamclust.ingest.mapping.rewrites import parse_pattern, parse_rule, rewritten
from streamclust.ingest.mapping.urls import url_paths
from streamclust.ingest.mapping.versions import ARRIVAL, Identity, Versioner, combined
from streamclust.ingest.records import FLAW, USABLE, Flaws, Ledger, Records
from streamclust.ingest.times.parsing import BAD
from streamclust.ingest.times.reader import UNSETTLED, TimeReader
from streamclust.kernels import Bools, Bytes, Float64s, Hashes, Int64s
from streamclust.settings import Settings, flag_for
from streamclust.settings.code_tables import looked_up
from streamclust.settings.input import NONE
from streamclust.settings.outcomes import PERIODS, Measure

MAX_TEXT_BYTES = 4096  # of a key or an item
_ITEM = "item"  # as a tie-break
# The settings that have placeholders.
_ROLES = ("key", "item", "time", "event_id", "event_series", "person", "merged_from")

Parsed = TypeVar("Parsed")


class Mapping:
    """Makes events of records, as the settings say, and gives the others a reason."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.needs: list[tuple[str, str, Expression]] = []  # a setting, its text and its meaning
        [self._key], [self._item] = self._expressions("key"), self._expressions("item")
        self.time = None if settings.time == NONE else self._expressions("time")[0]
        self._value = self._expressions("value")
        self._attributes = self._expressions("attributes")
        self._person = [] if settings.person == settings.key else self._expressions("person")
        self._link_if = self._conditions("link_if") if settings.has_links else {}
        self._merged_from = self._expressions("merged_from")
        self._breakdowns = {
            text: self._expression("by", text) for text in settings.by if text not in PERIODS
        }
        self._measurers = self._all_measurers()
        self._ids = self._expressions("event_id")
        self._display = self._expressions("display")
        self._ties = self._parse(
            "tie_break", lambda text: None if text == _ITEM else self._expression("tie_break", text)
        )
        self._filters = self._conditions("keep_if") | self._conditions("drop_if")
        self.filtered: Counter[tuple[str, str]] = Counter()  # records, by setting and condition
        self._drop = "|".join(self._parse("drop", parse_pattern))
        self._key_rules = self._parse("rewrite_key", parse_rule)
        self._item_rules = self._parse("rewrite", parse_rule)
        self._versioner = self._new_versioner() if settings.has_corrections else None
        self.fields = list(dict.fromkeys(f for *_, need in self.needs for f in need.fields()))
        if self._versioner:
            formers = (f for n, _, need in self.needs if n in _ROLES for f in need.fields())
            self.fields = list(dict.fromkeys([*self.fields, *map(self._versioner.former, formers)]))
        self.stamped = 0  # events that took their record's stamp as their time
        self.not_numbers = 0

    def events(self, records: Records, ledger: Ledger, read_times: TimeReader | None) -> Events:
        """With no reader of times, an event's time is its position."""
        keys, items = self._keys(records), self._items(records)
        flaws = self._filtered(records, links := any_holds(self._link_if.values(), records))
        key_sizes, item_sizes = columns.sizes(keys), columns.sizes(items)
        if max(len(keys.data), len(items.data)) > MAX_TEXT_BYTES:
            flaws = _marked(flaws, np.maximum(key_sizes, item_sizes) > MAX_TEXT_BYTES, "oversized")
        flaws = _marked(flaws, key_sizes == 0, "missing_key")
        flaws = _marked(flaws, item_sizes == 0, "missing_item")
        flaws = self._dropping(items, flaws)
        if groups := self._settings.groups:
            codes, items = items, columns.each_distinct(items, lambda item: looked_up(item, groups))
            flaws = self._dropping(items, flaws)
        if self._display:  # a class is not to take the name of one of its codes
            own = (flaws == USABLE) & (codes.hashes() == items.hashes() if groups else True)
            ledger.displays.note(items, columns.only(own, self._display[0](records)))
        times = records.positions
        details = self._details(records, items)
        stamped, merged_from = None, None
        if self._settings.has_links:
            merged_from = self._id(self._merged_from[0], records) if self._merged_from else None
            links, flaws = link_flaws(keys, details.get(PERSON), flaws, links, merged_from)
        if read_times:
            times, flaws, stamped = self._times(records, flaws, read_times)
        events = Events(
            keys,
            items,
            times,
            records.positions,
            self._tie_order(records, items) if self._ties else None,
            self._identities(records) if self._ids else None,
            self._values(records, flaws) if self._value else None,
            self._attribute_columns(records) if self._attributes else None,
            details or None,
            stamped,
        )
        usable = flaws == USABLE
        if self._drop and self._measurers:  # a dropped record that matters goes on with no item
            matters = np.logical_or.reduce([details[name] != 0 for name in self._measurers])
            events = events._replace(items=columns.only(usable, items))
            usable |= matters & (flaws == FLAW["dropped"]) & (times > UNSETTLED)
        if self._settings.has_links:
            events = with_links(events, links, merged_from and columns.only(usable, merged_from))
        if self._versioner:
            identity = self._identity(records, events.keys, events.ids)
            events, flaws = self._versioner(records, events, identity, usable, flaws, read_times)
        ledger.enter(flaws, records.positions)
        return events if self._versioner else events.filtered(usable)

    def notes(self) -> list[str]:
        if not self.not_numbers:
            return []
        return [f"{self.not_numbers:,} values are not numbers like 1234.5, and count as missing."]

    def filter_to_blame(self, seen: Iterable[str]) -> list[str]:
        """Which condition removed the most records, and whether its field is among those seen."""
        for (name, text), count in (+self.filtered).most_common(1):
            fields = self._filters[name, text].subject.fields()
            absent = set(map(str.casefold, seen)).isdisjoint(map(str.casefold, fields))
            cause = f", as there is no field {fields[0]!r}" * absent
            way_out = f" ({flag_for(name)} none lifts a preset's)" * bool(self._settings.preset)
            return [f"The {name} condition {text!r} removed {count:,}{cause}{way_out}."]
        return []

    def _filtered(self, records: Records, links: Bools) -> Flaws:
        """`keep_if` chooses among events, and so spares links."""
        flaws = records.flaws
        for (name, text), condition in self._filters.items():
            holds = condition(records)
            removed = (holds if name == "drop_if" else ~(holds | links)) & (flaws == USABLE)
            self.filtered[name, text] += int(np.count_nonzero(removed))
            flaws = _marked(flaws, removed, "filtered")
        return flaws

    def _dropping(self, items: Texts, flaws: Flaws) -> Flaws:
        if not self._drop:
            return flaws
        names, which = columns.distinct(items)
        return _marked(flaws, columns.matching(names, self._drop).take(which), "dropped")

    def _keys(self, records: Records) -> Texts:
        return rewritten(columns.composed(self._key(records)), self._key_rules)

    def _items(self, records: Records) -> Texts:
        items, urls = columns.composed(self._item(records)), self._settings.urls
        items = items if urls == "raw" else url_paths(items, urls == "template")
        return rewritten(items, self._item_rules)

    def _times(
        self, records: Records, flaws: Flaws, read: TimeReader
    ) -> tuple[Int64s, Flaws, Bytes | None]:
        """And, where equal times would make a set, which of them are only stamps."""
        makes_sets = self._settings.ties == "sets" and not self._ties
        stamped = np.zeros(len(flaws), np.uint8) if records.stamps and makes_sets else None
        texts = self.time(records) if self.time else Texts.blank(len(flaws))
        times = read(texts)
        if not np.count_nonzero(times <= UNSETTLED):
            return times, flaws, stamped
        missing = ~columns.present(texts)
        if stamped is not None:
            stamped[:] = missing
        if records.stamps:
            times = np.where(missing, records.stamps(), times)
            self.stamped += int(np.count_nonzero(missing & (flaws == USABLE)))
        flaws = _marked(flaws, missing & (times == BAD), "missing_time")
        flaws = _marked(flaws, times == BAD, "bad_time")
        return times, _marked(flaws, times == UNSETTLED, "ambiguous_date"), stamped

    def _values(self, records: Records, flaws: Flaws) -> Float64s:
        return self._numbers(columns.only(flaws == USABLE, self._value[0](records)))

    def _numbers(self, texts: Texts) -> Float64s:
        values = amounts(texts)
        self.not_numbers += int(np.count_nonzero(np.isnan(values) & columns.present(texts)))
        return values

    def _id(self, expression: Expression, records: Records) -> Texts:
        return rewritten(_text(expression, records), self._key_rules)

    def _details(self, records: Records, items: Texts) -> Details:
        details: Details = {PERSON: self._id(self._person[0], records)} if self._person else {}
        details |= {f"{BY}.{name}": _text(e, records) for name, e in self._breakdowns.items()}
        return details | {name: each(records, items) for name, each in self._measurers.items()}

    def _all_measurers(self) -> dict[str, Measurer]:
        """By the name of their detail."""

        def measurer(setting: str, text: str, measure: Measure) -> Measurer:
            made = Measurer(measure, Parser(self._settings.envelope), self._numbers)
            if made.subject:
                self.needs.append((setting, text, made.subject))
            return made

        outcomes = dict(zip(self._settings.outcome, self._settings.outcomes.items(), strict=True))
        names = [f"{measure.kind}.{name}" for name, measure in outcomes.values()]
        made = self._parse("outcome", lambda text: measurer("outcome", text, outcomes[text][1]))

        def tests(setting: str) -> list[Measurer]:
            return self._parse(setting, lambda t: measurer(setting, t, Measure.parse_test(t)))

        measurers = dict(zip(names, made, strict=True))
        for kind, setting in (KEEP, "keep_sequence_if"), (DROP, "drop_sequence_if"):
            measurers |= {f"{kind}.{n}": each for n, each in enumerate(tests(setting))}
        return measurers

    def _tie_order(self, records: Records, items: Texts) -> Texts:
        parts = [tie(records) if tie else items for tie in self._ties]
        return columns.side_by_side([columns.sortable(part) for part in parts])

    def _identities(self, records: Records) -> Hashes:
        """Further fields only qualify the first: without it, an event has no id."""
        first, *others = (part(records) for part in self._ids)
        hashes = first.hashes()
        for other in others:
            hashes = combined(hashes, other.hashes())
        return np.where(columns.present(first), hashes, np.uint64(0))

    def _identity(self, records: Records, keys: Texts, ids: Hashes | None = None) -> Identity:
        ids = self._identities(records) if ids is None else ids
        if not self._series:
            return Identity(keys, ids, ids)
        series = self._series[0](records)
        return Identity(keys, ids, np.where(columns.present(series), series.hashes(), ids))

    def _new_versioner(self) -> Versioner:
        def order(text: str) -> Expression | None:
            return None if text == ARRIVAL else self._expression("event_version", text)

        self._series = self._expressions("event_series")
        return Versioner(
            self._settings,
            self._parse("event_version", order),
            self._conditions("amend_if").values(),
            self._conditions("retract_if").values(),
            self.time,
            lambda records: self._identity(records, self._keys(records)),
        )

    def _attribute_columns(self, records: Records) -> dict[str, Texts]:
        named = zip(self._settings.attributes, self._attributes, strict=True)
        return {name: columns.composed(attribute(records)) for name, attribute in named}

    def _parse(self, name: str, parse: Callable[[str], Parsed]) -> list[Parsed]:
        value = getattr(self._settings, name)
        parsed = []
        for text in [value] if isinstance(value, str) else value or []:
            try:
                parsed.append(parse(text))
            except ValueError as error:
                raise StreamclustError(f"{flag_for(name)} {text!r}: {error}") from None
        return parsed

    def _expressions(self, name: str) -> list[Expression]:
        return self._parse(name, lambda text: self._expression(name, text))

    def _expression(self, name: str, text: str) -> Expression:
        parser = Parser(self._settings.envelope, _placeholders(name, self._settings.placeholder))
        self.needs.append((name, text, expression := parser.expression(text)))
        return expression

    def _conditions(self, name: str) -> dict[tuple[str, str], Condition]:
        conditions = self._parse(name, Parser(self._settings.envelope).condition)
        texts = getattr(self._settings, name)
        self.needs += [(name, t, each.subject) for t, each in zip(texts, conditions, strict=True)]
        return {(name, text): each for text, each in zip(texts, conditions, strict=True)}


def _text(expression: Expression, records: Records) -> Texts:
    texts = columns.composed(expression(records))
    return columns.only(columns.sizes(texts) <= MAX_TEXT_BYTES, texts)


def _placeholders(role: str, entries: list[str]) -> list[bytes]:
    """An entry such as item=0 is for that role alone."""
    values = (entry.removeprefix(f"{role}=") for entry in entries)
    return [value.encode() for value in values if value and role in _ROLES]


def _marked(flaws: Flaws, failed: Bools, reason: str) -> Flaws:
    """A record keeps the first reason that it is given."""
    if not np.count_nonzero(failed):
        return flaws
    return np.where(failed & (flaws == USABLE), FLAW[reason], flaws)
