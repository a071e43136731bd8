"""Fills an empty cache with the kernels that learn, from a second process: numba uses one core."""

import atexit
import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from streamclust.columns.batch import SequenceBatch
from streamclust.kernels.cache import CACHE, is_unfilled
from streamclust.kernels.cores import usable_cores
from streamclust.model import forecast
from streamclust.model.fitting import elaborate, fit
from streamclust.settings import Settings
from streamclust.settings.loading import PREFIX


@contextlib.contextmanager
def precompiling(algorithm: str | None) -> Iterator[None]:
    """This process loads whatever the other has finished by then, and compiles the rest itself."""
    if usable_cores() == 1 or not is_unfilled(forecast.__name__):
        yield
        return
    inherited = {name: text for name, text in os.environ.items() if not name.startswith(PREFIX)}
    with subprocess.Popen(
        [sys.executable, "-m", __name__, *filter(None, [algorithm])],
        cwd=Path(__file__).parents[2],
        env=inherited | {"NUMBA_CACHE_DIR": str(CACHE.absolute())},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        atexit.register(process.kill)  # for a service that is stopped meanwhile
        try:
            yield
        finally:
            process.kill()


def _learn(algorithm: str | None = None) -> None:
    settings = Settings.model_validate({"algorithm": algorithm})
    sample = SequenceBatch.of([f"{n % 3}{n * at % 4}" for at in range(5)] for n in range(60))
    elaborate(fit(None, sample, sample.size, settings), settings)


if __name__ == "__main__":
    _learn(*sys.argv[1:])
