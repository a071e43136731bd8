from collections import Counter

import numpy as np
import pytest

from streamclust.columns.events import Events
from streamclust.ingest.files.source import FileSource
from streamclust.ingest.sending import as_messages
from streamclust.settings import Settings
from tests.ingest.helpers import (
    EXPECTED,
    SHAPE_SETTINGS,
    SHAPES,
    iso,
    only_events,
    pairs,
    read_files,
    read_messages,
    sequences,
)

OUR_REASONS = {"no_key": "missing_key", "no_item": "missing_item", "tombstone": "null"}
ALIKE = {"dropped": "filtered", "missing_time": "bad_time"}


def check(name, events, ledger):
    expected = EXPECTED[name]
    assert sequences(events) == expected["sequences"]
    assert set(iso(only_events(events).times)) == set(expected["times"])
    assert ledger.read == expected["records"]
    reasons = [OUR_REASONS.get(why, why) for why in expected["skipped"].values()]
    found = Counter(ALIKE.get(why, why) for why in ledger.skipped.elements())
    assert found == Counter(
        why for why in reasons if why not in ("duplicate", "link", "superseded")
    )


@pytest.mark.parametrize("name", SHAPE_SETTINGS)
def test_a_feed_from_its_file(name):
    events, source = read_files(SHAPES / name, rows=lambda every: every, **SHAPE_SETTINGS[name])
    check(name, events, source.ledger)


@pytest.mark.parametrize("name", [name for name in SHAPE_SETTINGS if not name.endswith(".csv")])
def test_a_feed_as_messages(name):
    lines = (SHAPES / name).read_bytes().splitlines()
    events, ledger, _ = read_messages(lines, lambda every: every, **SHAPE_SETTINGS[name])
    check(name, events, ledger)


@pytest.mark.parametrize("name", SHAPE_SETTINGS)
def test_what_is_sent_is_read_back(name):
    settings = SHAPE_SETTINGS[name] | {"rewrite": ["^ => x"]}  # which must be applied just once
    events, _ = read_files(SHAPES / name, **settings)
    source = FileSource([SHAPES / name], Settings(**settings))
    messages = Events.join(list(as_messages(source, Settings(**settings))))
    again, ledger, _ = read_messages(messages.items.to_bytes(), **settings)
    assert ledger.skipped.keys() <= source.ledger.skipped.keys()  # versions that are no events
    assert pairs(again) == pairs(events)
    assert messages.keys.take(again.positions).to_list() == events.keys.to_list()
    assert np.array_equal(again.times, events.times)
    assert sequences(again) == sequences(events)


@pytest.mark.parametrize("time", [{}, {"time": "{Day} {Clock}"}])
def test_sending_carries_what_only_the_file_could_tell(file, time):
    rows = "a;x;02/03/2026;09:00;1.5;60\na;y;13/03/2026;09:00;;\n"
    header = (
        "Case ID;Activity;Day;Clock;Cost;Age\n"
        if time
        else "Case ID;Activity;Timestamp;n;Cost;Age\n"
    )
    settings = {"value": "cost", "attributes": ["age"], "timezone": "Asia/Tokyo", **time}
    events, _ = read_files(path := file(header + rows), **settings)
    [messages] = as_messages(FileSource([path], Settings(**settings)), Settings(**settings))
    again, _, _ = read_messages(messages.items.to_bytes(), **settings)
    assert pairs(again) == [("a", "x"), ("a", "y")]
    assert iso(again.times) == iso(events.times)
    np.testing.assert_array_equal(again.values, [1.5, np.nan])
    assert again.attributes["age"].to_list() == ["60", ""]


def test_sending_a_file_without_times_keeps_its_order_and_its_sets(file):
    source = FileSource([file("3 -1 1 2 -1 -2\n")], Settings(format="spmf"))
    [messages] = as_messages(source, Settings())
    again, _, _ = read_messages(messages.items.to_bytes())
    assert pairs(again) == [("1", "3"), ("1", "1"), ("1", "2")]
    assert np.sign(np.diff(again.times)).tolist() == [1, 0]


def test_web_presets_template_ids():
    events, _ = read_files(SHAPES / "access_combined.log", preset="access-log")
    assert sequences(events) == EXPECTED["access_combined.log"]["templated"]


def test_segment_drops_assets_and_bots():
    page = {"type": "page", "userId": "u"}
    events, ledger, _ = read_messages(
        [
            page | {"properties": {"path": "/products/1042?utm=x"}},
            page | {"properties": {"path": "/logo.PNG?v=2"}},
            page | {"name": "Home", "context": {"userAgent": "Googlebot/2.1"}},
        ],
        preset="segment",
    )
    assert pairs(events) == [("u", "/products/:id")]
    assert ledger.skipped == {"dropped": 1, "filtered": 1}


def test_omop_tables_number_their_own_rows(file):
    visits = (
        "visit_occurrence_id,person_id,visit_concept_id,visit_start_date\n1,0,9201,2026-01-01\n"
    )
    drugs = (
        "DRUG_EXPOSURE_ID,PERSON_ID,DRUG_CONCEPT_ID,DRUG_EXPOSURE_START_DATE,VISIT_OCCURRENCE_ID\n"
        "1,0,11,20260102,1\n2,0,12,20260103,1\n"
    )
    events, _ = read_files(file(drugs, "d.csv"), file(visits, "v.csv"), preset="omop")
    assert sequences(events) == {"0": ["9201", "11", "12"]}
