"""The entry point of the `reid-sdk` process."""

import atexit
import gc
import sys
from typing import NoReturn


def run_program() -> NoReturn:
    """Run the command line, without the garbage collections that cost a short command the most.

    Importing creates many long-lived objects, which would be scanned repeatedly, and again at exit.
    """
    gc.disable()
    from reid_cli.app import main

    gc.freeze()
    gc.enable()
    if sys.argv[1:2] == ["match"]:  # onnx, which others load, reports uncollected objects as leaks
        atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    run_program()
