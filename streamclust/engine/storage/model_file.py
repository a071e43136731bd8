"""The model file that the settings name."""

from streamclust import s3
from streamclust.engine.storage.model_format import load_model
from streamclust.errors import StreamclustError
from streamclust.model.model import Model
from streamclust.settings import Settings


def starting_model(settings: Settings) -> Model | None:
    if settings.model is None:
        if settings.freeze:
            raise StreamclustError("--freeze needs --model: there is no model to keep")
        return None
    model = load_model(s3.read_bytes(settings.model), str(settings.model))
    if settings.freeze:
        if settings.algorithm not in (None, model.algorithm):
            raise StreamclustError(
                f"{settings.model} is a {model.algorithm} model: drop --algorithm"
            )
        if settings.k not in (None, model.k, model.fit.clusterer.k):
            raise StreamclustError(
                f"{settings.model} has {model.fit.clusterer.k} clusters: drop -k"
            )
    return model
