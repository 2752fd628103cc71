"""A cluster of three workers that are processes, which the tests of one file share."""

import pytest


@pytest.fixture(scope="module")
def cluster():
    from distributed import Client, LocalCluster

    from tests.dask.clusters import LOOPBACK

    with (
        LocalCluster(n_workers=3, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster.wait_for_workers(3)
    return cluster
