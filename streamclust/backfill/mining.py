"""All the sequences of a source at once, for mining."""

from streamclust.errors import StreamclustError
from streamclust.ingest.source import Source
from streamclust.sequencing.cutting import Cut, cut
from streamclust.settings.engine import SequenceSettings


def sequences_to_mine(source: Source, settings: SequenceSettings) -> Cut:
    batch, set_aside = cut(source.events(), settings)
    if not batch.size:
        raise StreamclustError(f"no sequence has --min-length {settings.min_length} events")
    return Cut(batch.canonical(), set_aside)
