"""Random graphs from the degree-corrected block model."""

from collections.abc import Mapping, Sequence

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from ..runtime.labels import is_labelled, read_mapping
from ..runtime.random_state import make_rng
from ..runtime.types import Array, Seed
from ..runtime.validation import check_count, check_flag, check_ordered


def dcsbm_graph(
    sizes: Sequence[int],
    p: ArrayLike,
    *,
    theta: ArrayLike | None = None,
    directed: bool = False,
    seed: Seed = None,
) -> nx.Graph:
    """Return a random degree-corrected block graph, in time linear in its edges.

    Distinct nodes `i` and `j`, in blocks `r` and `s`, are joined independently with probability
    ``min(1, theta[i] * theta[j] * p[r][s])``. Nodes are 0 to n - 1, block by block, and carry
    ``block``.

    Parameters
    ----------
    sizes : sequence of int
        The number of nodes in each block.
    p : k by k array
        Edge probabilities between blocks; symmetric unless `directed`.
    theta : array, mapping or Series, optional
        Each node's degree parameter; 1 by default.
    directed : bool
    seed : int, random generator or None

    Examples
    --------
    >>> G = ncd.dcsbm_graph([2, 3], [[1, 0], [0, 1]], seed=0)
    >>> G.number_of_edges(), G.nodes[4]["block"]
    (4, 1)
    """
    check_ordered("sizes", sizes)
    directed = check_flag("directed", directed)
    if isinstance(sizes, Mapping):
        raise TypeError("sizes must be a sequence in block order, not a mapping")
    counts = [check_count("each of sizes", size, 0) for size in sizes]
    k, n = len(counts), sum(counts)
    rates = _to_floats(p) if k else np.empty((0, 0))
    if is_labelled(theta):
        by_node = read_mapping("theta", theta)
        if by_node.keys() != set(range(n)):
            raise ValueError(f"the labels of theta must be the nodes 0 to {n - 1}")
        theta = [by_node[node] for node in range(n)]
    degree = np.ones(n) if theta is None else _to_floats(theta)
    if hasattr(p, "columns") and list(getattr(p, "index", p.columns)) != list(p.columns):
        raise ValueError("the rows and columns of p must have the same labels, in the same order")
    if rates.shape != (k, k) or not ((rates >= 0) & (rates <= 1)).all():
        raise ValueError(f"p must be a {k} by {k} matrix of probabilities")
    if not directed and not np.allclose(rates, rates.T, atol=0):
        raise ValueError("p must be symmetric, unless directed=True")
    if degree.shape != (n,) or not (np.isfinite(degree) & (degree >= 0)).all():
        raise ValueError(f"theta must contain {n} finite numbers, none of them negative")
    blocks = np.repeat(np.arange(k), counts)
    G = nx.DiGraph() if directed else nx.Graph()
    G.add_nodes_from((node, {"block": block}) for node, block in enumerate(blocks.tolist()))
    edges = sample_edges(blocks, rates, degree, directed, make_rng(seed))
    G.add_edges_from(zip(*edges.tolist(), strict=True))
    return G


def _to_floats(values: ArrayLike) -> Array:
    """Return `values` as an array; NaN, which fails every check, if they are ragged or text."""
    try:
        return np.asarray(values, float)
    except TypeError, ValueError:
        return np.array(np.nan)


def sample_edges(
    blocks: Array, rates: Array, theta: Array, directed: bool, rng: np.random.Generator
) -> Array:
    """Return the (2, m) endpoints of the edges.

    Nodes are grouped by block and by `theta` within a factor of two. Pairs are drawn at the highest
    probability between two groups, and thinned to their own.
    """
    nodes = np.flatnonzero(theta > 0)
    nodes = nodes[np.lexsort((theta[nodes], blocks[nodes]))]
    octave = np.floor(np.log2(theta[nodes]))
    starts = np.flatnonzero(np.diff(octave, prepend=np.nan) != 0)
    starts = np.union1d(starts, np.flatnonzero(np.diff(blocks[nodes], prepend=-1)))
    sizes = np.diff(starts, append=len(nodes))
    max_nodes = nodes[starts + sizes - 1]
    edge_arrays = [np.empty((2, 0), np.int64)]
    for group, last in enumerate(max_nodes):
        upper_bounds = np.minimum(
            theta[last] * theta[max_nodes] * rates[blocks[last], blocks[max_nodes]], 1
        )
        draws = rng.binomial(sizes[group] * sizes, upper_bounds)
        first = 0 if directed else group
        for other in first + np.flatnonzero(draws[first:]):
            flat_indices = rng.choice(sizes[group] * sizes[other], draws[other], replace=False)
            u, v = nodes[
                np.divmod(flat_indices, sizes[other]) + starts[np.array([[group], [other]])]
            ]
            probabilities = theta[u] * theta[v] * rates[blocks[last], blocks[max_nodes[other]]]
            keep = rng.random(len(u)) * upper_bounds[other] < probabilities
            keep &= u != v if directed or other != group else u < v
            edge_arrays.append(np.array([u[keep], v[keep]]))
    return np.hstack(edge_arrays)
