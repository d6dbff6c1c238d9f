"""An indexed binary min-heap for kernels."""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.jit import inline_subroutine, subroutine
from ...runtime.types import Array


class Heap(NamedTuple):
    """Integer items ordered by key, then by tie-break key. `items[0]` is the minimum."""

    keys: Array  # by slot
    tie_keys: Array  # by slot
    items: Array  # by slot
    slots: Array  # by item; -1 if the item is not in the heap
    size: Array  # (1,)


def make_heap(capacity: int) -> Heap:
    """Return an empty heap for the items in `range(capacity)`."""
    items, slots = np.full((2, capacity), -1, np.int32)
    return Heap(np.empty(capacity), np.empty(capacity, np.int64), items, slots, np.zeros(1, int))


@inline_subroutine
def set_key(heap: Heap, item: int, key: float, tie_key: int) -> None:
    """Insert `item`, or change its keys."""
    slot = np.int64(heap.slots[item])
    if slot < 0:
        slot = heap.size[0]
        heap.size[0] += 1
    _sift(heap, slot, np.int32(item), key, tie_key)


@inline_subroutine
def remove_item(heap: Heap, item: int) -> None:
    """Remove `item`, if it is in the heap."""
    slot = np.int64(heap.slots[item])
    if slot >= 0:
        heap.slots[item] = -1
        heap.size[0] -= 1
        last = heap.size[0]
        if last != slot:
            _sift(heap, slot, heap.items[last], heap.keys[last], heap.tie_keys[last])


@inline_subroutine
def is_less(key: float, tie_key: int, other_key: float, other_tie_key: int) -> bool:
    """Compare two pairs of keys lexicographically, without a branch."""
    return (key < other_key) | ((key == other_key) & (tie_key < other_tie_key))


@subroutine
def _sift(heap: Heap, slot: Any, item: Any, key: float, tie_key: int) -> None:
    """Store an entry in the vacant `slot`, and move it up or down until the heap is ordered."""
    keys, tie_keys, size = heap.keys, heap.tie_keys, heap.size[0]
    while True:
        source = (slot - 1) >> 1
        if slot == 0 or not is_less(key, tie_key, keys[source], tie_keys[source]):
            source = 2 * slot + 1
            right = source + 1
            if right < size:
                source += is_less(keys[right], tie_keys[right], keys[source], tie_keys[source])
            if source >= size or not is_less(keys[source], tie_keys[source], key, tie_key):
                break
        keys[slot], tie_keys[slot] = keys[source], tie_keys[source]
        heap.items[slot] = heap.items[source]
        heap.slots[heap.items[slot]] = slot
        slot = source
    keys[slot], tie_keys[slot], heap.items[slot], heap.slots[item] = key, tie_key, item, slot
