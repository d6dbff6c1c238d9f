"""Random numbers, for Python code and for kernels."""

import numbers
import random

import networkx as nx
import numpy as np

from .jit import inline_subroutine
from .types import Array, Seed


def make_python_random(seed: Seed) -> random.Random:
    """The generator that NetworkX makes of `seed`. NumPy integers count as integers."""
    plain = int(seed) if isinstance(seed, numbers.Integral) else seed
    try:
        generator: random.Random = nx.utils.create_py_random_state(plain)
    except ValueError:
        raise ValueError(
            f"seed must be an integer, a random generator or None, not {seed!r}"
        ) from None
    return generator


def make_rng(seed: Seed) -> np.random.Generator:
    """A NumPy generator drawn from anything that NetworkX takes as a seed."""
    return np.random.default_rng(make_python_random(seed).randrange(1 << 62))


def make_rng_state(rng: np.random.Generator) -> Array:
    """The state from which a kernel draws with `draw_uniform` and `draw_integer`."""
    return rng.integers(1 << 62, size=1, dtype=np.uint64)


@inline_subroutine
def draw_uniform(rng_state: Array) -> float:
    """A number in [0, 1) by SplitMix64, which compiles far faster than NumPy's generators."""
    rng_state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng_state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 9007199254740992.0


@inline_subroutine
def draw_integer(rng_state: Array, bound: int) -> int:
    """An integer in `range(bound)`."""
    return int(draw_uniform(rng_state) * bound)
