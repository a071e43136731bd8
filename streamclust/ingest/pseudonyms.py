"""Keys replaced by keyed hashes, before the engine or any topic sees them."""

import hashlib
import hmac

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.settings import Settings


class Pseudonyms:
    def __init__(self, settings: Settings) -> None:
        self._secret = settings.secret("key_secret")

    @property
    def fingerprint(self) -> str | None:
        """Enough of the secret's digest to tell that it has changed."""
        return self._secret and "#" + hashlib.sha256(self._secret.encode()).hexdigest()[:4]

    def apply(self, events: Events) -> Events:
        """The first 32 hexadecimal digits of each key's HMAC-SHA-256, if there is a secret."""
        if self._secret is None:
            return events
        keys, secret = Vocabulary(), self._secret.encode()
        which = keys.add(events.keys)
        digests = (hmac.digest(secret, key, hashlib.sha256)[:16] for key in keys.texts.to_bytes())
        return events._replace(keys=Texts.of(digest.hex() for digest in digests).take(which))
