"""The files in deploy/ are valid, and agree with the service and with each other."""

import re
import subprocess

import pytest

from streamclust.daemon.group import _HANDOVER_SECONDS
from streamclust.settings import load_settings
from tests.deploy.files import DEPLOY, compose_environment, read_yaml, tool


@pytest.fixture
def settings_from(monkeypatch):
    def load(environment):
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                assert name.startswith("STREAMCLUST_")
                patch.setenv(name, value)
            return load_settings({})

    return load


@pytest.mark.parametrize(
    "command", ["check config --lint-fatal prometheus.yml", "test rules alerts.test.yml"]
)
def test_promtool_is_content(command):
    subprocess.run([tool("promtool"), *command.split()], cwd=DEPLOY / "prometheus", check=True)


def test_every_alert_is_described_tested_and_documented():
    tests = (DEPLOY / "prometheus" / "alerts.test.yml").read_text()
    page = (DEPLOY.parent / "docs" / "deploying.md").read_text()
    for group in read_yaml("prometheus/alerts.yml")["groups"]:
        for rule in group["rules"]:
            assert rule["annotations"].keys() == {"summary", "description"}
            assert rule["alert"] in tests
            assert f"| `{rule['alert']}` | {rule['labels']['severity']} |" in page


def test_compose_connects_feed_broker_service_and_prometheus(settings_from):
    service = settings_from(compose_environment("streamclust"))
    feed = settings_from(compose_environment("feed"))
    assert service.gap
    assert (feed.brokers, feed.topic) == (service.brokers, service.topic)
    assert f"//{service.brokers}," in compose_environment("kafka")["KAFKA_ADVERTISED_LISTENERS"]
    creation = read_yaml("compose.yaml")["services"]["topic"]["command"]
    assert f"--topic {service.topic} " in creation
    [job] = read_yaml("prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"streamclust:{service.port}"]}]
    assert service.host == "0.0.0.0"


def test_compose_publishes_on_loopback_and_mounts_files_that_exist():
    services = read_yaml("compose.yaml")["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    sources = [mount.split(":")[0] for service in services for mount in service.get("volumes", [])]
    assert {(DEPLOY / source).exists() for source in sources if "/" in source} == {True}


def test_the_pod_has_valid_settings_and_a_place_for_its_kernels(settings_from):
    pod = read_yaml("kubernetes/deployment.yaml")["spec"]["template"]["spec"]
    [container] = pod["containers"]
    [generated] = read_yaml("kubernetes/kustomization.yaml")["configMapGenerator"]
    settings = settings_from(
        dict(line.split("=", 1) for line in generated["literals"])
        | {variable["name"]: variable.get("value", "secret") for variable in container["env"]}
    )
    assert settings.gap
    assert settings.tls
    assert settings.sasl_password.get_secret_value() == "secret"
    assert (settings.host, settings.port) == ("0.0.0.0", container["ports"][0]["containerPort"])
    assert pod["enableServiceLinks"] is False
    cache = re.search(r"NUMBA_CACHE_DIR=(\S+)", (DEPLOY / "Dockerfile").read_text())[1]
    assert cache in [mount["mountPath"] for mount in container["volumeMounts"]]


def test_grace_periods_cover_the_handover():
    pod = read_yaml("kubernetes/deployment.yaml")["spec"]["template"]["spec"]
    in_compose = read_yaml("compose.yaml")["services"]["streamclust"]["stop_grace_period"]
    for seconds in pod["terminationGracePeriodSeconds"], int(in_compose.removesuffix("s")):
        assert seconds >= _HANDOVER_SECONDS + 15  # and then the clients must close
