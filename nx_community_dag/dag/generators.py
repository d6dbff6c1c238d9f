"""Random DAGs, samples from them, and the distance between two."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import networkx as nx
import numpy as np

from ..runtime.random_state import make_rng
from ..runtime.types import Array, Node, Seed
from ..runtime.validation import (
    check_choice,
    check_count,
    check_number,
    check_ordered,
    check_unique,
)
from ._data.equations import (
    NOISE_SAMPLERS,
    Curve,
    Equation,
    Term,
    draw_level_scores,
    scale_noise,
    solve_equations,
    solve_lagged_equations,
    sort_names,
)
from ._data.lagged_graphs import check_lagged_dag
from ._data.simulation import (
    assign_conditions,
    check_reproducible,
    compute_rank_fractions,
    read_curves,
    read_levels,
    read_missing_fractions,
    read_names,
    read_option_mapping,
    remove_values,
)
from .equivalence import check_dag

_BURN_IN = 500


def random_dag(
    p: int,
    *,
    degree: float = 2,
    kind: Literal["random", "hub", "scale_free"] = "random",
    weights: tuple[float, float] = (0.7, 1.0),
    seed: Seed = None,
) -> nx.DiGraph:
    """Return a random weighted DAG on the nodes 0 to p - 1, in a random causal order.

    Parameters
    ----------
    p : int
    degree : float
        The mean number of neighbours. A hub graph ignores it.
    kind : "random", "hub" or "scale_free"
        Edges between uniformly drawn pairs; one parent of all other nodes; or preferential
        attachment, with edges running from old nodes to new.
    weights : (float, float)
        The range of the weights' sizes. Their signs are random.
    seed : int, random generator or None

    Examples
    --------
    >>> ncd.random_dag(10, degree=3, seed=0).number_of_edges()
    15
    """
    p, rng = check_count("p", p), make_rng(seed)
    check_choice("kind", kind, ["random", "hub", "scale_free"])
    count = min(round(check_number("degree", degree) * p / 2), math.comb(p, 2))
    if kind == "hub":
        pairs = [(0, child) for child in range(1, p)]
    elif kind == "scale_free":
        pairs = _sample_preferential_pairs(p, count, rng)
    else:
        flat_indices = rng.choice(math.comb(p, 2), count, replace=False).tolist()
        later = [(1 + math.isqrt(1 + 8 * flat_index)) // 2 for flat_index in flat_indices]
        pairs = [
            (flat_index - math.comb(v, 2), v)
            for flat_index, v in zip(flat_indices, later, strict=True)
        ]
    permutation = rng.permutation(p).tolist()
    check_ordered("weights", weights)
    low, high = (check_number("each item of weights", bound) for bound in weights)
    if low > high:
        raise ValueError(f"weights must be (minimum, maximum), not {weights!r}")
    signed = (rng.uniform(low, high, len(pairs)) * rng.choice([-1, 1], len(pairs))).tolist()
    dag = nx.empty_graph(p, nx.DiGraph)
    dag.add_weighted_edges_from(
        (permutation[u], permutation[v], w) for (u, v), w in zip(pairs, signed, strict=True)
    )
    return dag


def sample_dag(
    dag: nx.DiGraph,
    n: int,
    *,
    noise: Literal["gaussian", "uniform", "exponential", "laplace"] | None = None,
    curves: Mapping[tuple[Node, Node], str | Curve] | None = None,
    categorical: Mapping[Node, int | Sequence[str]] | None = None,
    boolean: Iterable[Node] | None = None,
    ordinal: Mapping[Node, int] | None = None,
    missing: float | Mapping[Node, float] = 0.0,
    missing_given: Node | None = None,
    intervention_targets: Mapping[Any, Any] | None = None,
    environment_column: Node = "condition",
    seed: Seed = None,
) -> dict[Node, Array]:
    """Draw `n` observations from a DAG, which is linear and Gaussian by default.

    Uses each edge's ``weight`` (1 where missing), and each node's ``intercept`` (0) and
    ``noise_variance`` (1). So a learned graph can be sampled too, with its covariates at 0, unless
    it has categorical nodes or curves, whose parameters it does not store.

    A graph with the attribute ``max_lag`` and nodes ``(name, lag)`` gives one time series, after a
    burn-in of 500 steps. The columns, and all options but `curves`, then use the names.

    Parameters
    ----------
    dag : DiGraph
    n : int
    noise : "gaussian", "uniform", "exponential" or "laplace", optional
        The distribution of the noise, scaled to each node's variance. By default Gaussian.
    curves : mapping of edge to function, optional
        The edge adds ``weight * function(parent)``. A function takes and returns an array, or is
        one of "square", "tanh", "sine" and "abs".
    categorical : mapping of node to its labels or their number, optional
        The node takes the level with the largest utility. Each level has its own noise, and a
        random score for each edge, by which the edge's effect is multiplied. As a parent, the node
        acts through such scores.
    boolean : iterable, optional
        Nodes that are true where their equation is positive. As parents they are 0 or 1.
    ordinal : mapping of node to a number of levels, optional
        The node is reported as a rating from 1 up, with equally frequent levels. Its children
        depend on the continuous value.
    missing : float, or mapping of node to float
        The expected fraction of values that are replaced by NaN, or by None among labels.
    missing_given : node, optional
        A node that stays complete, and to whose rank the probability of a missing value is
        proportional. Without it, values are missing completely at random.
    intervention_targets : mapping of condition to nodes, optional
        The conditions take equal consecutive blocks of the `n` rows. A target ignores its parents
        there. Map an observational condition to ``[]``.
    environment_column : column name
        Of the added column of conditions.
    seed : int, random generator or None

    Returns
    -------
    dict
        A column for each node. It is valid `data`, and ``pandas.DataFrame`` takes it.

    Examples
    --------
    >>> ncd.sample_dag(nx.DiGraph([("x", "y")]), 100, seed=0)["y"].shape
    (100,)
    >>> data = ncd.sample_dag(nx.DiGraph([("x", "y")]), 100, categorical={"y": ["a", "b"]}, seed=0)
    >>> sorted(set(data["y"]))
    ['a', 'b']
    """
    max_lag = _check_sampled_graph(dag)
    n, rng = check_count("n", n), make_rng(seed)
    variables = dict.fromkeys(name for name, _ in dag) if max_lag else dict.fromkeys(dag)
    check_choice("noise", "gaussian" if noise is None else noise, NOISE_SAMPLERS)
    functions, labels = read_curves(curves, dag), read_levels(categorical, variables)
    check_reproducible(dag, noise is not None, functions)
    booleans = dict.fromkeys(read_names("boolean", boolean, variables))
    rating_counts = {
        node: check_count(f"the levels of {node!r}", count, 2)
        for node, count in read_option_mapping("ordinal", ordinal, variables).items()
    }
    check_unique(
        "the nodes in categorical, boolean and ordinal", [*labels, *booleans, *rating_counts]
    )
    fractions = read_missing_fractions(missing, missing_given, variables)
    conditions, is_intervened = None, dict[Node, Array]()
    if intervention_targets is not None:
        if environment_column in variables:
            raise ValueError(f"environment_column={environment_column!r} is also a node of dag")
        conditions, is_intervened = assign_conditions(intervention_targets, variables, n)

    skipped_count, draw_noise = max_lag and max_lag + _BURN_IN, NOISE_SAMPLERS[noise or "gaussian"]
    row_count, equations = skipped_count + n, dict[Node, Equation]()
    draws = dict(zip(variables, draw_noise(rng, (len(variables), row_count)), strict=True))
    for name in sort_names(dag, bool(max_lag)):
        node, level_count = (name, 0) if max_lag else name, len(labels.get(name, ()))
        exogenous = draw_noise(rng, (row_count, level_count)) if level_count else draws.pop(name)
        equations[name] = Equation(
            scale_noise(exogenous, dag.nodes.get(node, {}), node),
            _build_terms(dag, node, functions, labels, rng) if node in dag else [],
            name in booleans,
            np.pad(is_intervened[name], (skipped_count, 0)) if name in is_intervened else None,
        )
    if max_lag:
        values = solve_lagged_equations(equations, row_count, max_lag)
    else:
        values = solve_equations(equations, row_count)

    columns = {name: values[name][skipped_count:] for name in variables}
    for name, count in rating_counts.items():
        columns[name] = 1 + (count * compute_rank_fractions(columns[name])).astype(np.int64)
    risk = (
        np.ones(n) if missing_given is None else 2 * compute_rank_fractions(columns[missing_given])
    )
    columns |= {name: columns[name] > 0 for name in booleans}
    columns |= {name: np.array(labels[name], object)[columns[name].astype(int)] for name in labels}
    remove_values(columns, fractions, risk, rng)
    return columns if conditions is None else columns | {environment_column: conditions}


def structural_hamming_distance(a: nx.Graph, b: nx.Graph) -> int:
    """Return the number of node pairs whose edges differ between `a` and `b`.

    A reversed edge counts once. An undirected edge is both directions, as in `cpdag`, so two
    undirected graphs give the errors of the skeleton.

    Examples
    --------
    >>> ncd.structural_hamming_distance(nx.DiGraph([(0, 1), (1, 2)]), nx.DiGraph([(1, 0)]))
    2
    """
    first, second = ({(u, v) for u in graph for v in graph[u]} for graph in (a, b))
    return len(set(map(frozenset, first ^ second)))


def _sample_preferential_pairs(
    p: int, count: int, rng: np.random.Generator
) -> list[tuple[int, int]]:
    pairs: list[tuple[int, int]] = []
    urn = [0]  # each node once, and again for each child
    for child in range(1, p):
        parents: set[int] = set()
        while len(parents) < min(child, round((count - len(pairs)) / (p - child))):
            parents.add(urn[rng.integers(len(urn))])
        pairs += [(parent, child) for parent in sorted(parents)]
        urn += [*sorted(parents), child]
    return pairs


def _check_sampled_graph(dag: nx.DiGraph) -> int:
    """Return the `max_lag` of a lagged DAG, or 0 for another DAG."""
    if isinstance(dag, nx.DiGraph) and nx.get_edge_attributes(dag, "source_mark"):
        raise ValueError(
            "dag is a PAG, which has no equations; sample a DAG and delete its hidden columns"
        )
    if isinstance(dag, nx.DiGraph) and "max_lag" in dag.graph:
        return check_lagged_dag(dag)
    check_dag(dag)
    return 0


def _build_terms(
    dag: nx.DiGraph,
    node: Any,
    curves: Mapping[tuple[Node, Node], Curve],
    labels: Mapping[Node, Sequence[str]],
    rng: np.random.Generator,
) -> list[Term]:
    """Return the terms of the equation of `node`. `labels` are those of the categorical names."""
    is_lagged, terms = "max_lag" in dag.graph, []
    child = node[0] if is_lagged else node
    for source, _, weight in dag.in_edges(node, data="weight", default=1):
        (parent, lag), curve = source if is_lagged else (source, 0), curves.get((source, node))
        if parent in labels:
            if curve is not None:
                raise ValueError(f"curves contains {(source, node)!r}, whose parent is categorical")
            curve = partial(_get_level_scores, draw_level_scores(len(labels[parent]), rng))
        loadings = draw_level_scores(len(labels[child]), rng) if child in labels else None
        terms.append(Term(parent, lag, weight, curve, loadings))
    return terms


def _get_level_scores(scores: Array, codes: Array) -> Array:
    return np.asarray(scores[codes.astype(np.int64)])
