import numpy as np
import pandas as pd
import pytest
import validity
from samples import mixed_table, with_holes

import ctreemi


def slope_of(table):
    return validity.analyse(table, "product")[0, 1]


def test_it_keeps_an_interaction_that_the_default_shrinks():
    rng = np.random.default_rng(0)
    full = validity.complete_table("product", 6000, rng)
    table = ctreemi.ampute(full, 0.4, columns=["x"], seed=rng)
    forest, default = (
        np.mean([slope_of(t) for t in ctreemi.impute(table, 3, 1, method=method, seed=1)])
        for method in ("forest", None)
    )
    assert forest == pytest.approx(slope_of(full), rel=0.08)
    assert default < 0.85 * slope_of(full)


def test_like_rows_draw_from_several_trees_of_one_bootstrap_sample():
    """A leaf has at most 5 donors, and a bootstrap sample 63% of them all."""
    x = np.concatenate([range(400), [200] * 1000, np.random.default_rng(0).uniform(0, 400, 8000)])
    table = pd.DataFrame({"x": x, "y": np.where(np.arange(len(x)) < 400, x, np.nan)})
    drawn = [t["y"][400:] for t in ctreemi.impute(table, 20, 1, method="forest", seed=1)]
    assert max(values[:1000].nunique() for values in drawn) > 5
    assert all((values[:1000] - 200).abs().max() < 25 for values in drawn)
    assert np.mean([values.nunique() for values in drawn]) == pytest.approx(0.632 * 400, rel=0.03)


def test_a_question_is_imputed_only_where_it_applies():
    draw = validity.generate({"x": "skipped", "holes": "MCAR"}, np.random.default_rng(0))
    only_if = validity.ONLY_IF["skipped"]
    for table in ctreemi.impute(draw.table, 2, method="forest", only_if=only_if, seed=1):
        assert (table["x"].notna() == (table["asked"] == 1)).all()
        assert table["x"].dropna().isin(draw.table["x"]).all()


def test_saved_imputations_fill_new_rows_alike(tmp_path):
    table = with_holes(mixed_table(0, 150))
    imputations = ctreemi.impute(table, 2, 2, method="forest", seed=1)
    imputations.save(tmp_path / "forest.ctreemi")
    loaded = ctreemi.load(tmp_path / "forest.ctreemi")
    assert set(loaded.methods.values()) == {"forest"}
    before, after = (ctreemi.impute_new(i, table[:40], outcome="y") for i in (imputations, loaded))
    pd.testing.assert_frame_equal(before[1], after[1])
