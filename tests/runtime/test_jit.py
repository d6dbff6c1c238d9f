"""The disk cache of compiled kernels."""

import shutil
from pathlib import Path

import nx_community_dag as ncd

from .processes import run_python

CALLER_SOURCE = """
from .callee import Arguments, get_version
from .runtime.jit import kernel

@kernel
def call_get_version(arguments):
    return get_version() + arguments.offset

print(call_get_version(Arguments(0)))
"""
CALLEE_SOURCE = """
from typing import NamedTuple
from .runtime.jit import subroutine

class Arguments{0}(NamedTuple):
    offset: int

Arguments = Arguments{0}

@subroutine
def get_version():
    return {0}
"""


def test_an_upgrade_that_changes_another_file_invalidates_the_cache(tmp_path):
    package_directory = tmp_path / "upgraded"
    runtime_directory = Path(ncd.__file__).parent / "runtime"
    shutil.copytree(runtime_directory, package_directory / "runtime")
    (package_directory / "caller.py").write_text(CALLER_SOURCE)
    outputs = []
    for version in (1, 2):
        (package_directory / "callee.py").write_text(CALLEE_SOURCE.format(version))
        environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        outputs.append(run_python("import upgraded.caller", tmp_path, **environment).stdout)
    assert outputs == ["1\n", "2\n"]
    assert list((tmp_path / "cache").rglob("*.nbi"))


def test_kernels_run_where_no_cache_can_be_written():
    # Permissions do not stop root, so the check that Numba makes is made to fail.
    source = """
        import scipy.sparse, tempfile
        def deny_access(*args, **kwargs):
            raise PermissionError
        tempfile.TemporaryFile = deny_access
        print(len(ncd.from_scipy_sparse_array(scipy.sparse.eye_array(3))))
    """
    process = run_python(source)
    assert (process.stdout, process.stderr) == ("3\n", "")


def test_the_package_imports_with_the_jit_disabled():
    process = run_python("ncd.learn_dag, ncd.sbm_communities", NUMBA_DISABLE_JIT="1")
    assert (process.returncode, process.stderr) == (0, "")


def test_importing_networkx_loads_no_heavy_library():
    process = run_python("import sys; print({'numba', 'scipy', 'sklearn'} & sys.modules.keys())")
    assert process.stdout == "set()\n"


def test_compilation_is_announced_once_and_only_where_a_bar_would_show():
    source = """
        import sys
        from nx_community_dag.runtime.dispatch import dispatchable
        import numba

        @dispatchable
        def compile_function(*, progress=None):
            numba.njit(lambda: 0)()

        for progress in (None, False, True, True):
            compile_function(progress=progress)
            print(progress, file=sys.stderr)
    """
    lines = run_python(source).stderr.split()
    assert lines[:2] == ["None", "False"]
    assert lines[-2:] == ["True", "True"]
    assert lines.count("compiling") == 1
