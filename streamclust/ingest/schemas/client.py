"""The calls that we make to a schema registry, in Confluent's API. They block."""

import base64
import http.client
import ssl
import urllib.error
import urllib.parse
import urllib.request
import uuid
from typing import Any, NamedTuple

import orjson

from streamclust.errors import StreamclustError
from streamclust.settings import Settings

_CALL_SECONDS = 10
_LARGEST_ANSWER = 1 << 24
_MOST_REFERENCES = 1000
_NO_SUCH = {40401, 40402, 40403}  # subject, version or schema; any other 404 is a wrong address


class RegistryError(StreamclustError):
    """The registry gave no answer, or refused. That says nothing about the message."""


class Schema(NamedTuple):
    """A schema's text, with all that it refers to."""

    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    references: dict[str, str]  # by name, each after those that it needs


class RegistryClient:
    """Asks each of the registry's addresses in turn, until one answers."""

    def __init__(self, settings: Settings) -> None:
        urls = [
            urllib.parse.urlsplit(url.strip())
            for url in (settings.schema_registry or "").split(",")
        ]
        self._urls = [
            f"{u.scheme}://{u.netloc.rpartition('@')[2]}{u.path.rstrip('/')}" for u in urls
        ]
        self._login = urllib.parse.unquote(urls[0].netloc.rpartition("@")[0])
        if user := settings.schema_registry_user:
            if not (password := settings.secret("schema_registry_password")):
                raise StreamclustError(
                    "--schema-registry-user needs STREAMCLUST_SCHEMA_REGISTRY_PASSWORD or "
                    "--schema-registry-password-file"
                )
            self._login = f"{user}:{password}"
        self._tls = _tls(settings)

    def schema(self, prefix: bytes) -> Schema | None:
        """The schema that a message's prefix names, by id or by GUID, if the registry has it."""
        if prefix[0]:
            found = self._get(f"schemas/guids/{uuid.UUID(bytes=prefix[1:])}")
        else:
            number = int.from_bytes(prefix[1:], signed=True)
            found = self._get(f"schemas/ids/{number}") if number >= 0 else None
        if found is None:
            return None
        references: dict[str, str] = {}
        self._follow(found, references, set())
        return Schema(found.get("schemaType") or "AVRO", found["schema"], references)

    def _follow(self, schema: Any, references: dict[str, str], begun: set[str]) -> None:
        for reference in schema.get("references") or ():
            if reference["name"] not in begun and len(begun) < _MOST_REFERENCES:
                begun.add(reference["name"])
                subject = urllib.parse.quote(reference["subject"], safe="")
                # A deleted version is still what older schemas refer to.
                path = f"subjects/{subject}/versions/{reference['version']}?deleted=true"
                if found := self._get(path):
                    self._follow(found, references, begun)
                    references[reference["name"]] = found["schema"]

    def _get(self, path: str) -> Any:
        for url in self._urls:
            try:
                return self._ask(f"{url}/{path}")
            except urllib.error.HTTPError as error:
                refused = error.code in (401, 403)
                advice = (
                    "--schema-registry-user and its password" if refused else "--schema-registry"
                )
                cause = f"HTTP {error.code}"
            except (OSError, http.client.HTTPException, ValueError) as error:
                reason = getattr(error, "reason", error)
                untrusted = isinstance(reason, ssl.SSLError)
                cause, advice = str(reason), f"--schema-registry{'-ca' * untrusted}"
        raise RegistryError(f"cannot use the schema registry at {url} ({cause}): check {advice}")

    def _ask(self, url: str) -> Any:
        request = urllib.request.Request(url)
        request.add_header("Accept", "application/vnd.schemaregistry.v1+json, application/json")
        if self._login:
            login = base64.b64encode(self._login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
        try:
            with urllib.request.urlopen(request, timeout=_CALL_SECONDS, context=self._tls) as reply:
                answer = _parsed(reply)
        except urllib.error.HTTPError as error:
            with error:
                if error.code == 404 and _parsed(error).get("error_code") in _NO_SUCH:
                    return None
            raise
        if not isinstance(answer.get("schema"), str):
            raise ValueError("its answer holds no schema")
        return answer


def _parsed(reply: Any) -> dict[str, Any]:
    try:
        answer = orjson.loads(reply.read(_LARGEST_ANSWER))
    except orjson.JSONDecodeError:  # a proxy's page, say
        return {}
    return answer if type(answer) is dict else {}


def _tls(settings: Settings) -> ssl.SSLContext:
    authority, certificate = settings.schema_registry_ca, settings.schema_registry_cert
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate)
    except OSError as error:
        files = ", ".join(str(path) for path in (authority, certificate) if path)
        raise StreamclustError(f"cannot load the TLS files {files}: {error.strerror}") from None
    return context
