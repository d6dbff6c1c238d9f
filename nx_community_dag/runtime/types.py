"""Type aliases that the whole package shares."""

import random
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Node = Hashable
type ProgressCallback = Callable[[], object]
type Seed = (
    int | np.integer[Any] | random.Random | np.random.RandomState | np.random.Generator | None
)
