"""The compiled kernels: arrays in, arrays out, and no GIL while they run."""

import importlib
import importlib.util
from typing import TYPE_CHECKING

from ctreemi._core.cpu import runs_x86_64_v3


def available_builds() -> list[str]:
    """Name the builds of the kernels that run here, slowest first."""
    builds = [f"{__name__}.baseline"]
    if runs_x86_64_v3() and importlib.util.find_spec(f"{__name__}.x86_64_v3"):
        builds.append(f"{__name__}.x86_64_v3")
    return builds


if TYPE_CHECKING:
    from ctreemi._core import kernels
else:
    kernels = importlib.import_module(available_builds()[-1])

__all__ = ["available_builds", "kernels"]
