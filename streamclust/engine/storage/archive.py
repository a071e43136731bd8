"""The container of everything stored: a zip of NumPy arrays and one JSON header, never a pickle."""

import io
import threading
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray

from streamclust.columns.stored import Stored
from streamclust.engine.storage import format1
from streamclust.errors import StreamclustError
from streamclust.kernels import Arrays

FORMAT = 2
Restored = TypeVar("Restored")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)
_INCONSISTENCY = (LookupError, ValueError, TypeError, AttributeError)
# NumPy parses each array's header with `ast`, which in Python 3.11 can fail on two threads at once.
_READING = threading.Lock()


class _Parts(list[bytes]):
    """A file that keeps what is written to it, without copying."""

    def write(self, data: bytes) -> int:
        self.append(data)
        return len(data)

    def flush(self) -> None: ...


def pack(kind: str, stored: Stored) -> bytes:
    return b"".join(pack_in_parts(kind, stored))


def pack_in_parts(kind: str, stored: Stored) -> list[bytes]:
    """Some parts are the arrays' own memory, as a whole copy of a snapshot is slow to make.

    Arrays become members named by path, such as "window.labels". The rest is the header.
    """
    arrays: Arrays = {}

    def without_arrays(tree: Stored, path: str) -> Stored:
        arrays.update({path + k: v for k, v in tree.items() if isinstance(v, np.ndarray)})
        return {
            name: without_arrays(value, f"{path}{name}.") if isinstance(value, dict) else value
            for name, value in tree.items()
            if not isinstance(value, np.ndarray)
        }

    header = {"streamclust": kind, "format": FORMAT} | without_arrays(stored, "")
    text = orjson.dumps(header | {"checksum": _checksum(arrays)})
    with zipfile.ZipFile(cast(Any, parts := _Parts()), "w") as archive:
        for path, array in {"header": np.frombuffer(text, np.uint8), **arrays}.items():
            with archive.open(f"{path}.npy", "w", force_zip64=True) as member:
                layout = npy.header_data_from_array_1_0(array) | {"fortran_order": False}
                npy.write_array_header_1_0(member, layout)
                member.write(_bytes_of(array))
    return parts


def unpack(kind: str, data: bytes, source: str, restore: Callable[[Stored], Restored]) -> Restored:
    """Whatever format it was stored in, `restore` is given the present one."""
    try:
        with _READING, np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:
            arrays: Arrays = dict(archive)
        header = orjson.loads(arrays.pop("header").tobytes())
        found, version = header.pop("streamclust"), header.pop("format")
        if found != kind:
            raise StreamclustError(f"{source} is a streamclust {found}, not a {kind}")
        if version > FORMAT:
            raise StreamclustError(
                f"{source} has format {version} and this release reads up to {FORMAT}: "
                "upgrade streamclust"
            )
        if version == 1:
            return restore(format1.MIGRATIONS[kind](header, _with_arrays({}, arrays)))
        # Kernels check no bounds, so arrays must be just as they were written.
        if header.pop("checksum") != _checksum(arrays):
            raise ValueError("an array is missing or has changed")
        return restore(_with_arrays(header, arrays))
    except _DAMAGE + _INCONSISTENCY:
        raise StreamclustError(f"{source} is not a streamclust {kind}, or is damaged") from None


def _with_arrays(tree: Stored, arrays: Arrays) -> Stored:
    for path, array in arrays.items():
        *parents, name = path.split(".")
        branch: Any = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = array
    return tree


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.ravel().view(np.uint8).data


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for path, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{path} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(_bytes_of(array), checksum)
    return checksum
