"""The model files that the settings name."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.errors import StreamclustError
from streamclust.model.model import Model
from streamclust.output.atomic import writing
from streamclust.settings import Settings

log = logging.getLogger(__name__)


class _NothingToSaveError(Exception):
    """Leaves the file as it was."""


def starting_model(settings: Settings) -> Model | None:
    if settings.model is None:
        if settings.freeze:
            raise StreamclustError("--freeze needs --model: there is no model to keep")
        return None
    model = load_model(settings.model.read_bytes(), str(settings.model))
    if settings.freeze:
        if settings.algorithm not in (None, model.algorithm):
            raise StreamclustError(
                f"{settings.model} is a {model.algorithm} model: drop --algorithm"
            )
        if settings.k not in (None, model.k, model.clusterer.k):
            raise StreamclustError(f"{settings.model} has {model.clusterer.k} clusters: drop -k")
    return model


@contextlib.contextmanager
def saving_model(settings: Settings, latest: Callable[[], Model | None]) -> Iterator[None]:
    """Writes the latest model on a clean way out."""
    if settings.save_model is None:
        yield
        return
    with contextlib.suppress(_NothingToSaveError), writing(settings.save_model) as file:
        yield
        if (model := latest()) is None:
            log.warning("there is no model yet to save")
            raise _NothingToSaveError
        file.write(dump_model(model))
