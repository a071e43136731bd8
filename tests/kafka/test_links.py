"""Logins and merges across partitions and instances."""

import asyncio
import random
from collections import Counter

import pytest

from scripts.chaos import Fleet
from scripts.harness import eventually
from streamclust.columns.texts import Texts
from streamclust.kafka.admin import ensure
from streamclust.kafka.clients import admin
from streamclust.kafka.layout import settle_layout
from streamclust.kafka.partitioners import java
from streamclust.kafka.topics import Topics
from streamclust.settings import Settings
from tests.links.shop import ORDER, START, as_finals, closing, jostled, shop, shown
from tests.support import read_lines, write_lines

SHOP = ["--preset", "segment", "--outcome", f"bought=has {ORDER}"]


@pytest.fixture
def replayed(cli, tmp_path):
    """Gives the flags of a frozen model of some calls, and their finals."""

    def replay(calls):
        file, model, out = (tmp_path / name for name in ("calls.jsonl", "model", "finals.jsonl"))
        outputs = "--save-model", model, "--out", out
        assert cli("replay", write_lines(file, calls), *SHOP, *outputs).code == 0
        return [*SHOP, "--model", model, "--freeze"], read_lines(out)

    return replay


def published(service, visits):
    def enough():
        finals = [each for each in service.finals() if not each["key"].startswith("last-")]
        return (
            sum(each["length"] for each in finals) >= sum(len(v.items) for v in visits) and finals
        )

    return eventually(enough, 180)


def conversions(finals):
    sizes = Counter(each["cluster"] for each in finals)
    bought = Counter(each["cluster"] for each in finals if each["outcomes"]["bought"])
    return {cluster: bought[cluster] / size for cluster, size in sizes.items()}


def test_the_shop_converts_as_it_truly_does_on_an_unkeyed_topic_with_kills(
    service_of, replayed, tmp_path
):
    service, rng = service_of(4), random.Random(1)
    calls, truth = shop(1500, seed=1)
    flags, expected = replayed(calls)
    calls = jostled(calls, 20, seed=1) + closing(START + 24_000)
    arguments = ["run", *service.kafka, "--name", service.name, *flags]
    arguments += ["--session-timeout", "6s", "--checkpoint-interval", "300ms"]

    def send(third):
        part = calls[third * len(calls) // 3 : (third + 1) * len(calls) // 3]
        homes = rng.choices(range(4), k=len(part))
        for number in range(4):
            own = [call for call, home in zip(part, homes, strict=True) if home == number]
            service.broker.produce(service.topic, number, own)

    send(0)
    with Fleet(tmp_path, arguments, rng) as fleet:
        for third in 1, 2:
            service.checkpointed(third * len(calls) // 3 - 10)
            eventually(lambda: len(fleet.working()) > 1)
            victim = rng.choice(fleet.working())
            send(third)
            fleet.kill(victim)
        finals = published(service, truth)
    assert shown(finals) == as_finals(truth)
    assert {each["sequence"] for each in finals} == {each["sequence"] for each in expected}
    assert conversions(finals) == pytest.approx(conversions(expected), abs=0.01)
    assert max(conversions(finals).values()) > 0.3


def test_a_keyed_topic_is_regrouped_only_once_an_event_needs_it_and_keeps_its_links(
    service_of, replayed
):
    service, (calls, truth) = service_of(3), shop(200, seed=2, seconds=6000)
    flags, _ = replayed(calls)
    first_order = next(n for n, call in enumerate(calls) if n > 500 and not call["anonymousId"])
    early = [call for call in calls[:first_order] if not call["anonymousId"]]
    # Until then, orders come from the browser.
    for call in early:
        before = (each for each in calls[: calls.index(call)] if each["userId"] == call["userId"])
        call["anonymousId"] = list(before)[-1]["anonymousId"]
    truth = as_finals(truth)

    def send(part):
        keys = [call["anonymousId"] or call["userId"] for call in part]
        homes = java(Texts.of(keys), 3)
        for number in range(3):
            rows = [row for row, home in enumerate(homes) if home == number]
            own = [part[row] for row in rows], [keys[row].encode() for row in rows]
            service.broker.produce(service.topic, number, *own)

    send(calls[:first_order])
    daemon = service.start(*flags, gap=None)
    service.checkpointed(first_order)
    assert "names only its person" not in daemon.log
    send(calls[first_order:] + closing(START + 9000))
    eventually(lambda: shown(service.finals()) >= truth, 120)
    assert "names only its person" in daemon.log


@pytest.mark.parametrize(
    ("ids", "calls", "regrouped"),
    [
        (["anonymousId", "userId"], 2500, True),
        (["anonymousId", "userId"], 100, False),
        (["anonymousId"], 2500, False),
        (["userId"], 2500, False),
    ],
)
def test_a_keyed_backlog_is_regrouped_if_it_may_hide_an_order(service_of, ids, calls, regrouped):
    service, call = service_of(2), {"type": "page", "name": "home", "timestamp": START}
    call |= {name: name for name in ids}
    [home] = java(Texts.of(ids[:1]), 2).tolist()
    service.broker.produce(service.topic, home, [call] * calls, [ids[0].encode()] * calls)
    names = {"brokers": service.broker.address, "topic": service.topic, "name": service.name}
    settings, shape = Settings(preset="segment", **names), service.broker.shape(service.topic)

    async def settled():
        async with admin(settings) as client:
            await ensure(client, (topics := Topics(settings)).first(shape), 1)
        return await settle_layout(settings, topics, {service.topic: shape})

    assert asyncio.run(settled()).regrouped == regrouped
