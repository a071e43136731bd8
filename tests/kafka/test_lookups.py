"""NAME.current and the routes that name keys, on a real broker."""

import asyncio
import hmac
from collections import Counter
from urllib.parse import urlencode

import orjson

from scripts.harness import eventually
from streamclust.columns.texts import Texts
from streamclust.kafka.current import expire
from streamclust.kafka.partitioners import java

TOKEN, SECRET = "a-token-of-sufficient-length", "pepper"
ODD_KEY = 'a/b?c=d&e "é"+%20' + "x" * 200
AS_IT_IS_NOW = dict.fromkeys(["length", "end", "why"])


def hashed(key):
    return hmac.digest(SECRET.encode(), key.encode(), "sha256")[:16].hex()


def ask(daemon, path, **query):
    def answered():
        status, body = daemon.get(f"/api/{path}?{urlencode(query)}", TOKEN)
        return status != 503 and (status, orjson.loads(body))

    return eventually(answered)


def table(service):
    records = service.broker.records(f"{service.name}.current")
    homes = java(Texts.of(record.key.decode() for record in records), 2).tolist()
    assert homes == [record.partition for record in records]
    return {record.key.decode(): orjson.loads(record.value) for record in records}


def test_either_instance_answers_as_the_current_topic_does(service_of, shop):
    service, name = service_of(2), "STREAMCLUST_"
    secrets = {f"{name}API_TOKEN": TOKEN, f"{name}KEY_SECRET": SECRET}
    last = shop.events[-1]
    # One key returns after its first sequence has closed.
    events = [*shop.events, last | {"key": ODD_KEY}, last | {"key": shop.events[0]["key"]}]
    service.produce(events)
    # With so long an outage allowed, silence closes nothing.
    flags = *shop.frozen, "--why", "--max-outage", "1d", "--log-level", "debug"
    daemons = [service.start(*flags, environment=secrets) for _ in range(2)]
    eventually(lambda: [daemon.metric("partitions") for daemon in daemons] == [1, 1], 240)
    service.checkpointed(len(events))

    current, keys = table(service), {hashed(event["key"]): event["key"] for event in events}
    assert current.keys() == keys.keys()
    still_open = {key: row for key, row in current.items() if not row["final"]}
    closed = {row["key"]: row for row in service.finals() if row["key"] not in still_open}
    assert current == closed | still_open
    assert min(len(closed), len(still_open)) > 20
    assert len(still_open) == sum(daemon.metric("open_sequences") for daemon in daemons)
    assert hashed(shop.events[0]["key"]) in still_open

    assert any(row["why"] for row in still_open.values())

    sizes = Counter(row["cluster"] for row in still_open.values())
    for cluster, size in sizes.items():
        assert (
            sum(d.metric("cluster_open_sequences", cluster=str(cluster)) for d in daemons) == size
        )
    for daemon in daemons:
        for key in [*list(still_open)[:8], hashed(ODD_KEY)]:
            status, row = ask(daemon, "answer", key=keys[key])
            assert status == 200
            assert row | AS_IT_IS_NOW == current[key] | AS_IT_IS_NOW
            assert row == current[key] or row["length"] > current[key]["length"]
            assert ask(daemon, "answer", key=key, hashed="true") == (200, row)
        assert ask(daemon, "answer", key="nobody")[0] == 404
        for cluster, size in sizes.items():
            listed, after = [], {}
            while after is not None:
                _, page = ask(daemon, "open", cluster=cluster, limit=7, **after)
                assert page["total"] == size
                assert len(page["sequences"]) <= 7
                listed += [row["key"] for row in page["sequences"]]
                after = {"after": page["next"]} if page["next"] else None
            assert sorted(listed) == sorted(
                k for k in still_open if current[k]["cluster"] == cluster
            )
        for card in orjson.loads(daemon.get("/api/clusters")[1])["clusters"]:
            own = daemon.metric("cluster_open_sequences", cluster=str(card["cluster"]))
            assert card["open"] in (None, own)
            assert (card["open"] or 5) >= 5

    daemon, other = daemons
    for token in None, "", TOKEN[:-1], TOKEN + "x":
        assert daemon.get("/api/open", token)[0] == 401
    for query in {"limit": 1001}, {"cluster": "x"}, {"after": "z"}, {"clutser": 1}:
        status, body = ask(daemon, "open", **query)
        assert status == 400
        assert body["error"].startswith(*query)

    # What the other instance closed is read back from the topic by the one that remains.
    some = list(closed)[:: len(closed) // 10]
    assert [ask(daemon, "answer", key=keys[key])[1] for key in some] == [closed[k] for k in some]
    assert other.stop() == 0
    assert [ask(daemon, "answer", key=keys[key])[1] for key in some] == [closed[k] for k in some]
    assert ask(daemon, "open", limit=1)[1]["total"] == len(still_open)
    public = daemon.log + other.log + daemon.get("/metrics")[1]
    assert [text for text in (TOKEN, *some, *(keys[key] for key in some)) if text in public] == []

    topic = f"{service.name}.current"
    config = service.broker.shape(topic).config
    assert (config["cleanup.policy"], config["retention.ms"]) == ("compact,delete", "605400000")
    asyncio.run(expire(service.broker.settings, topic))
    assert table(service) == current
    service.broker.configure(topic, {"retention.ms": "1"})
    asyncio.run(expire(service.broker.settings, topic))
    assert table(service) == {}
    eventually(lambda: ask(daemon, "answer", key=keys[some[0]])[0] == 404)


def test_the_routes_need_a_token_and_the_topic_can_be_left_out(shop, service_of):
    service = service_of(1)
    service.produce(shop.events)
    daemon = service.start(*shop.frozen, "--no-current")
    service.finals(10)
    assert daemon.get("/api/open", TOKEN)[0] == daemon.get("/api/answer?key=a", TOKEN)[0] == 404
    assert service.broker.shape(f"{service.name}.current") is None
