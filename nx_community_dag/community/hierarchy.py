"""Communities at several scales."""

import numpy as np

from ..graph.convert import AnyGraph
from ..runtime.dispatch import dispatchable
from ..runtime.progress import open_progress_bar
from ..runtime.random_state import make_rng
from ..runtime.types import Node, Seed
from ._blockmodel.nested import generate_parent_labels
from ._blockmodel.node_data import Attributes, FixedLabels
from ._blockmodel.node_problem import NodeProblem
from ._blockmodel.problem import Problem
from ._blockmodel.search import Structure


@dispatchable
def build_community_hierarchy(
    G: AnyGraph,
    *,
    structure: Structure = "auto",
    degree_corrected: bool = True,
    weight: str | None = "weight",
    compress_weights: bool = True,
    signed: bool = False,
    layer: str | None = None,
    attributes: Attributes = None,
    fixed_labels: FixedLabels = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> list[list[set[Node]]]:
    """Return nested partitions of `G`, finest first.

    The first is that of `sbm_communities`, which describes the parameters. Each further level
    groups the communities of the previous one assortatively, and is included only if it shortens
    the description of the edges between them. Isolated nodes are the last community of each level.
    `attributes` and `fixed_labels` apply to the first level only, so a further level may group
    communities with different labels.

    Examples
    --------
    >>> p = [[0.6, 0.1, 0.01, 0.01], [0.1, 0.6, 0.01, 0.01],
    ...      [0.01, 0.01, 0.6, 0.1], [0.01, 0.01, 0.1, 0.6]]
    >>> G = ncd.dcsbm_graph([40] * 4, p, seed=0)
    >>> [len(level) for level in ncd.build_community_hierarchy(G, seed=0)]
    [4, 2]
    """
    rng = make_rng(seed)
    problem = Problem(
        G, structure, degree_corrected, weight, compress_weights, signed=signed, layer=layer
    )
    with open_progress_bar("community hierarchy", progress) as update_progress:
        labels = NodeProblem(problem, attributes, fixed_labels).find_labels(
            None, rng, update_progress
        )
        levels = [problem.to_communities(labels)]
        if problem.data is not None:
            blocks = labels[problem.connected]
            isolated_count = labels.max() - blocks.max()
            graph = problem.data.select_model(blocks).graph
            for parents in generate_parent_labels(graph, blocks, rng):
                # A block of isolated nodes alone has no parent, and stays as it is.
                parents = np.append(parents, parents.max() + 1 + np.arange(isolated_count))
                labels = np.where(labels >= 0, parents[labels], -1)
                levels.append(problem.to_communities(labels))
                update_progress()
    return levels
