"""PyTorch eager, torch.compile and jax.jit, as contenders."""

import ctypes
import os
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate

import method
import torch
from formulas import Array, Dialect, Formula, Results, formulas
from results import Run

# Fusile uses TF32 only when asked. PyTorch's convolutions and JAX do by default.
torch.backends.cudnn.allow_tf32 = False

TORCH_FORMULAS = formulas(
    Dialect(
        torch,
        torch.erf,
        torch.rsqrt,
        lambda x, dtype: x.to(dtype),
        torch.softmax,
        lambda x: torch.logsumexp(x, -1),
        lambda x, gain, bias: torch.layer_norm(x, x.shape[-1:], gain, bias),
        lambda *inputs: torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True),
        torch.func.grad,
        lambda x: x.sort().values,
        lambda x, weights, stride, padding: torch.conv2d(x, weights, None, stride, padding),
    )
)


@dataclass
class Peer:
    """A function with its inputs, and the way to wait for its results."""

    function: Formula
    inputs: Sequence[Array]
    wait: Callable[[Results], object]
    gpu: bool

    def burst(self, calls: int) -> float:
        """Seconds a call. On a GPU the calls queue up, and one wait ends them."""
        start = time.perf_counter()
        for remaining in reversed(range(calls)):
            results = self.function(*self.inputs)
            if remaining == 0 or not self.gpu:
                self.wait(results)
        return (time.perf_counter() - start) / calls

    def results(self) -> list[torch.Tensor]:
        results = self.function(*self.inputs)
        self.wait(results)
        return [torch.from_dlpack(result) for result in results]


def peak_bytes(peer: Peer) -> int:
    """The most that PyTorch's allocator holds during one call, beyond what it held before."""
    if peer.gpu:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        peer.burst(1)
        return int(torch.cuda.max_memory_allocated() - before)
    with torch.profiler.profile(profile_memory=True) as profile:
        peer.burst(1)
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(accumulate(event.nbytes() for event in events), default=0))


def torch_peer(function: Formula, inputs: Sequence[torch.Tensor]) -> Peer:
    gpu = inputs[0].is_cuda
    return Peer(function, inputs, lambda _: gpu and torch.cuda.synchronize(), gpu)


def jax_peer(function: Formula, inputs: Sequence[torch.Tensor]) -> Peer:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_enable_x64", any(x.dtype == torch.float64 for x in inputs))
    arrays = jax.block_until_ready([jax.numpy.from_dlpack(x) for x in inputs])
    return Peer(jax.jit(function), arrays, jax.block_until_ready, inputs[0].is_cuda)


def eager(workload: str, inputs: Sequence[torch.Tensor]) -> Peer:
    return torch_peer(TORCH_FORMULAS[workload], inputs)


def compiled(workload: str, inputs: Sequence[torch.Tensor]) -> Peer:
    torch.compiler.reset()  # or a formula's second workload would test the first one's guards
    return torch_peer(torch.compile(TORCH_FORMULAS[workload], dynamic=False), inputs)


def jitted(workload: str, inputs: Sequence[torch.Tensor]) -> Peer:
    import jax
    import jax.numpy as jnp

    # The others compute 16-bit floats in float32 too.
    def softmax(x: Array, axis: int) -> Array:
        return jax.nn.softmax(x.astype(jnp.float32), axis).astype(x.dtype)

    def logsumexp(x: Array) -> Array:
        return jax.nn.logsumexp(x.astype(jnp.float32), -1).astype(x.dtype)

    def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
        centred = x.astype(jnp.float32) - x.mean(-1, jnp.float32, keepdims=True)
        scale = jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
        return (centred * scale * gain + bias).astype(x.dtype)

    def attention(*inputs: Array) -> Array:
        by_position = (x.swapaxes(1, 2) for x in inputs)
        return jax.nn.dot_product_attention(*by_position, is_causal=True).swapaxes(1, 2)

    def conv2d(x: Array, weights: Array, stride: int, padding: int) -> Array:
        return jax.lax.conv_general_dilated(x, weights, [stride] * 2, [(padding, padding)] * 2)

    dialect = Dialect(
        jnp,
        jax.lax.erf,
        jax.lax.rsqrt,
        jnp.astype,
        softmax,
        logsumexp,
        layer_norm,
        attention,
        jax.grad,
        jnp.sort,
        conv2d,
    )
    return jax_peer(formulas(dialect)[workload], inputs)


PEERS = {"eager": eager, "compile": compiled, "jax": jitted}


def warm_up(names: Collection[str], device: torch.device) -> str:
    """Loads each peer's compiler with a function that no workload has. Returns the versions."""
    if device.type == "cpu":
        keep_freed_memory()
        if "compile" in names:
            require_vector_instructions()
    unrelated = torch.arange(77, dtype=torch.int32, device=device)
    versions = [f"PyTorch {torch.__version__}"]
    if "compile" in names:
        torch.compile(lambda x: x % 3 + x)(unrelated)
    if "jax" in names:
        import jax

        jax.jit(lambda x: x % 3 + x)(jax.numpy.from_dlpack(unrelated)).block_until_ready()
        versions.append(f"JAX {jax.__version__}")
    return ", ".join(versions)


def start_run(device: torch.device, versions: str, rounds: int) -> Run:
    """Measures the speed of a copy, and prints what the run is made on."""
    source = torch.rand(1 << (28 if device.type == "cuda" else 25), device=device)
    copy = torch_peer(lambda a, b: (a.copy_(b),), [torch.zeros_like(source), source])
    bandwidth = 2 * int(source.nbytes) / method.median_seconds({"copy": copy}, rounds)["copy"]
    hardware = method.hardware_of(device)
    print(f"{hardware}; {versions}; a copy moves {bandwidth / 1e9:.0f} GB/s\n")
    return Run(hardware, device.type, len(os.sched_getaffinity(0)), versions, bandwidth)


def keep_freed_memory() -> None:
    """Stops glibc from unmapping each large result, which has a peer fault it in again."""
    m_trim_threshold, m_mmap_max, m_arena_max = -1, -4, -8
    libc = ctypes.CDLL("libc.so.6")
    libc.mallopt(m_mmap_max, 0)
    libc.mallopt(m_trim_threshold, -1)
    libc.mallopt(m_arena_max, 1)  # other arenas map their large blocks regardless


def require_vector_instructions() -> None:
    """Inductor silently writes scalar code if its probe of the CPU fails."""
    from torch._inductor import cpu_vec_isa

    if not cpu_vec_isa.pick_vec_isa():
        raise SystemExit(
            "torch.compile detects no vector instructions, so the comparison would be unfair. "
            "Check that g++ and Python's headers are installed, or pass --skip compile."
        )
