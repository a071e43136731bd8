"""From records to events: which fields are the key, the item and the time, and what to drop."""

from streamclust.ingest.mapping.mapping import Mapping

__all__ = ["Mapping"]
