"""Methods paragraphs, which state what was done and cite it."""

from collections.abc import Iterable
from importlib.metadata import version

import numpy as np
import pandas as pd

from ctreemi._core import kernels
from ctreemi._data.imputations import Origin
from ctreemi._data.node_model import NodeModel
from ctreemi._impute.design import design_sentences
from ctreemi._impute.methods import wording_of
from ctreemi._tree.holes import Holes
from ctreemi._tree.info import ConfirmationInfo, Info
from ctreemi._tree.structure import Structure
from ctreemi._tree.value_text import size_text

_REFERENCES = {
    "Barnard and Rubin 1999": "Barnard J, Rubin DB (1999). Small-sample degrees of freedom with "
    "multiple imputation. Biometrika 86, 948-955.",
    "Binder 1983": "Binder DA (1983). On the variances of asymptotically normal estimators from "
    "complex surveys. International Statistical Review 51, 279-292.",
    "Gelman et al. 2008": "Gelman A, Jakulin A, Pittau MG, Su YS (2008). A weakly informative "
    "default prior distribution for logistic and other regression models. Annals of Applied "
    "Statistics 2, 1360-1383.",
    "Holm 1979": "Holm S (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 6, 65-70.",
    "Hothorn et al. 2006": "Hothorn T, Hornik K, Zeileis A (2006). Unbiased recursive "
    "partitioning: a conditional inference framework. Journal of Computational and Graphical "
    "Statistics 15, 651-674.",
    "Li et al. 1991": "Li KH, Raghunathan TE, Rubin DB (1991). Large-sample significance levels "
    "from multiply imputed data using moment-based statistics and an F reference distribution. "
    "Journal of the American Statistical Association 86, 1065-1073.",
    "Reiter 2007": "Reiter JP (2007). Small-sample degrees of freedom for multi-component "
    "significance tests with multiple imputation for missing data. Biometrika 94, 502-508.",
    "Robins et al. 1994": "Robins JM, Rotnitzky A, Zhao LP (1994). Estimation of regression "
    "coefficients when some regressors are not always observed. Journal of the American "
    "Statistical Association 89, 846-866.",
    "Rodgers et al. 2021": "Rodgers DM, Jacobucci R, Grimm KJ (2021). A multiple imputation "
    "approach for handling missing data in classification and regression trees. Journal of "
    "Behavioral Data Science 1, 127-153.",
    "Rubin 1987": "Rubin DB (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.",
    "Schafer and Yucel 2002": "Schafer JL, Yucel RM (2002). Computational strategies for "
    "multivariate linear mixed-effects models with missing values. Journal of Computational and "
    "Graphical Statistics 11, 437-457.",
    "Seibold et al. 2016": "Seibold H, Zeileis A, Hothorn T (2016). Model-based recursive "
    "partitioning for subgroup analyses. International Journal of Biostatistics 12, 45-63.",
    "Sherlock et al. 2026": "Sherlock P, Mansolf M, Hofheimer J, Hockett CW, O'Connor TG, "
    "Roubinov D, Graff JC, Lai JS, Bush NR, Wright RJ, Chiu YHM (2026). Beyond linear risk: a "
    "machine learning approach to understanding perinatal depression in context. Multivariate "
    "Behavioral Research. doi:10.1080/00273171.2026.2661244.",
    "van Buuren and Groothuis-Oudshoorn 2011": "van Buuren S, Groothuis-Oudshoorn K (2011). mice: "
    "multivariate imputation by chained equations in R. Journal of Statistical Software 45(3), "
    "1-67.",
}
_MOST_LISTED = 8  # variables with holes; more are given as a range
_POLICIES = {
    kernels.Policy.MAJORITY: "went to the larger child",
    kernels.Policy.RANDOM: "went to a random child",
    kernels.Policy.SEARCH: "went to the side that the split search found best for them",
    kernels.Policy.DISTRIBUTE: "were shared among the children",
    kernels.Policy.SMALLRESIDUAL: "went to the child that predicted them best",
}
REGRESSIONS = {
    "gaussian": "a linear regression",
    "binomial": "a logistic regression",
    "poisson": "a Poisson regression",
    "cox": "a Cox regression, with Breslow's rule for ties,",
}


def tree_report(structure: Structure, info: Info, leaf_sentences: Iterable[str] = ()) -> str:
    controls, n_leaves = info.controls, len(structure.leaves)
    outcomes = _names(response.variable.name for response in structure.responses)
    sentences = [
        f"We grew a conditional inference tree (Hothorn et al. 2006) for {outcomes} on "
        f"{info.n_original:,} rows with ctreemi {version('ctreemi')}, from "
        f"{_count(structure.n_candidates, 'candidate predictor')}."
    ]
    if info.n_skipped:
        rows = f"{size_text(info.n_skipped / info.m)} rows"
        rows += ", on average over the imputations," if info.n_skipped % info.m else ""
        which = "the" if len(structure.responses) == 1 else "an"
        sentences.append(f"Of these, {rows} were left out because {which} outcome did not apply.")
    if info.n_weightless:
        sentences.append(f"We left out {_count(info.n_weightless, 'row')} of weight 0.")
    if info.n_dropped:
        dropped = size_text(info.n_dropped / info.m)
        lacking = "an outcome" if structure.model is None else "the outcome or a term of the model"
        rows = "1 row" if dropped == "1" else f"{dropped} rows"
        sentences.append(f"We dropped {rows} that lacked {lacking}.")
    cases = float(structure.nodes["weight"][0])
    if info.m == 1 and cases != info.n_original - info.n_skipped - info.n_dropped:
        sentences.append(
            f"Each row counted as often as its weight said, {size_text(cases)} times in all."
        )
    if info.holes is not None:
        columns = "an outcome or a predictor"
        if structure.model is not None:
            columns = "the outcome, a term of the model or a predictor"
        sentences.append(_holes(info.holes, info.origin.holes_known or info.m == 1, columns))
    if info.m > 1:
        sentences.append(_imputation(info.origin, info.m))
    sentences += info.centring_sentences()
    if (model := structure.model) is None:
        sentences += info.selection_sentences()
    else:
        sentences += [_model(model), *info.model_sentences(model)]
    sentences.append(
        f"Cuts maximised the {controls.splitstat} criterion. A node needed {controls.minsplit:,} "
        f"{info.size_unit} to be split, and a child {controls.minbucket:,} and "
        f"{controls.minprob * 100:g}% of its parent"
        + ("." if controls.maxdepth is None else f"; the depth was at most {controls.maxdepth}.")
    )
    sentences += dict.fromkeys(
        sentence for response in structure.leaf_responses for sentence in response.methods_sentences
    )
    sentences += leaf_sentences
    sentences += _options(structure, info)
    if info.confirmation is not None:
        sentences.append(
            f"Splits that {info.confirmation.n:,} other rows did not confirm were removed."
        )
    sentences.append(f"The tree has {'1 leaf' if n_leaves == 1 else f'{n_leaves} leaves'}.")
    return _with_references(sentences)


def _holes(holes: Holes, are_known: bool, columns: str) -> str:
    if not holes.counts:
        state = "was missing" if are_known else "differed between the imputations"
        return f"No value of {columns} {state}."

    def share(count: int) -> str:
        percent = 100 * count / holes.n_rows
        return "under 0.1%" if percent < 0.1 else f"{percent:.1f}%"

    ranked = sorted(holes.counts.items(), key=lambda pair: -pair[1])
    if len(ranked) <= _MOST_LISTED:
        detail = _names(f"{name} in {count:,} ({share(count)})" for name, count in ranked)
    else:
        (worst, most), (_, least) = ranked[0], ranked[-1]
        detail = (
            f"{len(ranked)} variables, each in {share(least)} to {share(most)} ({worst}) of rows"
        )
    return (
        f"Of {holes.n_rows:,} rows, {'' if are_known else 'at least '}{holes.n_incomplete:,} "
        f"({share(holes.n_incomplete)}) lacked {columns}: {detail}."
    )


def _model(model: NodeModel) -> str:
    names = [term.variable.name for term in model.terms]
    offset = "" if model.offset is None else f", with {model.offset.variable.name} as its offset"
    scores = "the scores of all its coefficients"
    if model.parm is not None:
        tested = _names(names[t] for t in model.parm)
        scores = f"the efficient scores of {tested}, with the other coefficients' projected out"
    return (
        f"Each node held {REGRESSIONS[model.family]} on {_names(names) or 'a constant'}{offset}, "
        f"and the tests used {scores} (Seibold et al. 2016)."
    )


def _options(structure: Structure, info: Info) -> list[str]:
    controls, holes = info.controls, bool(structure.nodes["unplaced"].any())
    policies = [
        _POLICIES[code] for code in np.unique(structure.nodes["policy"][structure.inner_nodes])
    ]
    stated = [
        (controls.ytrafo is not None, "The tests used a transformation of the outcome."),
        (controls.scores, f"We set the scores of {_names(controls.scores or ())}."),
        (info.blocked, "All tests were conditional on blocks."),
        (controls.splittest, "Each variable was tested by its best two-sample statistic."),
        (
            "montecarlo" in controls.testtype,
            f"p-values came from {controls.nresample:,} permutations.",
        ),
        (controls.mtry, f"Each node tested {controls.mtry} variables drawn at random."),
        (controls.maxvar, f"The tree could use at most {controls.maxvar} variables."),
        (controls.multiway, "A nominal split had a child for each level."),
        (controls.nodesize, f"Cuts were searched on at most {controls.nodesize} rows."),
        (controls.mincatsize, f"Levels with under {controls.mincatsize} rows counted as missing."),
        (controls.maxsurrogate, f"Up to {controls.maxsurrogate} surrogate splits placed holes."),
        (holes, f"Rows that a split could not place {', or '.join(policies)}."),
        (controls.priors is not None, f"Class probabilities used the priors {controls.priors}."),
        (info.pruned_by_hand, "We then removed some splits by choice."),
    ]
    return [sentence for applies, sentence in stated if applies]


def confirmation_report(
    info: ConfirmationInfo, splits: pd.DataFrame, further: Iterable[str] = ()
) -> str:
    by_split = splits.groupby("node_id")[["testable", "confirmed"]].any()
    variance = "a separate variance for each group"
    if info.sampled is not None:
        variance = (
            f"a covariance by linearisation (Binder 1983) for a design with {info.sampled.text}, "
            f"widened where the {info.sampled.unit}s were few or unequal"
        )
    elif info.n_fixed:
        variance = "a covariance robust to unequal variances"
    if info.n_fixed:
        variance = f"fixed effects for {_count(info.n_fixed, 'group')} and {variance}"
    imputation = [_imputation(info.origin, info.m)] if info.m > 1 else []
    if info.is_weighted:
        further = [
            "The estimates and their intervals rested on the observed rows, with inverse "
            "probability weights, and were steadied by the imputed values where those were few.",
            *further,
        ]
    return _with_references(
        [
            f"We tested the fixed tree on {info.n:,} other rows with ctreemi {version('ctreemi')}.",
            *imputation,
            f"For each split we contrasted the rows under its children, with {variance}, and "
            "pooled by Rubin's rules (Rubin 1987; Barnard and Rubin 1999; Reiter 2007).",
            f"A split counted as confirmed if that test was significant at alpha = {info.alpha:g}, "
            "and so was one that used no imputed value (Robins et al. 1994), after adjustment "
            f"over the splits (Holm 1979). A child needed {info.min_node} rows to be tested.",
            *further,
            f"Of {_count(len(by_split), 'split')}, {by_split['testable'].sum()} could be tested "
            f"and {by_split['confirmed'].sum()} held.",
        ]
    )


def _imputation(origin: Origin, m: int) -> str:
    if origin.maxit is None:
        text = f"We used {m} imputations that were made beforehand."
        if not origin.holes_known:
            text += " Cells that differed between them were taken as the imputed ones."
        return text
    formulas = "; ".join(f"{name} = {text}" for name, text in origin.computed.items())
    conditions = "; ".join(f"{name} only if {text}" for name, text in origin.only_if.items())
    skipped = (
        f" Variables were not imputed where they did not apply: {conditions}." if conditions else ""
    )
    if not origin.methods:
        return (
            f"Missing values were computed: {formulas}."
            if formulas
            else "No imputation model was fitted."
        ) + skipped
    methods = "; ".join(
        f"{wording_of(method)} for {_names(k for k, v in origin.methods.items() if v == method)}"
        for method in dict.fromkeys(origin.methods.values())
    )
    drawn = _names(name for name in origin.columns if name not in origin.computed)
    products = ", and on products of pairs of them" if origin.has_products else ""
    models = (
        f"Each model held the other variables among {drawn}."
        if origin.every_predictor and not products
        else f"The models drew on {_names(origin.columns)}{products}, though not every model held "
        "them all."
    )
    text = (
        f"Missing values were imputed {m} times by chained equations (van Buuren and "
        f"Groothuis-Oudshoorn 2011) with {_count(origin.maxit, 'sweep')}, using {methods}. "
        + models
    )
    if origin.unused:
        text += f" No model held or imputed {_names(origin.unused)}."
    if origin.unfilled:
        text += f" Some or all holes in {_names(origin.unfilled)} were afterwards emptied again."
    text += design_sentences(origin)
    if origin.by:
        text += f" Each group of {_names(origin.by)} had its own models."
    text += skipped
    if formulas:
        text += (
            f" Within the chains, these were computed from their parts where missing: {formulas}."
        )
    if origin.unmixed:
        text += f" The chains had not mixed for {_names(origin.unmixed)}."
    if origin.shifts:
        shifts = _names(f"{name} by {shift:g}" for name, shift in origin.shifts.items())
        text += f" Imputed values were shifted: {shifts}."
    return text


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _names(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def _with_references(sentences: list[str]) -> str:
    paragraph = " ".join(sentences)
    cited = [entry for key, entry in _REFERENCES.items() if key in paragraph]
    return "\n".join([paragraph, "", "References", *cited])
