"""Numbers, p-values and a variable's values as a reader sees them."""

import math

import numpy as np

from ctreemi._data.columns import Variable
from ctreemi._data.encoding import decode, label


def number_text(value: float, digits: int = 4) -> str:
    """A large number keeps its whole part and some decimals, so that an offset hides nothing."""
    if value and math.isfinite(value):
        digits = min(15, max(digits, math.floor(math.log10(abs(value))) + digits - 2))
    return f"{value + 0.0:.{digits}g}"  # the addition turns -0 into 0


def size_text(size: float) -> str:
    return f"{size:,.1f}".removesuffix(".0")


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def value_text(variable: Variable, value: float, digits: int = 6) -> str:
    if variable.kind == "numeric" or math.isinf(value):
        return number_text(value, digits)
    decoded = decode(variable, np.array([value]))[0]
    return label(decoded) if variable.is_categorical else str(decoded).removesuffix(" 00:00:00")
