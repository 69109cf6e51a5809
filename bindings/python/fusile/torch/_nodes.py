"""One node of an FX graph, as Fusile's ops."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

import fusile as fu

from ._lowerings import LOWERINGS
from ._lowerings.draws import DRAWS
from ._lowerings.table import Result, cast
from ._types import SYMBOLIC, Sizes, dtype_of

# How a lowering, or an op of Fusile's, declines its operands.
REFUSALS = NotImplementedError, ValueError, TypeError, IndexError
_NUMBERS = *SYMBOLIC, int, float


def fake(node: fx.Node) -> Any:
    """What it gives, as tensors without values."""
    return node.meta.get("val")


def is_number(node: fx.Node) -> bool:
    """Whether it only works out a size, or a number from sizes."""
    return isinstance(fake(node), _NUMBERS) and not node.meta.get("unbacked_bindings")


def is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return bool(getattr(node.target, "is_view", False))


def tensor_inputs(node: fx.Node) -> list[fx.Node]:
    return [each for each in node.all_input_nodes if not isinstance(fake(each), _NUMBERS)]


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    return [x for x in tree_leaves(fake(node)) if isinstance(x, torch.Tensor)]


def _arguments(node: fx.Node) -> Iterator[Any]:
    """All that the op's schema lists, in its order."""
    yield from node.args
    if schema := getattr(node.target, "_schema", None):
        for parameter in schema.arguments[len(node.args) :]:
            yield node.kwargs.get(parameter.name, parameter.default_value)


def _conformed(x: Any, example: Any) -> Any:
    if isinstance(x, list | tuple):
        return list(map(_conformed, x, example))
    if x is None or example is None:
        return None
    # PyTorch lets a scalar have an axis 0, so some lowerings give it one.
    return cast(fu.reshape(x, ()) if example.ndim == 0 else x, dtype_of(example.dtype))


def lower(
    node: fx.Node, arrays: Callable[[fx.Node], Any], sizes: Sizes, key: fu.Array | None = None
) -> Any:
    """`arrays` gives what the earlier nodes became. Random ops draw from `key`."""
    if node.target is operator.getitem:
        return arrays(node.args[0])[node.args[1]]

    def value(operand: fx.Node) -> Any:
        is_array = operand in tensors
        return arrays(operand) if is_array else sizes(fake(operand))

    tensors = tensor_inputs(node)
    arguments = list(_arguments(node))
    out = Result(fake(node), fx.map_arg(arguments, fake), sizes, key)
    return _conformed(LOWERINGS[node.target](out, *fx.map_arg(arguments, value)), fake(node))


def why_lacking(node: fx.Node, hints: Sizes) -> str | None:
    """Tries the lowering at the sizes that were seen. It only records ops, so it costs little."""

    def stand_in(operand: fx.Node) -> fu.Array:
        x = fake(operand)
        if not isinstance(x, torch.Tensor) or x.layout != torch.strided or x.is_nested:
            raise NotImplementedError("an operand is no dense tensor")
        return fu.zeros(hints.shape(x.shape), dtype=dtype_of(x.dtype))

    if node.target not in LOWERINGS:
        return ""
    try:
        for x in tensors_of(node):
            hints.shape(x.shape)
        with fu.defaults(device="cpu"):
            results = lower(node, stand_in, hints, fu.random.key(0))
    except REFUSALS as error:
        return str(error)
    pairs = [(results, fake(node))]
    if isinstance(results, list):
        places = [user.args[1] for user in node.users if user.users]
        if any(place >= len(results) for place in places):
            return "its further results are used"
        pairs = [(results[place], fake(node)[place]) for place in places]
    for x, example in pairs:
        if example is not None and (x is None or x.shape != hints.shape(example.shape)):
            return "Fusile's op does not give a result that is used"
    return None


def op_of(node: fx.Node) -> Any:
    """AOTAutograd wraps an op that has effects, to keep it in order."""
    return node.args[1] if node.target is torch.ops.higher_order.with_effects else node.target


def describe(node: fx.Node, reason: str) -> str:
    op = op_of(node)
    name = str(op) if hasattr(op, "namespace") else op.__name__
    return f"{name} ({reason})" if reason else name


def is_random(node: fx.Node) -> bool:
    return LOWERINGS.get(node.target) in DRAWS
