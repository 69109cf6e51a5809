"""The calls that PyTorch, JAX and Fusile each spell in their own way."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from types import CodeType
from typing import Any

import torch
from torch.nn import functional

from .program import Array

Step = Callable[..., Any]


class Library(ABC):
    """The programs use `xp` for all that has NumPy's name, and `nn` for the activations."""

    xp: Any
    nn: Any
    grad: Callable[..., Callable[..., Any]]
    scan: Callable[..., tuple[Any, Any]]
    while_loop: Callable[[Step, Step, Any], Any]
    rsqrt: Callable[[Array], Array]
    solve: Callable[[Array, Array], Array]
    cholesky: Callable[[Array], Array]

    def astype(self, x: Array, dtype: Any) -> Array:
        return x.astype(dtype)

    def float32(self, x: Array) -> Array:
        return self.astype(x, self.xp.float32)

    def pad(self, x: Array, width: int) -> Array:
        """With zeros, on all sides of a matrix."""
        return self.xp.pad(x, width)

    def roll(self, x: Array, shifts: tuple[int, int]) -> Array:
        return self.xp.roll(x, shifts, axis=(0, 1))

    def sort(self, x: Array) -> Array:
        return self.xp.sort(x)

    def relu(self, x: Array) -> Array:
        return self.nn.relu(x)

    def gelu(self, x: Array) -> Array:
        return self.nn.gelu(x)

    def softmax(self, x: Array) -> Array:
        return self.nn.softmax(x, -1)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return self.nn.cross_entropy(logits, labels)

    def repeat(self, count: int, step: Step, state: Any) -> Any:
        return self.scan(lambda last, _: (step(last), None), state, None, count)[0]

    def fold(self, step: Step, state: Any, xs: Array) -> Any:
        """`state = step(state, x)` for each row of `xs`."""
        return self.scan(lambda last, x: (step(last, x), None), state, xs)[0]

    def set_at(self, x: Array, key: Any, values: Array) -> Array:
        x[key] = values
        return x

    @abstractmethod
    def index_add(self, x: Array, rows: Array, values: Array) -> Array: ...

    @abstractmethod
    def largest(self, x: Array, count: int) -> Array: ...

    @abstractmethod
    def conv2d(self, x: Array, weights: Array, groups: int = 1) -> Array:
        """Padded so that the image keeps its size."""

    @abstractmethod
    def attention(self, queries: Array, keys: Array, values: Array, is_causal: bool) -> Array: ...


class Torch(Library):
    def __init__(self, compiles_steps: bool = False) -> None:
        """torch.compile would take minutes to unroll a loop, so it may get the body alone."""
        self.xp, self.nn, self.grad, self.rsqrt = torch, functional, torch.func.grad, torch.rsqrt
        self.while_loop = self._while_loop
        # Unlike the plain ones, these do not wait for the device to report a failure.
        self.solve = lambda a, b: torch.linalg.solve_ex(a, b).result
        self.cholesky = lambda a: torch.linalg.cholesky_ex(a).L
        self._compiles_steps = compiles_steps
        self._steps: dict[CodeType, Step] = {}

    def astype(self, x: Array, dtype: Any) -> Array:
        return x.to(dtype)

    def pad(self, x: Array, width: int) -> Array:
        return functional.pad(x, [width] * 4)

    def roll(self, x: Array, shifts: tuple[int, int]) -> Array:
        return x.roll(shifts, (0, 1))

    def sort(self, x: Array) -> Array:
        return x.sort().values

    def repeat(self, count: int, step: Step, state: Any) -> Any:
        step = self._prepared(step)
        for _ in range(count):
            state = step(state)
        return state

    def fold(self, step: Step, state: Any, xs: Array) -> Any:
        step = self._prepared(step)
        for x in xs:
            state = step(state, x)
        return state

    def index_add(self, x: Array, rows: Array, values: Array) -> Array:
        return torch.index_add(x, 0, rows, values)

    def largest(self, x: Array, count: int) -> Array:
        return x.topk(count).values

    def conv2d(self, x: Array, weights: Array, groups: int = 1) -> Array:
        return functional.conv2d(x, weights, padding=weights.shape[2] // 2, groups=groups)

    def attention(self, queries: Array, keys: Array, values: Array, is_causal: bool) -> Array:
        shares_heads = keys.shape[1] < queries.shape[1]
        return functional.scaled_dot_product_attention(
            queries, keys, values, is_causal=is_causal, enable_gqa=shares_heads
        )

    def _while_loop(self, goes_on: Step, step: Step, state: Any) -> Any:
        step = self._prepared(step)
        while goes_on(state):
            state = step(state)
        return state

    def _prepared(self, step: Step) -> Step:
        if self._compiles_steps and step.__code__ not in self._steps:
            self._steps[step.__code__] = torch.compile(step, dynamic=False)
        return self._steps.get(step.__code__, step)


class Jax(Library):
    def __init__(self) -> None:
        import jax

        self.xp, self.nn, self.grad, self.rsqrt = jax.numpy, jax.nn, jax.grad, jax.lax.rsqrt
        self.scan, self.while_loop = jax.lax.scan, jax.lax.while_loop
        self.solve, self.cholesky = jax.numpy.linalg.solve, jax.numpy.linalg.cholesky
        self._lax, self._has_cudnn = jax.lax, jax.default_backend() == "gpu"

    def gelu(self, x: Array) -> Array:
        return self.nn.gelu(x, approximate=False)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        log_likelihoods = self.nn.log_softmax(self.float32(logits))
        return -self.xp.mean(self.xp.take_along_axis(log_likelihoods, labels[:, None], axis=1))

    def set_at(self, x: Array, key: Any, values: Array) -> Array:
        return x.at[key].set(values)

    def index_add(self, x: Array, rows: Array, values: Array) -> Array:
        return x.at[rows].add(values)

    def largest(self, x: Array, count: int) -> Array:
        return self._lax.top_k(x, count)[0]

    def conv2d(self, x: Array, weights: Array, groups: int = 1) -> Array:
        convolve = self._lax.conv_general_dilated
        return convolve(x, weights, (1, 1), "SAME", feature_group_count=groups)

    def attention(self, queries: Array, keys: Array, values: Array, is_causal: bool) -> Array:
        by_position = [x.swapaxes(1, 2) for x in (queries, keys, values)]
        how = "cudnn" if self._has_cudnn and queries.shape[2] > 1 else None
        mixed = self.nn.dot_product_attention(*by_position, is_causal=is_causal, implementation=how)
        return mixed.swapaxes(1, 2)


class Fusile(Library):
    def __init__(self) -> None:
        import fusile as fu

        self.xp, self.nn, self.grad, self.rsqrt = fu, fu.nn, fu.grad, fu.rsqrt
        self.scan, self.while_loop = fu.scan, fu.while_loop
        self.solve, self.cholesky = fu.solve, fu.cholesky

    def relu(self, x: Array) -> Array:
        return self.xp.relu(x)

    def softmax(self, x: Array) -> Array:
        return self.xp.softmax(x)

    def index_add(self, x: Array, rows: Array, values: Array) -> Array:
        return self.xp.index_add(x, rows, values)

    def largest(self, x: Array, count: int) -> Array:
        return self.xp.top_k(x, count)[0]

    def conv2d(self, x: Array, weights: Array, groups: int = 1) -> Array:
        return self.xp.conv2d(x, weights, padding=weights.shape[2] // 2, groups=groups)

    def attention(self, queries: Array, keys: Array, values: Array, is_causal: bool) -> Array:
        return self.nn.attention(queries, keys, values, is_causal=is_causal)
