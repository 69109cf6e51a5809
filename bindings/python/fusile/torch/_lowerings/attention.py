"""The fused forms of `scaled_dot_product_attention`, which PyTorch chooses by the device."""

import operator
from typing import Any

import torch
from torch import fx

import fusile as fu
from fusile import Array

from .table import Result, aten, is_same, lowers, require

_FORWARD = [
    aten._scaled_dot_product_cudnn_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
]
_BACKWARD = [
    aten._scaled_dot_product_cudnn_attention_backward.default,
    aten._scaled_dot_product_efficient_attention_backward.default,
    aten._scaled_dot_product_flash_attention_backward.default,
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default,
]


def _by_name(op: Any, arguments: Any, named: dict[str, Any]) -> dict[str, Any]:
    parameters = op._schema.arguments
    found = {each.name: each.default_value for each in parameters} | named
    return found | {each.name: x for each, x in zip(parameters, arguments, strict=False)}


def _operands(named: dict[str, Any]) -> tuple[Any, ...]:
    mask = named.get("attn_mask", named.get("attn_bias"))
    return named["query"], named["key"], named["value"], mask, named["is_causal"], named["scale"]


def _attend(
    queries: Array, keys: Array, values: Array, mask: Any, is_causal: bool, scale: float | None
) -> Array:
    rows, columns = queries.shape[-2], keys.shape[-2]
    # PyTorch aligns the first query with the first key, and Fusile the last with the last.
    if is_causal and not is_same(rows, columns):
        is_seen = fu.arange(rows)[:, None] >= fu.arange(columns)
        if mask is not None:
            is_seen = fu.where(is_seen, mask, False if mask.dtype is fu.bool else -fu.inf)
        mask, is_causal = is_seen, False
    return fu.nn.attention(queries, keys, values, mask=mask, is_causal=is_causal, scale=scale)


def _enter(op: Any) -> None:
    @lowers(op)
    def attention(out: Result, *arguments: Any) -> Array | list[Array]:
        named = _by_name(op, arguments, {})
        require(named["dropout_p"] == 0, "with dropout")
        y = _attend(*_operands(named))
        return y if isinstance(out.example, torch.Tensor) else [y]


for _op in [*_FORWARD, aten.scaled_dot_product_attention.default]:
    _enter(_op)


def attention_backward(slope: torch.Tensor, *operands: Any) -> Any:
    """A backward op that needs nothing of the forward one. This body runs only as a fallback."""
    queries, keys, values, mask, is_causal, scale = operands
    options = {"is_causal": is_causal, "scale": scale, "enable_gqa": True}
    attend = torch.nn.functional.scaled_dot_product_attention
    _, pull_back = torch.func.vjp(lambda *x: attend(*x, mask, **options), queries, keys, values)
    return pull_back(slope)


@lowers(attention_backward)
def attention_gradients(_: Result, slope: Array, *operands: Any) -> Any:
    return fu.vjp(lambda *x: _attend(*x, *operands[3:]), *operands[:3])[1](slope)


def drop_attention_statistics(joint: fx.Graph) -> None:
    """Fusile's gradient computes each row's sum again, so the forward pass need not save it."""
    for node in list(joint.nodes):
        if node.target not in _BACKWARD:
            continue
        named = _by_name(node.target, node.args, node.kwargs)
        needs_mask_gradient = any(user.args[1] > 2 and user.users for user in node.users)
        if named["dropout_p"] != 0 or needs_mask_gradient:
            continue
        saved = node.all_input_nodes
        node.target, node.args, node.kwargs = (
            attention_backward,
            (node.args[0], *_operands(named)),
            {},
        )
        for each in saved:
            if each.target is operator.getitem and not each.users:
                joint.erase_node(each)
    joint.eliminate_dead_code()
