"""Runs this package and its baselines alternately on one input, and prints a Markdown table."""

import ctypes
import gc
import os
import pickle
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

_SECONDS_PER_CALL, _MAX_CALLS = 1.5, 15
HEADER = ["task", "program", "seconds", "times ours", "accuracy", "peak MB"]
_EXTERNAL_PROGRAM = """
import contextlib, pickle, sys, time
setup, statement, inputs = pickle.load(sys.stdin.buffer)
with contextlib.redirect_stdout(sys.stderr):
    exec(setup, inputs)
    start = time.perf_counter()
    exec(statement, inputs)
    seconds = time.perf_counter() - start
result = inputs["result"]
pickle.dump((result() if callable(result) else result, seconds), sys.stdout.buffer)
"""


@dataclass
class Benchmark:
    """`accuracy` formats any program's result as a short text, and is not timed."""

    task: str
    ours: Callable
    baselines: dict[str, Callable] = field(default_factory=dict)
    accuracy: Callable = lambda result: ""


@dataclass
class ExternalBaseline:
    """A baseline that runs, and is timed, in the interpreter named by an environment variable.

    `setup` and `statement` are source code that sees `inputs` as variables. Only `statement` is
    timed. One of them sets `result` to a value, or to a function that returns it afterwards.
    """

    setup: str
    statement: str
    inputs: dict
    interpreter_variable: str = "NCD_BASELINE_PYTHON"

    def __call__(self):
        process = subprocess.run(
            [os.environ[self.interpreter_variable], "-c", _EXTERNAL_PROGRAM],
            input=pickle.dumps((self.setup, self.statement, self.inputs)),
            capture_output=True,
        )
        if process.returncode:
            raise RuntimeError(process.stderr.decode())
        return pickle.loads(process.stdout)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def measure_in_turn(calls):
    """Return each call's result, median seconds and memory. Alternating cancels machine drift."""
    runs = [_measure_first_call(call) for call in calls]
    for repeat in range(1, _MAX_CALLS):
        for call, (_, times, _) in zip(calls, runs, strict=True):
            is_external = isinstance(call, ExternalBaseline)  # each call starts an interpreter
            if sum(times) < _SECONDS_PER_CALL and not (is_external and repeat > 2):
                times.append(_time_call(call)[1])
    return [(result, statistics.median(times), peak) for result, times, peak in runs]


def measure(call):
    return measure_in_turn([call])[0]


def run(benchmark):
    benchmark.ours()  # loads the compiled kernels
    calls = {"ours": benchmark.ours, **benchmark.baselines}
    runs = measure_in_turn(calls.values())
    for (program, call), (result, seconds, peak) in zip(calls.items(), runs, strict=True):
        ratio = seconds / runs[0][1]
        print_row(
            benchmark.task if program == "ours" else "",
            program,
            f"{seconds:.3g}",
            f"{ratio:.2g}" if ratio < 10 else f"{ratio:.0f}",
            benchmark.accuracy(result),
            "" if isinstance(call, ExternalBaseline) else f"{peak:.0f}",
        )


def _read_megabytes(name):
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _time_call(call):
    if isinstance(call, ExternalBaseline):
        return call()
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def _measure_first_call(call):
    """Return the result, a list with its seconds, and the increase in resident memory (Linux)."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    initial_megabytes = _read_megabytes("VmRSS")
    result, seconds = _time_call(call)
    return result, [seconds], max(_read_megabytes("VmHWM") - initial_megabytes, 0)
