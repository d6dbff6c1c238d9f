"""The interface between the search over orders and a local score.

A family is the work arrays of one node and its parents. Its `columns` are the node's candidate
neighbors, and `index` is an index into them. Every family has `usable` (which columns may be
parents), `sizes` (the column count and the parent count) and `residual_variance`.
"""

from typing import Any

from ...runtime.jit import polymorphic_subroutine
from ...runtime.types import Array
from .._model.sweep import Tableau
from . import block_score, gaussian_score
from .search_arrays import SearchArrays

_MODULES = frozendict({Tableau: gaussian_score, block_score.BlockFamily: block_score})


@polymorphic_subroutine(_MODULES)
def load_parents(family: Any, search: SearchArrays, node: int) -> None:
    """Load the candidates of `node`, mark those before it as usable, and add its parents."""
    raise NotImplementedError


@polymorphic_subroutine(_MODULES)
def select_parents(family: Any, search: SearchArrays, node: int) -> float:
    """Drop and add usable parents while that lowers the score of `node`, and return the score."""
    raise NotImplementedError


@polymorphic_subroutine(_MODULES, inline=True)
def is_parent(family: Any, index: int) -> bool:
    """Return whether the column `index` is a parent."""
    raise NotImplementedError


@polymorphic_subroutine(_MODULES, inline=True)
def improves_score(family: Any, search: SearchArrays, node: int, index: int) -> bool:
    """Return whether adding the column `index` as a parent would lower the score of `node`."""
    raise NotImplementedError


@polymorphic_subroutine(_MODULES)
def mark_improvements(family: Any, search: SearchArrays, node: int) -> None:
    """Store `improves_score` of each column that is not a parent in `search.state`."""
    raise NotImplementedError


@polymorphic_subroutine(_MODULES)
def screen_node(
    family: Any, search: SearchArrays, node: int, is_allowed: Array, selected: Array
) -> None:
    """Fill `selected` with allowed variables that would improve the score of `node`.

    The first `MARGINAL_COUNT` are the best single additions, and the rest are those that forward
    selection takes from its predecessors.
    """
    raise NotImplementedError
