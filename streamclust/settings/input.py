"""How records become events."""

import codecs
import contextlib
import re
import zoneinfo
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from streamclust.settings.algorithms import ON_RECORDS
from streamclust.settings.carried import Carrier
from streamclust.settings.code_tables import (
    GROUPS,
    LABELS,
    CodeTable,
    read_code_table,
    small_enough,
)
from streamclust.settings.conditions import CUTTING, READING_FILES, Condition
from streamclust.settings.group import SettingsGroup
from streamclust.settings.kinds import Count, Duration, Name, Names, setting

NONE = "none"  # as a time: there is none; as another setting: not the preset's

_TIMED = Condition(lambda settings, _: settings.time != NONE, "with --time none")
_UNFORMATTED = Condition(lambda settings, _: not settings.time_format, "with --time-format")
_FOR_COHORTS = Condition(
    lambda settings, use: use.command == "send" or (settings.cohorts and not settings.freeze),
    "unless --cohorts are sought",
)
_IDENTIFIED = Condition(lambda settings, _: settings.event_id, "without --event-id")
_CORRECTING = Condition(
    lambda settings, _: settings.amend_if or settings.retract_if,
    "without --amend-if or --retract-if",
)
_OF_PERSONS = Condition(
    lambda settings, use: settings.follows_persons or use.command == "Engine",
    "without a --person other than the key",
)
_LINKING = Condition(
    lambda settings, use: settings.has_links or use.command == "Engine",
    "without --follow-logins and --person, or --merged-from",
)
_SHOWING_ITEMS = Condition(lambda _, use: use.command != "send", "to {command}")
_FOR_RECORDS = Condition(
    lambda _, use: use.algorithm in (None, "send", *ON_RECORDS),
    f"to {{algorithm}}, only to {', '.join(ON_RECORDS)}",
)


def _fallbacks(value: Any) -> Any:
    return " or ".join(map(str, value)) if isinstance(value, list) else value


def _zone(name: str) -> str:
    try:
        return name if name == "UTC" else zoneinfo.ZoneInfo(name).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("expected a zone such as UTC or Europe/Berlin") from None


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError("expected an encoding such as cp1252 or utf-16") from None
    return codecs.lookup(name).name


def _time_format(text: str) -> str:
    with contextlib.suppress(ValueError, re.error):
        if "%" in text and datetime.strptime(datetime(2000, 1, 2, tzinfo=UTC).strftime(text), text):
            return text
    raise ValueError("expected a format for strptime, such as '%d.%m.%Y %H:%M:%S'")


def _renaming(text: str) -> str:
    if not re.fullmatch(r"\s*[^=\s]+\s*=>\s*[^=\s]+\s*", text):
        raise ValueError("expected two fields, such as 'after => before'")
    return text


Choice = Annotated[Name, BeforeValidator(_fallbacks)]
Format = Literal[
    "csv",
    "jsonl",
    "parquet",
    "avro",
    "xes",
    "access-log",
    "sequences",
    "spmf",
    "wide",
    "hl7",
    "fhir",
    "snowplow",
]
TimeUnit = Literal["s", "ms", "us", "ns", "days", "date", "spreadsheet"]
DateOrder = Literal["dmy", "mdy", "ymd"]


class InputSettings(SettingsGroup):
    """Input"""

    preset: Name | None = setting(
        None,
        "settings for a known feed: "
        "access-log, debezium, fhir, ga4, hl7, omop, segment, snowplow or xes",
    )
    key: Choice = setting(
        "key", "whose event it is: a field, 'a.b or c', or '{a}:{b}'", Carrier.STATE
    )
    item: Choice = setting("item", "what happened, given like the key", Carrier.STATE)
    time: Choice = setting(
        "ts", "when, given like the key; none for row order or Kafka's time", Carrier.STATE
    )
    person: Choice | None = setting(
        None, "whose key it is, if a person has several, such as a patient's stays", Carrier.STATE
    )
    follow_logins: Duration | None = setting(
        None,
        "keys are devices: part their persons, and remember for this long where each was last seen",
        Carrier.STATE,
        only=[_OF_PERSONS],
    )
    link_if: Names = setting(
        [],
        "records where this holds only say who is on a key, as an identify call does",
        Carrier.STATE,
        only=[_LINKING],
    )
    merged_from: Choice | None = setting(
        None, "the field with an id that is merged into the record's person, or key", Carrier.STATE
    )
    max_links: Count = setting(
        1_000_000,
        "persons whose device is remembered, and likewise merges; past it the oldest are forgotten",
        only=[CUTTING, _LINKING],
    )
    value: Choice | None = setting(
        None, "a number that goes with each event", Carrier.STATE, only=[_FOR_COHORTS]
    )
    attributes: Names = setting(
        [],
        "a field that describes the sequence, such as an age",
        Carrier.STATE,
        only=[_FOR_RECORDS],
    )
    event_id: Names = setting(
        [], "a field that identifies an event, so that repeats are dropped", Carrier.STATE
    )
    event_version: Names = setting(
        [],
        "a number or a time that is higher in a later version of an event, or arrival",
        Carrier.STATE,
        only=[_IDENTIFIED],
    )
    amend_if: Names = setting(
        [],
        "a record is a later version of an event where such a condition holds",
        Carrier.STATE,
        only=[_IDENTIFIED],
    )
    retract_if: Names = setting(
        [], "a record removes its event where this holds", Carrier.STATE, only=[_IDENTIFIED]
    )
    event_series: Choice | None = setting(
        None,
        "a correction with no event's id is of the latest event that has the same value here",
        Carrier.STATE,
        only=[_IDENTIFIED, _CORRECTING],
    )
    former: Annotated[str, AfterValidator(_renaming)] | None = setting(
        None,
        "where a correction has the fields as they were: 'after => before'",
        Carrier.STATE,
        only=[_IDENTIFIED, _CORRECTING],
    )
    tie_break: Names = setting(
        [], "order events of the same time by this field, or by item", Carrier.MODEL
    )
    envelope: Name | None = setting(
        None, "also look for every field inside this one", Carrier.STATE
    )

    keep_if: Names = setting(
        [], "keep only records where FIELD=a,b, FIELD~REGEX or FIELD>2", Carrier.STATE
    )
    drop_if: Names = setting([], "leave out records where such a condition holds", Carrier.STATE)
    drop: Names = setting(
        [],
        "leave out items that match this regular expression, or a glob such as *.gif",
        Carrier.MODEL,
    )
    placeholder: Names = setting(
        [], "a value that stands for nothing, such as undefined", Carrier.STATE
    )
    urls: Literal["raw", "path", "template"] = setting(
        "raw",
        "items that are URLs: raw, their path, or a template such as /products/:id",
        Carrier.MODEL,
    )
    rewrite: Names = setting([], "change items by 'REGEX => REPLACEMENT'", Carrier.MODEL)
    rewrite_key: Names = setting([], "change keys and persons likewise", Carrier.STATE)
    groups: Annotated[
        CodeTable | None, BeforeValidator(read_code_table(GROUPS)), AfterValidator(small_enough)
    ] = setting(None, "a CSV file of items and the classes that stand for them", Carrier.MODEL)
    labels: Annotated[CodeTable | None, BeforeValidator(read_code_table(LABELS))] = setting(
        None, "a CSV file of items and the names to show for them", only=[_SHOWING_ITEMS]
    )
    display: Choice | None = setting(None, "the field with the name to show for a record's item")

    timezone: Annotated[str, AfterValidator(_zone)] = setting(
        "UTC", "of times that name no zone", Carrier.STATE, only=[_TIMED]
    )
    time_format: Annotated[str, AfterValidator(_time_format)] | None = setting(
        None, "how times are spelt, for strptime: '%d.%m.%Y %H:%M'", Carrier.STATE, only=[_TIMED]
    )
    date_order: DateOrder | None = setting(
        None,
        "dmy, mdy or ymd, for dates like 02/03/2026 (default: what the whole column allows)",
        Carrier.STATE,
        only=[_TIMED, _UNFORMATTED],
    )
    time_unit: TimeUnit | None = setting(
        None,
        "of numbers: s, ms, us, ns, days, date (20260302) or spreadsheet (default: by their size)",
        Carrier.STATE,
        only=[_TIMED, _UNFORMATTED],
    )

    format: Format | None = setting(
        None,
        "csv, jsonl, parquet, avro, xes, access-log, sequences, spmf, wide, hl7, fhir or snowplow "
        "(default: by the content)",
        only=[READING_FILES],
    )
    log_format: Name | None = setting(
        None,
        "the layout of a log's lines, as nginx's log_format or Apache's LogFormat",
        Carrier.STATE,
    )
    encoding: Annotated[str, AfterValidator(_encoding)] = setting(
        "utf-8", "of text files, and of HL7 messages"
    )
    skip_lines: int = setting(
        0, "lines to pass over at the top of a file", ge=0, le=1_000_000, only=[READING_FILES]
    )

    @property
    def has_corrections(self) -> bool:
        return bool(self.event_id and (self.event_version or self.amend_if or self.retract_if))
