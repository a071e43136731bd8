"""How kernels are compiled, and the array types that they take.

numba compiles anew for each dtype and for strided or read-only arrays, so kernels are only ever
given contiguous, writable arrays of these types.
"""

import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Arrays = dict[str, NDArray[Any]]

Function = TypeVar("Function", bound=Callable[..., Any])

CACHE = Path(
    os.environ.get("NUMBA_CACHE_DIR")
    or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "streamclust")
).expanduser()


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk, and run without the GIL."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose float sums may be reordered, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def lean_kernel(function: Function) -> Function:
    """A kernel that makes no array, and so need not count references to those it passes around.

    Those counts are atomic, and take most of the time of a loop that calls small kernels.
    """
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    config: Any = numba.config
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(CACHE / _fingerprint(function.__module__))
    try:
        decorate = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
        return cast(Function, decorate(function))
    finally:
        config.CACHE_DIR = theirs


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash a module with all that it imports: numba misses a change to a callee's file."""
    path = Path(__file__).parents[2] / module.replace(".", "/")
    if module.startswith("streamclust.settings"):  # often edited, and no kernel reads it
        return ""
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    imports = re.findall(rb"^from (streamclust\.[\w.]+) import", source, re.MULTILINE)
    imported = "".join(_fingerprint(name.decode()) for name in imports)
    return hashlib.sha256(source + imported.encode()).hexdigest()[:16]
