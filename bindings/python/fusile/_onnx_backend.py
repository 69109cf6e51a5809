"""The interface through which the `onnx` package, and its tests, run models."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._creation import asarray
from ._onnx import load
from ._runtime import defaults, devices


class BackendRep(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, device: str, **options: Any) -> None:
        with tempfile.TemporaryDirectory() as folder, defaults(device=device):
            path = Path(folder, "model.onnx")
            path.write_bytes(model.SerializeToString())
            self._graph = load(path, **options)
        self._device = device
        self._outputs = list(model.graph.output)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes NumPy's arrays in a list or by name, and gives them."""
        specs = self._graph.inputs
        if isinstance(inputs, Mapping):
            inputs = [inputs[spec.name] for spec in specs]
        with defaults(device=self._device):
            results = self._graph(
                *map(_held, [inputs] if isinstance(inputs, np.ndarray) else inputs)
            )
        arrays = [
            np.asarray(result.to_device("cpu")).astype(
                onnx.helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type)
            )
            for result, output in zip(
                results if isinstance(results, tuple) else [results], self._outputs, strict=True
            )
        ]
        names = [output.name for output in self._outputs]
        return base.namedtupledict("Outputs", names)(*arrays)


def _held(given: Any) -> Any:
    """In a dtype of Fusile's, which for ONNX's narrowest types is a wider one."""
    x = np.asarray(given)
    for prefixes, holder in [
        (("float8", "float4"), onnx.TensorProto.BFLOAT16),
        (("int4", "int2"), onnx.TensorProto.INT8),
        (("uint4", "uint2"), onnx.TensorProto.UINT8),
    ]:
        if x.dtype.name.startswith(prefixes):
            x = x.astype(np.float32).astype(onnx.helper.tensor_dtype_to_np_dtype(holder))
    return asarray(x)


class Backend(base.Backend):
    """A device is "CPU", "CUDA", or any other name of Fusile's."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """The keywords are those of `load`."""
        return BackendRep(model, device.lower(), **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return any(device.lower() in (x.name, x.name.partition(":")[0]) for x in devices())
