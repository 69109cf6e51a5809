"""Functions that are traced once, for every device and for sizes that come later."""

from __future__ import annotations

import inspect
import json
import operator
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from . import _core, _tree_format, tree
from ._core import Array, Dim, DType, FileError
from ._creation import asarray
from ._dtypes import as_dtype
from ._flat import Flat, as_arrays, write_back_foreign
from ._subscripts import converted_to
from ._types import DTypeLike, Size, Sizes, Tree

__all__ = ["Dim", "Graph", "Spec", "export", "load_graph"]

_METADATA_KEY = "python_trees"


class Spec:
    """The type of a graph's input or output: `Spec((batch, 784), float32)`."""

    __slots__ = "dtype", "name", "shape"
    shape: tuple[Size, ...]
    dtype: DType
    name: str

    def __init__(self, shape: Sizes, dtype: DTypeLike = None, name: str = "") -> None:
        extents = shape if isinstance(shape, Sequence) else [shape]
        self.shape = tuple(x if isinstance(x, Dim) else operator.index(x) for x in extents)
        self.dtype = _core.default_float() if dtype is None else as_dtype(dtype)
        self.name = name

    def __repr__(self) -> str:
        name = f", name={self.name!r}" if self.name else ""
        return f"Spec({self.shape}, {self.dtype!r}{name})"

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other) if isinstance(other, Spec) else NotImplemented

    def __hash__(self) -> int:
        return hash(repr(self))


class _Signature(NamedTuple):
    """How a graph's flat inputs and outputs look from Python."""

    parameters: list[str]
    arguments: tree.Structure  # a tuple, with a tree for each parameter
    result: tree.Structure
    written: list[int]  # the inputs whose new values are the last outputs

    def to_json(self) -> str:
        trees = {name: _tree_format.encode(getattr(self, name)) for name in ("arguments", "result")}
        return json.dumps(self._asdict() | trees)

    @staticmethod
    def of(graph: _core.Graph) -> _Signature:
        """That which was saved with it, or else one array for each input and output."""
        names, count = [name for _, _, name in graph.inputs], len(graph.outputs)
        if _METADATA_KEY not in graph.metadata:
            result = tree.flatten(0 if count == 1 else (0,) * count)[1]
            return _Signature(names, tree.flatten((0,) * len(names))[1], result, [])
        saved = json.loads(graph.metadata[_METADATA_KEY])
        arguments, result = (_tree_format.decode(saved[name]) for name in ("arguments", "result"))
        parameters, written = list(map(str, saved["parameters"])), list(saved["written"])
        if (
            len(saved["arguments"]["tuple"]) != len(parameters)
            or len(_tree_format.paths(arguments)) != len(names)
            or len(_tree_format.paths(result)) + len(written) != count
            or not all(type(place) is int and 0 <= place < len(names) for place in written)
        ):
            raise ValueError("they do not fit its inputs and outputs")
        return _Signature(parameters, arguments, result, written)


class Graph:
    """Made by `export` or `load_graph`. Call it as the function was called, with arrays for Specs.

    It runs on the device of its arguments, and works under `jit`, `grad` and `vmap`.
    """

    def __init__(self, flat: _core.Graph, signature: _Signature) -> None:
        self._flat, self._signature = flat, signature
        self._dtypes = [dtype for _, dtype, _ in flat.inputs]

    def __call__(self, /, *args: Tree, **kwargs: Tree) -> Any:
        signature = self._signature
        leaves = self._leaves_of(args, kwargs)
        arrays = as_arrays(leaves)
        results = self._flat(list(map(_as_input, arrays, self._dtypes)))
        if signature.written:
            self._write_back(arrays, results[-len(signature.written) :])
            write_back_foreign(leaves, arrays)
        return tree.unflatten(signature.result, results)

    def _explain(self, args: tuple[Tree, ...], kwargs: dict[str, Tree], source: bool) -> str:
        arrays = as_arrays(self._leaves_of(args, kwargs))
        return self._flat.explain(list(map(_as_input, arrays, self._dtypes)), source)

    def _leaves_of(self, args: tuple[Tree, ...], kwargs: dict[str, Tree]) -> list[Any]:
        leaves, structure = tree.flatten(self._in_order(args, kwargs))
        if structure != self._signature.arguments:
            self._require_alike(structure)
        return leaves

    def _in_order(self, args: tuple[Tree, ...], kwargs: dict[str, Tree]) -> tuple[Tree, ...]:
        parameters = self._signature.parameters
        rest = parameters[len(args) :]
        if len(args) > len(parameters) or kwargs.keys() != set(rest):
            named = f" and {', '.join(kwargs)} by name" if kwargs else ""
            raise TypeError(
                f"the graph takes ({', '.join(parameters)}), "
                f"and was given {len(args)} by position{named}"
            )
        return args + tuple(kwargs[name] for name in rest)

    def _require_alike(self, given: tree.Structure) -> None:
        wanted = self._signature.arguments
        if _tree_format.outline(given) != _tree_format.outline(wanted):
            first, second = (tree.unflatten(x, iter(lambda: "*", None)) for x in (wanted, given))
            raise TypeError(f"the graph takes {first!r}, and was given {second!r}")

    def _write_back(self, arrays: list[Array], values: list[Array]) -> None:
        written = self._signature.written
        for place in written:
            others = arrays[:place] + arrays[place + 1 :]
            if any(_core.may_overlap(arrays[place], other) for other in others):
                raise ValueError(
                    "the graph writes to an argument that overlaps another; "
                    "pass a copy, asarray(x, copy=True)"
                )
        for place, new in zip(written, values, strict=True):
            _core.assign(arrays[place], new)

    @property
    def inputs(self) -> list[Spec]:
        """One for each leaf of the arguments, as C++ and C take them."""
        return [Spec(*each) for each in self._flat.inputs]

    @property
    def outputs(self) -> list[Spec]:
        """One for each leaf of the result, and then for each input that is written to."""
        return [Spec(*each) for each in self._flat.outputs]

    @property
    def dims(self) -> list[Dim]:
        """The named sizes."""
        return self._flat.dims

    @property
    def weights(self) -> list[Array]:
        """Copies of the arrays that the function captured."""
        return self._flat.weights

    @property
    def metadata(self) -> dict[str, str]:
        """Text that is saved with the graph."""
        return {key: text for key, text in self._flat.metadata.items() if key != _METADATA_KEY}

    def with_metadata(self, metadata: Mapping[str, str]) -> Graph:
        own = {_METADATA_KEY: self._signature.to_json()}
        return Graph(self._flat.with_metadata({**metadata, **own}), self._signature)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a .fusile file. One that is there is replaced only by a complete one."""
        self._flat.save(path)

    def __deepcopy__(self, memo: object) -> Graph:
        return self  # it never changes

    def __str__(self) -> str:
        return str(self._flat)

    def __repr__(self) -> str:
        return f"Graph(inputs={self.inputs}, outputs={self.outputs})"


def _as_input(x: Array, dtype: DType) -> Array:
    return converted_to(dtype, x) if _core.is_weak(x) else x


def _as_spec(leaf: Any) -> Spec:
    if isinstance(leaf, Spec):
        return leaf
    if hasattr(leaf, "shape") and hasattr(leaf, "dtype"):
        example = asarray(leaf)
        return Spec(example.shape, example.dtype)
    raise TypeError(
        f"export: {leaf!r} is neither a Spec nor an array; give a number that may change as "
        "Spec((), dtype), and let the function capture one that may not"
    )


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    """Of its first parameters."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # a builtin may have no signature
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return names[:count] + [f"input_{place + 1}" for place in range(len(names), count)]


def _identifiers(paths: list[tuple[Any, ...]], taken: set[str]) -> list[str]:
    """Distinct ASCII names. An empty one, as for a path of positions, leaves the choice open."""
    names = []
    for path in paths:
        name = re.sub(r"\W+", "_", "_".join(map(str, path)), flags=re.ASCII)
        names.append(name if name[:1].isalpha() and name not in taken else "")
        taken.add(name)
    return names


def export(function: Callable[..., Any], /, *specs: Tree, **named_specs: Tree) -> Graph:
    """Traces `function` with an array in place of each Spec in these trees.

    An array among them stands for a Spec of its shape and dtype. The arrays that the function
    captures become the graph's weights, with the values that they have now.
    """
    parameters = _parameter_names(function, len(specs)) + list(named_specs)
    leaves, arguments = tree.flatten((*specs, *named_specs.values()))
    inputs = [_as_spec(leaf) for leaf in leaves]
    paths = [(parameters[first], *rest) for first, *rest in _tree_format.paths(arguments)]
    taken = {spec.name for spec in inputs}
    names = [x.name or y for x, y in zip(inputs, _identifiers(paths, taken), strict=True)]
    signatures: list[_Signature] = []

    def called(*given: Tree) -> Any:
        named = dict(zip(named_specs, given[len(specs) :], strict=True))
        return function(*given[: len(specs)], **named)

    def traced(stand_ins: list[Array]) -> tuple[list[Array], list[str]]:
        flat = Flat(called, *tree.unflatten(arguments, stand_ins))
        results = flat(stand_ins)
        written = [write.place for write in flat.writes if write.place is not None]
        if len(written) < len(flat.writes):
            raise ValueError(
                "export: the function writes to an array that it captured, and a graph's weights "
                "never change; pass that array as an argument"
            )
        if flat.rearranged is not None:
            raise ValueError(
                "export: the function changes a container among its arguments; return a new one"
            )
        signatures.append(_Signature(parameters, arguments, flat.result, written))
        outputs = _tree_format.paths(flat.result) + [(names[i], "updated") for i in written]
        return results + [write.values for write in flat.writes], _identifiers(outputs, taken)

    described = [(x.shape, x.dtype, name) for x, name in zip(inputs, names, strict=True)]
    flat = _core.export_graph(traced, described)
    return Graph(flat, signatures[-1]).with_metadata({})


def load_graph(path: str | os.PathLike[str]) -> Graph:
    """Verifies a .fusile or .onnx file, and runs nothing of it."""
    return _loaded(_core.load_graph(path), path)


def _loaded(flat: _core.Graph, path: str | os.PathLike[str]) -> Graph:
    try:
        return Graph(flat, _Signature.of(flat))
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise FileError(
            f"{os.fsdecode(path)}: the trees in the graph's metadata are damaged: {error}"
        ) from None
