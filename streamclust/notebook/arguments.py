"""Settings as Python callers give them."""

import contextlib
import os
import re
import tempfile
import warnings
from collections.abc import Collection, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from streamclust.algorithms.registry import DEFAULT
from streamclust.engine.storage.model_file import starting_model
from streamclust.engine.storage.model_format import dump_model
from streamclust.errors import StreamclustError
from streamclust.model.model import Model
from streamclust.settings import Settings, flag_for, load_settings
from streamclust.settings.conditions import Use
from streamclust.settings.input import NONE

_FLAG = re.compile(r"(?<![^\s(])(?P<flag>--?[a-z][a-z-]*)(?P<before_value> (?='))?")


@contextlib.contextmanager
def settings_from(
    arguments: dict[str, Any], offered: Collection[str], reads_files: bool = True
) -> Iterator[Settings]:
    """Inside it, a problem that the caller can fix is a ValueError."""
    given = {name: _plain(value) for name, value in arguments.items() if value is not None}
    if "time" in arguments:
        given.setdefault("time", NONE)
    config = given.pop("config", None)
    with contextlib.ExitStack() as stack:
        if isinstance(model := given.get("model"), Model):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamclust-"))
            given["model"] = Path(folder, "model")
            given["model"].write_bytes(dump_model(model))
        try:
            settings = load_settings(given, config and Path(config))
            previous = starting_model(settings)
            algorithm = settings.algorithm or (previous.algorithm if previous else DEFAULT)
            for warning in settings.put_to(Use("cluster", offered, algorithm, reads_files)):
                warnings.warn(in_python(warning), stacklevel=4)
            yield settings
        except StreamclustError as error:
            raise ValueError(in_python(str(error), arguments)) from None


def in_python(message: str, others: Collection[str] = ()) -> str:
    """With keywords, such as `end_item`, where it has the flags of settings or of these others."""
    names = {flag_for(name): name for name in (*Settings.model_fields, *others)}

    def keyword(found: re.Match[str]) -> str:
        if (name := names.get(found["flag"])) is None:
            return found[0]
        return f"{name}=" if found["before_value"] else f"`{name}`"

    return _FLAG.sub(keyword, message)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    return list(value) if isinstance(value, tuple) else value
