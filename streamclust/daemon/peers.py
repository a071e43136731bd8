"""The other instances of a service. Each gives its address as its client id in the group."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

from streamclust.errors import StreamclustError
from streamclust.kafka.clients import CONNECT_SECONDS, admin
from streamclust.settings import Settings

_CLIENT_PREFIX = "streamclust@"
_ROUND_SECONDS = 1
_PATIENCE_SECONDS = 5


def client_id(address: str | None) -> str:
    return _CLIENT_PREFIX + address if address else "streamclust"


def advertised(settings: Settings, served: str) -> str:
    """The URL at which the others can reach an instance that is served at this one."""
    if settings.advertise:
        return settings.advertise.rstrip("/")
    host, port = settings.host, served.rpartition(":")[2]
    if host in ("0.0.0.0", "::"):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            host = str(socket.getaddrinfo(socket.gethostname(), None, family)[0][4][0])
        except OSError:
            raise StreamclustError("this host's name has no address: give --advertise") from None
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Peers:
    """Keeps their addresses, and asks them."""

    def __init__(self, settings: Settings, session: aiohttp.ClientSession) -> None:
        self._settings, self._session = settings, session
        self._others: set[str] = set()

    async def follow(self, own: str) -> None:
        async with admin(self._settings) as client:
            while True:
                async with asyncio.timeout(CONNECT_SECONDS):
                    [described] = await client.describe_consumer_groups([self._settings.name])
                ids = (m["client_id"] for m in described.to_object()["groups"][0]["members"])
                ours = (each for each in ids if each.startswith(_CLIENT_PREFIX))
                self._others = {each.removeprefix(_CLIENT_PREFIX) for each in ours} - {own}
                await asyncio.sleep(_ROUND_SECONDS)

    async def ask(self, path: str, query: dict[str, str]) -> list[dict[str, Any]]:
        """The replies of those that give one."""

        async def ask_one(address: str) -> Any:
            with contextlib.suppress(aiohttp.ClientError, TimeoutError, ValueError):
                asking = self._session.get(
                    address + path, params=query | {"local": "true"}, allow_redirects=False
                )
                async with asking as response:
                    return await response.json() if response.status == 200 else None

        return list(filter(None, await asyncio.gather(*map(ask_one, self._others))))


@contextlib.asynccontextmanager
async def peers_of(settings: Settings, token: str) -> AsyncIterator[Peers]:
    async with aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {token}"},
        timeout=aiohttp.ClientTimeout(_PATIENCE_SECONDS),
    ) as session:
        yield Peers(settings, session)
