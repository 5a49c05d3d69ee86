import numpy as np
from autoregressive_data import simulate_ar1

from tscomplete_cli.model.partitioning import cluster_series, partition_series


def test_clusters_group_correlated_series_and_contain_each_series_once():
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(150) % 3)
    values = simulate_ar1(rng, 3, 400, 0.9)[labels] + 0.5 * simulate_ar1(rng, 150, 400, 0.9)
    clusters = cluster_series(values)
    assert sorted(np.concatenate([cluster.members for cluster in clusters])) == list(range(150))
    assert all(len(set(labels[cluster.members])) == 1 for cluster in clusters)
    assert all(len(set(cluster.inputs)) > cluster.members.size for cluster in clusters)
    assert [len(partition) for partition in partition_series([values], 150, 75)] == [75, 75]
