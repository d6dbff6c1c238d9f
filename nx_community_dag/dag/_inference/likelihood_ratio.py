"""The likelihood ratio of a set of edges."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, chdtrc

from .._model.fitted import FittedDAG


class LikelihoodRatio(NamedTuple):
    pvalue: float
    statistic: float
    df: int


def compute_likelihood_ratio(
    null: FittedDAG, alternative: FittedDAG, equal: bool, max_statistic: float
) -> LikelihoodRatio:
    """Test the edges that `alternative` adds to `null`, counting at most `max_statistic`."""
    columns = np.rint(null.degrees_of_freedom - alternative.degrees_of_freedom).clip(0)
    added = columns * alternative.widths
    gain = 2 * (alternative.compute_log_likelihood(equal) - null.compute_log_likelihood(equal))
    df = int(added.sum())
    if gain <= 0 or max_statistic <= 0 or not df:
        return LikelihoodRatio(1.0, 0.0, df)
    is_new = ~np.isin([len(added), 1] @ alternative.edges, [len(added), 1] @ null.edges)
    fraction = min(max_statistic / gain, 1) / alternative.missing_inflation[is_new].max(initial=1)
    if equal:
        statistic = (
            fraction * null.degrees_of_freedom.sum() * (1 - alternative.rss.sum() / null.rss.sum())
        )
        return LikelihoodRatio(float(chdtrc(df, statistic)), float(statistic), df)
    children = np.flatnonzero(added)
    logs = fraction * np.log(null.rss / alternative.rss)[children].clip(0)
    degrees_of_freedom = alternative.degrees_of_freedom[children]
    statistic = (degrees_of_freedom + added[children] / 2 - 1) @ logs  # with Bartlett's correction
    if len(children) == 1:  # the F test
        return LikelihoodRatio(
            betainc(degrees_of_freedom / 2, df / 2, np.exp(-logs)).item(), float(statistic), df
        )
    return LikelihoodRatio(float(chdtrc(df, statistic)), float(statistic), df)
