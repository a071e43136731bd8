"""Models as bytes."""

from streamclust.algorithms.registry import ALGORITHMS
from streamclust.columns.stored import Stored
from streamclust.engine.storage.archive import pack, unpack
from streamclust.errors import StreamclustError
from streamclust.model.model import Model


def dump_model(model: Model) -> bytes:
    return pack("model", model.save())


def load_model(data: bytes, source: str) -> Model:
    def restore(stored: Stored) -> Model:
        if (algorithm := stored["fit"]["algorithm"]) not in ALGORITHMS:
            raise StreamclustError(f"{source} needs the {algorithm} algorithm: upgrade streamclust")
        return Model.restore(stored)

    return unpack("model", data, source, restore)
