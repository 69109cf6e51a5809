"""A PyTorch model as a Graph, by way of `torch.export`."""

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._pytree import tree_unflatten

import fusile as fu

from ._decompositions import decompositions
from ._nodes import describe, fake, is_number, is_random, lower, tensor_inputs, why_lacking
from ._types import Sizes, dim_for, dtype_of


def _live_nodes(graph: fx.Graph) -> list[fx.Node]:
    """The tensor ops that the results need. The others are assertions, and arithmetic on sizes."""
    *nodes, output = graph.nodes
    live = set(tensor_inputs(output))
    for node in reversed(nodes):
        if node in live:
            live.update(tensor_inputs(node))
    return [node for node in nodes if node in live and node.op == "call_function"]


def _symbols(program: Any, inputs: list[fx.Node]) -> tuple[Sizes, Sizes]:
    """As Dims, and as the sizes of the examples."""
    dims, hints = {}, {}
    for node in reversed(inputs):
        for axis, extent in enumerate(fake(node).shape):
            if isinstance(extent, torch.SymInt) and extent.node.expr.free_symbols:
                (symbol,) = extent.node.expr.free_symbols
                known = extent.node.shape_env
                names = (
                    known.source_name_to_debug_name.get(x.name)
                    for x in known.var_to_sources[symbol]
                )
                name = next((x for x in names if x and x.isidentifier()), f"{node.name}_{axis}")
                bounds = program.range_constraints[symbol]
                dims[symbol] = dim_for(name, bounds & type(bounds)(1, bounds.upper))
                hints[symbol] = int(known.backed_var_to_val[symbol])
    return Sizes(dims), Sizes(hints)


def _obstacles(program: Any, nodes: list[fx.Node], hints: Sizes) -> list[str]:
    found = [
        f"it changes {spec.target}, and a graph's weights never change"
        for spec in program.graph_signature.output_specs
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION)
    ]
    for node in nodes:
        if node.target is operator.getitem:
            continue
        reason = "it draws random numbers" if is_random(node) else why_lacking(node, hints)
        if reason is not None:
            found.append(describe(node, reason))
    return list(dict.fromkeys(found))


def _plain(tree: Any) -> Any:
    """Without the classes of the model's library, which a saved graph could not name."""
    if isinstance(tree, Mapping):
        return {key: _plain(value) for key, value in tree.items()}
    return tuple(map(_plain, tree)) if isinstance(tree, list | tuple) else tree


def export(
    model: torch.nn.Module,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
) -> fu.Graph:
    """The arguments are those of `torch.export.export`. The graph takes the tensors among them.

    Raises one ValueError that lists all that stands in the way.
    """
    program = torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)
    program = program.run_decompositions(decompositions())
    signature = program.graph_signature
    stored = {**program.state_dict, **program.constants}
    inputs, weights = [], {}
    placeholders = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            weights[node] = stored[spec.target]
        elif isinstance(fake(node), torch.Tensor):
            inputs.append(node)
    sizes, hints = _symbols(program, inputs)
    nodes = _live_nodes(program.graph)
    if obstacles := _obstacles(program, nodes, hints):
        raise ValueError("the model cannot be exported, because of:\n  " + "\n  ".join(obstacles))

    # Tied weights are one array.
    copies = {id(x): x for node, x in weights.items() if node.users}
    copies = {place: fu.asarray(x.detach(), device="cpu") for place, x in copies.items()}

    def traced(**given: fu.Array) -> Any:
        arrays = {node: copies.get(id(x)) for node, x in weights.items()}
        arrays |= {node: fu.asarray(given[node.name], copy=True) for node in inputs}
        for node in nodes:
            arrays[node] = lower(node, arrays.__getitem__, sizes)

        def result(node: fx.Node) -> Any:
            return fu.asarray(sizes(fake(node))) if is_number(node) else arrays[node]

        results = fx.map_arg(program.graph.output_node().args[0], result)
        returned = []
        for x, spec in zip(results, signature.output_specs, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                returned.append(x)
            else:
                given[spec.target][...] = x
        return _plain(tree_unflatten(returned, program.call_spec.out_spec))

    specs = {x.name: fu.Spec(sizes.shape(fake(x).shape), dtype_of(fake(x).dtype)) for x in inputs}
    with fu.defaults(device="cpu"):
        return fu.export(traced, **specs)
