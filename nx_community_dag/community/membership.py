"""Membership probabilities and block densities of a given partition."""

from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse as sp

from ..graph.compact import Adjacency, CompactGraph
from ..graph.convert import AnyGraph, read_graph
from ..graph.layout import compute_node_styles
from ..graph.partition import Communities, read_groups, to_labels, to_sets
from ..graph.structure import read_layers
from ..runtime.dispatch import dispatchable
from ..runtime.progress import open_progress_bar
from ..runtime.types import Array, Node
from ..runtime.validation import check_flag
from ._blockmodel.node_data import Attributes, FixedLabels
from ._blockmodel.node_problem import NodeProblem
from ._blockmodel.preprocessing import MAX_NODES_TIMES_BLOCKS
from ._blockmodel.problem import Problem
from ._blockmodel.search import Structure

_GEPHI_SPACING = 40.0  # the distance between neighbouring nodes, four times their radius


@dispatchable
def community_probabilities(
    G: AnyGraph,
    communities: Communities | str,
    *,
    structure: Structure = "auto",
    degree_corrected: bool = True,
    weight: str | None = "weight",
    compress_weights: bool = True,
    signed: bool = False,
    layer: str | None = None,
    attributes: Attributes = None,
    fixed_labels: FixedLabels = None,
    progress: bool | None = None,
) -> dict[Node, tuple[float, ...]]:
    """Return each node's probability of belonging to each of `communities`.

    The marginals of belief propagation are averaged over the fit that starts from `communities`
    and up to ten fits that are found on random 80% subsets of the edges, so they allow for
    uncertainty in the fit itself. The result is deterministic. A node of `fixed_labels`, which
    `communities` must not contradict, has probability 1. Other parameters are as in
    `compute_description_length`.

    Returns
    -------
    dict
        A tuple for each node, in the order of `communities`.

    Examples
    --------
    >>> G = nx.barbell_graph(8, 1)
    >>> probabilities = ncd.community_probabilities(G, [set(range(9)), set(range(9, 17))])
    >>> probabilities[0][0] > 0.9, 0.2 < probabilities[8][0] < 0.8
    (True, True)
    """
    problem = Problem(
        G, structure, degree_corrected, weight, compress_weights, signed=signed, layer=layer
    )
    labels, k = problem.read_labels(communities, ordered=True)
    if len(labels) * k > MAX_NODES_TIMES_BLOCKS:
        raise ValueError(
            f"{len(labels):,} nodes times {k:,} communities exceeds the limit of "
            f"{MAX_NODES_TIMES_BLOCKS:,} probabilities; annotate_communities has no such limit"
        )
    nodes = NodeProblem(problem, attributes, fixed_labels)
    marginals, remainders, prior = _compute_probabilities(nodes, labels, k, progress)
    table = np.minimum(marginals.toarray() + np.outer(remainders, prior), 1)
    return dict(zip(problem.graph.nodes, map(tuple, table.tolist()), strict=True))


def _compute_probabilities(
    nodes: NodeProblem, labels: Array, k: int, progress: bool | None
) -> tuple[sp.csr_array, Array, Array]:
    """Return the (n, k) probabilities as ``marginals + outer(remainders, prior)``."""
    with open_progress_bar("probabilities", progress) as update_progress:
        marginals = nodes.compute_marginals(labels, k, update_progress)
    prior = np.bincount(labels, minlength=k) / max(len(labels), 1)
    return marginals, np.maximum(1 - marginals.sum(axis=1), 0), prior


@dispatchable
def annotate_communities(
    G: AnyGraph,
    communities: Communities | str,
    *,
    structure: Structure = "auto",
    degree_corrected: bool = True,
    weight: str | None = "weight",
    compress_weights: bool = True,
    signed: bool = False,
    layer: str | None = None,
    attributes: Attributes = None,
    fixed_labels: FixedLabels = None,
    layout: bool = False,
    copy: bool = True,
    progress: bool | None = None,
) -> nx.Graph:
    """Return `G` with the node attributes ``community`` and ``confidence``, ready for Gephi.

    ``community`` is the index of the node's community, and ``confidence`` its probability from
    `community_probabilities`, which describes the other parameters.

    Parameters
    ----------
    layout : bool
        Also set ``viz``, with the position and colour that `plot_communities` gives each node.
        ``nx.write_gexf`` writes it in the form that Gephi reads. GraphML cannot store it.
    copy : bool
        If false, set the attributes on `G` itself, which must be a NetworkX graph. On a large
        graph that saves most of the time and memory.

    Examples
    --------
    >>> G = nx.barbell_graph(5, 0)
    >>> ncd.annotate_communities(G, [set(range(5)), set(range(5, 10))]).nodes[9]["community"]
    1
    """
    layout = check_flag("layout", layout)
    if not check_flag("copy", copy) and isinstance(G, CompactGraph):
        raise TypeError("copy=False needs a NetworkX graph, because a CompactGraph is read-only")
    problem = Problem(
        G, structure, degree_corrected, weight, compress_weights, signed=signed, layer=layer
    )
    labels, k = problem.read_labels(communities, ordered=True)
    nodes = NodeProblem(problem, attributes, fixed_labels)
    marginals, remainders, prior = _compute_probabilities(nodes, labels, k, progress)
    entries = marginals.tocoo()
    own = np.bincount(entries.row, entries.data * (entries.col == labels[entries.row]), len(labels))
    confidences = np.minimum(own + remainders * prior[labels], 1).tolist()
    annotated = G.to_networkx() if isinstance(G, CompactGraph) else G.copy() if copy else G
    for name, values in (("community", labels.tolist()), ("confidence", confidences)):
        nx.set_node_attributes(annotated, dict(zip(problem.graph.nodes, values, strict=True)), name)
    if layout:
        groups = to_sets(problem.graph.nodes, labels, k)
        for node, style in compute_node_styles(problem.graph, groups, weight=weight).items():
            values = annotated.nodes[node]
            values["viz"] = values.get("viz", {}) | _build_gexf_style(*style)
    return annotated


def _build_gexf_style(x: float, y: float, color: str) -> dict[str, Any]:
    return {
        "position": {"x": _GEPHI_SPACING * x, "y": _GEPHI_SPACING * y, "z": 0.0},
        "color": dict(zip("rgb", bytes.fromhex(color[1:]), strict=True)) | {"a": 1.0},
        "size": _GEPHI_SPACING / 4,
    }


@dispatchable
def block_graph(
    G: AnyGraph,
    communities: Communities | str,
    *,
    weight: str | None = "weight",
    signed: bool = False,
    layer: str | None = None,
) -> nx.Graph:
    """Return the estimated block matrix as a graph, directed if `G` is.

    Node `i` stands for ``communities[i]`` and has its ``size``. An edge or loop has the total
    ``weight`` between its blocks, uncompressed, and the ``density``: that weight over the number
    of pairs of distinct nodes. Blocks without weight between them have no edge.

    Parameters
    ----------
    signed : bool
        Accept negative weights. ``weight`` is then the sum of the further attributes
        ``positive_weight`` and ``negative_weight``.
    layer : str, optional
        The edge attribute that names the layers. The result is then a multigraph, in which each
        layer is the key of its edges and the value of their attribute `layer`.

    Examples
    --------
    >>> blocks = ncd.block_graph(nx.barbell_graph(4, 0), [{0, 1, 2, 3}, {4, 5, 6, 7}])
    >>> blocks[0][0], blocks[0][1]
    ({'weight': 6.0, 'density': 1.0}, {'weight': 1.0, 'density': 0.0625})
    """
    signed = check_flag("signed", signed)
    if layer is None:
        graph, adjacency = read_graph(G, weight, signed=signed)
        layers = {None: adjacency}
    else:
        graph, layers = read_layers(G, weight, layer, signed=signed)
    labels, k = to_labels(graph.index, read_groups(communities, G))
    sizes = np.bincount(labels, minlength=k).tolist()
    directed = graph.is_directed()
    graph_types = (nx.Graph, nx.DiGraph) if layer is None else (nx.MultiGraph, nx.MultiDiGraph)
    blocks = graph_types[directed]()
    blocks.add_nodes_from((index, {"size": size}) for index, size in enumerate(sizes))
    for label, adjacency in layers.items():
        for r, s, positive, negative in _sum_signed_weights(adjacency, labels, k, directed):
            pairs = sizes[r] * sizes[s] if r != s else sizes[r] * (sizes[r] - 1) / (2 - directed)
            values = {
                "weight": positive + negative,
                "density": (positive + negative) / max(pairs, 1),
            }
            if signed:
                values |= {"positive_weight": positive, "negative_weight": negative}
            edge = (r, s, values) if layer is None else (r, s, label, {layer: label} | values)
            blocks.add_edges_from([edge])
    return blocks


def _sum_signed_weights(
    adjacency: Adjacency, labels: Array, k: int, directed: bool
) -> Iterator[tuple[int, int, float, float]]:
    """Return the block pairs that have weight, with their positive and negative totals."""
    edges = (adjacency.to_scipy() if directed else sp.triu(adjacency.to_scipy())).tocoo()
    endpoints = np.array([labels[edges.row], labels[edges.col]])
    # The real and imaginary parts sum the two signs in one pass.
    values = np.where(edges.data > 0, edges.data, 1j * edges.data)
    totals = sp.csr_array((values, endpoints if directed else np.sort(endpoints, axis=0)), (k, k))
    totals.eliminate_zeros()
    entries = totals.tocoo()
    columns = (entries.row, entries.col, entries.data.real + 0.0, entries.data.imag)
    return zip(*(column.tolist() for column in columns), strict=True)
