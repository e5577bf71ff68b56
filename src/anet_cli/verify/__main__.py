"""The process around anet-verify."""

import gc
import sys


def run() -> int:
    # Searching freshly imported modules for garbage, and again at exit, is a sixth of a short run.
    gc.set_threshold(100_000, 100)
    from .main import main

    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(run())
