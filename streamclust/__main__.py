"""The program."""

import atexit
import contextlib
import gc
import os
import sys


def run() -> None:
    """Exit without tearing the interpreter down, which is slow and would wait for a running fit."""
    # numba would spend a fifth of a second importing SciPy's BLAS, which no command uses.
    sys.modules["scipy.linalg.cython_blas"] = None  # type: ignore[assignment]
    gc.set_threshold(100_000, 50, 100)  # modules and messages are many objects, with few cycles
    from streamclust.cli.main import main

    code = 0
    try:
        main()
    except SystemExit as stop:
        code = int(stop.code or 0)
    atexit._run_exitfuncs()  # which remove temporary files
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    run()
