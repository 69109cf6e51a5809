"""Nodes that Fusile runs as one graph, on PyTorch's memory and stream."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

import fusile as fu

from .. import _core
from .._exchange import dlpack_device
from .._types import Size
from ._nodes import REFUSALS, fake, is_random, lower, tensor_inputs
from ._types import Sizes, dim_for, dtype_of

_MAX_GRAPHS = 64

# Waiting for a GPU to check indices would leave it idle while Python prepares the next call. So a
# bad one fails an assertion on the device, as in PyTorch, whose error advises this variable.
_WAITS_FOR_CHECKS = os.environ.get("CUDA_LAUNCH_BLOCKING") == "1"
_BAD_INDEX = "Fusile: an index is out of range; CUDA_LAUNCH_BLOCKING=1 shows which"


@functools.lru_cache(64)
def _opened(device: torch.device, stream: int | None) -> tuple[fu.Device, tuple[int, int]]:
    """Fusile's device, and DLPack's name for it."""
    opened = fu.Device("cpu") if stream is None else _core.device_on_stream(str(device), stream)
    return opened, dlpack_device(opened)


class _Layout:
    """The order of a tensor's axes in memory. A graph takes and gives its tensors in that order."""

    def __init__(self, example: torch.Tensor) -> None:
        shape, strides = (
            [x.node.hint if isinstance(x, torch.SymInt) else x for x in extents]
            for extents in (example.shape, example.stride())
        )
        # An axis that has one position, or repeats one, stays where it is.
        moving = [axis for axis in range(example.ndim) if shape[axis] > 1 and strides[axis]]
        ranked = iter(sorted(moving, key=lambda axis: -strides[axis]))
        self.order = [next(ranked) if axis in moving else axis for axis in range(example.ndim)]
        self.inverse = sorted(range(example.ndim), key=self.order.__getitem__)
        self.is_plain = self.order == sorted(self.order)


class Segment:
    def __init__(
        self,
        nodes: list[fx.Node],
        outputs: list[fx.Node],
        symbols: list[torch.SymInt],
        device: torch.device,
    ) -> None:
        own = set(nodes)
        read = (each for node in nodes for each in tensor_inputs(node) if each not in own)
        self.inputs, self.outputs = list(dict.fromkeys(read)), outputs
        self._nodes, self._symbols, self._device = nodes, symbols, device
        self._input_layouts = [_Layout(fake(node)) for node in self.inputs]
        self._output_layouts = [_Layout(fake(node)) for node in outputs]
        self._permutations = (
            {place: x.order for place, x in enumerate(self._input_layouts) if not x.is_plain},
            {place: x.inverse for place, x in enumerate(self._output_layouts) if not x.is_plain},
        )
        self._preparations = [
            (place, step) for place in range(len(self.inputs)) for step in self._steps_for(place)
        ]
        self._is_random = any(map(is_random, nodes))
        self._options = {
            "deterministic": torch.are_deterministic_algorithms_enabled(),
            "tf32": device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32",
        }
        self._fixed = functools.lru_cache(_MAX_GRAPHS)(self._trace)
        self._general = None
        # PyTorch's guards may tell it more than the bounds do. Each size is then traced by itself.
        with contextlib.suppress(*REFUSALS):
            if symbols:
                self._general = self._trace(tuple(map(self._dim_for, symbols)))

    def run(self, sizes: tuple[int, ...], *tensors: torch.Tensor) -> list[torch.Tensor]:
        given = list(tensors)
        for place, step in self._preparations:
            given[place] = step(given[place])
        if self._is_random:
            given.append(torch.randint(2**63 - 1, (), device=self._device))
        if self._general:
            given.append(torch.empty((*sizes, 0), dtype=torch.uint8, device=self._device))
        graph = self._general or self._fixed(sizes)
        is_on_gpu = self._device.type == "cuda"
        stream = torch.cuda.current_stream(self._device).cuda_stream if is_on_gpu else None
        capsules = _core.run_on_capsules(
            graph,
            map(torch._C._to_dlpack, given),
            *self._permutations,
            *_opened(self._device, stream),
            _WAITS_FOR_CHECKS,
        )
        results = list(map(torch._C._from_dlpack, capsules))
        while len(results) > len(self.outputs):
            torch._assert_async(~results.pop().any(), _BAD_INDEX)
        return results

    @staticmethod
    def _dim_for(symbol: torch.SymInt) -> fu.Dim:
        expression = symbol.node.expr
        return dim_for(str(expression), symbol.node.shape_env.bound_sympy(expression))

    def _steps_for(self, place: int) -> list[Callable[[torch.Tensor], torch.Tensor]]:
        example = fake(self.inputs[place])
        steps = [
            (example.device != self._device, lambda x: x.to(self._device)),
            (example.is_complex() or example.is_neg(), lambda x: x.resolve_conj().resolve_neg()),
        ]
        return [step for is_needed, step in steps if is_needed]

    def _trace(self, values: tuple[Size, ...]) -> _core.Graph:
        sizes = Sizes({x.node.expr: value for x, value in zip(self._symbols, values, strict=True)})
        specs: list[Any] = []
        for node, layout in zip(self.inputs, self._input_layouts, strict=True):
            shape = sizes.shape(fake(node).shape)
            specs.append(([shape[i] for i in layout.order], dtype_of(fake(node).dtype), ""))
        if self._is_random:
            specs.append(((), fu.int64, ""))
        if any(isinstance(value, fu.Dim) for value in values):
            # A graph learns its sizes from its inputs' shapes, so an empty one carries them.
            specs.append(((*values, 0), fu.uint8, ""))

        def traced(given: list[fu.Array]) -> tuple[list[fu.Array], list[str]]:
            inputs = zip(self.inputs, self._input_layouts, given, strict=False)
            arrays = {node: fu.permute_dims(x, layout.inverse) for node, layout, x in inputs}
            seed = given[len(self.inputs)].astype(fu.uint64) if self._is_random else None
            for number, node in enumerate(self._nodes):
                is_drawn = is_random(node)
                key = fu.random.fold_in(seed, number) if seed is not None and is_drawn else None
                arrays[node] = lower(node, arrays.__getitem__, sizes, key)
            outputs = zip(self.outputs, self._output_layouts, strict=True)
            return [fu.permute_dims(arrays[node], layout.order) for node, layout in outputs], []

        with fu.defaults(device="cpu"), fu.options(**self._options):
            return _core.export_graph(traced, specs)
