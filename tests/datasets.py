"""Real graphs and tables, read in place. Tests that need them skip where they are absent."""

import os
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

_DEFAULT_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
DATA_DIRECTORY = Path(os.environ.get("NCD_DATA", _DEFAULT_DIRECTORY))


def read_csv(path, **options):
    if not (DATA_DIRECTORY / path).exists():
        pytest.skip(f"{path} is not in the data directory; set NCD_DATA")
    return pd.read_csv(DATA_DIRECTORY / path, **options)


def load_graph(name):
    edges = read_csv(f"graphs/{name}/edges.csv")
    graph_type = nx.DiGraph if name.endswith("_directed") else nx.Graph
    weight = "weight" if "weight" in edges else None
    return nx.from_pandas_edgelist(edges, edge_attr=weight, create_using=graph_type)


def load_labelled_graph(name):
    """The graph and its known groups."""
    G, labels = load_graph(name), read_csv(f"graphs/{name}/labels.csv")
    G.add_nodes_from(labels["node"].tolist())
    return G, [set(group["node"].tolist()) for _, group in labels.groupby("label")]


def load_true_dag(name):
    """A table's known edges, with the weights and noise of a published network if it has them."""
    edges = read_csv(f"tables/{name}/edges.csv")
    weight = "weight" if "weight" in edges else None
    dag = nx.from_pandas_edgelist(edges, edge_attr=weight, create_using=nx.DiGraph)
    if weight:
        for row in read_csv(f"tables/{name}/nodes.csv").itertuples():
            dag.add_node(row.node, intercept=row.intercept, noise_variance=row.variance)
    return dag
