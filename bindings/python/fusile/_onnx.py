"""Loading an ONNX file."""

import os
from collections.abc import Mapping

from . import _core
from ._graph import Graph, _loaded


def load(
    path: str | os.PathLike[str],
    *,
    dims: Mapping[str, int | tuple[int, int | None]] | None = None,
    seed: int | None = None,
) -> Graph:
    """A graph that takes the model's inputs by position or by name.

    `dims` fixes a named size, or gives its least and greatest values. With a `seed`, random ops
    draw the same numbers at every call.
    """
    bounds = {name: x if isinstance(x, tuple) else (x, x) for name, x in (dims or {}).items()}
    return _loaded(_core.load_onnx(path, bounds, seed), path)
