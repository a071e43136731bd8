"""The dashboard and the alerts, against a real Prometheus that scrapes two real instances."""

import contextlib
import math
import os
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request

import orjson
import pytest

from scripts.harness import ROOT, Daemon, eventually, fresh_name
from tests.deploy.files import DEPLOY, compose_environment, read_yaml, tool

DASHBOARD = orjson.loads((DEPLOY / "grafana" / "dashboard.json").read_bytes())
QUERIES = {p["title"]: [target["expr"] for target in p["targets"]] for p in DASHBOARD["panels"]}
HURRIED = "--gap 2s --lateness 0 --first-fit-at 50 --checkpoint-interval 500ms"


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Prometheus(contextlib.ExitStack):
    """With the configuration that is shipped, but for its targets and their interval."""

    def __init__(self, folder, addresses):
        super().__init__()
        config = read_yaml("prometheus/prometheus.yml")
        config["global"]["scrape_interval"] = "1s"
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        targets = [address.removeprefix("http://") for address in addresses]
        config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
        (folder / "prometheus.yml").write_bytes(orjson.dumps(config))
        flags = ["--config.file=prometheus.yml", "--web.listen-address=127.0.0.1:0"]
        log = folder / "prometheus.log"
        with log.open("wb") as file:
            command = [tool("prometheus"), *flags, "--storage.tsdb.path=data"]
            self.enter_context(running(command, cwd=folder, stderr=file))
        self._log = log

    def get(self, path, **parameters):
        eventually(lambda: "ready to receive" in self._log.read_text())
        address = re.search(r'Listening on".*? address=(\S+)', self._log.read_text())[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with direct.open(url, timeout=30) as response:
            return orjson.loads(response.read())["data"]

    def values(self, query, seconds_ahead=0):
        """The numbers that Grafana could draw."""
        query = query.replace("$job", "streamclust").replace("$__rate_interval", "4s")
        query = query.replace("$outcome", "bought").replace("$by", "item")
        series = self.get("query", query=query, time=time.time() + seconds_ahead)["result"]
        return [value for one in series if math.isfinite(value := float(one["value"][1]))]


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    """Compose's feed and settings, sped up."""
    folder, topic = tmp_path_factory.mktemp("stack"), broker.topic(2)
    here = {"STREAMCLUST_BROKERS": broker.address, "STREAMCLUST_TOPIC": topic}
    environment = compose_environment("streamclust") | here | {"STREAMCLUST_HOST": "127.0.0.1"}
    words = ["run", "--name", fresh_name("service"), *HURRIED.split()]
    with contextlib.ExitStack() as stack:
        feed = [sys.executable, "-m", "deploy.feed"]
        stack.feed = stack.enter_context(running(feed, cwd=ROOT, env=os.environ | here))
        stack.daemons = [
            stack.enter_context(Daemon(folder / name, *words, environment=environment))
            for name in ("one.log", "other.log")
        ]
        addresses = [daemon.address for daemon in stack.daemons]
        stack.prometheus = stack.enter_context(Prometheus(folder, addresses))
        both_assign = "sum by (instance) (rate(streamclust_assignments_total[4s])) > 0"
        eventually(lambda: len(stack.prometheus.values(both_assign)) == 2, 240)
        broker.produce(topic, 0, [b"not JSON"])
        yield stack


def test_every_dashboard_query_returns_data(stack):
    for title, queries in QUERIES.items():
        for query in queries:
            eventually(lambda query=query: stack.prometheus.values(query), 30, title)


def test_every_series_that_an_alert_selects_exists(stack):
    rules = [rule for group in stack.prometheus.get("rules")["groups"] for rule in group["rules"]]
    assert rules
    for rule in rules:
        selectors = re.findall(r"\b(?:up|streamclust_\w+)\b(?:\{.*?\})?", rule["query"])
        assert selectors, rule["name"]
        for selector in selectors:
            assert stack.prometheus.values(selector), selector


def test_instances_add_up_to_one_service(stack):
    def panel(title):
        return stack.prometheus.values(QUERIES[title][0])

    assert panel("Instances") == [2]
    assert len(panel("Drift")) == 1
    eventually(lambda: sum(panel("Share by cluster")) == pytest.approx(1), 30)
    for title in "Share by cluster", "Size by cluster", "Duration by cluster":
        eventually(lambda title=title: [len(panel(title))] == panel("Clusters"), 30, title)
    counted = f"sum({QUERIES['Size by cluster'][0]}) / sum(streamclust_window_sequences)"
    eventually(lambda: stack.prometheus.values(counted) == [pytest.approx(1, abs=0.05)], 30)


def test_a_stalled_feed_looks_stalled(stack):
    """Last, as it stops the feed."""
    values, [age] = stack.prometheus.values, QUERIES["Last event"]
    [marker] = DASHBOARD["annotations"]["list"]
    assert values(age)[0] < 30
    assert not values(marker["expr"])
    stack.feed.kill()
    eventually(lambda: not values(QUERIES["Share by cluster"][0]), 30)
    assert values(QUERIES["Input"][0]) == [0]
    # By then Prometheus takes the series for gone, as it would if the service were down.
    assert values(age, seconds_ahead=600)[0] > 600
    assert values(marker["expr"], seconds_ahead=600)
