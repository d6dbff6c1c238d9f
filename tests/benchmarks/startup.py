"""A fresh process that runs both main functions, against one that only imports libraries."""

import os
import subprocess
import sys
import tempfile
import time

from .harness import print_header, print_row

IMPORTS = "import networkx, numba, sklearn.cluster"
BOTH_JOBS = """
import networkx as nx, nx_community_dag as ncd
ncd.sbm_communities(nx.karate_club_graph(), 2)
ncd.learn_dag(ncd.sample_dag(ncd.random_dag(20, seed=0), 500, seed=0))
"""


def time_process(code, cache_directory):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"NUMBA_CACHE_DIR": cache_directory},
        check=True,
    )
    return time.perf_counter() - start


def bench_startup():
    print_header("process", "seconds", "times the imports")
    with tempfile.TemporaryDirectory() as cache_directory:
        times = {
            f"`{IMPORTS}`": min(time_process(IMPORTS, cache_directory) for _ in range(3)),
            "first run, compiling": time_process(BOTH_JOBS, cache_directory),
            "later runs": min(time_process(BOTH_JOBS, cache_directory) for _ in range(3)),
        }
    for name, seconds in times.items():
        print_row(name, f"{seconds:.2g}", f"{seconds / next(iter(times.values())):.2g}")
