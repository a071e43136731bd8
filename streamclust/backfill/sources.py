"""Files or a topic, whichever the command line names."""

from pathlib import Path

from streamclust.errors import StreamclustError
from streamclust.ingest.files.source import FileSource
from streamclust.ingest.source import Source
from streamclust.settings import Settings


def open_source(files: list[Path], settings: Settings) -> Source:
    """Files win, so that the daemon's configuration file also serves for a replay of an export."""
    if files:
        return FileSource(files, settings)
    if settings.topic is None:
        raise StreamclustError("name the files to read, or a --topic")
    from streamclust.kafka.blocking import TopicSource  # slow to import

    return TopicSource(settings.topic, settings)
