"""A learner's result, before any p-values or orientations are computed."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import networkx as nx
import numpy as np

from ...runtime.types import Array
from .._data.constraints import UNPENALIZED, Edge, EdgeConstraints
from .._data.standardized import StandardizedData
from .fitted import FittedDAG


class SelectedNoise(StrEnum):
    """A value of ``noise`` that repeats the choice of "auto" without assuming it to be true."""

    EQUAL = "equal"


@dataclass(frozen=True, eq=False)
class LearnedDAG:
    """A fitted DAG, with the data and the model that it was learned under."""

    standardized: StandardizedData  # the table as it is
    fitted: FittedDAG  # to the data that the learner scored: `standardized` or its `search_data`
    constraints: EdgeConstraints
    equal: bool  # whether the score has one noise variance
    assumes_equal: bool  # whether the user stated that, so that it may orient edges
    penalty: float = 0.0
    parameters: dict[str, Any] = field(default_factory=dict)  # `tau` and `mu` of `mle_dag`
    graph: nx.DiGraph | None = None  # the annotated result, if the learner has already built it
    non_gaussian: bool = False  # whether the user stated that the noise may orient edges

    @property
    def named_edges(self) -> list[Edge]:
        """The edges between varying columns, by name."""
        names = self.standardized.names
        return [(names[u], names[v]) for u, v in self.fitted.edges.T.tolist()]

    def compute_score(self, fitted: FittedDAG) -> float:
        """Return the penalised deviance of `fitted` under this noise model and penalty."""
        return self.compute_penalty(fitted.edges) - 2 * fitted.compute_log_likelihood(self.equal)

    def compute_penalty(self, edges: Array) -> float:
        """Return the total penalty of the (2, m) `edges`."""
        status = self.constraints.get_status(edges[1], edges[0])
        return float(np.count_nonzero(status < UNPENALIZED) * self.penalty)

    @property
    def tuning_options(self) -> dict[str, Any]:
        """The options with which the same learner fits the same model again."""
        if self.parameters:
            return dict(self.parameters)
        if self.non_gaussian:
            return {"noise": "non_gaussian", "penalty": self.penalty}
        equal = "equal" if self.assumes_equal else SelectedNoise.EQUAL
        return {"noise": equal if self.equal else "unequal", "penalty": self.penalty}
