"""The container of everything stored: a zip of NumPy arrays and one JSON header, never a pickle."""

import io
import zipfile
import zlib
from typing import Any

import numpy as np
import orjson

from streamclust.errors import StreamclustError
from streamclust.kernels import Arrays

FORMAT = 1
Header = dict[str, Any]


def pack(kind: str, header: Header, arrays: Arrays) -> bytes:
    text = orjson.dumps({"streamclust": kind, "format": FORMAT} | header)
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, header=np.frombuffer(text, np.uint8), **arrays)
    return buffer.getvalue()


def unpack(kind: str, data: bytes, place: str) -> tuple[Header, Arrays]:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:
            arrays: Arrays = dict(archive)
        header = orjson.loads(arrays.pop("header").tobytes())
        found, version = header.pop("streamclust"), header.pop("format")
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, NotImplementedError):
        raise StreamclustError(f"{place} is not a streamclust {kind}, or is damaged") from None
    if found != kind:
        raise StreamclustError(f"{place} is a streamclust {found}, not a {kind}")
    if version > FORMAT:
        raise StreamclustError(
            f"{place} has format {version} and this release reads up to {FORMAT}: "
            "upgrade streamclust"
        )
    return header, arrays


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    lead = f"{prefix}."
    return {
        name.removeprefix(lead): array for name, array in arrays.items() if name.startswith(lead)
    }
