"""aiokafka's clients with safe settings: its defaults skip backlogs and read aborted records."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError

from streamclust.errors import StreamclustError
from streamclust.kafka.tokens import TokenProvider, msk_provider, oauth_provider
from streamclust.settings import Settings
from streamclust.settings.service import MSK_IAM

CONNECT_SECONDS = 15
CLOSE_SECONDS = 3

# Until the daemon's own logging is set up, its complaints would bury our one clear line.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


def _is_abort_marker(
    records: Any, batch: Any, original: Any = PartitionRecords._contains_abort_marker
) -> bool:
    """Compaction leaves empty markers. Java skips them, and aiokafka would raise for ever."""
    try:
        return bool(original(records, batch))
    except KafkaError:
        return False


PartitionRecords._contains_abort_marker = _is_abort_marker


def options(settings: Settings) -> dict[str, Any]:
    brokers = [broker.strip() for broker in settings.brokers.split(",")]
    chosen: dict[str, Any] = {"bootstrap_servers": brokers, "client_id": "streamclust"}
    if settings.encrypted:
        chosen |= {"security_protocol": "SSL", "ssl_context": _tls(settings)}
    protocol = "SASL_SSL" if settings.encrypted else "SASL_PLAINTEXT"
    if provider := token_provider(settings):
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


def token_provider(settings: Settings) -> TokenProvider | None:
    if settings.sasl_mechanism == MSK_IAM:
        return msk_provider(settings)
    return oauth_provider(settings, _password(settings)) if settings.oauth_token_url else None


def _password(settings: Settings) -> str:
    if password := settings.secret("sasl_password"):
        return password
    raise StreamclustError("--sasl-user needs STREAMCLUST_SASL_PASSWORD or --sasl-password-file")
