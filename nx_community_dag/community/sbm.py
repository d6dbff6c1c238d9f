"""The recommended estimator of communities."""

from ..graph.convert import AnyGraph
from ..runtime.dispatch import dispatchable
from ..runtime.progress import open_progress_bar
from ..runtime.random_state import make_rng
from ..runtime.types import Node, Seed
from ._blockmodel.node_data import Attributes, FixedLabels
from ._blockmodel.node_problem import NodeProblem
from ._blockmodel.problem import BlockCount, Problem
from ._blockmodel.search import Structure


@dispatchable
def sbm_communities(
    G: AnyGraph,
    k: BlockCount | None = None,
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
) -> list[set[Node]]:
    """Find communities under a stochastic block model.

    Minimises `compute_description_length` by node moves, merges and splits, from modularity and
    spectral starts. Belief propagation then assigns each node to its most probable block. Weights
    and directions are used where they shorten the description. Self-loops are ignored. If the nodes
    can be sorted, their insertion order does not affect the result.

    Parameters
    ----------
    G : NetworkX graph or CompactGraph
        Of any type. Parallel edges add up.
    k : int or (int, int), optional
        The number of communities. By default the description length selects it. A pair
        ``(row_count, column_count)`` counts the blocks on each side of a bipartite graph. The sides
        are the node attribute ``bipartite`` (0 or 1) or, in a connected graph, its two-colouring
        with the first node on side 0.
    structure : "auto", "assortative" or "general"
        The assortative model has a rate inside each block and one rate between blocks; the general
        model has a rate for each pair of blocks. ``"auto"`` takes the general model where the
        assortative one achieves less than half of its saving over a single block.
    degree_corrected : bool
        Let nodes of one block differ in degree. If false, degree itself separates blocks.
    weight : str or None
        The edge attribute that contains the strength of an edge; 1 where it is missing.
    compress_weights : bool
        Replace each weight by ``log1p(weight / median)``, so that a few very large weights do not
        dominate the others.
    signed : bool
        Accept negative weights, as hostile or anticorrelated edges with rates of their own.
    layer : str, optional
        The edge attribute that names each edge's layer, such as a relation or a day. All layers
        share one partition, and each has its own rates.
    attributes : str, list of str, frame, Series, mapping or matrix, optional
        Node data that may inform the blocks: names of node attributes, a pandas frame, Series or
        mapping indexed by node, or a dense or sparse matrix (or a polars or Arrow table) in the
        order of ``G.nodes``. Values may be categories, numbers, counts, vectors or sets of tags,
        and may be missing. Attributes are used where they shorten the description, but never
        override clear blocks of the edges with groups that the edges do not show.
    fixed_labels : mapping, Series or str, optional
        The labels of some nodes, or the name of a node attribute. Nodes with one label stay
        together, and nodes with different labels apart. The other nodes are inferred, into further
        communities too.
    seed : int, random generator or None
        One graph and one integer seed give one result.
    progress : bool, optional
        Show a progress bar. By default one appears on a terminal or in a notebook after two
        seconds.

    Returns
    -------
    list of sets
        A partition of the nodes, largest community first. With `k`, exactly `k` communities.
        Without `k`, no assortative community spans two connected components, and the isolated
        nodes form one last community, unless `attributes` or `fixed_labels` say otherwise.

    Examples
    --------
    >>> ncd.sbm_communities(nx.barbell_graph(5, 0), seed=0)
    [{0, 1, 2, 3, 4}, {5, 6, 7, 8, 9}]
    >>> ncd.sbm_communities(nx.complete_bipartite_graph(4, 3), 2, seed=0)
    [{0, 1, 2, 3}, {4, 5, 6}]
    """
    rng = make_rng(seed)
    problem = Problem(
        G, structure, degree_corrected, weight, compress_weights, signed=signed, layer=layer
    )
    k = None if k is None else problem.check_block_count(k)
    nodes = NodeProblem(problem, attributes, fixed_labels)
    with open_progress_bar("block model", progress) as update_progress:
        return problem.to_communities(nodes.find_labels(k, rng, update_progress))
