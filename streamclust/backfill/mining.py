"""All the sequences of a source at once, for mining."""

from streamclust.backfill.linking import linked_whole
from streamclust.errors import StreamclustError
from streamclust.ingest.source import Source
from streamclust.sequencing.cutting import Cut, cut
from streamclust.settings import Settings


def sequences_to_mine(source: Source, settings: Settings) -> Cut:
    batches = [linked_whole(source.events(), settings)] if settings.has_links else source.events()
    batch, set_aside = cut(batches, settings)
    if not batch.size:
        raise StreamclustError(f"no sequence has --min-length {settings.min_length} events")
    return Cut(batch.canonical(), set_aside)
