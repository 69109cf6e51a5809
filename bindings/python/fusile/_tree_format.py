"""A tree's structure as JSON, which is how a saved graph keeps those of its arguments and results.

Reading imports nothing, so a named tuple or a dataclass comes back as a new named tuple with the
same name and fields.
"""

import collections
import dataclasses
from collections.abc import Hashable
from typing import Any

from . import tree
from ._types import Tree

_LEAF = "array"
_record_type: Any = collections.namedtuple


def _field_names(structure: tree.Structure) -> tuple[str, ...] | None:
    """Those of a named tuple or a dataclass."""
    assert structure is not None
    kind, keys, _ = structure
    names: Any = keys if dataclasses.is_dataclass(kind) else getattr(kind, "_fields", None)
    return None if names is None else tuple(names)


def _plain(value: object) -> object:
    if value is not None and type(value) not in (str, int, bool):
        raise TypeError(
            f"export: a graph cannot keep {value!r} among its arguments or results; "
            "they may hold arrays, strings and None, under keys that are strings or integers"
        )
    return value


def encode(structure: tree.Structure) -> Any:
    if structure is None or tree.is_leaf(structure):
        return _LEAF
    kind: type = structure[0]
    keys: Any = structure[1]
    if structure[2] is None:
        return {"value": _plain(keys)}
    children = [encode(child) for child in structure[2]]
    if issubclass(kind, dict):
        by_key = dict(zip(keys[0], children, strict=True))
        return {"dict": [[_plain(key), by_key[key]] for key in keys[1]]}
    if (names := _field_names(structure)) is not None:
        return {"record": kind.__name__, "fields": dict(zip(names, children, strict=True))}
    return {"list" if issubclass(kind, list) else "tuple": children}


def _example(encoded: Any) -> Tree:
    match encoded:
        case {"value": None | str() as value}:
            return value
        case {"dict": list(items)}:
            return {key: _example(child) for key, child in items}
        case {"record": str(name), "fields": dict(fields)}:
            return _record_type(name, fields, rename=True)(*map(_example, fields.values()))
        case {"list": list(children)}:
            return [_example(child) for child in children]
        case {"tuple": list(children)}:
            return tuple(_example(child) for child in children)
    if encoded != _LEAF:
        raise ValueError("it holds something that is no tree")
    return object()


def decode(encoded: Any) -> tree.Structure:
    """Raises ValueError, TypeError or RecursionError for what `encode` cannot have given."""
    return tree.flatten(_example(encoded))[1]


def _labels(structure: tree.Structure) -> tuple[Any, ...]:
    """The key, the field or the position of each child."""
    assert structure is not None and structure[2] is not None
    keys: Any = structure[1]
    if issubclass(structure[0], dict):
        return tuple(keys[0])
    return _field_names(structure) or tuple(range(len(structure[2])))


def outline(structure: tree.Structure) -> Hashable:
    """The same for trees whose leaves have the same paths, whatever their containers' classes."""
    if structure is None or structure[2] is None:
        return None if tree.is_leaf(structure) else structure
    return _labels(structure), tuple(map(outline, structure[2]))


def paths(structure: tree.Structure) -> list[tuple[Any, ...]]:
    """The labels that lead to each leaf."""
    if structure is None or structure[2] is None:
        return [()] if tree.is_leaf(structure) else []
    pairs = zip(_labels(structure), structure[2], strict=True)
    return [(label, *path) for label, child in pairs for path in paths(child)]
