import doctest

import networkx as nx
import numpy as np
import pytest

import nx_community_dag as ncd


@pytest.mark.parametrize("name", ncd.__all__)
def test_the_examples_in_a_docstring_run(name):
    public = getattr(ncd, name)
    assert public.__doc__
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(public, name, False, {"nx": nx, "np": np, "ncd": ncd}):
        assert runner.run(test).failed == 0
