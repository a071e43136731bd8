"""The live page left open: through redraws, restarts of the service, and a broker's outage."""

import dataclasses
import os
import signal

from selenium.webdriver import ActionChains, Keys

from scripts.harness import Daemon, eventually, fresh_name
from streamclust.web import live
from tests.web.test_live import SETTINGS, Service, served, start

CARD = ".card[data-choose='{}']"
PLACE = """return [scrollY, document.activeElement.dataset.choose, String(getSelection()),
    document.getElementById('flow').scrollLeft, location.hash]"""


def await_state(browser, text, seconds=60):
    eventually(lambda: browser.each("#state")[0].startswith(text), seconds, text)


def running(settings=SETTINGS):
    start(service := Service(settings.model_copy(update={"stalled_after": 3600})))
    return service


def test_the_reader_keeps_their_place_through_redraws_restarts_and_reloads(browser, monkeypatch):
    def reverse_the_cards():
        cards = [
            dataclasses.replace(card, share=1 - card.share, size=card.size + 1)
            for card in service.engine.model.descriptions
        ]
        service.engine.model = dataclasses.replace(service.engine.model, descriptions=tuple(cards))

    monkeypatch.setattr(live, "FRESH_SECONDS", 0)
    browser.emulate(800, "light")
    with served(service := running()) as (address, on_loop):
        browser.get(address)
        *_, id_ = order = eventually(lambda: browser.each(".card", "node.dataset.choose"))
        browser.all(CARD.format(id_))[0].click()
        assert browser.current_url == f"{address}/#cluster={id_}"
        assert browser.each("[aria-pressed=true], [aria-current=true]", "node.dataset.key") == [
            id_,
            id_,
        ]
        [name] = browser.each(f"{CARD.format(id_)} .named > :last-child")
        browser.each(
            f"{CARD.format(id_)} .named", "getSelection().selectAllChildren(node.lastChild)"
        )
        browser.execute_script("scrollTo(0, 300); document.getElementById('flow').scrollLeft = 40")
        assert browser.execute_script(PLACE) == [300, id_, name, 40, f"#cluster={id_}"]

        on_loop(reverse_the_cards)
        eventually(lambda: browser.each(".card", "node.dataset.choose") != order)
        assert browser.execute_script(PLACE)[1:] == [id_, name, 40, f"#cluster={id_}"]
        browser.each("#flow", "node.scrollIntoView()")
        place = browser.execute_script(PLACE)
        [top] = browser.each("#state", "node.getBoundingClientRect().top")
        assert place[0] > 800
        assert 0 <= top < 100
        [flow_top] = browser.each("#flow", "node.getBoundingClientRect().top")
        assert browser.get_log("browser") == []

    await_state(browser, "No answer")
    same_port = {"port": int(address.rpartition(":")[2]), "stalled_after": 3600}
    with served(service := Service(SETTINGS.model_copy(update=same_port))) as (_, on_loop):
        await_state(browser, "Waiting for events (starting). Shown as of")
        assert browser.execute_script(PLACE)[1:] == place[1:]
        on_loop(lambda: start(service))
        await_state(browser, "Live")
        assert browser.execute_script(PLACE)[1:] == place[1:]
        assert abs(browser.each("#flow", "node.getBoundingClientRect().top")[0] - flow_top) < 50

        scrolled = browser.execute_script("return scrollY")
        browser.refresh()
        await_state(browser, "Live")
        assert browser.execute_script("return scrollY") == scrolled
        assert browser.each("[aria-pressed=true]", "node.value") == [id_]

        browser.each(CARD.format(order[0]), "node.focus()")
        ActionChains(browser).send_keys(Keys.ENTER).perform()
        assert browser.each("#chosen .badge") == [order[0]]
        browser.get(f"{address}/#cluster=99")
        eventually(lambda: "There is no cluster 99 now" in browser.each("#flow")[0])


def test_it_is_not_live_while_the_broker_is_cut(browser, broker, tmp_path):
    topic, events = broker.topic(1), [{"key": "ann", "item": "home", "ts": 1}]
    broker.produce(topic, 0, events, [b"ann"])
    kafka = "--brokers", broker.address, "--topic", topic, "--name", fresh_name("wall")
    with Daemon(tmp_path / "log", "run", *kafka, "--gap", "1h", "--stalled-after", "1h") as daemon:
        browser.get(daemon.address)
        await_state(browser, "Live", 240)
        assert "No sequence has closed here yet" in browser.each("#shares")[0]
        pid = int((broker.folder / "pid").read_text())
        # Frozen, it closes no connection, which is the hardest outage to notice.
        os.kill(pid, signal.SIGSTOP)
        try:
            await_state(browser, "Interrupted (the broker does not answer)")
            assert browser.each("main", "getComputedStyle(node).filter") == ["grayscale(1)"]
        finally:
            os.kill(pid, signal.SIGCONT)
        await_state(browser, "Live", 120)
