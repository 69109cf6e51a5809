"""PyTorch models: `torch.compile(model, backend="fusile")`, and `export`."""

from ._backend import backend
from ._export import export
from ._partition import FallbackWarning

__all__ = ["FallbackWarning", "backend", "export"]
