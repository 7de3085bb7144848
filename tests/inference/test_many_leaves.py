"""What avoids a matrix of every pair of leaves agrees with that matrix."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import ctreemi
from ctreemi._base.pooling import d1_test
from ctreemi._data.sampling import Sampling
from ctreemi._inference import equal_means, groups

N_GROUPS, N = 260, 3120


def in_clusters(labels):
    return Sampling(labels, np.zeros(labels.max() + 1, np.int32), None)


def plain_d1(found, doubt):
    n_groups, k = found[0].means.shape
    contrasts = np.kron(np.column_stack([np.ones(n_groups - 1), -np.eye(n_groups - 1)]), np.eye(k))
    within = np.outer(doubt, doubt)
    for blocks, shared in (one.covariance for one in found):
        within += (block_diag(*blocks) + shared.T @ shared) / len(found)
    estimates = [contrasts @ one.means.ravel() for one in found]
    return d1_test(np.array(estimates), contrasts @ within @ contrasts.T, groups.welch_df(found))


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("n_clusters", [None, 12, 1000])
def test_the_omnibus_test_agrees_with_the_full_matrix(classes, n_clusters, monkeypatch):
    rng, group = np.random.default_rng(classes), np.arange(N) % N_GROUPS
    cluster = n_clusters and in_clusters(rng.integers(n_clusters, size=N))
    y, found = rng.normal(size=N) + group / 100, []
    for _ in range(3):
        y = np.where(rng.random(N) < 0.2, rng.normal(size=N), y)
        h = np.eye(3)[np.digitize(y, [0, 1])][:, : 1 if classes == 2 else 3]
        h = h if classes else np.where(group < 5, 0, y)[:, None]
        found.append(groups.group_means(group, h, N_GROUPS, cluster))
    doubt = (found[0].means - found[1].means).ravel()
    expected = plain_d1(found, doubt)
    monkeypatch.delattr(equal_means, "_full_matrix")
    assert_allclose(groups.test_equal_means(found, doubt), expected, rtol=1e-7)


def test_leaves_that_share_their_only_two_clusters_lower_the_rank():
    rng, group = np.random.default_rng(0), np.arange(N) % N_GROUPS
    cluster = np.where(group < 3, rng.integers(2, size=N), rng.integers(2, 1000, size=N))
    found = [groups.group_means(group, rng.normal(size=(N, 1)), N_GROUPS, in_clusters(cluster))]
    test = groups.test_equal_means(found)
    assert test.df1 == N_GROUPS - 2
    assert_allclose(test, plain_d1(found, np.zeros(N_GROUPS)), rtol=1e-7)


def test_each_split_and_leaf_is_estimated_from_its_own_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1500, 2)), columns=["a", "b"])
    table["y"] = table["a"] + table["b"] + rng.normal(size=1500) / 20
    tree = ctreemi.ctree("y ~ .", table)
    copies = [table.assign(a=table["a"].mask(table.index < 200, rng.random(1500))) for _ in "abc"]
    found = ctreemi.confirm(tree, copies, min_node=2, cluster=np.arange(1500) // 3)
    leaves, ends = [tree.apply(copy) for copy in copies], tree.structure.nodes["end"]

    def mean(node_id):
        return np.mean(
            [table["y"][(node_id <= x) & (x <= ends[node_id - 1])].mean() for x in leaves]
        )

    splits = found.splits.merge(tree.splits[["node_id", "children"]]).query("testable")
    assert len(splits) > 40
    assert_allclose(splits["estimate_pooled"], [mean(a) - mean(b) for a, b in splits["children"]])
    tested = found.leaves.dropna(subset="estimate")
    assert_allclose(tested["estimate_pooled"], [mean(leaf) for leaf in tested["node_id"]])
