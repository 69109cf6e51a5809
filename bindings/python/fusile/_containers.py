"""What a traced function does to the lists, dicts and dataclasses among its arguments.

It is given copies that hold stand-ins. If it changes those, the caller's own are changed alike.
"""

import dataclasses
from typing import Any, NamedTuple

from . import _core, tree
from ._types import Tree


class Rearrangement(NamedTuple):
    """The arguments after the call."""

    structure: tree.Structure
    sources: tuple[int | None, ...]  # for each leaf, which one it was, or None for a new one

    def apply(self, arguments: Tree, new_leaves: list[Any]) -> None:
        old, new = tree.leaves(arguments), map(_as_number_if_known, new_leaves)
        leaves = [next(new) if source is None else old[source] for source in self.sources]
        _merged(arguments, tree.unflatten(self.structure, leaves))


def rearrangement(
    arguments: Tree, leaves: list[Any], structure: tree.Structure
) -> tuple[Rearrangement | None, list[Any]]:
    """How `arguments`, which were made of `leaves`, have changed, and the leaves that are new."""
    now, structure_now = tree.flatten(arguments)
    places = {id(leaf): place for place, leaf in enumerate(leaves)}
    if structure_now == structure and all(a is b for a, b in zip(now, leaves, strict=True)):
        return None, []
    sources = tuple(places.get(id(leaf)) for leaf in now)
    return Rearrangement(structure_now, sources), [x for x in now if id(x) not in places]


def _as_number_if_known(x: Any) -> Any:
    number = _core.number_of(x)
    return x if number is None else number


def _merged(old: Any, new: Any) -> Any:
    """`new`, made of the containers of `old` as far as it has the same ones."""
    if old is new or type(old) is not type(new):
        return new
    if isinstance(old, dict):
        items = {key: _merged(old[key], x) if key in old else x for key, x in new.items()}
        if list(old) != list(items):
            old.clear()
        for key, item in items.items():
            old[key] = item
    elif isinstance(old, list | tuple):
        children = [*map(_merged, old, new), *new[len(old) :]]
        if isinstance(old, list):
            old[:] = children
        elif len(old) != len(new) or any(a is not b for a, b in zip(old, children, strict=True)):
            return new
    elif dataclasses.is_dataclass(old):
        for name in (field.name for field in dataclasses.fields(old)):
            object.__setattr__(old, name, _merged(getattr(old, name), getattr(new, name)))
    else:
        return new
    return old
