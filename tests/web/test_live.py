"""The live page, from a real server whose feed the test controls."""

import asyncio
import contextlib
import threading

import orjson

from scripts.harness import eventually
from streamclust.columns.events import Events
from streamclust.daemon.node import Node
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.engine.learning import recluster
from streamclust.engine.partition import Partition
from streamclust.settings import Settings
from streamclust.web import live
from streamclust.web.server import serving

SHOP = SCENARIOS["shop"]
SCRIPT = "<script>alert(1)</script>"
SETTINGS = Settings(gap=SHOP.gap, port=0, k=5)


@contextlib.contextmanager
def served(node):
    """Yields the address, and a way to call a function on the server's loop."""
    loop, server = asyncio.new_event_loop(), serving(node.status, SETTINGS)
    thread = threading.Thread(target=loop.run_forever)

    def wait(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    async def call(function):
        function()

    thread.start()
    try:
        yield wait(server.__aenter__()), lambda function: wait(call(function))
    finally:
        wait(server.__aexit__(None, None, None))
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def start(node, partitions=2):
    for number in range(partitions):
        node.add(number, Partition(SETTINGS, partitions), lambda _: None)
        rows = Feed(SHOP, rate=5, seed=number).until(2500)
        rows = [(f"{key}-{number}", item.replace("cart", SCRIPT), ts) for key, item, ts in rows]
        node.feed(number, Events.of(rows))
    node.install(recluster(None, [p.summary() for p in node.status.partitions.values()], SETTINGS))
    node.status.not_ready = None


def test_the_page_follows_a_service_from_waiting_to_gone(browser):
    def state_begins(text):
        return eventually(lambda: browser.each("#state")[0].startswith(text), 20, text)

    node = Node()
    with served(node) as (address, on_loop):
        browser.get(address)
        state_begins("Waiting for events")
        assert "no clusters yet" in browser.each("#clusters")[0]

        on_loop(lambda: start(node))
        eventually(lambda: len(browser.all(".card")) == 5, 20)
        state_begins("Live")
        assert any(SCRIPT in name for name in browser.each(".card h2"))
        assert SCRIPT in browser.each("#steps th")
        assert len(browser.all(".legend .named")) == 5
        assert browser.each("main", "getComputedStyle(node).filter") == ["none"]

        node.status.last_event_at -= 600
        state_begins("Stalled: no event for 10 min")
        assert browser.each("main", "getComputedStyle(node).filter") == ["grayscale(1)"]
        assert browser.fetched() == {f"{address}/api/clusters"}
        assert browser.get_log("browser") == []
    state_begins("No answer from the service since")


def test_many_readers_share_one_computation_of_all_partitions(monkeypatch):
    calls, contents = [], live.contents
    monkeypatch.setattr(live, "FRESH_SECONDS", 1000)
    monkeypatch.setattr(live, "contents", lambda *given: calls.append(1) or contents(*given))
    node = Node()
    api = live.Live(node.status, SETTINGS)
    start(node)

    async def read():
        return await asyncio.gather(*(api.json() for _ in range(5)))

    body, *_ = asyncio.run(read())
    assert len(calls) == 1
    assert orjson.loads(body)["views"]["all"]["sequences"] == node.status.closed.total()
    assert b"buyer" not in body


def test_a_feed_that_never_began_is_stalled_too():
    api = live.Live(Node().status, Settings(stalled_after=1e-6))
    assert orjson.loads(asyncio.run(api.json()))["feed"]["state"] == "stalled"
