"""Speed of building a graph from an edge table, against NetworkX."""

from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl

import nx_community_dag as ncd

from .harness import Benchmark


def bench_edge_table():
    names = np.array([f"user{index}" for index in range(100_000)], object)
    endpoints = names[np.random.default_rng(0).integers(len(names), size=(10**6, 2))]
    frame = pd.DataFrame(endpoints, columns=["source", "target"])
    baselines = {
        "ours, from polars": partial(ncd.from_edge_table, pl.from_pandas(frame)),
        "`nx.from_pandas_edgelist`": partial(nx.from_pandas_edgelist, frame),
    }
    task = "`from_edge_table`, a million edges between text nodes"
    yield Benchmark(task, partial(ncd.from_edge_table, frame), baselines)
