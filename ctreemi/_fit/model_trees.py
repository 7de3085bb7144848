"""What a model in each node changes in the settings of a fit."""

from typing import Any

from ctreemi._data.design import Design
from ctreemi._data.node_model import settled
from ctreemi._tree.controls import Controls

ROWS_PER_COEFFICIENT = 10  # in a leaf, by default


def with_model(design: Design, family: Any, parm: Any) -> Design:
    if design.model is None and family is None and parm is None:
        return design
    return design._replace(model=settled(design.model, design.outcomes, family, parm))


def controls_for(design: Design, controls: Controls, given: dict[str, Any]) -> Controls:
    """Node sizes that were not `given` grow with the number of coefficients."""
    if design.model is None:
        return controls
    for name, is_set in (
        ("ytrafo", controls.ytrafo is not None),
        ("priors", controls.priors is not None),
        (f"splitstat={controls.splitstat!r}", controls.splitstat in ("gini", "entropy")),
    ):
        if is_set:
            raise ValueError(f"A model tree splits on its model's scores, so it takes no {name}.")
    least = given.get("minbucket", ROWS_PER_COEFFICIENT * (1 + len(design.model.coefficients)))
    return controls._replace(
        minbucket=controls.minbucket if "minbucket" in given else least,
        minsplit=controls.minsplit if "minsplit" in given else max(2 * least, controls.minsplit),
    )


def model_options(design: Design) -> dict[str, Any]:
    """The keywords that would give the same model."""
    if (model := design.model) is None:
        return {}
    names = [model.terms[t].variable.name for t in model.parm or ()]
    return {"family": model.family} | ({"parm": names} if names else {})
