"""The command as a process of its own."""

import gc
import importlib.util
import sys


def run() -> int:
    # What the imports create lasts to the end. Searching it for garbage, as they run and again on
    # exit, would take longer than a small fit.
    gc.disable()
    _defer_numpy_tools()
    from ctreemi.cli import main

    gc.freeze()
    gc.enable()
    status = main()
    gc.freeze()
    return status


def _defer_numpy_tools() -> None:
    """SciPy imports every part of NumPy. These two, which it never calls, wait until first used."""
    import numpy

    for name in ("f2py", "testing"):
        spec = importlib.util.find_spec(f"numpy.{name}")
        if spec and spec.loader and spec.name not in sys.modules:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)


if __name__ == "__main__":
    sys.exit(run())
