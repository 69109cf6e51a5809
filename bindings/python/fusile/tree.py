"""Nested tuples, lists, dicts and dataclasses, which the transforms take and give.

None, strings, enums, dtypes and devices belong to the structure. Anything else is a leaf.
"""

import dataclasses
import enum
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from ._core import Array, Device, as_class
from ._types import Tree

__all__ = ["flatten", "leaves", "map", "unflatten"]

# None for a leaf. Else the type, its keys or its value, and the children if it can have any. A leaf
# of a subclass of Array has that type, so that it comes out of a transform as it went in.
Structure: TypeAlias = "tuple[type, Hashable, tuple[Structure, ...] | None] | None"


def is_leaf(structure: Structure) -> bool:
    return structure is None or issubclass(structure[0], Array)


def sorted_keys(items: dict[Any, Any]) -> tuple[Any, ...]:
    if {type(key) for key in items} == {str}:  # the usual case, which needs no key function
        return tuple(sorted(items))
    return tuple(sorted(items, key=lambda key: (type(key).__name__, key)))


def _is_numpy_dtype(x: object) -> bool:
    return isinstance(x, np.dtype) or (isinstance(x, type) and issubclass(x, np.generic))


def _take_leaves(tree: Tree, taken: list[Any], whole: Container[int] = ()) -> Structure:
    keys: Hashable = ()
    if type(tree) is Array or (whole and id(tree) in whole):
        children = None
    elif isinstance(tree, Array):
        taken.append(tree)
        return type(tree), None, None
    elif isinstance(tree, tuple | list):
        children = tree
    elif isinstance(tree, dict):
        # The children are sorted, so that dicts with the same keys have their leaves alike.
        in_order = sorted_keys(tree)
        keys = (
            in_order,
            tuple(tree),
            tree.default_factory if isinstance(tree, defaultdict) else None,
        )
        children = [tree[key] for key in in_order]
    elif tree is None or isinstance(tree, str | enum.Enum | Device) or _is_numpy_dtype(tree):
        return type(tree), tree, None
    elif dataclasses.is_dataclass(tree):
        keys = names = tuple(field.name for field in dataclasses.fields(tree))
        children = [getattr(tree, name) for name in names]
    else:
        children = None
    if children is None:
        taken.append(tree)
        return None
    return type(tree), keys, tuple([_take_leaves(child, taken, whole) for child in children])


def _put_leaves(structure: Structure, given: Iterator[Any]) -> Tree:
    if structure is None:
        return next(given)
    kind: Any = structure[0]
    keys: Any = structure[1]
    if structure[2] is None:
        return as_class(next(given), kind) if issubclass(kind, Array) else keys
    children = [
        next(given) if child is None else _put_leaves(child, given) for child in structure[2]
    ]
    if issubclass(kind, tuple | list):
        return kind(*children) if hasattr(kind, "_fields") else kind(children)
    if issubclass(kind, dict):
        in_order, own_order, factory = keys
        items = dict.fromkeys(own_order)
        items.update(zip(in_order, children, strict=True))
        if kind is dict:
            return items
        return kind(factory, items) if issubclass(kind, defaultdict) else kind(items)
    instance = object.__new__(kind)  # its own __init__ may take other arguments
    for name, value in zip(keys, children, strict=True):
        object.__setattr__(instance, name, value)
    return instance


def flatten(tree: Tree) -> tuple[list[Any], Structure]:
    """A dict's leaves come in the order of its sorted keys. The structure keeps its own order."""
    taken: list[Any] = []
    return taken, _take_leaves(tree, taken)


def flatten_around(tree: Tree, whole: Container[int]) -> tuple[list[Any], Structure]:
    """The objects with these ids count as leaves."""
    taken: list[Any] = []
    return taken, _take_leaves(tree, taken, whole)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Tree:
    return _put_leaves(structure, iter(leaves))


def leaves(tree: Tree) -> list[Any]:
    return flatten(tree)[0]


def map(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """`function` of each leaf, with the others' leaves at the same place."""
    # The results keep their own classes.
    first, structure = flatten_around(tree, {id(leaf) for leaf in leaves(tree)})
    rest = [leaves_like(other, structure, "tree.map: the trees") for other in others]
    return unflatten(structure, [function(*each) for each in zip(first, *rest, strict=True)])


def _unordered(structure: Structure) -> Structure:
    if structure is None or structure[2] is None:
        return None if is_leaf(structure) else structure
    kind: type = structure[0]
    keys: Any = structure[1]
    return (
        kind,
        keys[0] if issubclass(kind, dict) else keys,
        tuple([_unordered(child) for child in structure[2]]),
    )


def leaves_like(tree: Tree, structure: Structure, which: str) -> list[Any]:
    found, own = flatten(tree)
    if own != structure and _unordered(own) != _unordered(structure):
        first, second = (unflatten(each, iter(lambda: "*", None)) for each in (structure, own))
        raise TypeError(f"{which} differ in structure: {first!r} and {second!r}")
    return found
