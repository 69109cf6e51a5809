"""Models in the ONNX format. Only `Backend` needs the `onnx` package."""

from typing import Any

from ._onnx import load

__all__ = ["load"]


def __getattr__(name: str) -> Any:
    if name != "Backend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._onnx_backend import Backend

    return Backend
