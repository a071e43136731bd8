"""The container of everything stored: a zip of NumPy arrays and one JSON header, never a pickle."""

import io
import zipfile
import zlib
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
import orjson

from streamclust.errors import StreamclustError
from streamclust.kernels import Arrays

FORMAT = 1
Header = dict[str, Any]
Tuple = TypeVar("Tuple", bound=tuple[Any, ...])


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


def flatten(prefix: str, value: Any) -> Arrays:
    """The arrays in nested named tuples, by path. So renaming such a field changes the format."""
    if not isinstance(value, tuple):
        return {} if value is None else {prefix: value}
    parts = (flatten(f"{prefix}.{name}", part) for name, part in value._asdict().items())  # type: ignore[attr-defined]
    return {path: array for part in parts for path, array in part.items()}


def unflatten(prefix: str, kind: type[Tuple], arrays: Arrays) -> Tuple:
    fields: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        path = f"{prefix}.{name}"
        if path in arrays:
            fields[name] = arrays[path]
        elif unnest(path, arrays):
            fields[name] = unflatten(path, (get_args(hint) or [hint])[0], arrays)
    return kind(**fields)


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    lead = f"{prefix}."
    return {
        name.removeprefix(lead): array for name, array in arrays.items() if name.startswith(lead)
    }
