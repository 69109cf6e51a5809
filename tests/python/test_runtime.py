import asyncio
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import fusile as fu


def test_an_expression_is_one_kernel_that_runs_when_it_is_read():
    x = fu.asarray([1.0, 2.0])
    fu.reset_stats()
    y = fu.sum(fu.exp(x) * 2 + x)
    assert "kernel 1 of 1" in fu.explain(y)
    assert "test_runtime.py" in fu.explain(y)
    with fu.options(fuse=False):
        assert "kernel 2" in fu.explain(y)
    assert fu.stats().launches == 0
    fu.eval({"y": y})
    assert fu.stats().launches == 1


def test_an_op_keeps_the_options_of_its_call():
    tiny = fu.asarray([2.0**-126])
    before = tiny / 2
    with fu.options(flush_subnormals=True), fu.options(threads=1):
        inside = tiny / 2
        assert float(before[0]) == 2.0**-127
    assert float(inside[0]) == 0


def test_options_change_only_what_they_name():
    with fu.options(memory_limit=1 << 10):
        fu.set_options(threads=0)
        with fu.options(deterministic=True), pytest.raises(MemoryError):
            fu.eval(fu.ones(1000))
    fu.eval(fu.ones(1000))


def test_empty_cache_gives_back_what_no_array_holds():
    fu.eval(fu.ones(1 << 20))
    cached = fu.stats().cached_bytes
    fu.empty_cache()
    assert fu.stats().cached_bytes <= cached - (4 << 20)


def test_adding_to_each_row_copies_nothing():
    x = fu.zeros((300, 1000))
    fu.eval(x)
    fu.reset_stats()
    for i in range(len(x)):
        x[i] += i
    assert x[:, 7].tolist() == list(range(300))
    assert fu.stats().peak_bytes - fu.stats().live_bytes < 600_000


def test_defaults_belong_to_a_task():
    async def made(**chosen):
        with fu.defaults(**chosen):
            await asyncio.sleep(0)
            x = fu.arange(2) / 2
            return x.dtype, x.device.name

    async def both():
        return await asyncio.gather(made(float_dtype=fu.float64), made(device="check"))

    assert asyncio.run(both()) == [(fu.float64, "cpu"), (fu.float32, "check")]
    assert fu.zeros(1).dtype == fu.float32


def test_other_threads_run_during_a_computation_and_ctrl_c_ends_it():
    start = fu.asarray(1)
    endless = fu.while_loop(lambda x: x > 0, lambda x: x * 1, start)
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        fu.eval(endless)
    assert start + 1 == 2


def test_threads_share_a_jit_function():
    step = fu.jit(fu.grad(lambda x, n: fu.sum(x * x) * n))
    x = fu.ones(1000)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: float(step(x, n)[0]), range(100)))
    assert found == list(range(0, 200, 2))


def test_the_interpreter_exits_quietly_with_work_pending():
    program = """
import fusile as fu, numpy as np
f = fu.jit(fu.custom_jvp(fu.sin, lambda x, y, dx: dx))
kept = f(fu.from_dlpack(np.ones(3))), fu.from_dlpack(np.ones(3)) + 1, np.asarray(fu.ones(2))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")
