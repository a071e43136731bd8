"""What a decoder has to provide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from streamclust.columns.texts import Texts
from streamclust.ingest.decoders.nested import as_texts, values_at
from streamclust.ingest.records import Flaws
from streamclust.kernels import Int64s

Document = dict[str, Any]  # a record, which may hold lists and more dictionaries


@dataclass
class Decoded:
    """The records of some bodies, in order.

    Every body gives at least one, so that all are accounted for: one that cannot be read gives an
    empty document and a flaw.
    """

    documents: list[Document]
    flaws: Flaws
    origins: Int64s | None = None  # the index of each record's body, unless each body gave one

    def column(self, field: str) -> Texts:
        return as_texts(values_at(self.documents, field))


class Decoder(Protocol):
    """Reads bodies: the values of messages, or the lines or other pieces of a file."""

    def decode(self, bodies: Sequence[bytes | None]) -> Decoded:
        """Never raises for a bad body. A tombstone's is None."""
