"""Programs that end while their daemon threads are inside the library."""

import subprocess
import sys

import pytest

PROGRAM = """
import atexit, sys, threading, time
import fusile as fu

def compile_more(count):
    x = fu.arange(1000)
    for _ in range(count):
        x = fu.maximum(x + 1, 0)
    int(fu.sum(x))

def slow_loss(x):
    time.sleep(0.001)
    return fu.sum(x * x)

def repeat():
    for count in range(sys.maxsize):
        {work}

atexit.register(lambda: print(int(fu.sum(fu.arange(5) * 3))))
for _ in range(2):
    threading.Thread(target=repeat, daemon=True).start()
time.sleep(0.3)
sys.exit(7)
"""


@pytest.mark.parametrize(
    "work",
    [
        "fu.ones(3) + 1",
        "compile_more(count)",
        "fu.eval(fu.linalg.svdvals(fu.eye(300) @ fu.ones((300, 300))))",
        "fu.grad(slow_loss)(fu.ones(3))",
        "fu.jit(slow_loss)(fu.ones(3))",
    ],
)
def test_the_exit_is_clean(work):
    command = [sys.executable, "-c", PROGRAM.format(work=work)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout) == (7, "30\n"), ended.stderr
