"""Registration of this package's functions with NetworkX's dispatcher."""

import functools
from collections.abc import Callable
from typing import Any, cast

import networkx as nx

from .parallel import limit_blas_threads
from .progress import announce_compilation

IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {}


def dispatchable[F: Callable[..., Any]](function: F) -> F:
    """Let `function` run with and without `backend="community_dag"`.

    It reads its own graphs (`graphs=None`), so NetworkX's conversion cache is never involved.
    """

    @functools.wraps(function)
    def run_function(*args: Any, **kwargs: Any) -> Any:
        with limit_blas_threads(), announce_compilation(kwargs.get("progress")):
            return function(*args, **kwargs)

    name = f"community_dag_{function.__name__}"  # NetworkX's registry of names is global
    wrapper = IMPLEMENTATIONS[name] = cast(F, run_function)
    # NetworkX reads the defaults from the function object, and wrapping doesn't copy them.
    wrapper.__defaults__, wrapper.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return cast(F, nx._dispatchable(wrapper, name=name, graphs=None))
