"""numba's compiler, less the work that only makes a first run wait.

Left alone, numba optimises every small function that a kernel calls, turns it into machine code
and wraps it for Python, once for each constant argument, and then does it all again within the
kernel. Here such helpers are only translated, and the kernel is optimised once, as a whole.
"""

# mypy: allow-untyped-calls

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime.nrt import rtsys

from streamclust.kernels.cache import KernelCache, is_writable
from streamclust.kernels.interpreter import Interpreter, UninterpretableError

_WRAPPER = "_ZN7cpython"  # begins the name of the function that unpacks Python's arguments
_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": False,  # or a helper would take that of whichever kernel first called it
}


class Kernel(CPUDispatcher):
    """A function that Python calls as machine code, and that other kernels take in as a helper."""

    may_interpret = False  # see `expecting_little`

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._options = _OPTIONS | options
        super().__init__(function, targetoptions=self._options | {"forceinline": False})
        if is_writable():
            self._cache = KernelCache(function)

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock:
            rtsys.initialize(self.targetctx)
            if not self._is_cached:
                _load_without_blas()
            with _libraries(self.targetctx):
                return super().compile(sig)

    def _compile_for_args(self, *arguments: Any) -> Any:
        """What numba is to call with arguments for which it has no machine code yet."""
        if self.may_interpret and not self._is_cached:
            with contextlib.suppress(UninterpretableError):
                result = self._interpreter(*arguments)
                return lambda *_: result
        return super()._compile_for_args(*arguments)  # type: ignore[misc]

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return self._helper.get_call_template(tuple(map(types.unliteral, args)), kws)

    def get_overload(self, sig: Any) -> Any:
        return self._helper.get_overload(sig)

    @functools.cached_property
    def _is_cached(self) -> bool:
        return isinstance(self._cache, KernelCache) and self._cache.has_any()

    @functools.cached_property
    def _interpreter(self) -> Interpreter:
        return Interpreter(self)

    @functools.cached_property
    def _helper(self) -> Any:
        options = self._options | {"no_cpython_wrapper": True}
        return CPUDispatcher(self.py_func, targetoptions=options)


@contextlib.contextmanager
def expecting_little() -> Iterator[None]:
    """Meanwhile, a kernel that has never been compiled is first tried as plain Python."""
    Kernel.may_interpret = True
    try:
        yield
    finally:
        Kernel.may_interpret = False


class _Library(JITCodeLibrary):
    """The code of one function. Unless Python is to call it, it is only linked into others."""

    _is_helper = False

    def add_ir_module(self, ir_module: Any) -> None:
        self._is_helper = ir_module.name != "wrapper"  # which comes last
        super().add_ir_module(ir_module)

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None) if self._is_helper else self._codegen

    def get_pointer_to_function(self, name: str) -> Any:
        self._ensure_finalized()
        return 0 if self._is_helper else super().get_pointer_to_function(name)

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if not self._is_helper:
            for function in self._final_module.functions:
                if function.linkage.name == "linkonce_odr":
                    function.linkage = "internal"
                if function.name.startswith(_WRAPPER):
                    function.add_function_attribute("noinline")
                    function.add_function_attribute("optnone")
            super()._optimize_final_module()

    def serialize_using_object_code(self) -> Any:
        """numba adds the whole source in LLVM's form for others to link, and is slow to load it."""
        names = ir.Module()
        for function in self.get_defined_functions():
            if function.name.startswith(_WRAPPER):
                ir.GlobalVariable(names, ir.IntType(8), function.name).initializer = ir.IntType(8)(
                    0
                )
        bitcode = binding.parse_assembly(str(names)).as_bitcode()
        return self.name, "object", (self._get_compiled_object(), bitcode)

    def _finalize_final_module(self) -> None:
        if self._is_helper:
            self._finalized = True
        else:
            super()._finalize_final_module()


@functools.cache
def _load_without_blas() -> None:
    """A part of the compiler imports all of `scipy.linalg` just to learn that SciPy is there."""
    linalg: Any = importlib.import_module("numba.np.linalg")
    check, linalg.ensure_blas = linalg.ensure_blas, lambda: None
    try:
        importlib.import_module("numba.np.arraymath")
    finally:
        linalg.ensure_blas = check


@contextlib.contextmanager
def _libraries(context: Any) -> Iterator[None]:
    """Only while one of our kernels compiles: a notebook may have numba code of its own."""
    codegen = context.codegen()
    usual, codegen._library_class = codegen._library_class, _Library
    try:
        yield
    finally:
        codegen._library_class = usual
