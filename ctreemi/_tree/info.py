"""How a tree was fitted. Each kind of fit has a class here, which owns its wording."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._data.node_model import NodeModel
from ctreemi._data.sampling import Sampling
from ctreemi._tree.controls import Controls
from ctreemi._tree.holes import Holes
from ctreemi._tree.leaf_rows import LeafRows
from ctreemi._tree.members import Members
from ctreemi._tree.prediction.guides import Guides
from ctreemi._tree.sampled import LeafCoverage, Sampled
from ctreemi._tree.structure import Records, Structure
from ctreemi._tree.value_text import p_text, size_text
from ctreemi._tree.weighted_rows import Observed, WeightedRows

CONDITIONAL = "The 95% intervals are conditional on the tree; confirm tests it on other rows."
UNNAMED_GROUPS = "<array>"  # stands for labels among the options, which hold no row's data


class ConfirmationInfo(NamedTuple):
    n: int
    m: int
    alpha: float
    min_node: int
    n_clusters: int | None
    origin: Origin
    sampled: Sampled | None = None
    n_fixed: int | None = None  # the number of groups that had fixed effects
    is_weighted: bool = False  # whether its estimates rest on the observed rows


@dataclass(eq=False)
class Info:
    """The settings and sizes of a tree grown on one table."""

    method: ClassVar[str] = "ctree"
    title: ClassVar[str] = "Conditional inference tree"
    size_unit: ClassVar[str] = "rows"  # of minsplit and minbucket
    plot_note: ClassVar[str] = ""
    has_intervals: ClassVar[bool] = False
    is_corrected: ClassVar[bool] = False  # whether its tests allow for the imputations

    formula: str
    controls: Controls = field(repr=False)
    options: dict[str, Any] = field(repr=False)  # the keywords, as the caller gave them
    m: int
    n_original: int
    n_dropped: int  # rows without an outcome, over all m imputations
    outcome_dim: int
    origin: Origin = field(repr=False)
    blocked: bool = field(repr=False)
    # Rows to which an outcome does not apply, over all m imputations. They are not in n_dropped.
    n_skipped: int = field(default=0, repr=False, kw_only=True)
    sampling: Sampling | None = field(default=None, repr=False, kw_only=True)
    # Rows whose survey weight is 0. They are not in n_dropped either.
    n_weightless: int = field(default=0, repr=False, kw_only=True)
    # What a tree that was saved without its rows has in place of `sampling`.
    saved_sampled: Sampled | None = field(default=None, repr=False, kw_only=True)
    saved_coverage: LeafCoverage | None = field(default=None, repr=False, kw_only=True)
    holes: Holes | None = field(default=None, repr=False, kw_only=True)  # None in trees 1 and 2
    pruned_by_hand: bool = field(default=False, repr=False, kw_only=True)
    # Set if the splits that other rows did not confirm were then removed.
    confirmation: ConfirmationInfo | None = field(default=None, repr=False, kw_only=True)
    # Set if ctree_mi made them.
    imputations: Imputations | None = field(default=None, repr=False, kw_only=True)
    # The imputed predictors, if the splits are to learn from them where new rows' holes go; or, in
    # a tree that was saved, what the splits had learnt.
    training: Sequence[Column] | None = field(default=None, repr=False, kw_only=True)
    saved_guides: Guides | None = field(default=None, repr=False, kw_only=True)

    @property
    def alpha(self) -> float:
        return self.controls.alpha

    @property
    def minsplit(self) -> int:
        return self.controls.minsplit

    @property
    def minbucket(self) -> int:
        return self.controls.minbucket

    @property
    def call(self) -> str:
        keywords = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"{self.method}({self.formula!r}, data{keywords})"

    @property
    def n_stacked(self) -> int:
        return self.n_original * self.m

    @property
    def holes_known(self) -> bool:
        """If not, a cell counted as imputed only where the imputations differ."""
        return self.origin.holes_known

    @property
    def sampled(self) -> Sampled | None:
        return self.saved_sampled if self.sampling is None else Sampled.of(self.sampling)

    @property
    def has_survey_weights(self) -> bool:
        return self.sampled is not None and "survey_weights" in self.sampled.given

    def coverage(self, structure: Structure) -> LeafCoverage | None:
        if self.sampling is None:
            return self.saved_coverage
        return Members(structure).coverage(self.sampling)

    def design_columns(self, structure: Structure) -> dict[str, Floats]:
        """What the sampling design adds to `node_table`."""
        if self.sampled is None or (coverage := self.coverage(structure)) is None:
            return {}
        counts = {"n_clusters": coverage.n_clusters} if "cluster" in self.sampled.given else {}
        return counts | ({"weight_share": coverage.weight_share} if self.has_survey_weights else {})

    def leaf_size_texts(self, structure: Structure) -> list[str]:
        parts = [[self.leaf_size_text(leaf)] for leaf in structure.nodes[structure.leaves]]
        columns = self.design_columns(structure)
        for own, count in zip(parts, columns.get("n_clusters", ()), strict=False):
            if count > 0:
                own.append("1 cluster" if count == 1 else f"{size_text(count)} clusters")
        for own, share in zip(parts, columns.get("weight_share", ()), strict=False):
            own.append(f"{share:.1%} of the weight")
        return [", ".join(own) for own in parts]

    @property
    def node_stats(self) -> pd.DataFrame:
        raise AttributeError("Only a Stack/M tree has node_stats. See tree.splits and tree.tests.")

    def after_pruning(self, pruned: Structure) -> Self:
        return self

    def leaf_rows(self, structure: Structure) -> LeafRows:
        """The rows and weights from which the leaves are estimated."""
        return Members(structure, self.sampling)

    def test_columns(self, tests: Records) -> dict[str, Floats]:
        """What users see of some nodes' tests, which are given as nodes x predictors."""
        return {name: tests[name] for name in tests.dtype.names or ()}

    def leaf_columns(self, leaves: Records) -> dict[str, Floats]:
        """What this kind of fit adds to `node_table`, from the leaves' records."""
        return {}

    def split_texts(self, tests: dict[str, Floats]) -> list[str]:
        """From the `test_columns` of the variables that split some nodes."""
        if self.controls.testtype == "teststatistic":
            return [f"statistic {statistic:.4g}" for statistic in tests["statistic"]]
        return [p_text(p_value) for p_value in tests["p_value"]]

    def leaf_size_text(self, leaf: Records) -> str:
        return f"n = {size_text(float(leaf['weight']) / self.m)}"

    def threshold_text(self) -> str:
        least = self.controls.mincriterion
        return f"alpha = {self.alpha:g}" if least is None else f"a statistic above {least:g}"

    def footnotes(self) -> list[str]:
        sizes = ["n is the average number of rows over the imputations."] if self.m > 1 else []
        return [*self.centring_sentences(), *sizes]

    def centring_sentences(self) -> list[str]:
        if (name := self.options.get("center_by")) is None:
            return []
        group = "each group" if name == UNNAMED_GROUPS else f"each group of {name}"
        where = ", in each imputation" if self.m > 1 else ""
        return [
            f"The outcome was centred on its mean in {group}{where}, so the leaves give distances "
            "from that mean."
        ]

    def verbose_lines(self) -> list[str]:
        """What `verbose=True` writes."""
        return []

    def selection_sentences(self) -> list[str]:
        """How the splits were chosen, for the methods paragraph."""
        return [
            f"Variables were chosen by the {self.controls.teststat} statistic at "
            f"{self.threshold_text()}, {self._adjustment_text()}."
        ]

    def model_sentences(self, model: NodeModel) -> list[str]:
        """In place of `selection_sentences`, if each node has a model."""
        return [*self.selection_sentences(), self._coefficients_sentence()]

    def _coefficients_sentence(self) -> str:
        pooled = " in each imputation and pooled (Rubin 1987; Barnard and Rubin 1999)"
        return (
            f"Each leaf's model was fitted{pooled if self.m > 1 else ' to its rows'}, and its "
            "intervals are conditional on the tree."
        )

    def _adjustment_text(self) -> str:
        is_adjusted = "bonferroni" in self.controls.testtype
        return "after Sidak's adjustment" if is_adjusted else "unadjusted"


@dataclass(eq=False)
class _OnTheStack(Info):
    method: ClassVar[str] = "ctree_stacked"
    size_unit: ClassVar[str] = "stacked rows"


@dataclass(eq=False)
class UncorrectedInfo(_OnTheStack):
    """A tree grown on the stack, as if its rows were independent."""

    title: ClassVar[str] = "Uncorrected tree on stacked imputations"
    correction: ClassVar[str] = "none"

    def footnotes(self) -> list[str]:
        note = "p-values are far too small: each row was counted once in each imputation."
        return [*super().footnotes(), note]

    def selection_sentences(self) -> list[str]:
        return [
            *super().selection_sentences(),
            "The imputations were stacked as independent rows, so the p-values are far too small.",
        ]


@dataclass(eq=False)
class StackedInfo(_OnTheStack):
    """A Stack/M tree."""

    title: ClassVar[str] = "Stack/M tree"
    plot_note: ClassVar[str] = "p-values are approximate"
    is_corrected: ClassVar[bool] = True
    correction: ClassVar[str] = "statistic/M"

    n_splits_before: int
    n_splits_after: int
    grown: Structure = field(repr=False)  # before pruning
    verdicts: Records = field(repr=False)

    def after_pruning(self, pruned: Structure) -> Self:
        return replace(self, n_splits_after=len(pruned.inner_nodes))

    def footnotes(self) -> list[str]:
        note = "p-values are approximate: Stack/M splits more often than alpha says."
        return [*super().footnotes(), note]

    def verbose_lines(self) -> list[str]:
        return [
            f"Stack/M on {self.m} imputations of {self.n_original:,} rows kept "
            f"{self.n_splits_after} of {self.n_splits_before} splits."
        ]

    def selection_sentences(self) -> list[str]:
        return [
            "The tree was grown on the stacked imputations (Rodgers et al. 2021) at "
            f"{self.threshold_text()}, and pruned by the Stack/M correction (Sherlock et al. "
            f"2026): each test statistic was divided by M = {self.m}, and a split was kept if its "
            "node, or one below it, stayed significant after Sidak's adjustment. These p-values "
            "are approximate, and the method splits more often than alpha implies."
        ]

    def test_columns(self, tests: Records) -> dict[str, Floats]:
        statistic, df = tests["statistic"], tests["df"]
        n_tested = np.sum(~np.isnan(statistic), axis=1, keepdims=True)
        return {
            "statistic": statistic,
            "df": df,
            "p_value": chi_square_p(statistic / self.m, df, n_tested),
            "statistic_rescaled": statistic / self.m,
            "p_raw": chi_square_p(statistic, df),
        }

    @cached_property
    def node_stats(self) -> pd.DataFrame:
        """A row for each inner node of the tree as it was grown, under that tree's ids."""
        inner = self.grown.inner_nodes
        nodes, verdicts = self.grown.nodes[inner], self.verdicts[inner]
        tests = self.grown.tests[nodes["tests"]]
        chosen = np.arange(len(inner)), nodes["variable"]
        columns = {name: values[chosen] for name, values in self.test_columns(tests).items()}
        return pd.DataFrame(
            {
                "node_id": inner + 1,
                "variable": [self.grown.predictors[v].name for v in nodes["variable"]],
                "n_tested": np.sum(~np.isnan(tests["statistic"]), axis=1),
                "statistic": columns["statistic"],
                "df": columns["df"].astype(int),
                "statistic_rescaled": columns["statistic_rescaled"],
                "p_raw": columns["p_raw"],
                "p_rescaled": chi_square_p(columns["statistic_rescaled"], columns["df"]),
                "p_rescaled_bonferroni": columns["p_value"],
                "p_min": verdicts["p_min"],
                "variable_min": [self.grown.predictors[v].name for v in verdicts["variable_min"]],
                "retained": verdicts["retained"].astype(bool),
            }
        )


@dataclass(eq=False)
class _Calibrated(Info):
    """Its size limits count original rows."""

    method: ClassVar[str] = "ctree_mi"
    title: ClassVar[str] = "Calibrated tree"
    has_intervals: ClassVar[bool] = True
    is_corrected: ClassVar[bool] = True

    def leaf_columns(self, leaves: Records) -> dict[str, Floats]:
        return {"share_imputed": self._share_imputed(leaves)}

    def split_texts(self, tests: dict[str, Floats]) -> list[str]:
        pairs = zip(super().split_texts(tests), tests["fmi"], strict=True)
        return [f"{text}, fmi {fmi:.2f}" for text, fmi in pairs]

    def leaf_size_text(self, leaf: Records) -> str:
        return f"{super().leaf_size_text(leaf)}, {self._share_imputed(leaf):.0%} imputed"

    def footnotes(self) -> list[str]:
        notes = [
            *super().footnotes(),
            "A row counts as imputed if its outcome, or a value that leads it there, was.",
            "fmi is the fraction of missing information in the split's test.",
            CONDITIONAL,
        ]
        if self.sampled is not None:
            notes.append(f"Tests, estimates and intervals allow for {self.sampled.text}.")
        if not self.holes_known:
            notes.append(
                "Without the original table, the cells that differ between imputations counted "
                "as the imputed ones."
            )
        return notes

    def _share_imputed(self, leaves: Records) -> Floats:
        return np.asarray(1 - leaves["observed"] / (leaves["weight"] / self.m))


@dataclass(eq=False)
class CalibratedInfo(_Calibrated):
    """A calibrated tree."""

    observed: Observed | None = field(default=None, repr=False)  # None if saved without its rows

    def leaf_rows(self, structure: Structure) -> LeafRows:
        """Shifted imputations say that the holes are not at random, so they are believed."""
        if self.observed is None or self.origin.shifts:
            return Members(structure, self.sampling)
        return WeightedRows(structure, self.observed, self.sampling)

    def model_sentences(self, model: NodeModel) -> list[str]:
        adjusted = (
            " Its model also held the most prognostic predictors, and the candidate's own main "
            "effect."
        )
        sentences = [
            f"A variable could split a node only if it was significant at {self.threshold_text()} "
            f"in two tests. The first ({self._adjustment_text()}) used only rows in which the "
            "model's columns, the variable and all split variables above the node were observed, "
            "weighted where being observed depended on the outcome, and had a robust variance."
            f"{adjusted if model.parm else ''} The second (unadjusted) was pooled over the "
            "imputations (Rubin 1987; Li et al. 1991).",
            self._coefficients_sentence(),
        ]
        if not self.origin.shifts:
            sentences.append(
                "If the outcome, a tested term or a split variable had holes, those fits rested on "
                "the rows that had it, with inverse probability weights (Robins et al. 1994) and "
                "sandwich variances."
            )
        if (sampled := self.sampled) is not None:
            sentences.append(
                f"The sampling design had {sampled.text}, for which the tests allowed. "
                + self._design_of_leaves(sampled)
            )
        return sentences

    def selection_sentences(self) -> list[str]:
        leaves = (
            "pooled over the shifted imputations by Rubin's rules"
            if self.origin.shifts
            else "taken from the observed values, with inverse probability weights (augmented for "
            "means and shares), and steadied by the imputed values where observed ones were few"
        )
        return [
            f"A variable could split a node only if it was significant at {self.threshold_text()} "
            f"in two tests of its ranks and their squares. The first ({self._adjustment_text()}) "
            "used no imputed value. Rows that lacked a split variable above the node entered it "
            "with augmented inverse probability weights (Robins et al. 1994), and it allowed for "
            "the variables on which being observed depended. The second (unadjusted) was pooled "
            "over the imputations (Rubin 1987; Li et al. 1991).",
            f"Leaf estimates were {leaves}, and their intervals are conditional on the tree.",
            *self._design_sentences(),
        ]

    def _design_sentences(self) -> list[str]:
        if (sampled := self.sampled) is None:
            return []
        scores = "plain scores"
        if self.has_survey_weights:
            scores = "survey-weighted scores"
        elif "cluster" in sampled.given:
            scores = "the scores of generalised least squares under a random intercept"
        centred = ", centred in their strata," if sampled.n_strata > 1 else ""
        return [
            f"The sampling design had {sampled.text}. Tests and cuts used {scores}, with the "
            f"working model's variance unless the {sampled.unit}s' own totals{centred} varied "
            "more.",
            self._design_of_leaves(sampled),
        ]

    def _design_of_leaves(self, sampled: Sampled) -> str:
        weighted = "were survey-weighted, and " if self.has_survey_weights else ""
        return (
            f"Leaf estimates {weighted}had standard errors by linearisation, with each leaf as a "
            f"domain (Binder 1983). Their intervals were widened where a leaf's {sampled.unit}s "
            "were few or unequal. Sizes count rows."
        )


@dataclass(eq=False)
class CompleteRowsInfo(_Calibrated):
    """A calibrated tree that release 0.2.0 saved, which must still say how it was grown."""

    def selection_sentences(self) -> list[str]:
        return [
            f"A variable could split a node only if it was significant at {self.threshold_text()} "
            f"in two tests. The first ({self._adjustment_text()}) used the rows in which the "
            "outcome, the variable and all split variables above the node were observed, weighted "
            "where being observed depended on both the outcome and other variables. The second "
            "(unadjusted) was pooled over the imputations (Rubin 1987; Li et al. 1991).",
            "Cuts were chosen on the stacked imputations. Leaf estimates were pooled by Rubin's "
            "rules, and their intervals are conditional on the tree.",
        ]


def chi_square_p(statistic: Any, df: Any, n_tested: Any = 1) -> Floats:
    """The upper tail, adjusted by Sidak's formula over `n_tested` tests."""
    arrays = np.broadcast_arrays(statistic, df, n_tested)
    flat = [np.array(array, np.float64).ravel() for array in arrays]
    return kernels.chi_square_p_values(*flat).reshape(arrays[0].shape)
