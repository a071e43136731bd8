"""The program."""

import os
import sys


def run() -> None:
    """Exit without tearing the interpreter down, which is slow and would wait for a running fit."""
    from streamclust.cli.main import main

    code = 0
    try:
        main()
    except SystemExit as stop:
        code = int(stop.code or 0)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    run()
