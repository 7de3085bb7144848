"""Small public data sets for the examples."""

from importlib.resources import files

import pandas as pd


def airquality() -> pd.DataFrame:
    """Daily air quality in New York, May to September 1973: 153 rows, 42 of them incomplete.

    `Ozone` (ppb) and `Solar.R` (langleys) have holes. `Wind` is in mph and `Temp` in degrees
    Fahrenheit.

    The ozone readings are from the New York State Department of Conservation, and the weather from
    the National Weather Service. They were published in Chambers, Cleveland, Kleiner and Tukey
    (1983), *Graphical Methods for Data Analysis*, and ship with R.

    Returns
    -------
    pandas.DataFrame
        A new copy.

    Examples
    --------
    >>> ctreemi.datasets.airquality().shape
    (153, 6)
    """
    with files(__name__).joinpath("airquality.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file)
