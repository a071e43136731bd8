"""How kernels are compiled, and the array types that they take.

numba compiles anew for each dtype and for strided or read-only arrays, so kernels are only ever
given contiguous, writable arrays of these types.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from streamclust.kernels.compiler import Kernel

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Arrays = dict[str, NDArray[Any]]

Function = TypeVar("Function", bound=Callable[..., Any])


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
    return cast(Function, Kernel(function, options))
