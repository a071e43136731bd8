"""Outcomes and breakdowns of a running service, and on the page."""

import urllib.request

import numpy as np
import orjson
import pytest
from prometheus_client.parser import text_string_to_metric_families

from scripts.harness import eventually
from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.engine.learning import recluster
from streamclust.settings import Settings
from tests.web.test_live import SCRIPT, Service, served

pytestmark = pytest.mark.filterwarnings("ignore:.* not apply to Engine")

SETTINGS = Settings(gap=10, port=0, k=2, window=200, outcome="spent=sum price", by="shop")


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return reply.read().decode()


@pytest.fixture
def service():
    """Visit n spends n. Each partition's window has its last hundred, and none is recounted yet."""
    service = Service(SETTINGS)
    for partition, visits in enumerate(np.split(np.arange(600), 2)):
        rows = [
            (str(n), item, 5 * n + (item in "by")) for n in visits for item in ("ab", "xy")[n % 2]
        ]
        visits = visits.repeat(2)
        shops = Texts.of("secret" if n == 599 else ("a", "b", SCRIPT)[n % 3] for n in visits)
        details = {"amount.spent": visits / 2, "by.shop": shops}
        service.engine.feed(Events.of(rows)._replace(details=details), partition=partition)
        service.engine.partitions[partition].finish()
    service.engine.install(recluster(None, service.engine.summaries(), SETTINGS))
    return service


@pytest.mark.parametrize("caught_up", [False, True])
def test_the_api_and_metrics_are_exact_over_the_window(service, caught_up):
    while caught_up and not service.engine.recount():
        pass
    with served(service) as (address, _):
        api, metrics = fetch(f"{address}/api/clusters"), fetch(f"{address}/metrics")
    assert "secret" not in api + metrics
    shown = orjson.loads(api)
    assert shown["outcomes"]["spent"]["mean"] == 399.5
    means = {str(card["cluster"]): card["outcomes"]["spent"]["mean"] for card in shown["clusters"]}
    assert sorted(means.values()) == [399, 400]
    series = {each.name: each.samples for each in text_string_to_metric_families(metrics)}
    by_cluster = series["streamclust_cluster_outcome_mean"]
    assert {sample.labels["cluster"]: sample.value for sample in by_cluster} == means
    assert [sample.value for sample in series["streamclust_outcome_sequences"]] == [200]
    cells = series["streamclust_cluster_breakdown_sequences"]
    assert cells
    for sample in cells:
        odd, shop = means[sample.labels["cluster"]] == 400, sample.labels["value"]
        visits = [n for n in [*range(200, 300), *range(500, 599)] if n % 2 == odd]
        assert sample.value == sum(("a", "b", SCRIPT)[n % 3] == shop for n in visits)


def test_they_lead_the_cards(service, browser):
    with served(service) as (address, _):
        browser.get(address)
        eventually(lambda: browser.all(".card"))
        assert browser.each(".card h3", "node.textContent")[:2] == ["Outcomes", "By shop"]
        assert sorted(browser.each(".card .figures b")) == ["399", "400"]
        assert SCRIPT in browser.each("#breakdowns th")
        assert browser.get_log("browser") == []
