"""The live page, from a real server whose feed the test controls."""

import asyncio
import contextlib
import threading
import time

import orjson

from scripts.harness import eventually
from streamclust.columns.events import Events
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.engine.engine import Engine
from streamclust.engine.learning import recluster
from streamclust.settings import Settings
from streamclust.web import live
from streamclust.web.server import serving
from streamclust.web.status import Status

SHOP = SCENARIOS["shop"]
SCRIPT = "<script>alert(1)</script>"
SETTINGS = Settings(gap=SHOP.gap, port=0, k=5)


class Service:
    def __init__(self, settings=SETTINGS):
        self.engine, self.status = Engine(settings, partitions=2), Status(settings)
        self.watched = self.engine.view, self.status


@contextlib.contextmanager
def served(service):
    """Yields the address, and a way to call a function on the server's loop."""
    loop, server = asyncio.new_event_loop(), serving(*service.watched)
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


def start(service):
    engine, status = service.engine, service.status
    for number in engine.partitions:
        rows = Feed(SHOP, rate=5, seed=number).until(2500)
        rows = [(f"{key}-{number}", item.replace("cart", SCRIPT), ts) for key, item, ts in rows]
        engine.feed(Events.of(rows), partition=number)
    status.note_model(model := recluster(None, engine.summaries(), SETTINGS))
    for finals in engine.install(model):
        status.note_finals(finals)
    status.not_ready, status.last_event_at = None, time.time()


def test_the_page_follows_a_service_from_waiting_to_gone(browser):
    def state_begins(text):
        return eventually(lambda: browser.each("#state")[0].startswith(text), 20, text)

    service = Service()
    with served(service) as (address, on_loop):
        browser.get(address)
        state_begins("Waiting for events")
        assert "no clusters yet: no record has come" in browser.each("#clusters")[0]

        on_loop(lambda: start(service))
        eventually(lambda: len(browser.all(".card")) == 5, 20)
        state_begins("Live")
        assert any(SCRIPT in name for name in browser.each(".card h2"))
        assert SCRIPT in browser.each("#steps th")
        assert len(browser.all(".legend .named")) == 5
        assert browser.each("main", "getComputedStyle(node).filter") == ["none"]

        service.status.last_event_at -= 600
        state_begins("Stalled: no event for 10 min")
        assert browser.each("main", "getComputedStyle(node).filter") == ["grayscale(1)"]
        assert browser.fetched() == {f"{address}/api/clusters"}
        assert browser.get_log("browser") == []
    state_begins("No answer from the service since")


def test_many_readers_share_one_computation_of_all_partitions(monkeypatch):
    calls, contents = [], live.contents
    monkeypatch.setattr(live, "FRESH_SECONDS", 1000)
    monkeypatch.setattr(live, "contents", lambda *given: calls.append(1) or contents(*given))
    service = Service()
    api = live.Live(*service.watched)
    start(service)

    async def read():
        return await asyncio.gather(*(api.json() for _ in range(5)))

    body, *_ = asyncio.run(read())
    assert len(calls) == 1
    assert orjson.loads(body)["views"]["all"]["sequences"] == service.engine.counts.closed.total()
    assert b"buyer" not in body


def test_a_broker_that_has_gone_silent_is_noticed_before_any_request_times_out():
    service = Service()
    api, status = live.Live(*service.watched), service.status
    status.not_ready, now = None, time.time()
    for event_at, answered_at, state in (
        (-20, 9, "live"),
        (9, -20, "live"),
        (-20, -20, "interrupted"),
    ):
        status.last_event_at, status.broker_answered_at = now + event_at, now + answered_at
        assert orjson.loads(asyncio.run(api.json()))["feed"]["state"] == state


def test_a_feed_that_never_began_is_stalled_too():
    api = live.Live(*Service(Settings(stalled_after=1e-6)).watched)
    assert orjson.loads(asyncio.run(api.json()))["feed"]["state"] == "stalled"
