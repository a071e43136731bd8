"""The daemon, killed as by `kill -9` in the midst of an erasure if it is the first to get there."""

import os
import signal
import sys
from pathlib import Path

from streamclust.__main__ import run
from streamclust.daemon import erasing


def main():
    fuse, their_answers = Path(sys.argv.pop(1)), erasing.their_answers

    async def dying(*arguments):
        if not fuse.exists():
            fuse.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return await their_answers(*arguments)

    erasing.their_answers = dying
    run()


if __name__ == "__main__":
    main()
