"""Wrong clocks, backlogs, outages and restarts, on a real broker."""

import time

import pytest

from scripts.harness import eventually
from tests.engine.twin import cut

EPOCH, GAP = 1_700_000_000, 1800
PROMPT = "--first-fit-at", 1, "--first-fit-after", "1s"


def visits(first, stop):
    """One starts every ten seconds, and pauses for twenty minutes."""
    events = [
        (f"u{start}", "a", EPOCH + start + pause)
        for start in range(first, stop, 10)
        for pause in (0, 5, 1205)
    ]
    return sorted(events, key=lambda event: event[2])


def produce(service, events, partition=0):
    values = [{"key": key, "item": item, "ts": ts} for key, item, ts in events]
    service.broker.produce(service.topic, partition, values)


def assert_visits_close_whole(service, events):
    """Later visits close them. Those that the daemon cut wrongly would show as extra finals."""
    expected = sorted((key, len(items)) for key, _, items in cut(events, GAP))
    keys = {key for key, _ in expected}

    def found():
        finals = [(f["key"], f["length"]) for f in service.finals() if f["key"] in keys]
        return sum(length for _, length in finals) == len(events) and sorted(finals)

    assert eventually(found) == expected


def test_times_that_look_like_days_need_their_unit(service_of, cli):
    service = service_of(1)
    produce(service, [(f"u{n % 4}", "a", 20_514 + n) for n in range(40)])
    advice = "days since 1970: set --time-unit to s or days"
    assert advice in service.refusal()
    replay = "replay", "--brokers", service.broker.address, "--topic", service.topic, "--gap", "1d"
    assert advice in cli(*replay).err
    assert "40 events in 40 sequences" in cli(*replay, "--time-unit", "days").out
    service.start("--time-unit", "days")
    service.checkpointed(40)


@pytest.mark.parametrize("regroup", ["no", "yes"])
def test_days_that_come_only_later_are_refused_and_then_read_by_their_unit(service_of, regroup):
    service = service_of(1)
    daemon = service.start("--regroup", regroup, gap="30d")
    service.broker.produce(service.topic, 0, [b"junk"])
    service.checkpointed(1)  # which stores the settings
    assert daemon.stop() == 0
    daemon = service.start(gap="30d")
    eventually(lambda: "reading" in daemon.log)
    produce(service, [("ann", "a", 20_514), ("ann", "b", 20_515)])
    assert daemon.process.wait(60) == 1
    assert "set --time-unit to s or days" in daemon.log.splitlines()[-1]
    service.broker.evict(service.name)
    daemon = service.start("--time-unit", "days", gap="30d")
    service.checkpointed(3)
    assert daemon.stop() == 0
    assert "was made with --time-unit 'days'" in service.refusal("--time-unit", "s", "--gap", "30d")
    produce(service, [("ann", "c", 20_516), *((f"u{n}", "a", 20_700) for n in range(9))])
    service.start(gap="30d")
    [final] = service.finals(1)
    assert (final["length"], final["start"][:10]) == (3, "2026-03-02")


def test_one_topic_in_days_is_not_hidden_by_another(service_of):
    service = service_of(1)
    produce(service, [(f"u{n}", "a", 1_772_442_000 + n) for n in range(100)])
    dated = service.broker.topic(1)
    service.broker.produce(dated, 0, [{"key": "u1", "item": "b", "ts": 20_514}])
    assert f"the times in {dated} may be" in service.refusal("--topic", f"{service.topic},{dated}")


def test_a_time_like_a_day_does_not_stop_a_stream_that_is_under_way(service_of):
    service = service_of(1)
    produce(service, [("ann", "a", 1_772_442_000)])
    daemon = service.start()
    service.checkpointed(1)
    assert daemon.stop() == 0
    produce(service, [("bob", "a", 20_514)])
    service.start()
    service.checkpointed(2)


def test_fast_clocks_and_missing_times_neither_cut_nor_stop_anybody(service_of):
    service, events, feed = service_of(1), visits(0, 9000), []
    for number, (key, item, ts) in enumerate(events):
        feed.append((key, item, ts))
        if number % 20 == 0:
            feed.append(("fast", "a", ts + 25 * 60))
        if number % 50 == 0:
            feed.append((f"days-ahead{number}", "a", ts + 3 * 86_400))
        if number in (900, 1800):  # without a time, a message has the broker's
            feed += [(f"odd{n}", "a", 4_000_000_000 if number == 900 else None) for n in range(3)]
    produce(service, feed[:2000])
    first = service.start("--regroup", "no", *PROMPT, gap="30m")
    service.checkpointed(2000)
    assert first.stop() == 0
    produce(service, feed[2000:] + visits(10_300, 15_000))
    service.start("--regroup", "no", *PROMPT, gap="30m")
    assert_visits_close_whole(service, events)


def test_a_quiet_unkeyed_topic_is_restarted_on_a_backlog(service_of):
    service, events = service_of(3), visits(0, 30_000)
    arguments = "--lateness", "1s", *PROMPT
    for partition in range(3):
        produce(service, events[:300][partition::3], partition)
    first = service.start(*arguments, gap="30m")
    service.checkpointed(300)
    time.sleep(4)  # every source reports that it is idle
    assert first.stop() == 0
    for partition in range(3):
        produce(service, (events[300:] + visits(31_300, 36_000))[partition::3], partition)
    service.start(*arguments, gap="30m")
    assert_visits_close_whole(service, events)


def test_a_producers_outage_splits_nothing(service_of):
    service, keys = service_of(1), [f"u{n}" for n in range(50)]
    service.start("--regroup", "no", "--lateness", 0, *PROMPT, gap="4s")
    for ts in EPOCH, EPOCH + 3:
        produce(service, [(key, "a", ts) for key in keys])
        service.checkpointed(len(keys))
        time.sleep(6 if ts == EPOCH else 0)
    assert [(final["length"], final["reason"]) for final in service.finals(50)] == [
        (2, "idle")
    ] * 50


def test_idle_time_adds_up_across_restarts_and_a_late_result_is_marked(service_of):
    service = service_of(1)
    arguments = "--regroup", "no", "--end-item", "out", "--lateness", 0, *PROMPT
    produce(service, [("ann", "admit", EPOCH), ("ann", "out", EPOCH + 1)])
    daemon = service.start(*arguments, gap="10s")
    [stay] = service.finals(1)
    produce(service, [("ann", "result", EPOCH + 2)])
    service.checkpointed(3)
    for _ in range(8):  # no one run is idle for as long as the gap
        eventually(lambda daemon=daemon: daemon.get("/readyz")[0] == 200)
        time.sleep(5)
        assert daemon.stop() == 0
        if len(finals := service.finals()) == 2:
            break
        daemon = service.start(*arguments, gap="10s")
    assert "late" not in stay
    assert [(final["reason"], final.get("late")) for final in finals[1:]] == [("idle", True)]
