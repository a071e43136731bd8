"""Provisional assignments: sent at once and outside any transaction, as each replaces the last."""

import asyncio
from collections import deque

from streamclust.kafka.producer import Messages, WornOutError, producer
from streamclust.kafka.topics import MESSAGE_BYTES
from streamclust.settings import Settings

CAPACITY = 200_000  # messages; in an outage the oldest give way


class Outbox:
    """A bounded queue of messages, and the loop that sends them."""

    def __init__(self, settings: Settings, message_bytes: int = MESSAGE_BYTES) -> None:
        self._settings, self._message_bytes = settings, message_bytes
        self._queue: deque[Messages] = deque()
        self._size = 0
        self._filled = asyncio.Event()
        self.sent = asyncio.Event()

    def put(self, messages: Messages) -> int:
        """Returns how many older messages had to be dropped."""
        self._queue.append(messages)
        self._size += len(messages.keys)
        self._filled.set()
        self.sent.clear()
        before = self._size
        while self._size > CAPACITY:
            self._size -= len(self._queue.popleft().keys)
        return before - self._size

    async def deliver(self) -> None:
        """Until it fails. What was being sent then is sent again by the next call."""
        async with producer(self._settings, None, self._message_bytes) as writer:
            while not writer.worn_out:
                if not self._queue:
                    self.sent.set()
                    self._filled.clear()
                    await self._filled.wait()
                taken, size = self._queue, self._size
                self._queue, self._size = deque(), 0
                try:
                    await writer.send(taken)
                except BaseException:
                    self._queue, self._size = taken + self._queue, size + self._size
                    raise
        raise WornOutError
