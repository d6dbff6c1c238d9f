"""Selection frequencies of edges over subsamples."""

from collections import Counter
from typing import Any

import networkx as nx
import numpy as np

from ..runtime.dispatch import dispatchable
from ..runtime.parallel import map_fits
from ..runtime.random_state import make_rng
from ..runtime.types import Node, Seed
from ..runtime.validation import check_count
from ._data.standardized import get_table, resample_data
from ._search.learners import Learner, split_options
from .learn import learn_dag


@dispatchable
def edge_stability(
    data: Any,
    *,
    learner: Learner = learn_dag,
    resamples: int = 100,
    seed: Seed = 0,
    progress: bool | None = None,
    **options: Any,
) -> nx.DiGraph:
    """Learn the graph on random halves of the rows, and count its edges.

    Serially dependent rows are halved by random consecutive windows.

    Parameters
    ----------
    data, seed, progress
        As in `learn_dag`, but `data` must have rows.
    learner, **options
        As in `linkage_test`.
    resamples : int

    Returns
    -------
    DiGraph
        Each pair that was ever adjacent has an edge in both directions. ``frequency`` is the
        fraction of subsamples in which it is adjacent, and ``frequency_oriented`` the fraction
        with an ``oriented`` edge in this direction.

    Examples
    --------
    >>> data = ncd.sample_dag(nx.DiGraph([("a", "c"), ("b", "c")]), 1000, seed=0)
    >>> ncd.edge_stability(data, resamples=20)["c"]["a"]
    {'frequency': 1.0, 'frequency_oriented': 0.0}
    """
    resamples, rng = check_count("resamples", resamples), make_rng(seed)
    standardized, options = split_options(data, learner, options)
    row_count = len(get_table(standardized, "edge_stability").rows)
    is_serial = standardized.preprocessed is not None and standardized.preprocessed.is_serial.any()

    def learn_subsample(rng: np.random.Generator) -> list[tuple[Node, Node, bool]]:
        if is_serial:  # a consecutive window keeps the dependence that the learner removes
            rows = rng.integers(row_count - row_count // 2 + 1) + np.arange(row_count // 2)
        else:
            rows = np.sort(rng.permutation(row_count)[: row_count // 2])
        subsample = resample_data(standardized, rows)
        return list(learner(subsample, **options).edges(data="oriented"))

    results = map_fits(learn_subsample, rng.spawn(resamples), "edge_stability", progress)
    adjacency_counts = Counter(
        edge for edges in results for u, v, _ in edges for edge in ((u, v), (v, u))
    )
    oriented_counts = Counter((u, v) for edges in results for u, v, oriented in edges if oriented)
    graph = nx.empty_graph(standardized.nodes, nx.DiGraph)
    for edge, count in adjacency_counts.most_common():
        graph.add_edge(
            *edge, frequency=count / resamples, frequency_oriented=oriented_counts[edge] / resamples
        )
    return graph
