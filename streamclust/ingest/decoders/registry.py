"""Which decoder the messages of a topic need."""

from streamclust.ingest.decoders.json_objects import JsonDecoder
from streamclust.ingest.decoders.protocol import Decoder
from streamclust.settings.input import InputSettings


def decoder_for(settings: InputSettings) -> Decoder:
    return JsonDecoder()
