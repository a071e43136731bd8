"""Objects in S3 and in stores that speak its protocol, set up by AWS's usual variables."""

import errno
import functools
import os
from collections.abc import Iterator
from pathlib import Path, PosixPath
from typing import Any

_SCHEMES = ("s3:",), ("s3a:",)


class S3Path(PosixPath):
    """A path that prints as the URL that it was made from."""

    def __str__(self) -> str:
        return f"s3://{_name(self)}"


def is_s3(path: Path) -> bool:
    return path.parts[:1] in _SCHEMES and len(path.parts) > 1


def is_object(path: Path) -> bool:
    return bool(_store(path).get_file_info(_name(path)).is_file)


def objects_below(folder: Path) -> Iterator[Path]:
    from pyarrow.fs import FileSelector

    found = _store(folder).get_file_info(FileSelector(_name(folder), recursive=True))
    return (S3Path("s3:", each.path) for each in found if each.is_file)


def open_object(path: Path) -> Any:
    return _store(path).open_input_stream(_name(path), compression=None, buffer_size=1 << 23)


def read_bytes(path: Path) -> bytes:
    """Of an object or of a local file."""
    if not is_s3(path):
        return path.read_bytes()
    if not is_object(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(S3Path(path)))
    with open_object(path) as stream:
        return bytes(stream.read())


def check_bucket(path: Path) -> None:
    from pyarrow.fs import FileType

    if len(path.parts) < 3:
        raise OSError("expected s3://BUCKET/NAME")
    # Credentials that may write a few objects need not be allowed to ask about their bucket.
    try:
        missing = _store(path).get_file_info(path.parts[1]).type == FileType.NotFound
    except OSError as error:
        if "ACCESS_DENIED" in str(error):
            return
        raise
    if missing:
        raise OSError("there is no such bucket")


def upload(file: Path, path: Path) -> None:
    """The object appears only once all of it has arrived."""
    from pyarrow.fs import copy_files

    copy_files(str(file), _name(path), destination_filesystem=_store(path))


def _name(path: Path) -> str:
    return "/".join(path.parts[1:])


def _store(path: Path) -> Any:
    variables = os.environ
    endpoint = variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL")
    region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION")
    return _connect(endpoint, region, path.parts[1])


@functools.cache
def _connect(endpoint: str | None, region: str | None, bucket: str) -> Any:
    from pyarrow.fs import S3FileSystem, resolve_s3_region  # slow to import

    region = region or ("us-east-1" if endpoint else resolve_s3_region(bucket))
    return S3FileSystem(endpoint_override=endpoint, region=region, connect_timeout=10)
