"""A schema that is ready for use: it picks the decoder for what follows a message's prefix."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Protocol

from streamclust.errors import StreamclustError
from streamclust.ingest.decoders.mixed import Choice
from streamclust.ingest.decoders.protocol import Decoder, Unreadable

MALFORMED = Unreadable("malformed")


class CompiledSchema(Protocol):
    """Chooses for a body whose prefix ends at `start`."""

    def choice(self, body: bytes, start: int) -> Choice: ...


class OneType:
    """A schema whose messages all have the same decoder."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder

    def choice(self, body: bytes, start: int) -> Choice:
        return self.decoder, start


class ProtobufTypes:
    """A .proto file. After the prefix, a list of indexes says which of its types a message is."""

    def __init__(self, file: Any, zero_is_unset: Collection[str]) -> None:
        from streamclust.ingest.decoders.protobuf import ProtobufDecoder

        types = dict(_types(list(file.message_types_by_name.values()), ()))
        self._by_indexes = {at: ProtobufDecoder(kind, zero_is_unset) for at, kind in types.items()}
        self.by_name = {each.descriptor.full_name: each for each in self._by_indexes.values()}
        if not types:
            raise ValueError("it has no message")
        self.first = self._by_indexes[0,]

    def choice(self, body: bytes, start: int) -> Choice:
        if body[start : start + 1] == b"\0":  # short for the first type
            return self.first, start + 1
        with contextlib.suppress(LookupError):
            count, start = _number(body, start)
            indexes = []
            for _ in range(min(count, 100)):
                index, start = _number(body, start)
                indexes.append(index)
            return self._by_indexes[tuple(indexes)], start
        return MALFORMED, 0


def avro_decoder(text: str, references: Sequence[str] = ()) -> Decoder:
    with needs_extra("avro"):
        from streamclust.ingest.decoders.avro.decoder import AvroDecoder
    return AvroDecoder(text, references)


def protoc() -> Any:
    with needs_extra("protobuf"):
        from streamclust.ingest.schemas import protoc
    return protoc


@contextlib.contextmanager
def needs_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise StreamclustError(
            f"reading {name.title()} needs {error.name}: pip install 'streamclust[{name}]'"
        ) from None


def _types(kinds: list[Any], outer: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Any]]:
    for index, kind in enumerate(kinds):
        yield (*outer, index), kind
        yield from _types(list(kind.nested_types), (*outer, index))


def _number(body: bytes, at: int) -> tuple[int, int]:
    """A zigzag number of one or two bytes, which is enough for an index, and where it ends."""
    if body[at] < 0x80:
        return body[at] >> 1, at + 1
    return (body[at] & 0x7F | body[at + 1] << 7) >> 1, at + 2
