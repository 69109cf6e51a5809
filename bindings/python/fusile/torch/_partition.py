"""Cuts an FX graph into segments for Fusile, and the ops between them that stay with PyTorch."""

import itertools
import operator
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import fx

from ._lowerings.table import aten
from ._nodes import (
    describe,
    fake,
    is_number,
    is_view,
    op_of,
    tensor_inputs,
    tensors_of,
    why_lacking,
)
from ._segment import Segment
from ._types import Sizes, fills_its_memory


class FallbackWarning(UserWarning):
    """An op runs in PyTorch. The results are right, but nothing fuses across it."""


_ONLY_BOOKKEEPING = aten.empty_strided.default, aten._linalg_check_errors.default
_reported: set[Any] = set()


class _Source(NamedTuple):
    """Where a symbol's value comes from: an input, or one of its extents."""

    size: torch.SymInt
    node: fx.Node
    axis: int | None


def _sources(inputs: list[fx.Node]) -> dict[Any, _Source]:
    def candidates(node: fx.Node) -> list[_Source]:
        if isinstance(x := fake(node), torch.Tensor):
            return [_Source(extent, node, axis) for axis, extent in enumerate(x.shape)]
        return [_Source(x, node, None)]

    return {
        source.size.node.expr: source
        for node in reversed(inputs)
        for source in candidates(node)
        if isinstance(source.size, torch.SymInt)
        and source.size.node.expr.is_Symbol
        and source.size.node.hint is not None
    }


def _is_read_as_memory(node: fx.Node) -> bool:
    return any(
        "as_strided" in str(user.target) or (is_view(user) and _is_read_as_memory(user))
        for user in node.users
    )


def _device_of(node: fx.Node, hints: Sizes) -> torch.device | None:
    """Where Fusile runs it, or None if PyTorch does."""
    if not (results := tensors_of(node)):
        return None
    device = results[0].device
    # As in PyTorch, a scalar on the host may meet tensors on a GPU.
    operands = [x for each in tensor_inputs(node) for x in tensors_of(each)]
    is_transfer = any(x.device != device and not (x.is_cpu and x.ndim == 0) for x in operands)
    if is_transfer or node.kwargs.get("pin_memory"):
        return None
    # Fusile's results have no gaps, and PyTorch's may keep those of an operand.
    if not is_view(node) and _is_read_as_memory(node) and not all(map(fills_its_memory, results)):
        return None
    is_known = device.type == "cpu" or (device.type == "cuda" and not torch.version.hip)
    reason = why_lacking(node, hints) if is_known else f"it is on {device}"
    if reason is None:
        return device
    op = op_of(node)
    computes = not is_view(node) and op not in _ONLY_BOOKKEEPING
    if computes and op not in _reported:
        _reported.add(op)
        warnings.warn(f"{describe(node, reason)} runs in PyTorch", FallbackWarning, stacklevel=1)
    return None


def _spans(body: list[fx.Node], hints: Sizes) -> Iterator[tuple[Any, list[fx.Node]]]:
    """Runs of nodes on one device. Arithmetic on sizes joins whichever run it is in."""
    devices: dict[fx.Node, torch.device | None] = {}
    device = None
    for node in body:
        if node.target is not operator.getitem and not is_number(node):
            device = _device_of(node, hints)
        devices[node] = device
    for device, nodes in itertools.groupby(body, devices.get):
        yield device, list(nodes)


class _Span(NamedTuple):
    segment: Segment | None
    in_pytorch: list[fx.Node]  # these follow it


def _divide(
    device: Any, nodes: list[fx.Node], needed: set[fx.Node], symbols: list[torch.SymInt]
) -> _Span:
    """`needed` has the nodes that later spans read, and gets those that this one reads."""
    in_pytorch, lowered, outputs = [], [], []
    read_by_fusile: set[fx.Node] = set()
    for node in reversed(nodes):
        # A view that leaves is made by PyTorch, so it costs no copy and aliases what it should.
        if device is None or (node in needed and (is_view(node) or is_number(node))):
            in_pytorch.append(node)
            needed.update(node.all_input_nodes)
        elif node in needed:
            outputs.append(node)
            read_by_fusile.add(node)
        if node in read_by_fusile:
            lowered.append(node)
            read_by_fusile.update(tensor_inputs(node))
    segment = Segment(lowered[::-1], outputs, symbols, device) if outputs else None
    needed.update(segment.inputs if segment else [])
    return _Span(segment, in_pytorch[::-1])


def partitioned(module: fx.GraphModule) -> fx.GraphModule:
    """A module that calls each segment in place of its nodes."""
    for node in list(module.graph.nodes):
        if node.target is operator.getitem:
            node.args[0].append(node)  # so that no tuple passes between spans
    *nodes, output = module.graph.nodes
    inputs = [node for node in nodes if node.op != "call_function"]
    sources = _sources(inputs)
    hints = Sizes({symbol: source.size.node.hint for symbol, source in sources.items()})
    symbols = [source.size for source in sources.values()]
    needed = set(output.all_input_nodes)
    runs = list(_spans([node for node in nodes if node.op == "call_function"], hints))
    spans = [_divide(device, run, needed, symbols) for device, run in reversed(runs)]

    graph = fx.Graph()
    copies = {node: graph.node_copy(node) for node in inputs}
    sizes = tuple(
        copies[node] if axis is None else graph.call_method("size", (copies[node], axis))
        for _, node, axis in sources.values()
    )
    for segment, in_pytorch in reversed(spans):
        if segment is not None:
            results = graph.call_function(segment.run, (sizes, *map(copies.get, segment.inputs)))
            for place, node in enumerate(segment.outputs):
                copies[node] = graph.call_function(operator.getitem, (results, place))
        for node in in_pytorch:
            copies[node] = graph.node_copy(node, copies.get)
    graph.node_copy(output, copies.get)
    return fx.GraphModule(module, graph)
