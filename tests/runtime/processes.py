"""Running source code in a new interpreter."""

import os
import subprocess
import sys
import textwrap

_IMPORTS = "import networkx as nx, numpy as np, nx_community_dag as ncd\n"


def run_python(source, working_directory=None, **environment):
    """Return the completed process of `source`, run after the usual imports."""
    return subprocess.run(
        [sys.executable, "-c", _IMPORTS + textwrap.dedent(source)],
        cwd=working_directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
