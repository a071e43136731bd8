"""OAUTHBEARER on the real broker, and the token that AWS's signer makes for MSK."""

import asyncio
import base64
import time
import urllib.parse

import pytest

from scripts.harness import eventually
from streamclust.errors import StreamclustError
from streamclust.kafka import tokens
from streamclust.kafka.clients import options
from streamclust.settings import Settings
from tests.feeds.servers import TokenServer

EVENT = {"key": "ann", "item": "home", "ts": 1772460300}


@pytest.fixture
def server():
    with TokenServer("client:s3cret") as running:
        yield running


def login(broker, server, scope="events"):
    secure = ["--brokers", broker.secure.address, "--tls-ca", broker.secure.authority]
    return [
        *secure,
        "--oauth-token-url",
        server.url,
        "--sasl-user",
        "client",
        "--oauth-scope",
        scope,
    ]


def test_client_credentials(cli, broker, server, monkeypatch):
    broker.produce(topic := broker.topic(1), 0, [EVENT])

    def inspect(secret, scope="events"):
        monkeypatch.setenv("STREAMCLUST_SASL_PASSWORD", secret)
        extension = ["--oauth-extension", "logicalCluster=a"]
        return cli("inspect", "--json", "--topic", topic, *login(broker, server, scope), *extension)

    assert '"home"' in inspect("s3cret").out
    assert len(server.calls) == 1  # for all its connections
    refused = inspect("hunter2")
    assert f"no token from {server.url}: HTTP 401" in refused.err
    assert "hunter2" not in refused.err
    out_of_scope = inspect("s3cret", "billing")
    assert (out_of_scope.code, out_of_scope.out) == (1, "")
    assert "credentials" in out_of_scope.err


def test_a_service_outlives_its_tokens(broker, server, service_of, shop):
    """The broker drops a connection when its token ends."""
    service, server.life = service_of(1), 4
    secret = {"STREAMCLUST_SASL_PASSWORD": "s3cret"}
    broker.produce(service.topic, 0, shop.events[:3000])
    daemon = service.start(*login(broker, server), *shop.frozen, environment=secret)
    service.checkpointed(3000)
    calls = len(server.calls)
    time.sleep(server.life)
    eventually(lambda: len(server.calls) > calls, 30)
    broker.produce(service.topic, 0, shop.events[3000:])
    service.checkpointed(len(shop.events))
    assert "s3cret" not in daemon.log


def test_a_token_serves_to_its_end_while_its_server_is_away(server, monkeypatch):
    settings = Settings(oauth_token_url=server.url, sasl_user="client", sasl_password="s3cret")
    provider, now = options(settings)["sasl_oauth_token_provider"], time.time()

    def token_after(seconds):
        monkeypatch.setattr(tokens.time, "time", lambda: now + seconds)
        return asyncio.run(provider.token())

    first = token_after(0)
    assert token_after(1700) == first
    server.away = True
    assert token_after(3500) == first
    with pytest.raises(ConnectionError, match="HTTP 503"):
        token_after(3700)
    server.away = False
    assert token_after(3701) != first


def test_msk_gets_a_signed_url_for_the_brokers_region(monkeypatch):
    """Nothing connects: with credentials in the environment the signer only computes."""
    made_up = {"ACCESS_KEY_ID": "MADEUP", "SECRET_ACCESS_KEY": "x", "EC2_METADATA_DISABLED": "true"}
    for name, value in made_up.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    for name in "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE":
        monkeypatch.delenv(name, raising=False)
    brokers = "b-1.demo.c2.kafka.eu-west-1.amazonaws.com:9098"
    chosen = options(Settings(brokers=brokers, sasl_mechanism="AWS_MSK_IAM"))
    assert (chosen["security_protocol"], chosen["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    token = asyncio.run(chosen["sasl_oauth_token_provider"].token())
    url = urllib.parse.urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    query = dict(urllib.parse.parse_qsl(url.query))
    assert (url.hostname, query["Action"]) == (
        "kafka.eu-west-1.amazonaws.com",
        "kafka-cluster:Connect",
    )
    assert query["X-Amz-Credential"].startswith("MADEUP/")
    with pytest.raises(StreamclustError, match="needs AWS_REGION"):
        options(Settings(sasl_mechanism="AWS_MSK_IAM"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sasl_mechanism": "OAUTHBEARER", "sasl_user": "a"}, "needs --oauth-token-url"),
        ({"oauth_token_url": "http://127.0.0.1/t", "sasl_mechanism": "PLAIN"}, "not PLAIN"),
        ({"sasl_mechanism": "AWS_MSK_IAM", "sasl_user": "a"}, "no --sasl-user"),
        ({"schema_registry_user": "a"}, "needs --schema-registry"),
        ({"schema": "a.avsc", "schema_registry": "http://127.0.0.1"}, "not both"),
    ],
)
def test_settings_that_do_not_go_together(settings, cause):
    with pytest.raises(StreamclustError, match=cause):
        Settings(**settings)
