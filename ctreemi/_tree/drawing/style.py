"""What a user may choose of a figure's colours and words."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctreemi._base.checks import require
from ctreemi._data.columns import Variable
from ctreemi._tree.value_text import value_text, variable_label

# Each differs from the others in lightness too, so they stay apart in grey and in any colour
# blindness. Three are Okabe and Ito's.
PALETTE = ("#0060A0", "#E69F00", "#102A43", "#F0E442", "#009E73")
GREYS = ("0.3", "0.7", "0.05", "0.9", "0.5")
_HATCHES = ("", "//////", "......", "\\\\\\\\\\\\", "xxxxx")
_MOST_SHADES = 7


class Fill(NamedTuple):
    colour: Any
    hatch: str = ""

    @property
    def hatch_colour(self) -> str:
        return "black" if _rgb(self.colour) @ [0.3, 0.59, 0.11] > 0.5 else "white"


class Style(NamedTuple):
    colours: Sequence[Any] = PALETTE
    digits: int | None = None  # decimal places
    labelled: bool = True  # whether the file's labels are used
    names: Mapping[str, str] = {}  # the user's own labels

    @property
    def pale(self) -> tuple[float, ...]:
        return tuple(0.78 + 0.22 * _rgb(self.colours[0]))

    @property
    def n_fills(self) -> int:
        return len(self.colours) * len(_HATCHES)

    def fills(self, count: int, are_ordered: bool = False) -> list[Fill]:
        """Ordered classes run from light to dark."""
        if are_ordered and count <= _MOST_SHADES and self.colours in (PALETTE, GREYS):
            shades = require("matplotlib", "plot").colormaps
            shade = shades["cividis" if self.colours == PALETTE else "gray"]
            return [Fill(shade(x)) for x in np.linspace(0.92, 0.05, count)]
        places = (divmod(k, len(self.colours)) for k in range(count))
        return [Fill(self.colours[k], _HATCHES[turn % len(_HATCHES)]) for turn, k in places]

    def name(self, variable: Variable) -> str:
        if variable.function in ("Surv", "stop"):
            variable = variable._replace(name=variable.source, function=None)
        if str(variable.name) in self.names:
            return self.names[str(variable.name)]
        if (own := self.names.get(str(variable.column_name))) is not None:
            description = variable.description._replace(label=own)
            return variable_label(variable._replace(description=description))
        return variable_label(variable) if self.labelled else str(variable.name)

    def percent(self, share: float) -> str:
        return f"{100 * share:.{self.digits or 0}f}"

    def writer(self, values: ArrayLike, variable: Variable | None = None) -> Callable[[float], str]:
        """For numbers like these, with the same places: by default, three digits of their range."""
        finite = np.asarray(values)[np.isfinite(values)]
        spread = float(np.ptp(finite) or abs(finite[0])) if len(finite) else 0
        if variable is not None and variable.kind != "numeric":
            unit = 86_400 if spread > 30 * 86_400 else 1
            return lambda x: _time_text(variable, round(x / unit) * unit, unit > 1)
        places = self.digits
        if places is None:
            places = max(0, 2 - math.floor(math.log10(spread or 1)))
        if self.digits is None and places > 6:
            return lambda x: with_minus(f"{x:.3g}")
        return lambda x: with_minus(f"{x:z.{places}f}" if abs(x) < 1e12 else f"{x:.3g}")


def with_minus(number: str) -> str:
    return number.replace("-", "\u2212")


def _time_text(variable: Variable, seconds: float, is_day: bool) -> str:
    text = value_text(variable, seconds)
    return text[:10] if is_day and variable.kind == "date" else text.removeprefix("0 days ")


def _rgb(colour: Any) -> Any:
    return np.array(require("matplotlib.colors", "plot").to_rgb(colour))
