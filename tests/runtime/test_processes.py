"""Threads, workers, interrupts and pickling."""

import multiprocessing
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import nx_community_dag as ncd
from nx_community_dag.runtime.parallel import limit_blas_threads

from ..dag.models import simulate_table
from .processes import run_python


def compute_results(_=None):
    G = ncd.dcsbm_graph([3000] * 3, np.eye(3) * 0.008 + 0.001, seed=0)
    rows = simulate_table(530, 150, 0)[1]
    return (
        ncd.sbm_communities(G, 3, seed=0),
        nx.community.leiden_communities(G, seed=0, metric="modularity", backend="community_dag"),
        list(ncd.learn_dag(rows).edges(data=True)),
        list(ncd.mle_dag(rows[:, :40]).edges(data=True)),
        list(ncd.edge_stability(rows[:, :20], resamples=3).edges(data=True)),
    )


@pytest.fixture(scope="module")
def serial():
    with nx.config.backends.community_dag(n_jobs=1):
        return compute_results()


def test_the_thread_count_changes_nothing(serial):
    with nx.config.backends.community_dag(n_jobs=3):
        assert compute_results() == serial


def test_eight_threads_at_once(serial):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(compute_results, range(8))) == [serial] * 8


@pytest.mark.parametrize("method", ["spawn", "fork"] if sys.platform == "linux" else ["spawn"])
def test_workers_after_a_call_in_the_parent(serial, method):
    compute_results()
    with (
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),  # threads and fork
        multiprocessing.get_context(method).Pool(1) as pool,
    ):
        assert pool.apply_async(compute_results).get(120) == serial


def test_the_hash_seed_changes_nothing_and_nothing_prints():
    source = """
        data = ncd.sample_dag(nx.relabel_nodes(ncd.random_dag(12, seed=0), str), 200, seed=0)
        print(ncd.learn_dag(data, tiers=[{"1", "2"}, {"3", "4"}]).edges(data=True))
        print(ncd.total_effect(data, "1", "2", resamples=5))
        print(ncd.module_graph(data, [set("123"), set("456")]).edges(data=True))
    """
    first, second = (run_python(source, PYTHONHASHSEED=seed) for seed in "12")
    assert first.stdout == second.stdout
    assert (first.stdout.count("\n"), first.stderr) == (3, "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_ends_a_call_and_its_threads():
    source = """
        import os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        nx.config.backends.community_dag.n_jobs = 2
        rows = ncd.sample_dag(ncd.random_dag(30, seed=0), 200, seed=0)
        for call in (
            lambda size: ncd.learn_dag(rows, restarts=size),
            lambda size: ncd.edge_stability(rows, restarts=size, resamples=2),
            lambda size: ncd.mle_dag(rows, tol=0.1 / size**50, max_iter=1000 * size),
        ):
            call(1)
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                call(10**6)
            except KeyboardInterrupt:
                print("interrupted")
        time.sleep(1)
        start = time.process_time()
        time.sleep(0.5)
        print("idle" if time.process_time() - start < 0.05 else "a worker is still running")
    """
    assert run_python(source).stdout.split("\n") == ["interrupted"] * 3 + ["idle", ""]


def test_calls_succeed_in_a_thread_that_outlives_the_main_thread():
    source = """
        import threading
        nx.config.backends.community_dag.n_jobs = 2
        rows = np.random.default_rng(0).normal(size=(300, 600))
        def print_results():
            threading.main_thread().join()
            G = nx.karate_club_graph()
            print(len(nx.community.greedy_modularity_communities(G, backend="community_dag")))
            print(len(ncd.learn_dag(rows)), len(ncd.mle_dag(rows[:, :5])))
        ncd.learn_dag(rows)
        threading.Thread(target=print_results).start()
    """
    process = run_python(source)
    assert (process.stdout, process.stderr) == ("3\n600 5\n", "")


def test_results_pickle_and_print_briefly():
    rows = simulate_table(12, 200, 0)[1]
    for result in (
        ncd.linkage_test(rows, [(0, 1)]),
        ncd.pathway_test(rows, [0, 1]),
        ncd.select_dag(rows, criterion="bic"),
        ncd.total_effect(rows, 0, 1, resamples=4),
        ncd.Moments.from_chunks([rows]),
    ):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert len(repr(result)) < 120


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("learn_dag", []), ("mle_dag", []), ("select_dag", []), ("pathway_test", [[0, 1]])],
)
def test_progress_and_the_backend_keyword(name, arguments, capsys):
    getattr(ncd, name)(
        simulate_table(5, 50, 0)[1], *arguments, progress=True, backend="community_dag"
    )
    assert name in capsys.readouterr().err


def test_any_thread_can_start_or_end_the_blas_limit():
    def get_thread_counts():
        return {library["num_threads"] for library in controller.info()}

    controller = ThreadpoolController().select(user_api="blas")
    initial_counts, first, second = get_thread_counts(), limit_blas_threads(), limit_blas_threads()
    with ThreadPoolExecutor(1) as pool:
        with limit_blas_threads():
            assert get_thread_counts() == {1}
        pool.submit(first.__enter__).result()
        assert get_thread_counts() == {1}
        with second:
            pool.submit(first.__exit__, None, None, None).result()
            assert get_thread_counts() == {1}
        assert get_thread_counts() == initial_counts
