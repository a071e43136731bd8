"""What a decoder has to provide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.ingest.decoders.nested import as_texts, values_at
from streamclust.ingest.records import FLAW, Flaws
from streamclust.kernels import Int64s

MAX_MESSAGE_BYTES = 262_144
MAX_BATCH_BYTES = 1 << 24  # of a message that holds many records, such as a FHIR Bundle

Document = dict[str, Any]  # a record, which may hold lists and more dictionaries
Fields = tuple[str, ...] | None  # the paths that will be asked for; None is all
Selection = dict[str, "Selection"] | None  # the same as a tree of names; None is all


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


class Columns(Decoded):
    """Records of which only the columns that were asked for are kept."""

    def __init__(self, columns: dict[str, Texts], flaws: Flaws) -> None:
        super().__init__([], flaws)
        self._columns = columns

    def column(self, field: str) -> Texts:
        return self._columns[field]


class Decoder(Protocol):
    """Reads bodies: the values of messages, or the lines or other pieces of a file."""

    def decode(self, bodies: Sequence[bytes | None], fields: Fields = None) -> Decoded:
        """Never raises for a bad body. A tombstone's is None.

        Given `fields`, only their columns need be right, and the documents may lack anything.
        """


@dataclass(frozen=True)
class Unreadable:
    """Stands in for the decoder of bodies that are known to have none."""

    reason: str

    def decode(self, bodies: Sequence[bytes | None], fields: Fields = None) -> Decoded:
        return Decoded([{} for _ in bodies], np.full(len(bodies), FLAW[self.reason], np.int8))


def selection_of(fields: Fields) -> Selection:
    """A dot may part two names or lie within one, so both readings are selected."""
    if fields is None:
        return None
    inner: dict[str, list[str]] = {}
    for field in fields:
        if "." in field:
            outer, _, rest = field.partition(".")
            inner.setdefault(outer, []).append(rest)
    nested = {name: selection_of(tuple(paths)) for name, paths in inner.items()}
    return nested | dict.fromkeys(fields)
