"""A tree's splits, tests and leaves as pandas tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._core import kernels
from ctreemi._data.columns import Floats, Indices
from ctreemi._tree.info import Info
from ctreemi._tree.render.conditions import edge_conditions, leaf_conditions, surrogate_texts
from ctreemi._tree.responses.base import Summary
from ctreemi._tree.structure import Structure


def deciding_tests(structure: Structure, info: Info) -> dict[str, Floats]:
    """For each inner node, the test of the variable that splits it."""
    nodes = structure.nodes[structure.inner_nodes]
    columns = info.test_columns(structure.tests[nodes["tests"]])
    chosen = np.arange(len(nodes)), nodes["variable"]
    return {name: values[chosen] for name, values in columns.items()}


def splits_table(structure: Structure, info: Info) -> pd.DataFrame:
    inner = structure.inner_nodes
    nodes, edges = structure.nodes[inner], edge_conditions(structure)
    variables = [structure.split_variable(node) for node in inner]
    children = [tuple(child + 1 for child in structure.children(node)) for node in inner.tolist()]
    return pd.DataFrame(
        {
            "node_id": inner + 1,
            "variable": [variable.name for variable in variables],
            # An ordered category's scores run from 1.
            "threshold": _cuts(structure) + [v.kind == "ordered" for v in variables],
            "left": [str(edges[node + 1]) for node in inner],
            "left_levels": [
                tuple(
                    v.levels[int(code)]
                    for code in np.flatnonzero(structure.level_children(one) == 0)
                )
                if v.is_categorical
                else None
                for one, v in zip(nodes, variables, strict=True)
            ],
            "children": children,
            "default_child": np.array(
                [ids[k] for ids, k in zip(children, nodes["default_child"], strict=True)], int
            ),
            "missing": [kernels.Policy(policy).name.lower() for policy in nodes["policy"].tolist()],
            "depth": nodes["depth"].astype(int),
            "effective_n": nodes["weight"] / info.m,
            **deciding_tests(structure, info),
        }
    )


def _cuts(structure: Structure) -> Floats:
    nodes = structure.nodes[structure.inner_nodes]
    if structure.skips.codings:
        nodes["threshold"][[structure.parts_only_skipped(one) for one in nodes]] = np.nan
    return np.asarray(nodes["threshold"])


def surrogates_table(structure: Structure) -> pd.DataFrame:
    rows = [
        (node + 1, rank + 1, structure.predictors[one["variable"]].name, text, one["agreement"])
        for node in structure.inner_nodes.tolist()
        for rank, (one, text) in enumerate(
            zip(structure.surrogates_of(node), surrogate_texts(structure, node), strict=True)
        )
    ]
    return pd.DataFrame(rows, columns=["node_id", "rank", "variable", "left", "agreement"])


def tests_table(structure: Structure, info: Info) -> pd.DataFrame:
    tested = np.flatnonzero(structure.nodes["tests"] >= 0)
    tests = structure.tests[structure.nodes["tests"][tested]]
    row, v = _shown_tests(structure, tests["statistic"], structure.nodes["variable"][tested])
    names = pd.Index([variable.name for variable in structure.predictors], tupleize_cols=False)
    columns = {name: values[row, v] for name, values in info.test_columns(tests).items()}
    return pd.DataFrame({"node_id": tested[row] + 1, "variable": names.take(v), **columns})


def _shown_tests(
    structure: Structure, statistics: Floats, chosen: Indices
) -> tuple[Indices, Indices]:
    """Of two twins, the one that split the node, or else the stronger."""
    shown = np.tile(np.arange(structure.n_candidates), (len(statistics), 1))
    for high, low in structure.skips.twins.items():
        is_stronger = statistics[:, high] > np.nan_to_num(statistics[:, low], nan=-1)
        shown[(chosen == high) | (is_stronger & (chosen != low)), low] = high
    row, place = np.nonzero(~np.isnan(np.take_along_axis(statistics, shown, axis=1)))
    return row, shown[row, place]


def leaf_table(structure: Structure, info: Info, summaries: Sequence[Summary]) -> pd.DataFrame:
    leaves = structure.nodes[structure.leaves]
    weights = leaves["weight"]
    columns: dict[str, Any] = {
        "node_id": structure.leaves + 1,
        "depth": leaves["depth"].astype(int),
        "n_stacked": weights.astype(int) if np.all(weights % 1 == 0) else weights,
        "effective_n": leaves["weight"] / info.m,
        **info.leaf_columns(leaves),
        **info.design_columns(structure),
    }
    for summary in summaries:
        columns |= summary.table_columns(f"_{summary.variable.name}" if len(summaries) > 1 else "")
    table = pd.DataFrame(columns | {"conditions": list(leaf_conditions(structure))})
    if info.sampled is not None:
        table.attrs["design"] = info.sampled.text
    return table


def curves_table(structure: Structure, summary: Summary) -> pd.DataFrame:
    parts = []
    for leaf, curve in zip(structure.leaves, summary.survival_curves(), strict=True):
        columns = {"node_id": leaf + 1, "time": curve.times, "survival": curve.survival}
        if curve.lower is not None:
            columns |= {"lower": curve.lower, "upper": curve.upper}
            columns |= {"at_risk": curve.at_risk, "censored": curve.censored}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)
