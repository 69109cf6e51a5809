"""Layers, losses and optimisers, as functions of their parameters."""

from typing import Literal, NamedTuple, Unpack

from . import _core, tree
from ._array import Array
from ._convolution import ConvOptions
from ._core import call, call_many
from ._flat import arrays_like, arrays_of
from ._types import Channels, Tree
from ._wrapping import unary

__all__ = [
    "AdamWState", "BatchNorm", "RunningStatistics", "SgdState", "adamw_init", "adamw_step",
    "attention", "batch_norm", "conv1d", "conv2d", "cross_entropy", "dropout", "embedding", "gelu",
    "layer_norm", "linear", "rms_norm", "sgd_init", "sgd_step", "silu",
]  # fmt: skip

silu = unary("nn.silu")


class RunningStatistics(NamedTuple):
    mean: Array
    variance: Array


class BatchNorm(NamedTuple):
    output: Array
    statistics: RunningStatistics


class SgdState(NamedTuple):
    parameters: Tree
    velocity: Tree


class AdamWState(NamedTuple):
    parameters: Tree
    first_moment: Tree
    second_moment: Tree
    steps: Array


def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    """`weight` is (outputs, inputs)."""
    return call("nn.linear", x, weight, bias)


def embedding(indices: Array, table: Array) -> Array:
    return call("nn.embedding", indices, table)


def conv1d(
    x: Array, weight: Array, bias: Array | None = None, **options: Unpack[ConvOptions]
) -> Array:
    return call("nn.conv1d", x, weight, bias, **options)


def conv2d(
    x: Array, weight: Array, bias: Array | None = None, **options: Unpack[ConvOptions]
) -> Array:
    return call("nn.conv2d", x, weight, bias, **options)


def layer_norm(
    x: Array, weight: Array | None = None, bias: Array | None = None, *, epsilon: float = 1e-5
) -> Array:
    return call("nn.layer_norm", x, weight, bias, epsilon=epsilon)


def rms_norm(x: Array, weight: Array | None = None, *, epsilon: float = 1e-5) -> Array:
    return call("nn.rms_norm", x, weight, epsilon=epsilon)


def batch_norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    statistics: tuple[Array, Array],
    *,
    training: bool = True,
    momentum: float = 0.1,
    epsilon: float = 1e-5,
    channels: Channels = "first",
) -> BatchNorm:
    options = {"training": training, "momentum": momentum, "epsilon": epsilon, "channels": channels}
    output, *updated = call_many("nn.batch_norm", x, weight, bias, statistics, **options)
    return BatchNorm(output, RunningStatistics(*updated))


def gelu(x: Array, *, approximate: bool = False) -> Array:
    return call("nn.gelu", x, approximate=approximate)


def dropout(key: Array, x: Array, rate: float) -> Array:
    return call("nn.dropout", key, x, rate)


def cross_entropy(
    logits: Array,
    targets: Array,
    *,
    reduction: Literal["mean", "sum", "none"] = "mean",
    label_smoothing: float = 0,
    ignore_index: int | None = None,
) -> Array:
    options = {"label_smoothing": label_smoothing, "ignore_index": ignore_index}
    return call("nn.cross_entropy", logits, targets, reduction=reduction, **options)


def attention(
    queries: Array,
    keys: Array,
    values: Array,
    *,
    is_causal: bool = False,
    mask: Array | None = None,
    scale: float | None = None,
) -> Array:
    """Each is (..., heads, length, features)."""
    return call("nn.attention", queries, keys, values, is_causal=is_causal, mask=mask, scale=scale)


def _no_history(parameters: Tree) -> Tree:
    arrays, structure = arrays_of(parameters)
    return tree.unflatten(structure, map(_core.no_history, arrays))


def _gradients_for(op: str, parameters: Tree, gradients: Tree) -> list[Array]:
    which = f"{op}: the parameters and their gradients"
    return arrays_like(gradients, tree.flatten(parameters)[1], which)


def sgd_init(parameters: Tree) -> SgdState:
    return SgdState(parameters, _no_history(parameters))


def sgd_step(
    state: SgdState,
    gradients: Tree,
    learning_rate: float | Array,
    *,
    momentum: float = 0,
    weight_decay: float = 0,
    nesterov: bool = False,
) -> SgdState:
    arrays, structure = arrays_of(state)
    given = _gradients_for("sgd_step", state.parameters, gradients)
    stepped = _core.sgd_step(arrays, given, learning_rate, momentum, weight_decay, nesterov)
    return SgdState(*tree.unflatten(structure, stepped))


def adamw_init(parameters: Tree) -> AdamWState:
    steps = _core.no_steps(arrays_of(parameters)[0])
    return AdamWState(parameters, _no_history(parameters), _no_history(parameters), steps)


def adamw_step(
    state: AdamWState,
    gradients: Tree,
    learning_rate: float | Array,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    weight_decay: float = 0.01,
) -> AdamWState:
    arrays, structure = arrays_of(state)
    given = _gradients_for("adamw_step", state.parameters, gradients)
    stepped = _core.adamw_step(arrays, given, learning_rate, beta1, beta2, epsilon, weight_decay)
    return AdamWState(*tree.unflatten(structure, stepped))
