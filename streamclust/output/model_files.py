"""Writing the model file that the settings name."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from streamclust.engine.storage.model_format import dump_model
from streamclust.model.model import Model
from streamclust.output.atomic import writing
from streamclust.settings import Settings

log = logging.getLogger(__name__)


class _NothingToSaveError(Exception):
    """Leaves the file as it was."""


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
