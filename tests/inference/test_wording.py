"""How a confirmation shows dates, durations and pooled strata."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ctreemi

ROW = np.arange(240)
DAYS = 10.0 * (ROW >= 120) + np.tile([-1, 1], 120)
SPANS = pd.Series(pd.to_timedelta(DAYS, unit="D"))
START = pd.Timestamp("2020-01-01")
TABLE = pd.DataFrame({"x": ROW >= 120, "days": DAYS, "span": SPANS, "date": START + SPANS})
TABLE["zoned"] = TABLE["date"].dt.tz_localize("Asia/Tokyo")
DAY = pd.Timedelta(days=1)


def confirmed(outcomes, table=TABLE, **options):
    return ctreemi.confirm(ctreemi.ctree(f"{outcomes} ~ x", TABLE), table, **options)


@pytest.mark.parametrize(
    ("outcome", "zero"),
    [("date", START), ("zoned", START.tz_localize("Asia/Tokyo")), ("span", pd.Timedelta(0))],
)
def test_leaves_hold_dates_and_durations(outcome, zero):
    found, in_days = confirmed(outcome), confirmed("days").leaves
    assert found.leaves["estimate"].dtype == found.tree.node_table()["mean"].dtype
    for key in ("estimate", "lower", "upper"):
        assert_allclose((found.leaves[key] - zero) / DAY, in_days[key], atol=1e-8)
    assert_allclose(found.leaves["std_error"] / DAY, in_days["std_error"])
    assert_allclose(found.splits["estimate"], -10 * 86_400)
    assert "left less right -10 days [-10 days 06:" in str(found)
    shown = ctreemi.tables.leaves(found).to_frame().iloc[1, -1]
    assert shown.startswith("240.0 h" if outcome == "span" else "2020-01-11")


def test_each_outcome_keeps_its_own_type():
    estimates = confirmed("days + date + span").leaves["estimate"].tolist()
    assert_allclose(estimates[:2], [0, 10], atol=1e-9)
    assert [date.round("s") for date in estimates[2:4]] == [START, START + 10 * DAY]
    assert [span.round("s") for span in estimates[4:]] == [0 * DAY, 10 * DAY]


def test_a_leaf_without_an_estimate_has_no_date():
    assert confirmed("date", TABLE[:122]).leaves["estimate"].isna().tolist() == [False, True]


def test_an_interval_may_span_centuries():
    table = TABLE[118:122].assign(span=SPANS * 5000)
    assert confirmed("span", table, min_node=2, alpha=0.01).leaves["upper"][0].days > 300 * 365


SURVEY = pd.DataFrame({"x": ROW % 5, "stratum": ROW // 20, "psu": ROW // 10 % 2, "w": 1 + ROW % 3})
SURVEY["y"] = 3 * (SURVEY["x"] > 2) + np.sin(ROW)
DESIGN = {"cluster": "psu", "survey_weights": "w", "strata": "stratum"}
POOLED = "12 strata (stratum; pooled where they had only one cluster)"


def test_pooled_strata_are_counted_as_given_and_said_to_be_pooled(tmp_path):
    found = ctreemi.discover_confirm("y ~ x", SURVEY, 2, seed=1, **DESIGN)
    texts = [str(found.tree), str(found.confirmation), found.confirmation.report()]
    found.pruned.save(tmp_path / "tree.ctreemi")
    loaded = ctreemi.load(tmp_path / "tree.ctreemi")
    assert all(POOLED in text for text in [*texts, str(loaded)])
    assert loaded.report() == found.pruned.report()
    assert "12 strata (stratum)" in str(ctreemi.ctree_mi("y ~ x", SURVEY, 2, **DESIGN))


def test_the_refusal_of_lone_clusters_gives_advice_that_works():
    survey = SURVEY.assign(unit=ROW // 10)
    part, _ = ctreemi.split_holdout(survey, cluster="psu", strata="stratum", seed=1)
    with pytest.raises(ValueError, match=r"strata=False.*label of its own.*discover_confirm"):
        ctreemi.ctree_mi("y ~ x", part, 2, **DESIGN)
    tree = ctreemi.ctree_mi("y ~ x", part, 2, cluster="unit", survey_weights="w", strata=False)
    assert tree.info.sampled.n_clusters == 12
