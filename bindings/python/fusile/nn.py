"""Layers, losses and optimisers, as functions of their parameters."""

from typing import NamedTuple

from . import _core, tree
from ._core import Array, call_many
from ._flat import arrays_like, arrays_of
from ._ops import nn as _ops
from ._ops.nn import *
from ._types import Channels, Operand, Quantized, Tree

__all__ = [
    "AdamWState", "BatchNorm", "Quantized", "RunningStatistics", "SgdState", "adamw_init",
    "adamw_step", "batch_norm", "clip_grad_norm", "quantize", "sgd_init", "sgd_step",
]  # fmt: skip
__all__ += _ops.__all__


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
    """Standardises each channel, and gives the updated running statistics too."""
    options = {"training": training, "momentum": momentum, "epsilon": epsilon, "channels": channels}
    output, *updated = call_many("nn.batch_norm", x, weight, bias, statistics, **options)
    return BatchNorm(output, RunningStatistics(*updated))


def quantize(
    weight: Operand, *, bits: int = 8, block: int = 32, offsets: bool = False
) -> Quantized:
    """A weight in levels of 4 or 8 bits, with a scale for each block of inputs."""
    return Quantized(*call_many("nn.quantize", weight, bits=bits, block=block, offsets=offsets))


def clip_grad_norm(gradients: Tree, max_norm: float | Array) -> tuple[Tree, Array]:
    """The gradients, scaled alike to a norm of at most `max_norm`, and the norm that they had."""
    arrays, structure = arrays_of(gradients)
    *clipped, norm = call_many("nn.clip_grad_norm", arrays, max_norm)
    return tree.unflatten(structure, clipped), norm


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
