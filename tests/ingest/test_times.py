import random
import time
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest.times.parsing import BAD
from streamclust.ingest.times.reader import TimeReader
from streamclust.settings import Settings
from tests.ingest.helpers import iso, read_files, read_messages

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def read(texts, **settings):
    return TimeReader(Settings(**settings))(Texts.of(texts))


def micros(moment):
    return (moment - EPOCH) // timedelta(microseconds=1)


@pytest.fixture
def column(file):
    def run(times, **settings):
        path = file("key,item,ts\n" + "".join(f"k,x,{time}\n" for time in times))
        return [time[:16] for time in iso(read_files(path, **settings)[0].times)]

    return run


def test_iso_times_match_the_standard_library():
    rng = random.Random(0)
    moments = [
        (EPOCH + timedelta(microseconds=rng.randrange(-6 * 10**16, 25 * 10**16))).astimezone(
            timezone(timedelta(minutes=rng.randrange(-1439, 1440)))
        )
        for _ in range(3000)
    ]
    texts = [moment.isoformat(rng.choice("T ")) for moment in moments]
    assert read(texts).tolist() == list(map(micros, moments))


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-02T14:05:00Z",
        "2026-03-02 14:05:00 UTC",
        "2026-03-02 15:05:00.000 +0100",
        "2026/03/02 14:05",
        "2026.3.2 14.05.00",
        " 2026-03-02  14:05:00 ",
        "02/Mar/2026:09:05:00 -0500",
        "2-Mar-26 2:05 PM",
        "Mon Mar 02 15:05:00 CET 2026",
        "Mon Mar  2 14:05:00 2026",
        "Mon Mar 02 15:05:00 GMT+01:00 2026",
        "2026-03-02 09:05:00.000 America/New_York",
        "2026-03-02T15:05+01:00[Europe/Berlin]",
        "2026-03-02 06:05:00 PST",
        "2026-03-02 15:05:00 +0100 CET m=+0.01",
        "02MAR2026:14:05:00.000",
        "Mar 2, 2026 @ 14:05:00.000",
        "March 2nd, 2026 at 2:05:00\u202fpm",
        "Mon, 02 Mar 2026 14:05:00 GMT",
        "Mon Mar 02 2026 15:05:00 GMT+0100 (Central European Standard Time)",
        "20260302T140500Z",
        "202603021405",
        "20260302140500",
        "1772460300",
        "1772460300.000",
        "1.7724603e9",
        "1772460300000",
        "1772460300000000",
        "1772460300000000000",
    ],
)
def test_spellings(text):
    assert iso(read([text])) == ["2026-03-02T14:05:00.000000Z"]


@pytest.mark.parametrize(
    "text",
    [
        "2026-02-30",
        "0000-00-00",
        "2026-03",
        "2026-03-02 25:00",
        "2026-03-02 09:00 XYZ",
        "9" * 30,
        "-",
    ],
)
def test_what_is_no_time(text):
    assert read([text]).tolist() == [BAD]


def test_midnight_and_noon():
    times = iso(read(["3/2/2026 12:10 AM", "3/2/2026 12:10 PM"], date_order="mdy"))
    assert [time[:16] for time in times] == ["2026-03-02T00:10", "2026-03-02T12:10"]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe"])
def test_only_zoneless_times_take_the_zone(zone):
    rng = random.Random(0)
    starts = (
        datetime(2026, 3, 28),
        datetime(2026, 10, 3),
        datetime(2026, 10, 24),
        datetime(2184, 7, 1),
    )
    clocks = [rng.choice(starts) + timedelta(seconds=rng.randrange(200_000)) for _ in range(2000)]
    expected = [micros(clock.replace(tzinfo=ZoneInfo(zone))) for clock in clocks]
    assert read(map(str, clocks), timezone=zone).tolist() == expected
    assert read(["1970-01-01T00:00:01Z", "1"], timezone=zone).tolist() == [10**6] * 2


def test_the_hosts_zone_is_never_used(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        times = read(["1970-01-01 00:00", "1 Jan 1970"])
    time.tzset()
    assert times.tolist() == [0, 0]


def test_the_whole_column_settles_the_order_of_dates(column):
    many = ["02/03/2026 09:00"] * 120_000  # more than one batch
    assert column([*many, "13/03/2026 09:00"])[0] == "2026-03-02T09:00"
    assert column(["02/03/2026", "2/13/2026"])[0] == "2026-02-03T00:00"
    assert column(["02.03.26"], date_order="dmy") == ["2026-03-02T00:00"]


@pytest.mark.parametrize(
    "dates", [["02/03/2026"], ["13/03/2026", "03/13/2026"], ["26/03/02", "26/03/13"]]
)
def test_dates_that_stay_ambiguous_are_refused(column, dates):
    with pytest.raises(StreamclustError, match=f"events.csv.*{dates[0]}.*--date-order"):
        column(dates)


def test_messages_need_to_be_told_the_order_of_dates():
    bodies = [{"key": "k", "item": "x", "ts": "13/03/2026"}]
    _, ledger, reader = read_messages(bodies)
    assert "ambiguous_date: set --date-order" in reader.trouble(ledger)
    assert iso(read_messages(bodies, date_order="dmy")[0].times)[0][:10] == "2026-03-13"


def test_numbers_that_are_not_epochs(column):
    assert column([20260302, 20261231]) == ["2026-03-02T00:00", "2026-12-31T00:00"]
    assert column([20260302, 20260399, 60])[0] == "1970-08-23T11:51"
    assert column([0, 60, 46_083]) == ["1970-01-01T00:00", "1970-01-01T00:01", "1970-01-01T12:48"]
    assert column([60_000], time_unit="ms") == ["1970-01-01T00:01"]
    assert column(["2026-03-02", "2026-03-03", 0]) == ["2026-03-02T00:00", "2026-03-03T00:00"]


def test_spreadsheet_days_are_read_only_on_request(column):
    with pytest.raises(StreamclustError, match=r"46083\.375.*--time-unit"):
        column([46083.375, 46084])
    days = [46083.375, 46083.3756944444, "2026-03-04"]
    assert column(days, time_unit="spreadsheet", timezone="Europe/Berlin") == [
        "2026-03-02T08:00",
        "2026-03-02T08:01",
        "2026-03-03T23:00",
    ]


@pytest.mark.parametrize(
    ("number", "unit", "time"),
    [(20_514, "days", "2026-03-02T00:00"), (63_072_000_000, "ms", "1972-01-01T00:00")],
)
def test_a_number_that_is_unlikely_to_be_seconds_needs_its_unit(column, number, unit, time):
    with pytest.raises(StreamclustError, match=f"{number}.*--time-unit to s or {unit}"):
        column([number])
    assert column([number], time_unit=unit) == [time]


def test_an_abbreviation_means_the_users_own_zone():
    noon = micros(datetime(2026, 3, 2, 12, tzinfo=UTC))
    assert read(["2026-03-02 20:00 CST"], timezone="Asia/Shanghai").tolist() == [noon]
    assert read(["2026-03-02 17:30 IST"], timezone="Asia/Kolkata").tolist() == [noon]
    assert read(["2026-03-02 17:30 IST", "2026-03-02 17:30 Mars/Base"]).tolist() == [BAD] * 2


def test_a_format_of_the_users_own(file):
    settings = {"time_format": "%Y-%d-%m %Hh%M", "timezone": "CET"}
    texts = ["2026-02-03 13h00", "2026-03-02T12:00:00Z", "2026-03-02 13:00", ""]
    noon = micros(datetime(2026, 3, 2, 12, tzinfo=UTC))
    assert read(texts, **settings).tolist() == [noon, noon, BAD, BAD]
    events, _ = read_files(file(f"key,item,Zeit\na,b,{texts[0]}\n"), **settings)
    assert events.times.tolist() == [noon]
    for bad in "yyyy-MM-dd", "%Q", "%d %d":
        with pytest.raises(ValueError, match="strptime"):
            Settings(time_format=bad)
