"""Kernighan-Lin bisection, in NetworkX's variant that moves one node from each side in turn."""

import numpy as np

from ...graph.compact import Adjacency
from ...runtime.jit import kernel
from ...runtime.parallel import raise_if_cancelled, split_range
from ...runtime.types import Array
from .._modularity.heap import Heap, make_heap, remove_item, set_key
from .._modularity.kernels import get_weight


def refine_bisection(adjacency: Adjacency, sides: Array, max_iter: int) -> None:
    """Swap nodes between `sides` (int32, 0 or 1) in place, for as long as a pass lowers the cut."""
    node_count, matrix = adjacency.node_count, adjacency.to_scipy()
    pair_count = int(np.bincount(sides, minlength=2).min())
    moved_nodes, move_costs = np.empty(2 * pair_count, np.int32), np.empty(2 * pair_count)
    for _ in range(max_iter if pair_count else 0):
        signs = 2.0 * sides - 1
        heaps = make_heap(node_count), make_heap(node_count)
        _fill_heaps(heaps, sides, signs * (matrix @ signs))
        for steps in split_range(2 * pair_count, len(adjacency.indices) / node_count):
            raise_if_cancelled()
            _select_moves(adjacency, sides, heaps, steps.start, steps.stop, moved_nodes, move_costs)
        cut_changes = np.cumsum(move_costs[::2] + move_costs[1::2])
        if cut_changes.min() >= 0:
            return
        sides[moved_nodes[: 2 * cut_changes.argmin() + 2]] ^= 1


@kernel
def _fill_heaps(heaps: tuple[Heap, Heap], sides: Array, costs: Array) -> None:
    for node in range(len(sides)):
        set_key(heaps[sides[node]], node, costs[node], node)


@kernel
def _select_moves(
    adjacency: Adjacency,
    sides: Array,
    heaps: tuple[Heap, Heap],
    start: int,
    stop: int,
    moved_nodes: Array,
    move_costs: Array,
) -> None:
    """Record, for each step, the unmoved node of side `step % 2` that adds least to the cut."""
    for step in range(start, stop):
        side = step % 2
        node = heaps[side].items[0]
        moved_nodes[step], move_costs[step] = node, heaps[side].keys[0]
        remove_item(heaps[side], node)
        for entry in range(adjacency.indptr[node], adjacency.indptr[node + 1]):
            neighbor = adjacency.indices[entry]
            heap = heaps[sides[neighbor]]
            slot = heap.slots[neighbor]
            if slot >= 0:
                weight = get_weight(adjacency, entry)
                change = -2 * weight if sides[neighbor] == side else 2 * weight
                # Ties go to the node updated last, so that a cluster moves as a whole.
                set_key(heap, neighbor, heap.keys[slot] + change, -1 - step)
