"""Jobs of two ranks: how they work from Python, and how they end when one goes wrong."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from conftest import device_names

import fusile as fu

LAUNCH = Path(__file__).parents[1] / "launch"
START = "import os, sys, time, fusile as fu\nfrom fusile import dist\n"


def launch(script):
    command = [LAUNCH, "2", sys.executable, "-c", START + textwrap.dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_without_a_launcher_there_is_one_rank_and_no_mpi():
    assert (fu.dist.rank(), fu.dist.size(), fu.dist.local_rank()) == (0, 1, 0)
    assert fu.dist.all_reduce({"w": fu.arange(3.0)}, "mean")["w"].tolist() == [0, 1, 2]
    fu.dist.barrier()
    assert "libmpi" not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("variables", "outcome"),
    [
        ({"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}, "torchrun started 2 ranks"),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "4"}, "srun started 4 ranks"),
        ({"RANK": "0", "WORLD_SIZE": "1"}, "alone: 5"),
        ({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, "alone: 5"),  # a batch script
    ],
)
def test_ranks_that_cannot_be_joined_are_refused(variables, outcome):
    script = START + "print('alone:', int(dist.all_reduce(fu.asarray(5))))"
    job = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True
    )
    assert outcome in (job.stderr if job.returncode else job.stdout)


def test_a_launcher_inside_mpirun_is_refused():
    job = launch("os.environ['WORLD_SIZE'] = '8'; dist.barrier()")
    assert job.returncode != 0
    assert "torchrun started 8 ranks (WORLD_SIZE), and MPI sees 2" in job.stderr


def test_two_ranks_share_arrays_and_gradients():
    job = launch("""
        dist.init(timeout_seconds=60)
        x = fu.asarray([1.0, 2.0]) * (dist.rank() + 1)
        assert dist.all_gather(x).tolist() == [1, 2, 2, 4]
        assert dist.reduce_scatter(x).tolist() == [[3], [6]][dist.rank()]
        assert dist.broadcast(x, 1).tolist() == [2, 4]

        @fu.jit
        def step(weights, x):
            return dist.all_reduce(fu.grad(lambda p: fu.sum(p["w"] * x + p["b"]))(weights), "mean")

        gradients = step({"w": fu.ones(2), "b": fu.ones(())}, x)
        assert gradients["w"].tolist() == [1.5, 3] and float(gradients["b"]) == 2
        if (child := os.fork()) == 0:
            try:
                dist.barrier()
            except fu.DeviceError as error:
                sys.exit(0 if "after a fork" in str(error) else 1)
            sys.exit(1)
        assert os.waitpid(child, 0)[1] == 0
        dist.barrier()
        if dist.rank() == 0:
            time.sleep(0.3)
            print("done")
    """)
    assert (job.returncode, job.stdout) == (0, "done\n"), job.stderr


@pytest.mark.parametrize("name", [x for x in device_names() if x != "check"])
def test_training_with_overlap_and_shards_matches_one_process(name):
    ranks = 3 if name.startswith("cuda") else 2
    command = [LAUNCH, str(ranks), sys.executable, Path(__file__).with_name("data_parallel.py")]
    variables = os.environ | {"FUSILE_DEVICE": name}
    job = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)
    assert (job.returncode, job.stdout.count("agrees")) == (0, ranks), job.stderr


def test_ranks_that_disagree_during_an_overlap_all_throw_and_go_on():
    job = launch("""
        def early_and_late(x):
            early, late = x + 1, fu.sort(fu.cumulative_sum(x))
            return [early, late] if dist.rank() == 0 else [late, early]

        step = fu.jit(lambda x: dist.all_reduce(early_and_late(x), bucket_bytes=0))
        try:
            step(fu.ones(3))
        except fu.CollectiveError as error:
            print("rank 1 called all_reduce (sum) of leaf 1 (3,)" in str(error))
        assert float(dist.all_reduce(fu.ones(()))) == 2
    """)
    assert (job.returncode, job.stdout.count("True")) == (0, 2), job.stderr


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("sys.exit(0)", "rank 1 has exited"),
        ("raise KeyError('of its own')", "of its own"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("time.sleep(1000)", "waited 2 s"),
        ("dist.unshard(fu.ones(3), fu.ones(3))", "has shape (2,), and not (3,)"),
        ("dist.all_reduce(fu.ones(4))", "rank 1 called all_reduce (sum) of (4,) float32"),
    ],
)
def test_a_rank_that_goes_wrong_ends_the_job_with_an_error(mishap, message):
    job = launch(f"""
        dist.barrier()
        dist.init(timeout_seconds=2)
        if dist.rank() == 1:
            {mishap}
        dist.all_reduce(fu.ones(3))
    """)
    assert job.returncode != 0
    assert message in job.stderr


def test_a_program_may_start_and_end_mpi_itself():
    job = launch("""
        import ctypes
        mpi = ctypes.CDLL("libmpi.so", ctypes.RTLD_GLOBAL)
        mpi.MPI_Init(None, None)
        assert float(dist.all_reduce(fu.ones(()))) == 2
        mpi.MPI_Finalize()
        try:
            dist.barrier()
        except fu.CollectiveError as error:
            print(error)
    """)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("MPI has been shut down") == 2
