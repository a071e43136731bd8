"""Tokens for OAUTHBEARER: from an OAuth server by client credentials, or from AWS's signer."""

import asyncio
import base64
import functools
import http.client
import logging
import os
import re
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path

import orjson
from aiokafka.abc import AbstractTokenProvider

from streamclust.errors import StreamclustError
from streamclust.settings import Settings

log = logging.getLogger(__name__)

_CALL_SECONDS = 10
_UNSTATED_LIFE_SECONDS = 60
_REGION_IN_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")

Token = tuple[str, float]  # and for how many seconds it holds


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Keeps a token for half of its life, so that a new connection has time to use it.

    `fetch` blocks, and raises ConnectionError, which makes Kafka's clients try again.
    """

    def __init__(self, fetch: Callable[[], Token], extensions: tuple[str, ...] = ()) -> None:
        self.failure: str | None = None  # of the latest attempt, which aiokafka does not pass on
        self._fetch, self._extensions = fetch, extensions
        self._token, self._renew_at, self._ends_at = "", 0.0, 0.0

    async def token(self) -> str:
        if (now := time.time()) >= self._renew_at:
            try:
                self._token, life = await asyncio.to_thread(self._fetch)
                self._renew_at, self._ends_at, self.failure = now + life / 2, now + life, None
            except ConnectionError as error:
                self.failure = str(error)
                log.info("no new token", extra={"cause": self.failure})
                if time.time() >= self._ends_at:
                    raise
        return self._token

    def extensions(self) -> dict[str, str]:
        return dict(each.split("=", 1) for each in self._extensions)


def oauth_provider(settings: Settings, secret: str) -> TokenProvider:
    request = settings.oauth_token_url, settings.sasl_user, secret, settings.oauth_scope
    return _shared(_from_server, (*request, settings.tls_ca), tuple(settings.oauth_extension))


def msk_provider(settings: Settings) -> TokenProvider:
    try:
        import aws_msk_iam_sasl_signer  # noqa: F401
    except ImportError:
        raise StreamclustError(
            "AWS_MSK_IAM needs AWS's signer: pip install 'streamclust[msk]'"
        ) from None
    in_host = _REGION_IN_HOST.search(settings.brokers)
    region = (
        in_host[1]
        if in_host
        else os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    )
    if not region:
        raise StreamclustError("AWS_MSK_IAM needs AWS_REGION, as --brokers names no region")
    return _shared(_from_aws, (region,), ())


@functools.cache
def _shared(
    fetch: Callable[..., Token], arguments: tuple[object, ...], extensions: tuple[str, ...]
) -> TokenProvider:
    """A service has a producer for each partition, and one token serves them all."""
    return TokenProvider(functools.partial(fetch, *arguments), extensions)


def _from_server(url: str, client: str, secret: str, scope: str | None, ca: Path | None) -> Token:
    form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    request = urllib.request.Request(url, urllib.parse.urlencode(form).encode())
    login = base64.b64encode(f"{client}:{secret}".encode()).decode()
    request.add_unredirected_header("Authorization", f"Basic {login}")
    try:
        context = ssl.create_default_context()
        if ca:  # as well, since the brokers' own authority seldom signs for this server
            context.load_verify_locations(ca)
        with urllib.request.urlopen(request, timeout=_CALL_SECONDS, context=context) as reply:
            answer = orjson.loads(reply.read())
        return str(answer["access_token"]), float(answer.get("expires_in", _UNSTATED_LIFE_SECONDS))
    except urllib.error.HTTPError as error:
        error.close()
        cause = f"HTTP {error.code}"
    except (OSError, http.client.HTTPException) as error:
        cause = str(getattr(error, "reason", error))
    except (ValueError, LookupError, TypeError):
        cause = "its answer holds no access_token"
    raise ConnectionError(f"no token from {url}: {cause}")


def _from_aws(region: str) -> Token:
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

    try:
        token, ends_at_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except Exception as error:  # each source of credentials has its own
        raise ConnectionError(f"no token from AWS's signer: {error}") from None
    return token, ends_at_ms / 1000 - time.time()
