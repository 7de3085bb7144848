"""The command as a process of its own."""

import gc
import sys


def run() -> int:
    # What the imports create lasts to the end. Searching it for garbage, as they run and again on
    # exit, would take longer than a small fit.
    gc.disable()
    from ctreemi.cli import main

    gc.freeze()
    gc.enable()
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(run())
