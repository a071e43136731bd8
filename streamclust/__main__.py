"""The program: the command line, in a process of its own."""

import gc


def run() -> None:
    gc.set_threshold(300_000, 50, 100)  # modules and messages are many objects, with few cycles
    from streamclust.cli.main import main

    try:
        main()
    finally:
        gc.freeze()  # memory goes back to the system whole, so it need not be searched for cycles


if __name__ == "__main__":
    run()
