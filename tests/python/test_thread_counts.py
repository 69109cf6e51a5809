"""How many threads work, each time in a new process."""

import os
import subprocess
import sys

import pytest

CORES = len(os.sched_getaffinity(0))
PRELUDE = """
import os, time
from pathlib import Path
import fusile as fu

def work():
    float(fu.sum(fu.exp(fu.zeros(1 << 22) + fu.arange(1 << 22) * 1e-7)))

def helpers():
    tasks = Path("/proc/self/task").iterdir()
    return [int(task.name) for task in tasks if (task / "comm").read_text() == "fusile\\n"]

def share_of_other_threads(call):
    call()
    time.sleep(0.5)  # OpenBLAS's threads spin for a while after they start
    whole, own = time.process_time(), time.thread_time()
    call()
    return 1 - (time.thread_time() - own) / (time.process_time() - whole)

def factorise():
    a = fu.random.normal(fu.random.key(0), (500, 500), fu.float64)
    return fu.linalg.svd(a).S.tolist()
"""


def run(program, first="", **variables):
    command = sys.executable, "-c", first + PRELUDE + program
    environment = os.environ | {"FUSILE_DEVICE": "cpu"} | variables
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    return finished.stdout.strip() or finished.stderr


@pytest.mark.parametrize("count", [1, 3])
def test_the_variable_sets_the_count(count):
    program = "work(); time.sleep(0.2); print(len(helpers()) + 1)"
    assert run(program, FUSILE_THREADS=str(count)) == str(count)


@pytest.mark.parametrize("text", ["0", "two", "4x", "99999999999"])
def test_a_count_that_is_no_count_is_refused(text):
    assert f"FUSILE_THREADS is '{text}'; use a number" in run("work()", FUSILE_THREADS=text)


def test_helpers_sleep_after_the_option_is_lowered():
    program = """
work()
fu.set_options(threads=2)
def many():
    for _ in range(20):
        work()
def switches():
    return [Path(f"/proc/self/task/{task}/schedstat").read_text() for task in sorted(helpers())]
many()
time.sleep(0.2)
before = switches()
many()
print(len(before), sum(a == b for a, b in zip(before, switches())))
"""
    assert run(program, FUSILE_THREADS="4") == "3 2"


@pytest.mark.parametrize(("setting", "count"), [("", "1"), ("fu.set_options(threads=1)", "2")])
def test_lapack_keeps_to_one_thread(setting, count):
    program = f"{setting}\nprint(share_of_other_threads(factorise))"
    assert float(run(program, FUSILE_THREADS=count, OPENBLAS_NUM_THREADS="2")) < 0.02


def test_lapacks_bits_do_not_follow_the_variable_of_openblas():
    found = [run("print(factorise())", FUSILE_THREADS="2", OPENBLAS_NUM_THREADS=n) for n in "12"]
    assert found[0].startswith("[") and found[0] == found[1]


@pytest.mark.skipif(CORES < 2, reason="there is only one core to be bound to")
def test_openmps_binding_of_the_main_thread_takes_no_cores_away():
    # PyTorch loads the same library, which binds the thread that loads it.
    first = "import ctypes; ctypes.CDLL('libgomp.so.1')"
    program = """
work()
time.sleep(0.2)
print(len(os.sched_getaffinity(0)), {len(os.sched_getaffinity(task)) for task in helpers()})
"""
    assert run(program, first, OMP_PROC_BIND="true", OMP_PLACES="threads") == f"1 {{{CORES}}}"
