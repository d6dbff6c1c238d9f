"""Fixtures that several packages of tests use."""

import pytest

from nx_community_dag.runtime.parallel import limit_blas_threads


@pytest.fixture(autouse=True)
def limit_blas():
    """Idle BLAS threads spin after the tests' own algebra, which slows the other test worker."""
    with limit_blas_threads():
        yield
