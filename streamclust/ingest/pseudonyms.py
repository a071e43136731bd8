"""Keys and persons replaced by keyed hashes, before the engine or any topic sees them."""

import hashlib
import hmac

from streamclust.columns.details import MERGED_FROM, PERSON
from streamclust.columns.events import Events
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.errors import StreamclustError
from streamclust.settings import Settings
from streamclust.settings.erased import fingerprint_in

_IDS = {PERSON, MERGED_FROM}  # details


class Pseudonyms:
    """Hashes keys with the secret, which it reads once."""

    def __init__(self, settings: Settings) -> None:
        self._secret = settings.secret("key_secret")
        if settings.erased:  # or it would match nobody
            self.require(fingerprint_in(settings.erased), "the list in --erased")

    @property
    def fingerprint(self) -> str | None:
        """Enough of the secret's digest to tell that it has changed."""
        return self._secret and "#" + hashlib.sha256(self._secret.encode()).hexdigest()[:4]

    def require(self, fingerprint: str | None, source: str, way_out: str = "") -> None:
        """Refuse what was made under another secret."""
        if fingerprint != self.fingerprint:
            had = "no" if fingerprint is None else "another" if self.fingerprint else "a"
            raise StreamclustError(
                f"{source} was made with {had} key secret (--key-secret-file): "
                f"set that back{way_out and ', or '}{way_out}"
            )

    def apply(self, events: Events) -> Events:
        """With keys and persons hashed, if there is a secret."""
        if self._secret is None:
            return events
        if details := events.details:
            ids = {name: self.hashed(details[name]) for name in details.keys() & _IDS}
            events = events._replace(details=details | ids)
        return events._replace(keys=self.hashed(events.keys))

    def hashed(self, texts: Texts) -> Texts:
        """The first 32 hexadecimal digits of each one's HMAC-SHA-256. An empty one stays empty."""
        if self._secret is None:
            return texts
        distinct, secret = Vocabulary(), self._secret.encode()
        which = distinct.add(texts)
        digests = (t and hmac.digest(secret, t, hashlib.sha256) for t in distinct.texts.to_bytes())
        return Texts.of(digest[:16].hex() for digest in digests).take(which)
