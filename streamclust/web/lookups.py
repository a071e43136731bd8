"""The routes that name keys: one key's answer, and lists of open sequences. They need the token.

An instance knows its own partitions. It asks the others for theirs, with `local` in the query.
"""

import asyncio
import hashlib
import hmac
import re
import unicodedata
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import orjson
from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from streamclust.columns.texts import Texts
from streamclust.engine import lookups
from streamclust.engine.view import EngineView
from streamclust.errors import StreamclustError
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.model.assignments import Assignments
from streamclust.output.lines import json_messages
from streamclust.settings import Settings

Reply = dict[str, Any]
Query = TypeVar("Query", bound="_Query")

LONGEST_LIST = 1000
_PATIENCE_SECONDS = 10


class UnsureError(Exception):
    """A part of the service cannot answer just now. The text says why, and names no key."""


class Service:
    """What look-ups need beyond the engine. This one is the demo's: alone, and with no topics."""

    def __init__(self, token: str | None) -> None:
        self.token = token

    def partitions(self) -> tuple[list[int], int]:
        """Those that are here, and how many the service has."""
        return [0], 1

    async def closed(self, key: Texts) -> Reply:
        """The key's last final as far as is known here: as "fresh" while it awaits a checkpoint,
        and as "stored" from then on."""
        return {}

    async def ask_others(self, path: str, query: dict[str, str]) -> list[Reply]:
        """The replies of those that give one."""
        return []


class _Query(BaseModel):
    """The parameters of a request."""

    model_config = ConfigDict(extra="forbid")

    local: bool = False


class _KeyQuery(_Query):
    """A key as the feed has it, or as assignments have it."""

    key: str = Field(min_length=1)
    hashed: bool = False


class _ListQuery(_Query):
    """Which open sequences, and which page of them."""

    cluster: int | None = Field(None, ge=0, lt=1 << 31)
    outlier: bool | None = None
    limit: int = Field(100, ge=1, le=LONGEST_LIST)
    after: str | None = Field(None, pattern="^[0-9a-f]{16}$")


class Lookups:
    """The handlers."""

    def __init__(self, view: Callable[[], EngineView], service: Service) -> None:
        self._view, self._service = view, service
        self._pseudonyms = Pseudonyms(view().settings)

    @property
    def routes(self) -> dict[str, Callable[[web.Request], Awaitable[web.Response]]]:
        return {
            "/api/answer": self._guarded(_KeyQuery, self._answer),
            "/api/open": self._guarded(_ListQuery, self._list),
        }

    def _guarded(
        self, kind: type[Query], handle: Callable[[Query], Awaitable[web.Response]]
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def guarded(request: web.Request) -> web.Response:
            if not (expected := self._service.token):
                return _json({"error": "look-ups are off: give the service --api-token-file"}, 404)
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            if not _same(token, expected) or scheme.lower() != "bearer":
                challenge = {"WWW-Authenticate": "Bearer"}
                return _json({"error": "send Authorization: Bearer TOKEN"}, 401, challenge)
            try:
                query = kind.model_validate(dict(request.query))
            except ValidationError as error:
                problem = error.errors()[0]
                return _json({"error": f"{problem['loc'][0]}: {problem['msg']}"}, 400)
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    return await handle(query)
            except (UnsureError, TimeoutError) as error:
                why = str(error) or "the broker does not answer"
                return _json({"error": f"{why}: try again"}, 503, {"Retry-After": "2"})

        return guarded

    async def _answer(self, query: _KeyQuery) -> web.Response:
        key = Texts.of([unicodedata.normalize("NFC", query.key)])  # as ingest spells it
        key = key if query.hashed else self._pseudonyms.hashed(key)
        here: Reply = {"partitions": self._service.partitions()[0]}
        if found := _objects(lookups.of_key(self._view(), key)):
            return _json(here | {"open": found[0]} if query.local else found[0])
        if query.local:
            return _json(here | await self._service.closed(key))
        asked = {"key": key.to_list()[0], "hashed": "true"}
        replies = await self._service.ask_others("/api/answer", asked)
        if not any("open" in reply for reply in replies):
            replies.append(here | await self._service.closed(key))
            self._require_all(replies)
        for state in "open", "fresh", "stored":
            for reply in replies:
                if state in reply:
                    return _json(reply[state])
        return _json({"error": "there is no answer for that key"}, 404)

    async def _list(self, query: _ListQuery) -> web.Response:
        after = int(query.after, 16) if query.after else None
        # One more than is asked for tells whether another page follows.
        found, total = lookups.listed(
            self._view(), query.cluster, query.outlier, after, query.limit + 1
        )
        held = self._service.partitions()[0]
        here = {"partitions": held, "total": total, "sequences": _objects(found)}
        if query.local:
            return _json(here)
        asked = {name: str(value) for name, value in query.model_dump(exclude_none=True).items()}
        self._require_all(replies := [here, *await self._service.ask_others("/api/open", asked)])
        answers = [answer for reply in replies for answer in reply["sequences"]]
        hashes = Texts.of(answer["key"] for answer in answers).hashes()
        page = hashes.argsort()[: query.limit].tolist()
        return _json(
            {
                "total": sum(reply["total"] for reply in replies),
                "sequences": [answers[row] for row in page],
                "next": f"{hashes[page[-1]]:016x}" if len(answers) > len(page) else None,
            }
        )

    def _require_all(self, replies: list[Reply]) -> None:
        """A part must never pass for the whole."""
        heard = sorted(number for reply in replies for number in reply["partitions"])
        if heard != list(range(self._service.partitions()[1])):
            raise UnsureError(
                "partitions are moving, or an instance is out of reach (see --advertise)"
            )


def _objects(everything: list[Assignments]) -> list[Reply]:
    return [orjson.loads(line) for each in everything for line in json_messages(each)]


def token_of(settings: Settings) -> str | None:
    token = settings.secret("api_token")
    if token and not re.fullmatch(r"[!-~]{16,}", token):
        raise StreamclustError(
            "the API token needs 16 or more ASCII characters and no space: "
            "make one with `openssl rand -hex 32`"
        )
    return token


def _same(*tokens: str) -> bool:
    """Digests are compared, so that not even the token's length shows in the time taken."""
    return hmac.compare_digest(
        *(hashlib.sha256(t.encode(errors="replace")).digest() for t in tokens)
    )


def _json(body: Reply, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"} | (headers or {})
    return web.Response(
        body=orjson.dumps(body), status=status, content_type="application/json", headers=headers
    )
