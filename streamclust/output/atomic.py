"""Files that appear whole or not at all."""

import contextlib
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from streamclust import s3
from streamclust.errors import StreamclustError

STANDARD_OUTPUT = "-"


@contextlib.contextmanager
def writing(target: str | Path) -> Iterator[BinaryIO]:
    """Opens at once, so that a place that cannot be written is found before the work is done."""
    if target == STANDARD_OUTPUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with (_uploading if s3.is_s3(Path(target)) else _replacing)(target) as file:
        yield file


@contextlib.contextmanager
def _uploading(target: str | Path) -> Iterator[BinaryIO]:
    path = s3.S3Path(target)
    with _naming(path):
        s3.check_bucket(path)
    with tempfile.TemporaryDirectory(prefix="streamclust-") as folder:
        with (draft := Path(folder, "output")).open("wb") as file:
            yield file
        with _naming(path):
            s3.upload(draft, path)


@contextlib.contextmanager
def _naming(target: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StreamclustError(f"cannot write {target}: {error.strerror or error}") from None


@contextlib.contextmanager
def _replacing(target: str | Path) -> Iterator[BinaryIO]:
    path = Path(target).resolve()
    if path.exists() and not path.is_file():
        raise StreamclustError(f"cannot write {target}: it is not a regular file")
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    with _naming(target):
        file = draft.open("xb")
    try:
        with file:
            if path.exists():
                os.fchmod(file.fileno(), path.stat().st_mode)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
