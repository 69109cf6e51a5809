"""Functions of trees as the library takes them: from a list of arrays to a list of arrays."""

from collections.abc import Callable
from typing import Any

from . import _core, tree
from ._array import Array
from ._creation import asarray
from ._types import Tree


def as_arrays(leaves: list[Any]) -> list[Array]:
    """What is no array yet goes to the device of those that are."""
    device = next((x.device for x in leaves if isinstance(x, Array)), None)

    def converted(leaf: object) -> Array:
        if isinstance(leaf, Array):
            return leaf
        if type(leaf) in (bool, int, float, complex):
            return _core.call("full", (), leaf, device=device)
        return asarray(leaf, device=device)

    return [converted(leaf) for leaf in leaves]


def arrays_of(given: Tree) -> tuple[list[Array], tree.Structure]:
    leaves, structure = tree.flatten(given)
    return as_arrays(leaves), structure


def arrays_like(given: Tree, structure: tree.Structure, which: str) -> list[Array]:
    return as_arrays(tree.leaves_like(given, structure, which))


class Flat:
    """`function` of the leaves of `arguments`. It remembers the structure of its result."""

    def __init__(self, function: Callable[..., Tree], *arguments: Tree) -> None:
        self.function = function
        self.arrays, self.arguments = arrays_of(arguments)
        self.result: tree.Structure = None

    def __call__(self, arrays: list[Array]) -> list[Array]:
        results, self.result = arrays_of(self.function(*self.as_arguments(arrays)))
        return results

    def take_arrays(self) -> list[Array]:
        """For a function that the library keeps, which should not keep them too."""
        arrays, self.arrays = self.arrays, []
        return arrays

    def as_arguments(self, arrays: list[Array]) -> Tree:
        return tree.unflatten(self.arguments, arrays)

    def as_result(self, arrays: list[Array]) -> Tree:
        return tree.unflatten(self.result, arrays)
