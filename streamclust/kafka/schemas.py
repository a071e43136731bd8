"""Waiting for the schema registry without holding up the event loop."""

import asyncio
import itertools
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from streamclust.ingest.message_batch import Message
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.schemas.client import RegistryError

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_TRIES_A_WARNING = 30
# One of its own, or partitions that wait for a silent registry would take those of checkpoints.
_THREAD = ThreadPoolExecutor(1, "streamclust-schemas")


async def fetch_schemas(
    reader: MessageReader, messages: Sequence[Message], tries: int | None = None
) -> None:
    """Make the reader ready for these messages, however long it takes or within so many tries."""
    for attempt in itertools.count(1):
        if reader.is_ready_for(messages):
            return
        try:
            await asyncio.get_running_loop().run_in_executor(_THREAD, reader.prepare_for, messages)
        except RegistryError as error:
            if tries is not None and attempt >= tries:
                raise
            if tries is None and attempt % _TRIES_A_WARNING == 1:
                log.warning("reading waits for the schema registry", extra={"cause": str(error)})
            await asyncio.sleep(_RETRY_SECONDS)
