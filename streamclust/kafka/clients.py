"""aiokafka's clients with safe settings: its defaults skip backlogs and read aborted records."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from streamclust.errors import StreamclustError
from streamclust.kafka.tokens import TokenProvider, msk_provider, oauth_provider
from streamclust.settings import Settings
from streamclust.settings.service import MSK_IAM

CONNECT_SECONDS = 15
CLOSE_SECONDS = 3
# What a broker outage, a rebalance or being fenced can raise.
TROUBLE = (KafkaError, TimeoutError, ConnectionError)

# Until the daemon's own logging is set up, its complaints would bury our one clear line.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


def options(settings: Settings) -> dict[str, Any]:
    brokers = [broker.strip() for broker in settings.brokers.split(",")]
    chosen: dict[str, Any] = {"bootstrap_servers": brokers, "client_id": "streamclust"}
    if settings.encrypted:
        chosen |= {"security_protocol": "SSL", "ssl_context": _tls(settings)}
    protocol = "SASL_SSL" if settings.encrypted else "SASL_PLAINTEXT"
    if provider := _token_provider(settings):
        chosen |= {
            "security_protocol": protocol,
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_oauth_token_provider": provider,
        }
    elif settings.sasl_user:
        chosen |= {
            "security_protocol": protocol,
            "sasl_mechanism": settings.sasl_mechanism,
            "sasl_plain_username": settings.sasl_user,
            "sasl_plain_password": _password(settings),
        }
    return chosen


@contextlib.asynccontextmanager
async def running(client: Any) -> AsyncIterator[Any]:
    """Start a client and stop it, each with a deadline: left alone, either may retry for ever."""
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            await client.start()
        yield client
    finally:
        stop = asyncio.ensure_future(client.stop() if hasattr(client, "stop") else client.close())
        stop.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([stop], timeout=CLOSE_SECONDS)


def consumer(settings: Settings, **more: Any) -> contextlib.AbstractAsyncContextManager[Any]:
    safe = {
        "auto_offset_reset": "none",
        "enable_auto_commit": False,
        "isolation_level": "read_committed",
        "fetch_max_wait_ms": 200,
    }
    return running(AIOKafkaConsumer(**options(settings) | safe | more))


def admin(settings: Settings) -> contextlib.AbstractAsyncContextManager[Any]:
    return running(AIOKafkaAdminClient(**options(settings)))


@contextlib.contextmanager
def as_one_line(settings: Settings, remark: str = "") -> Iterator[None]:
    """For start-up and one-off commands, where trouble with Kafka is the user's to fix."""
    try:
        yield
    except TROUBLE as error:
        secured = settings.sasl_user or settings.encrypted
        advice = "the address, certificate and credentials" if secured else "--brokers"
        provider = _token_provider(settings)
        detail = (provider and provider.failure) or str(error) or "no answer in time"
        raise StreamclustError(
            f"cannot reach or use Kafka at {settings.brokers} ({detail}): check {advice}{remark}"
        ) from None


def _tls(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca)
        if settings.tls_cert:
            context.load_cert_chain(settings.tls_cert, settings.tls_key)
    except OSError as error:
        files = ", ".join(
            str(f) for f in (settings.tls_ca, settings.tls_cert, settings.tls_key) if f
        )
        raise StreamclustError(f"cannot load the TLS files {files}: {error.strerror}") from None
    return context


def _token_provider(settings: Settings) -> TokenProvider | None:
    if settings.sasl_mechanism == MSK_IAM:
        return msk_provider(settings)
    return oauth_provider(settings, _password(settings)) if settings.oauth_token_url else None


def _password(settings: Settings) -> str:
    if password := settings.secret("sasl_password"):
        return password
    raise StreamclustError("--sasl-user needs STREAMCLUST_SASL_PASSWORD or --sasl-password-file")
