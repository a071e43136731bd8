"""Runs a kernel as plain Python, which on a few events is done long before it could be compiled.

The results must be those of the machine code. So a kernel sees only operations that mean the same
here: integers of any width are widened as numba does, and there is no float32, and no sum or sort
of NumPy's, whose order is not numba's. Anything else raises, the arguments are put back as they
were, and the kernel is compiled after all.
"""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.kernels.intrinsics import copy, find_byte, popcount, prefetch, word_at

READS = 150_000  # of array entries; so many take about as long as compiling a small kernel
_MOST_BYTES = 1 << 22  # of arguments, which are copied in case they have to be put back
# Python's own numbers would not wrap around as hashes must, nor divide by zero.
_KEPT = np.dtype(np.uint64), np.dtype(np.float64)
_one_at_a_time = threading.Lock()
_reads_left = 0


class UninterpretableError(Exception):
    """A kernel has to be compiled."""


class Interpreter:
    """Runs one kernel, until it has read as much as compiling it is worth."""

    def __init__(self, kernel: Any) -> None:
        self._kernel, self._reads_left = kernel, READS

    def __call__(self, *arguments: Any) -> Any:
        global _reads_left
        arrays = [array for array in _arrays_in(arguments) if array.flags.writeable]
        if self._reads_left <= 0 or sum(array.nbytes for array in arrays) > _MOST_BYTES:
            raise UninterpretableError
        with _one_at_a_time, np.errstate(all="ignore"):
            before, _reads_left = [array.copy() for array in arrays], self._reads_left
            try:
                return _given_back(_as_python(self._kernel)(*map(_taken_in, arguments)))
            except Exception as error:
                for array, values in zip(arrays, before, strict=True):
                    array[...] = values
                _reads_left = 0
                raise UninterpretableError from error
            finally:
                self._reads_left = _reads_left


class _Array:
    """An array that can be indexed, and little else."""

    __slots__ = "_plain", "array", "dtype", "shape"

    def __init__(self, array: NDArray[Any]) -> None:
        if array.dtype == np.float32:
            raise UninterpretableError
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self._plain = array.ndim == 1 and array.dtype not in _KEPT and not array.dtype.names

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, at: Any) -> Any:
        global _reads_left
        if (_reads_left := _reads_left - 1) < 0:
            raise UninterpretableError
        if self._plain and type(at) is int:
            return self.array.item(at)
        return _taken_in(self.array[at])

    def __setitem__(self, at: Any, value: Any) -> None:
        self.array[at] = _given_back(value)  # which raises for an integer that does not fit


class _Record:
    """An entry of an array with fields."""

    def __init__(self, record: np.void) -> None:
        vars(self)["_record"] = record

    def __getattr__(self, field: str) -> Any:
        return _taken_in(self._record[field])

    def __setattr__(self, field: str, value: Any) -> None:
        self._record[field] = _given_back(value)

    __getitem__, __setitem__ = __getattr__, __setattr__


class _Integer:
    """A type of NumPy's integers, which also casts as machine code does."""

    def __init__(self, name: str) -> None:
        self.dtype, self._least = np.dtype(name), int(np.iinfo(name).min)

    def __call__(self, value: Any) -> Any:
        wrapped = (int(value) - self._least) % (1 << 8 * self.dtype.itemsize) + self._least
        return self.dtype.type(wrapped) if self.dtype.itemsize == 8 else wrapped


def _taken_in(value: Any) -> Any:
    """As a kernel is to see it."""
    if isinstance(value, np.ndarray):
        return _Array(value)
    if isinstance(value, tuple):
        return _each(_taken_in, value)
    if isinstance(value, np.void):
        return _Record(value)
    if isinstance(value, np.float32):
        raise UninterpretableError
    return value.item() if isinstance(value, np.generic) and value.dtype not in _KEPT else value


def _given_back(value: Any) -> Any:
    if isinstance(value, _Array):
        return value.array
    if isinstance(value, tuple):
        return _each(_given_back, value)
    return value.item() if isinstance(value, np.generic) else value


def _each(change: Callable[[Any], Any], values: tuple[Any, ...]) -> Any:
    return getattr(values, "_make", tuple)(map(change, values))


def _arrays_in(value: Any) -> list[NDArray[Any]]:
    if isinstance(value, tuple):
        return [array for each in value for array in _arrays_in(each)]
    return [value] if isinstance(value, np.ndarray) else []


@functools.cache
def _as_python(kernel: Any) -> Callable[..., Any]:
    """The kernel's own code, with a stand-in for each global that it names."""
    if kernel.targetoptions["fastmath"]:
        raise UninterpretableError
    code, known = kernel.py_func.__code__, kernel.py_func.__globals__
    names: dict[str, Any] = {}
    for name in known.keys() & code.co_names:
        if hasattr(value := known[name], "py_func"):
            names[name] = _as_python(value)
        else:
            names[name] = _STAND_INS.get(id(value)) or _taken_in(value)
    return FunctionType(code, names, argdefs=kernel.py_func.__defaults__)


def _making(make: Callable[..., Any]) -> Callable[..., _Array]:
    return lambda *arguments: _Array(make(*map(_given_back, arguments)))


def _copy(target: _Array, to: int, source: _Array, start: int, count: int) -> None:
    target.array[to : to + count] = source[start : start + count].array


_NUMPY = SimpleNamespace(
    **{name: _Integer(name) for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
    **{name: _making(getattr(np, name)) for name in ("arange", "empty", "full", "ones", "zeros")},
    **{name: getattr(math, name) for name in ("exp", "inf", "isnan", "log", "log2", "nan", "sqrt")},
    bool_=bool,
    float64=np.float64,
)
_STAND_INS = {
    id(np): _NUMPY,
    id(copy): _copy,
    id(find_byte): lambda data, at, byte: at + data[at:].array.tobytes().index(byte),
    id(popcount): lambda word: int(word).bit_count(),
    id(prefetch): lambda array, at: None,
    id(word_at): lambda data, at: data[at : at + 8].array.view(np.uint64)[0],
}
