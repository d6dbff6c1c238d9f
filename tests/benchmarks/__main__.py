"""Usage: python -m tests.benchmarks SUITE [PART ...]

A suite is a module here. Its parts are its functions named `bench_PART`, which either print a
table or yield benchmarks.
"""

import importlib
import sys

from . import harness

if len(sys.argv) < 2:
    sys.exit(__doc__)
suite = vars(importlib.import_module(f"{__package__}.{sys.argv[1]}"))
for name in [f"bench_{part}" for part in sys.argv[2:]] or suite:
    if name.startswith("bench_") and (benchmarks := suite[name]()):
        harness.print_header(*harness.HEADER)
        for benchmark in benchmarks:
            harness.run(benchmark)
