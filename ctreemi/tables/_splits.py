"""A row for each split that other rows tested."""

from ctreemi._inference.confirmation import Confirmation
from ctreemi._inference.holdout import Discovery
from ctreemi._inference.within import WithinConfirmation
from ctreemi.tables import _cells as cells
from ctreemi.tables._leaves import WEIGHTED, confirmed_estimates, node_notes
from ctreemi.tables._results import parts_of
from ctreemi.tables._text_table import TextTable
from ctreemi.tables._wording import edge_texts


def splits(result: Confirmation | Discovery, decimals: int | None = None) -> TextTable:
    """Whether each split held in other rows, and by how much its sides differ there.

    Parameters
    ----------
    result : Confirmation or the result of `discover_confirm`
        The tests.
    decimals : int, optional
        Of differences. By default they suit the intervals.

    Returns
    -------
    TextTable
        A row for each split and outcome.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality().dropna()
    >>> found = ctreemi.confirm(ctreemi.ctree("Ozone ~ .", air[::2]), air[1::2])
    >>> ctreemi.tables.splits(found).to_frame()["Verdict"][0]
    'confirmed'
    """
    (tree, found), decimals = parts_of(result), cells.checked_decimals(decimals)
    if found is None:
        raise TypeError("This needs a confirmation. A tree's own splits are in tree.splits.")
    table, edges = found.splits, edge_texts(tree)
    compared, texts = dict[int, str](), dict[int, str]()
    for _, own in table.groupby(["outcome", "level"], sort=False, dropna=False):
        name, measure, estimates = confirmed_estimates(found, own, decimals)
        compared |= dict.fromkeys(own.index, f"{name}, {measure}")
        texts |= dict(zip(own.index, estimates, strict=True))
    level = f"{100 * (1 - found.info.alpha):g}%"
    columns = [
        ("First side of the split", [edges[node] for node in table["node_id"]]),
        ("Node", [str(node) for node in table["node_id"]]),
        ("Compared in", [compared[row] for row in table.index]),
        (f"Contrast ({level} CI)", [texts[row] for row in table.index]),
        ("Adjusted p", [cells.p_value(p) for p in table["p_adjusted"]]),
        ("Verdict", verdicts(found)),
    ]
    contrast = "less the other, or over it for a ratio" if "ratio" in table else "less the other"
    notes = [
        f"A contrast is the first side {contrast}.",
        "Where a split has several, the clearest is shown.",
        "p is the larger of two: the pooled test's, and that of a test on observed values, with "
        "Holm's adjustment over the splits. Intervals are not adjusted.",
        *([WEIGHTED] if found.info.is_weighted else []),
        *node_notes(table),
    ]
    if not table["testable"].all():
        notes.append("A split is untestable if a side has too few rows or clusters.")
    return TextTable._of_columns(
        f"The splits, tested in {found.info.n:,} other rows", columns, notes
    )


def verdicts(found: Confirmation) -> list[str]:
    """For each row of its `splits`."""
    if isinstance(found, WithinConfirmation):
        words = found.summary["reading"].tolist()
    else:
        words = ["confirmed" if x else "not confirmed" for x in found.splits["confirmed"]]
    pairs = zip(words, found.splits["testable"], strict=True)
    return [word if is_testable else "untestable" for word, is_testable in pairs]
