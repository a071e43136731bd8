"""Files that appear whole or not at all."""

import contextlib
import os
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from streamclust.errors import StreamclustError

STANDARD_OUTPUT = "-"


@contextlib.contextmanager
def writing(target: str | Path) -> Iterator[BinaryIO]:
    """Opens at once, so that a place that cannot be written is found before the work is done."""
    if target == STANDARD_OUTPUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = Path(target).resolve()
    if path.exists() and not path.is_file():
        raise StreamclustError(f"cannot write {target}: it is not a regular file")
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise StreamclustError(f"cannot write {target}: {error.strerror}") from None
    try:
        with file:
            if path.exists():
                os.fchmod(file.fileno(), path.stat().st_mode)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
