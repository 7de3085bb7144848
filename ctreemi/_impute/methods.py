"""What Python needs of the table of methods, which is in `_core/impute/methods.pxi`."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Floats
from ctreemi._impute.fields import Field

Method: TypeAlias = str | Callable[..., Any]

METHODS = tuple(kernels.IMPUTATION_METHODS)
TREE_METHODS = ("cart", "forest")  # they cut one predictor at a time, so a sum of others helps them
_ROWS = kernels.IMPUTATION_METHODS | {kernels.FUNCTION_METHOD.name: kernels.FUNCTION_METHOD}


def name_of(method: Method) -> str:
    return kernels.FUNCTION_METHOD.name if callable(method) else method


def wording_of(name: str) -> str:
    """What a methods paragraph calls it."""
    return _ROWS[name].wording


def suits(method: Method, field: Field) -> bool:
    return bool(_ROWS[name_of(method)].suits & field.target_kind.value)


def check_suits(method: Method, field: Field) -> None:
    if suits(method, field):
        return
    kind: str = field.variable.kind
    if len(field.codes):
        kind += f" with {len(field.codes)} levels"
    raise ValueError(
        f"The method {method!r} does not suit column {field.variable.name!r}, which is {kind}."
    )


def check_shifts(method: Method, field: Field) -> None:
    """Any method can shift numbers."""
    if len(field.codes) == 0 or _ROWS[name_of(method)].shifts_log_odds:
        return
    able = " or ".join(repr(name) for name, row in _ROWS.items() if row.shifts_log_odds)
    raise ValueError(
        f"delta shifts a category's log odds, so column {field.variable.name!r} needs "
        f"the method {able}, not {method!r}."
    )


class UserMethod:
    """Gives a user's function its generator, and checks what it returns."""

    def __init__(self, function: Callable[..., Any], field: Field) -> None:
        self.function = function
        self._name = field.variable.name
        self._n_levels = len(field.codes)

    def __call__(self, y: Floats, observed: Floats, missing: Floats, seed: int) -> Floats:
        values = np.asarray(self.function(y, observed, missing, np.random.default_rng(seed)), float)
        if self._n_levels:
            valid = np.isin(values, range(self._n_levels))
            wanted = f"codes from 0 to {self._n_levels - 1}"
        else:
            valid = np.isfinite(values)
            wanted = "finite numbers"
        if values.shape != (len(missing),) or not valid.all():
            raise ValueError(
                f"The method of column {self._name!r} must return {len(missing)} {wanted}."
            )
        return values
