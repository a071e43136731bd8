"""Kafka messages, one at a time or as columns."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from streamclust.kernels import Int64s


class Message(Protocol):
    """What is used of a Kafka record."""

    @property
    def value(self) -> bytes | None: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


class MessageBatch(Sequence[Any]):
    """The columns of a list of messages. A subclass has them with no object for each message."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages

    @staticmethod
    def of(messages: Sequence[Message]) -> "MessageBatch":
        return messages if isinstance(messages, MessageBatch) else MessageBatch(messages)

    def __len__(self) -> int:
        return len(self._messages)

    def __getitem__(self, row: Any) -> Any:
        return self._messages[row]

    def take(self, rows: Int64s) -> "MessageBatch":
        return MessageBatch([self[row] for row in rows.tolist()])

    def offsets(self) -> Int64s:
        return np.array([message.offset for message in self._messages], np.int64)

    def timestamps(self) -> Int64s:
        """Milliseconds. Kafka has -1 for a message without one."""
        stamps = [message.timestamp for message in self._messages]
        return np.array([-1 if stamp is None else stamp for stamp in stamps], np.int64)

    def values(self) -> Sequence[bytes | None]:
        return [message.value for message in self._messages]

    def value_bytes(self) -> int:
        return sum(len(message.value or b"") for message in self._messages)

    def header(self, name: str) -> dict[int, bytes]:
        """By row, the last header of this name, where that is not empty."""
        found = (dict(message.headers).get(name) for message in self._messages)
        return {row: value for row, value in enumerate(found) if value}
