"""How much a tree depends on its imputations, on its sample, and on the holes being at random."""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ctreemi._base.checks import one_of, whole_number
from ctreemi._base.parallel import Seed, task_seeds
from ctreemi._data.columns import Indices
from ctreemi._data.encoding import decode
from ctreemi._data.imputations import Imputations
from ctreemi._data.sampling import ARGUMENTS, SamplingPlan, read_sampling
from ctreemi._data.tables import Table, as_array, as_frame, as_names, column_or_array
from ctreemi._fit.from_raw import fit_raw
from ctreemi._fit.independence import warn_of_ignored_design
from ctreemi._inference.parts import name_design, resampled
from ctreemi._tree.render.conditions import edge_conditions
from ctreemi._tree.structure import Records, Structure
from ctreemi._tree.tree import Tree

_MOST_REFITS = 10_000


def adjusted_rand_index(first: ArrayLike, second: ArrayLike) -> float:
    """The agreement of two partitions of the same rows: 1 if equal, and near 0 by chance."""
    a, b = (pd.factorize(np.asarray(labels))[0] for labels in (first, second))
    return rand_index_of_codes(a, b, pd.factorize(a * len(b) + b)[0])


def rand_index_of_codes(a: Any, b: Any, pairs: Any) -> float:
    """The same, from small whole numbers for the parts of each and for the cells of both."""
    both, in_a, in_b = (counts @ (counts - 1.0) for counts in map(np.bincount, (pairs, a, b)))
    total = len(a) * (len(a) - 1.0)
    expected = in_a * in_b / max(total, 1)
    return (
        1.0 if both == in_a == in_b else float((both - expected) / ((in_a + in_b) / 2 - expected))
    )


@dataclass(eq=False, repr=False)
class Stability:
    trees: list[Tree]
    variables: pd.DataFrame  # the share of trees that split on each, anywhere and at the root
    cuts: pd.DataFrame  # the spread of each variable's highest cut
    agreement: pd.DataFrame  # the adjusted Rand index of each pair of trees

    @property
    def mean_ari(self) -> float:
        return float(self.agreement.to_numpy()[np.triu_indices(len(self.trees), 1)].mean())

    def __repr__(self) -> str:
        sizes = [tree.n_leaves for tree in self.trees]
        table = self.variables.join(self.cuts.drop(columns="n"))
        return (
            f"{len(sizes)} trees with {min(sizes)} to {max(sizes)} leaves; "
            f"mean adjusted Rand index {self.mean_ari:.2f}\n\n{table}"
        )


def stability(
    formula: str,
    data: Table,
    replicates: int = 20,
    *,
    resample: str = "imputations",
    seed: Seed = None,
    **options: Any,
) -> Stability:
    """Grow the tree many times, to see how much it varies.

    Partitions are compared on one completed copy of the table.

    Parameters
    ----------
    formula : str
        As for `ctree_mi`.
    data : table or Imputations
        The raw table. Of imputations, the original is imputed again: with their design and any
        `auxiliary` columns of the fit that made them, but by the settings in `imputation`.
    replicates : int
        How many trees.
    resample : str
        "imputations" gives each tree its own. "bootstrap" also redraws the raw rows; with a design,
        whole clusters within the strata. Such a sample repeats rows, so its trees run larger than
        the table's own.
    seed : int or Generator, optional
        Makes the result repeatable.
    **options
        `method` ("calibrated" or "stacked") and the keywords of `ctree_mi`.

    Returns
    -------
    Stability
        The `trees`; `variables`, the share of them that split on each; `cuts`, the spread of each
        variable's highest cut; and `agreement`, each pair's adjusted Rand index, whose mean is
        `mean_ari`.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> stable = ctreemi.stability("Ozone ~ Temp + Wind", air, replicates=3, m=5, seed=1)
    >>> float(stable.variables["chosen"]["Temp"])
    1.0
    """
    frame, helpers, options = _raw(data), _helpers_of(data), _with_origin_of(data, options)
    bootstrap = one_of("resample", resample, ("imputations", "bootstrap")) == "bootstrap"
    first, *seeds = task_seeds(seed, 1 + whole_number("replicates", replicates, 2, _MOST_REFITS))
    reference = fit_raw(formula, frame, int(first), helpers, **options)[1][0]
    trees = []
    for own in map(int, seeds):
        if bootstrap:
            trees.append(_on_a_bootstrap_sample(formula, frame, own, helpers, options))
        else:
            trees.append(fit_raw(formula, frame, own, helpers, **options)[0])
    partitions = [tree.apply(reference) for tree in trees]
    agreement = np.eye(len(trees))
    for i, j in itertools.combinations(range(len(trees)), 2):
        agreement[i, j] = agreement[j, i] = adjusted_rand_index(partitions[i], partitions[j])
    return Stability(trees, _selection_table(trees), _cut_table(trees), pd.DataFrame(agreement))


def _on_a_bootstrap_sample(
    formula: str, frame: pd.DataFrame, seed: int, helpers: tuple[str, ...], options: dict[str, Any]
) -> Tree:
    rng, plan = np.random.default_rng([seed, 1]), _plan_in(options).without_declined()
    if (sampling := read_sampling(plan, partial(column_or_array, frame))) is None:
        rows, drawn = rng.integers(len(frame), size=len(frame)), plan
    else:
        rows, drawn = resampled(sampling, rng)
    options = options | {name: part for name, part in drawn._asdict().items() if part is not None}
    options |= _arrays_at(rows, frame, options, ("blocks", "center_by"))
    if settings := dict(options.get("imputation") or {}):
        settings |= _arrays_at(rows, frame, settings, ARGUMENTS)
        if (where := settings.get("where")) is not None:
            settings["where"] = _arrays_at(rows, frame, where, where.keys())
        options["imputation"] = settings
    reserved = (*helpers, *plan.names.values())
    tree, _ = fit_raw(formula, frame.iloc[rows], seed, reserved, **options)
    name_design(tree, plan)
    return tree


def _arrays_at(
    rows: Indices, frame: pd.DataFrame, options: Mapping[str, Any], names: Iterable[str]
) -> dict[str, Any]:
    """Of the named options, those that have a value for each row of the frame."""
    return {
        name: as_array(options[name], len(frame), name)[rows]
        for name in names
        if not pd.api.types.is_scalar(options.get(name))
    }


def _selection_table(trees: Sequence[Tree]) -> pd.DataFrame:
    predictors = trees[0].structure.predictors[: trees[0].structure.n_candidates]
    used = [tree.structure.own_variables for tree in trees]
    table = pd.DataFrame(
        {
            "chosen": [np.mean([v in one for one in used]) for v in range(len(predictors))],
            "at_root": [np.mean([v == one[0] for one in used]) for v in range(len(predictors))],
        },
        pd.Index([variable.name for variable in predictors], name="variable"),
    )
    return table.sort_values(["chosen", "at_root"], ascending=False, kind="stable")


def _cut_table(trees: Sequence[Tree]) -> pd.DataFrame:
    rows, first = {}, trees[0].structure
    for v, variable in enumerate(first.predictors[: first.n_candidates]):
        splits = [_with_cuts(tree.structure, v) for tree in trees]
        cuts = [one["threshold"][one["depth"].argmin()] for one in splits if len(one)]
        if cuts and variable.kind != "nominal":
            spread = np.quantile(cuts, [0, 0.25, 0.5, 0.75, 1], method="nearest")
            rows[variable.name] = [len(cuts), *decode(variable, spread)]
    columns = ["n", "min", "q25", "median", "q75", "max"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("variable")


def _with_cuts(structure: Structure, v: int) -> Records:
    splits: Records = structure.nodes[structure.own_variables == v]
    return splits.compress([not structure.parts_only_skipped(one) for one in splits])


@dataclass(eq=False, repr=False)
class Sensitivity:
    baseline: Tree  # with no shift
    trees: list[Tree]  # one for each row of the table
    table: pd.DataFrame

    @property
    def changes(self) -> pd.DataFrame:
        """The shifts at which the tree has other variables, or another shape."""
        return self.table[self.table["changed"]]

    def __repr__(self) -> str:
        count = f"{len(self.changes)} of {len(self.table)}"
        return f"The tree changes at {count} shifts.\n\n{self.table}"


def sensitivity(
    formula: str,
    data: Table,
    delta: Mapping[Hashable, Sequence[Any]],
    *,
    seed: Seed = None,
    imputation: Mapping[str, Any] | None = None,
    **options: Any,
) -> Sensitivity:
    """Grow the tree for each combination of shifts to the imputed values.

    All fits share their random numbers, so only the shift differs. Partitions are compared on one
    completed copy of the table, with no shift.

    Parameters
    ----------
    formula : str
        As for `ctree_mi`.
    data : table or Imputations
        The raw table. Of imputations, the original is imputed again: with their design and any
        `auxiliary` columns of the fit that made them, but by the settings in `imputation`.
    delta : dict
        By column, a list of shifts, each as in `impute`.
    seed : int or Generator, optional
        Makes the result repeatable.
    imputation : dict, optional
        Further keywords for `impute`. Its own `delta` for other columns holds in every fit.
    **options
        `method` ("calibrated" or "stacked") and the keywords of `ctree_mi`.

    Returns
    -------
    Sensitivity
        The unshifted `baseline`; the `trees`; their `table` of splits and of agreement with the
        baseline; and `changes`, its rows with other variables or another shape.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> shifted = ctreemi.sensitivity("Ozone ~ Temp", air, {"Ozone": [-20, 20]}, m=5, seed=1)
    >>> shifted.table["delta_Ozone"].tolist()
    [-20, 20]
    """
    frame, common = _raw(data), int(task_seeds(seed, 1)[0])
    if not isinstance(delta, Mapping) or not all(
        np.ndim(s) == 1 and len(s) for s in delta.values()
    ):
        raise ValueError("delta must map columns to lists of shifts, such as {'y': [-1, 0, 1]}.")
    if np.prod([len(shifts) for shifts in delta.values()], dtype=float) > _MOST_REFITS:
        raise ValueError(f"delta has more than {_MOST_REFITS:,} combinations of shifts.")
    options = _with_origin_of(data, options | {"imputation": imputation})
    settings = dict(options.pop("imputation") or {})
    grow = partial(fit_raw, formula, frame, common, _helpers_of(data), **options)
    baseline, imputations = grow(imputation=settings)
    reference, shape = imputations[0], baseline.structure.own_variables.tolist()
    partition, trees, rows = baseline.apply(reference), [], []
    for shifts in itertools.product(*delta.values()):
        point = dict(zip(delta, shifts, strict=True))
        tree, _ = grow(imputation=settings | {"delta": {**(settings.get("delta") or {}), **point}})
        structure, edges = tree.structure, edge_conditions(tree.structure)
        trees.append(tree)
        rows.append(
            {f"delta_{name}": shift for name, shift in point.items()}
            | {
                "n_leaves": tree.n_leaves,
                "changed": structure.own_variables.tolist() != shape,
                "ari": adjusted_rand_index(partition, tree.apply(reference)),
                "splits": "; ".join(str(edges[node + 1]) for node in structure.inner_nodes),
            }
        )
    return Sensitivity(baseline, trees, pd.DataFrame(rows))


def _plan_in(options: Mapping[str, Any]) -> SamplingPlan:
    return SamplingPlan(*map(options.get, ARGUMENTS))


def _with_origin_of(data: Table, options: dict[str, Any]) -> dict[str, Any]:
    """Imputations keep their auxiliary columns and design. The tree takes what it can of that."""
    if not isinstance(data, Imputations):
        return options
    options = options | {
        "auxiliary": as_names(options.get("auxiliary", ())) or data.origin.auxiliary
    }
    if not (design := data.origin.design):
        return options
    plan = _plan_in(options)
    if options.get("method") != "stacked":
        plan = plan.or_else(design, "imputations'", data.names)
    else:
        within_groups = any(options.get(name) is not None for name in ("blocks", "center_by"))
        warn_of_ignored_design(design, within_groups)
    taken = plan.without_declined()._asdict()
    rest = {argument: name for argument, name in design.items() if taken[argument] is None}
    return options | plan._asdict() | {"imputation": rest | dict(options.get("imputation") or {})}


def _helpers_of(data: Table) -> tuple[str, ...]:
    """The columns that only helped to impute, which `.` leaves out."""
    return data.origin.helpers if isinstance(data, Imputations) else ()


def _raw(data: Table) -> pd.DataFrame:
    return data.data if isinstance(data, Imputations) else as_frame(data)
