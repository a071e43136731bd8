"""Where compiled kernels are kept: by the content of their source, wherever that is installed."""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import re
import secrets
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

log = logging.getLogger(__name__)

# Unlike Path's own, this expanduser does not raise for a user who has no home.
CACHE = Path(
    os.path.expanduser(  # noqa: PTH111
        os.environ.get("NUMBA_CACHE_DIR")
        or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "streamclust")
    )
)


class KernelCache(NullCache):
    """One kernel's machine code on disk, in a file for each signature and processor.

    numba's own cache numbers its files in an index, which two processes can get at odds with them.
    It also sets up the whole compiler before it looks, and compiled code needs none of that.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._folder, self._name = _folder_of(function.__module__), function.__qualname__

    def has_any(self) -> bool:
        return any(self._folder.glob(f"{self._name}-*"))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            stored = pickle.loads(self._path(sig, target_context).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # a power cut may leave half a file
            return None
        return CompileResult._rebuild(target_context, *stored)  # type: ignore[no-untyped-call]

    def save_overload(self, sig: Any, cres: Any) -> None:
        assert not cres.library.has_dynamic_globals, "it holds an address of this process"
        draft = self._folder / f".{secrets.token_hex(8)}"
        with contextlib.suppress(OSError):  # a full disk costs only the next compilation
            self._folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(serialize.dumps(cres._reduce()))  # type: ignore[no-untyped-call]
            draft.replace(self._path(sig, cres.target_context))

    def _path(self, sig: Any, context: Any) -> Path:
        made_for = sig, context.codegen().magic_tuple(), numba.__version__, sys.version
        digest = hashlib.sha256(repr(made_for).encode()).hexdigest()[:16]
        return self._folder / f"{self._name}-{digest}.nbc"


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


def is_unfilled(module: str) -> bool:
    """Whether the cache could hold this module's kernels, and has none."""
    return is_writable() and not _folder_of(module).exists()


@functools.cache
def _folder_of(module: str) -> Path:
    checked = "-checked" if getattr(config, "BOUNDSCHECK", False) else ""
    return CACHE / (_fingerprint(module) + checked)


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
