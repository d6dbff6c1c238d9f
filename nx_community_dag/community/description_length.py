"""The objective that `sbm_communities` minimises, for any partition."""

from ..graph.convert import AnyGraph
from ..graph.partition import Communities
from ..runtime.dispatch import dispatchable
from ._blockmodel.node_data import Attributes, FixedLabels
from ._blockmodel.node_problem import NodeProblem
from ._blockmodel.problem import Problem
from ._blockmodel.search import Structure


@dispatchable
def compute_description_length(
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
) -> float:
    """Return the description length of `G` and `communities` under a block model, in nats.

    Lower is better. On one graph with one `weight` and `layer`, values are comparable across
    partitions, numbers of communities, `structure` and `degree_corrected`. A difference is the log
    posterior odds of one partition against the other. Isolated nodes and self-loops do not count.
    `attributes` subtract their log Bayes factor against a single block, which is never negative.
    `fixed_labels` subtract the cost of the known labels, and a partition that contradicts them has
    infinite length. Other parameters are as in `sbm_communities`.

    Parameters
    ----------
    communities : iterable of sets, mapping, Series or str
        A partition of the nodes, a label for each node, or the name of a node attribute.
    structure : "auto", "assortative" or "general"
        ``"auto"`` takes the general model if the assortative one achieves less than half of its
        saving over a single block, for this partition.

    Examples
    --------
    >>> G = nx.barbell_graph(8, 0)
    >>> halves = ncd.compute_description_length(G, [set(range(8)), set(range(8, 16))])
    >>> halves < ncd.compute_description_length(G, [set(G)])
    True
    """
    problem = Problem(
        G, structure, degree_corrected, weight, compress_weights, signed=signed, layer=layer
    )
    labels, _ = problem.read_labels(communities, ordered=False)
    return NodeProblem(problem, attributes, fixed_labels).compute_description_length(labels)
