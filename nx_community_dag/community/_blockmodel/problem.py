"""The translation between a user's graph and the nodes that the block model fits."""

import contextlib
from functools import cached_property

import numpy as np

from ...graph.compact import Adjacency
from ...graph.convert import AnyGraph
from ...graph.operations import renumber_labels
from ...graph.partition import Communities, read_groups, to_labels, to_sets_by_size
from ...graph.structure import find_sides
from ...runtime.types import Array, Node, ProgressCallback
from ...runtime.validation import check_choice, check_count, check_flag
from .bipartite import BipartiteSearch, fill_side_blocks
from .edge_types import BlockData
from .known_count import KnownCountSearch
from .layers import classify_pairs, read_layered_arcs
from .objective import prefers_general
from .preprocessing import check_k, fill_blocks, read_adjacency
from .search import Structure
from .unknown_count import UnknownCountSearch

type BlockCount = int | tuple[int, int]  # a pair counts the blocks on each side


class Problem:
    """A graph and the checked options of its model.

    Attributes
    ----------
    order : array
        The indices of the nodes, sorted by node if nodes are comparable.
    connected : array
        Those that have a neighbour, which are the nodes of `data`.
    data : BlockData or None
        None if there are no edges.
    """

    def __init__(
        self,
        G: AnyGraph,
        structure: Structure,
        degree_corrected: bool,
        weight: str | None,
        compress_weights: bool,
        *,
        signed: bool = False,
        layer: str | None = None,
    ) -> None:
        check_choice("structure", structure, ["auto", "assortative", "general"])
        degree_corrected = check_flag("degree_corrected", degree_corrected)
        self.source, self.structure = G, structure
        compress_weights, arcs = check_flag("compress_weights", compress_weights), None
        if check_flag("signed", signed) or layer is not None:
            self.graph, arcs = read_layered_arcs(G, weight, compress_weights, signed, layer)
            adjacency = arcs.sum_magnitudes(len(self.graph))
        else:
            self.graph, adjacency = read_adjacency(G, weight, compress_weights)
        n, directed = len(self.graph), self.graph.is_directed()
        self.order = np.arange(n)
        if not isinstance(self.graph.nodes, range):
            with contextlib.suppress(TypeError):
                self.order[:] = sorted(range(n), key=self.graph.nodes.__getitem__)  # type: ignore[arg-type]
        has_neighbor = np.diff(adjacency.indptr) > 0
        if directed:
            has_neighbor[adjacency.indices] = True
        self.connected = self.order[has_neighbor[self.order]]
        if not np.array_equal(self.connected, np.arange(n)):
            matrix = adjacency.to_scipy()[self.connected][:, self.connected]
            # Two transpositions sort the rows in linear time.
            adjacency = Adjacency.from_scipy(matrix.tocsc().tocsr())
        categories = signs = None
        if arcs is not None and len(arcs.rows):
            indices = np.empty(n, np.int32)
            indices[self.connected] = np.arange(len(self.connected))
            arcs = arcs._replace(rows=indices[arcs.rows], columns=indices[arcs.columns])
            categories, signs = classify_pairs(arcs, len(self.connected), directed)
        self.data: BlockData | None = None
        if has_neighbor.any():
            self.data = BlockData(adjacency, directed, degree_corrected, categories, signs)

    @cached_property
    def sides(self) -> Array:
        """Whether each node is on side 1. Raises `ValueError` unless the graph is bipartite."""
        return find_sides(self.graph)

    def check_block_count(self, k: object, name: str = "k") -> BlockCount:
        """Return `k` as an int, or as a pair of them for the sides of a bipartite graph."""
        if not isinstance(k, tuple | list):
            if self.structure == "general":
                return self._check_general_count(k, name)
            return check_count(name, k, maximum=len(self.graph) or np.inf)
        if len(k) != 2:
            raise ValueError(f"{name} must be an integer or (row_count, column_count), not {k!r}")
        if not len(self.graph):
            raise ValueError(f"{name} is the pair {k!r}, but the graph has no nodes")
        sizes = np.bincount(self.sides, minlength=2).tolist()
        rows, columns = (check_count(f"{name}[{i}]", k[i], maximum=sizes[i]) for i in (0, 1))
        if rows != columns and self.structure == "assortative":
            raise ValueError(
                f'structure="assortative" pairs each row block with a column block, so {name} must '
                f"have two equal counts, not {k!r}"
            )
        if rows != columns or self.structure == "general":
            self._check_general_count(rows + columns, f"the sum of {name}")
        return rows, columns

    def _check_general_count(self, k: object, name: str) -> int:
        count = check_k(k, len(self.graph), name)
        if self.data is not None and min(count, len(self.connected)) > (
            limit := self.data.get_max_general_blocks(requested=True)
        ):
            raise ValueError(
                f'{name} is {count:,}, but with these edge types structure="general" '
                f"allows at most {limit:,}"
            )
        return count

    def find_labels(
        self, k: BlockCount | None, rng: np.random.Generator, update_progress: ProgressCallback
    ) -> Array:
        """Return each node's block. If `k` is None, isolated nodes have the label -1."""
        labels = np.full(len(self.graph), -1, np.int32)
        if isinstance(k, tuple):
            if self.data is not None:
                sides = self.sides[self.connected]
                rows, columns = np.minimum(k, np.bincount(sides)).tolist()
                search = BipartiteSearch(self.data, self.structure, rng, update_progress)
                blocks = search.run_sides(sides, (rows, columns))
                labels[self.connected] = blocks + (k[0] - rows) * sides
            sides, degrees = self.sides[self.order], np.zeros(len(labels))
            labels[self.order] = fill_side_blocks(labels[self.order], sides, k, degrees)
            return labels
        if self.data is not None and k != 1:
            arguments = (self.data, self.structure, rng, update_progress)
            if k is None:
                labels[self.connected] = renumber_labels(
                    UnknownCountSearch(*arguments).run().labels
                )
            elif k < len(self.connected):
                labels[self.connected] = KnownCountSearch(*arguments).run(k).labels
            else:
                labels[self.connected] = np.arange(len(self.connected))
        if k is not None and len(labels):
            labels[labels < 0] = np.bincount(labels[labels >= 0], minlength=1).argmax()
            labels[self.order] = fill_blocks(labels[self.order], k, np.zeros(len(labels)))
        return labels

    def to_communities(self, labels: Array) -> list[set[Node]]:
        """Return the blocks by descending size, followed by the nodes with the label -1."""
        nodes = self.graph.nodes
        if not isinstance(nodes, range):
            nodes = list(map(nodes.__getitem__, self.order.tolist()))
        labels = labels[self.order]
        if (labels >= 0).all():
            return to_sets_by_size(nodes, labels)
        assigned = [nodes[index] for index in np.flatnonzero(labels >= 0).tolist()]
        isolated = {nodes[index] for index in np.flatnonzero(labels < 0).tolist()}
        return [*to_sets_by_size(assigned, labels[labels >= 0]), isolated]

    def read_labels(self, communities: Communities | str, *, ordered: bool) -> tuple[Array, int]:
        """Return each node's index in `communities`, and the number of communities."""
        return to_labels(self.graph.index, read_groups(communities, self.source, ordered=ordered))

    def select_structure(self, labels: Array) -> tuple[bool, float]:
        """Return whether the general model describes `labels` of `data`, and the model's saving."""
        assert self.data is not None
        k = int(labels.max()) + 1
        if self.structure == "general":
            self._check_general_count(k, "the number of communities")
            return True, self.data.score_partition(labels, general=True).saving
        assortative_saving = self.data.score_partition(labels).saving
        if self.structure == "auto" and k <= self.data.get_max_general_blocks(requested=False):
            general_saving = self.data.score_partition(labels, general=True).saving
            if prefers_general(assortative_saving, general_saving):
                return True, general_saving
        return False, assortative_saving
