"""Where compiled kernels are kept: by the content of their source, wherever that is installed."""

import functools
import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import config
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.runtime.nrt import rtsys

log = logging.getLogger(__name__)

# Unlike Path's own, this expanduser does not raise for a user who has no home.
CACHE = Path(
    os.path.expanduser(  # noqa: PTH111
        os.environ.get("NUMBA_CACHE_DIR")
        or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "streamclust")
    )
)


class _Locator(UserProvidedCacheLocator):
    """Tells numba the folder of one kernel."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)  # type: ignore[no-untyped-call]
        # numba itself would serve unchecked code to a run that asks for bounds checks.
        checked = "-checked" if getattr(config, "BOUNDSCHECK", False) else ""
        self._folder = CACHE / (_fingerprint(function.__module__) + checked)

    def get_cache_path(self) -> str:
        return str(self._folder)

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        return cls(function, file)


class _Storage(CompileResultCacheImpl):
    """numba's files of machine code, in our folders."""

    _locator_classes = [_Locator]  # noqa: RUF012


class KernelCache(FunctionCache):
    """One kernel's machine code on disk.

    numba's own cache sets up the whole compiler before it looks, SciPy's BLAS included. Code that
    is already compiled needs only the runtime, and a compilation sets up the rest by itself.
    """

    _impl_class = _Storage

    def has_any(self) -> bool:
        return bool(self._cache_file._load_index())  # type: ignore[no-untyped-call]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


@functools.cache
def is_writable() -> bool:
    try:
        if str(CACHE).startswith("~"):
            raise FileNotFoundError
        CACHE.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=CACHE).close()
    except OSError:
        log.warning("cannot write %s, so every run compiles anew: set NUMBA_CACHE_DIR", CACHE)
        return False
    return True


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash a module and its name with all that it imports: numba misses a change to a callee."""
    if module.startswith("streamclust.settings"):  # often edited, and no kernel reads it
        return ""
    path = Path(__file__).parents[2] / module.replace(".", "/")
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    imports = re.findall(rb"^from (streamclust\.[\w.]+) import", source, re.MULTILINE)
    imported = "".join(_fingerprint(name.decode()) for name in imports if name.decode() != module)
    return hashlib.sha256(source + (module + imported).encode()).hexdigest()[:16]
