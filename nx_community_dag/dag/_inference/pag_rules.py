"""The orientation rules of FCI, without selection bias: R1 to R4 and R8 to R10 of Zhang (2008).

The data may leave a triple undecided, so a rule that needs a non-collider requires evidence of one.
"""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum, auto

import networkx as nx

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array

TAIL, ARROW, CIRCLE = "tail", "arrow", "circle"

type Pair = tuple[int, int]
type Marks = dict[int, dict[int, str]]  # marks[u][v] is the mark at v of the edge between u and v


class TripleKind(Enum):
    """The role of a node on a path between two non-adjacent nodes."""

    COLLIDER = auto()
    NON_COLLIDER = auto()
    AMBIGUOUS = auto()


type TripleClassifier = Callable[[int, int, int], TripleKind]  # of (endpoint, middle, endpoint)


def orient_skeleton(
    pairs: Iterable[Pair],
    classify_triple: TripleClassifier,
    known_marks: dict[Pair, str],
    tiers: Array,
) -> Marks:
    """Return the marks of the adjacent `pairs`. `known_marks` maps (u, v) to the mark at v.

    `tiers` has each node's tier, or -1. `classify_triple` is called repeatedly, so cache it.
    """
    marks: Marks = {node: {} for node in range(len(tiers))}
    for u, v in sorted(pairs):
        marks[u][v], marks[v][u] = known_marks.get((u, v), CIRCLE), known_marks.get((v, u), CIRCLE)
    rules = _Rules(marks, classify_triple)
    rules.orient_colliders()
    rules.apply_until_stable()
    _remove_contradictions(marks, known_marks, tiers)
    return marks


class _Rules:
    """Each rule replaces only circles, and returns whether it has changed the edge."""

    def __init__(self, marks: Marks, classify_triple: TripleClassifier) -> None:
        self.marks, self.classify_triple = marks, classify_triple

    def orient_colliders(self) -> None:
        for middle, neighbors in self.marks.items():
            for u, v in itertools.combinations(neighbors, 2):
                raise_if_cancelled()
                if self._is_unshielded(u, middle, v, TripleKind.COLLIDER):
                    self._set_mark(u, middle, ARROW)
                    self._set_mark(v, middle, ARROW)

    def apply_until_stable(self) -> None:
        """Apply the rules, returning to the first after any change."""
        rules = (
            self._orient_away_from_collider,
            self._orient_away_from_ancestor,
            self._orient_double_triangle,
            self._orient_discriminated_node,
            self._orient_tail,
        )
        while any(map(self._apply_rule, rules)):
            pass

    def _apply_rule(self, rule: Callable[[int, int], bool]) -> bool:
        """Try `rule` at each circle. It gets the node with the circle, and then its neighbour."""
        has_changed = False
        for other, neighbors in self.marks.items():
            raise_if_cancelled()
            for node in neighbors:
                has_changed |= neighbors[node] == CIRCLE and rule(node, other)
        return has_changed

    def _set_mark(self, other: int, node: int, mark: str) -> bool:
        if is_circle := self.marks[other][node] == CIRCLE:
            self.marks[other][node] = mark
        return is_circle

    def _set_directed(self, source: int, target: int) -> bool:
        self._set_mark(source, target, ARROW)
        return self._set_mark(target, source, TAIL)

    def _is_directed(self, source: int, target: int) -> bool:
        return self.marks[target].get(source) == TAIL

    def _is_unshielded(self, u: int, middle: int, v: int, kind: TripleKind) -> bool:
        return u != v and v not in self.marks[u] and self.classify_triple(u, middle, v) is kind

    def _list_arrow_sources(self, node: int) -> list[int]:
        return [other for other in self.marks[node] if self.marks[other][node] == ARROW]

    def _orient_away_from_collider(self, node: int, other: int) -> bool:
        """R1: ``u *-> node o-* other`` is not a collider, so ``node -> other``."""
        return any(
            self._is_unshielded(u, node, other, TripleKind.NON_COLLIDER)
            for u in self._list_arrow_sources(node)
        ) and self._set_directed(node, other)

    def _orient_away_from_ancestor(self, node: int, other: int) -> bool:
        """R2: ``other -> u *-> node`` or ``other *-> u -> node`` gives ``other *-> node``."""
        return any(
            self.marks[other].get(u) == ARROW
            and (self._is_directed(other, u) or self._is_directed(u, node))
            for u in self._list_arrow_sources(node)
        ) and self._set_mark(other, node, ARROW)

    def _orient_double_triangle(self, node: int, other: int) -> bool:
        """R3: ``u *-> node <-* v`` and the non-collider ``u, other, v`` give ``other *-> node``."""
        shared = [u for u in self._list_arrow_sources(node) if u in self.marks[other]]
        return any(
            self._is_unshielded(u, other, v, TripleKind.NON_COLLIDER)
            for u, v in itertools.combinations(shared, 2)
        ) and self._set_mark(other, node, ARROW)

    def _orient_discriminated_node(self, node: int, other: int) -> bool:
        """R4: on a discriminating path to `other`, its endpoints' separating set decides `node`."""
        for last_collider, start in self._find_discriminating_paths(node, other):
            kind = self.classify_triple(start, node, other)
            if kind is TripleKind.NON_COLLIDER:
                return self._set_directed(node, other)
            if kind is TripleKind.COLLIDER:
                self._set_mark(last_collider, node, ARROW)
                self._set_mark(node, other, ARROW)
                return self._set_mark(other, node, ARROW)
        return False

    def _find_discriminating_paths(self, node: int, end: int) -> Iterator[Pair]:
        """Yield the last collider and the start of each discriminating path for `node`."""
        for last, mark in self.marks[node].items():
            if mark != ARROW or not self._is_directed(last, end):
                continue
            queue, visited = deque([last]), {last, node, end}
            while queue:
                collider = queue.popleft()
                for u in self._list_arrow_sources(collider):
                    if u in visited:
                        continue
                    if u not in self.marks[end]:
                        yield last, u
                    elif self.marks[collider][u] == ARROW and self._is_directed(u, end):
                        visited.add(u)
                        queue.append(u)

    def _orient_tail(self, node: int, other: int) -> bool:
        """R8 to R10: ``node o-> other`` becomes directed if `node` must be an ancestor."""
        if self.marks[node][other] != ARROW:
            return False
        parents = {u for u in self.marks[other] if self._is_directed(u, other)}
        if any(self._is_directed(node, u) for u in parents):
            return self._set_directed(node, other)
        reachable = {
            first: self._find_uncovered_descendants(node, first, other)
            for first in self.marks[node]
            if first != other and self.marks[first][node] != ARROW
        }
        # A non-collider is an ancestor of one of its two neighbours, and so of `other`.
        firsts = [other, *(u for u, nodes in reachable.items() if nodes & {other, *parents})]
        return any(
            self._is_unshielded(u, node, v, TripleKind.NON_COLLIDER)
            for u, v in itertools.combinations(firsts, 2)
        ) and self._set_directed(node, other)

    def _find_uncovered_descendants(self, start: int, first: int, end: int) -> set[int]:
        """Return the nodes that R1 would make descendants of `first` given ``start -> first``."""
        pending, visited = [(start, first)], {(start, first)}
        while pending:
            previous, current = pending.pop()
            for u in self.marks[current] if current != end else ():
                if (
                    (current, u) not in visited
                    and u != start
                    and self.marks[u][current] != ARROW
                    and self._is_unshielded(previous, current, u, TripleKind.NON_COLLIDER)
                ):
                    visited.add((current, u))
                    pending.append((current, u))
        return {node for _, node in visited}


def _remove_contradictions(marks: Marks, known_marks: Collection[Pair], tiers: Array) -> None:
    """Restore circles on directed paths that contradict an arrowhead or the tiers.

    Exact tests give none, but sampling errors can.
    """
    directed = nx.DiGraph((v, u) for u in marks for v, mark in marks[u].items() if mark == TAIL)
    for source in list(directed):
        raise_if_cancelled()
        for target, path in nx.single_source_shortest_path(directed, source).items():
            if marks[target].get(source) == ARROW or 0 <= tiers[target] < tiers[source]:
                inferred = [
                    (v, u) for u, v in itertools.pairwise(path) if (v, u) not in known_marks
                ]
                for other, node in inferred or [(target, source)]:
                    marks[other][node] = CIRCLE
    # Only shortest paths were examined, so repeat until no directed edge is removed.
    if any(marks[v][u] != TAIL for u, v in directed.edges):
        _remove_contradictions(marks, known_marks, tiers)
