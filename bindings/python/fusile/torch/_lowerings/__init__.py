"""ATen's ops, in Fusile's. Importing a module here enters its ops in the table."""

from . import (
    attention,
    creation,
    draws,
    elementwise,
    indexing,
    layers,
    linalg,
    ordering,
    pooling,
    reductions,
    special,
    views,
)
from .table import LOWERINGS

__all__ = [
    "LOWERINGS", "attention", "creation", "draws", "elementwise", "indexing", "layers", "linalg",
    "ordering", "pooling", "reductions", "special", "views",
]  # fmt: skip
