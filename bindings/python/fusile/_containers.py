"""What a traced function does to the lists, dicts and dataclasses among its arguments.

A trace is not a run, so its changes are noted, and made to the caller's containers afterwards.
"""

import dataclasses
from collections import Counter
from typing import Any, NamedTuple

from . import _core, tree
from ._core import Array
from ._types import Tree


def _contents(node: Any) -> Any:
    """What a container holds now, as a list or a dict. None if it is no container."""
    if isinstance(node, list | tuple):
        return list(node)
    if isinstance(node, dict):
        return dict(node.items())
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {field.name: getattr(node, field.name, None) for field in dataclasses.fields(node)}
    return None


def _fill(container: Any, contents: Any) -> None:
    if isinstance(container, list):
        container[:] = contents
    elif isinstance(container, dict):
        if list(container) != list(contents):
            container.clear()
        for key, item in contents.items():
            container[key] = item
    else:
        for name, item in contents.items():
            object.__setattr__(container, name, item)


def _children(contents: Any) -> list[Any]:
    return list(contents.values()) if isinstance(contents, dict) else contents or []


def _differ(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and list(old) != list(new):
        return True
    return list(map(id, _children(old))) != list(map(id, _children(new)))


def _nodes_of(root: Any, *, once: bool = False) -> list[Any]:
    """Containers and leaves, in one order for trees of one structure. A cycle needs `once`."""
    nodes, seen = [root], set[int]()
    for node in nodes:
        if not isinstance(node, Array) and not (once and id(node) in seen):
            seen.add(id(node))
            nodes += _children(_contents(node))
    return nodes


class Rearrangement(NamedTuple):
    """In terms of places among the nodes that the arguments had before the call."""

    changed: tuple[int, ...]
    structure: tree.Structure  # of the list of what those containers hold afterwards
    sources: tuple[int | None, ...]  # for each of its leaves, the node, or None for a new one

    def apply(self, nodes: list[Any], new_leaves: list[Any]) -> None:
        new = iter(new_leaves)
        leaves = [next(new) if source is None else nodes[source] for source in self.sources]
        for place, contents in zip(
            self.changed, tree.unflatten(self.structure, leaves), strict=True
        ):
            _fill(nodes[place], contents)

    def apply_to_originals(self, op: str, arguments: Tree, new_leaves: list[Any]) -> None:
        """The trace was given a copy of `arguments`, in which no container comes twice."""
        nodes = _nodes_of(arguments)
        counts = Counter(map(id, nodes))
        if any(counts[id(nodes[place])] > 1 for place in self.changed):
            raise ValueError(
                f"{op}: the function changes a list, a dict or a dataclass that is among its "
                "arguments twice; pass a copy"
            )
        self.apply(nodes, [*map(_as_number_if_known, new_leaves)])


def _as_number_if_known(x: Any) -> Any:
    number = _core.number_of(x)
    return x if number is None else number


class Snapshot:
    """Of the containers that a function is about to be given."""

    def __init__(self, arguments: Any) -> None:
        self.nodes = _nodes_of(arguments, once=True)
        self.places = {id(node): place for place, node in enumerate(self.nodes)}
        self.before = {
            place: contents
            for place in self.places.values()
            if (contents := _contents(self.nodes[place])) is not None
        }

    def changed(self) -> tuple[int, ...]:
        return tuple(
            place
            for place, before in self.before.items()
            if _differ(before, _contents(self.nodes[place]))
        )

    def rearrangement(self) -> tuple[Rearrangement | None, list[Any]]:
        """What has changed since, and the leaves that are new."""
        changed = self.changed()
        if not changed:
            return None, []
        now = [_contents(self.nodes[place]) for place in changed]
        leaves, structure = tree.flatten_around(now, self.places)
        sources = tuple(self.places.get(id(leaf)) for leaf in leaves)
        new_leaves = [leaf for leaf in leaves if id(leaf) not in self.places]
        return Rearrangement(changed, structure, sources), new_leaves

    def require_unchanged(self, who: str, which: str) -> None:
        if self.changed():
            raise ValueError(
                f"{who} changes a list, a dict or a dataclass among {which}; "
                "change a copy, or return a new one"
            )


class PassedAsTheyAre(Snapshot):
    """Arguments of which the trace gets no copy. Traced arrays must not stay in them."""

    def __init__(self, arguments: Any) -> None:
        super().__init__(arguments)
        self.rearranged: Rearrangement | None = None
        self.new_leaves: list[Any] = []
        self.traced: list[int] = []  # among those

    def take_traced(self) -> list[Any]:
        """If the trace has left any, its changes are undone until `put_back`."""
        self.rearranged, self.traced = None, []
        nodes = _nodes_of(self.nodes[0], once=True) if self.changed() else []
        if not any(_is_traced(x) for x in nodes if id(x) not in self.places):
            return []
        self.rearranged, self.new_leaves = self.rearrangement()
        self.traced = [place for place, x in enumerate(self.new_leaves) if _is_traced(x)]
        for place in self.changed():
            _fill(self.nodes[place], self.before[place])
        return [self.new_leaves[place] for place in self.traced]

    def put_back(self, results: list[Any]) -> list[Any]:
        """Takes what the traced arrays became from the end of `results`, and leaves the rest."""
        count = len(results) - len(self.traced)
        for place, x in zip(self.traced, results[count:], strict=True):
            self.new_leaves[place] = x
        if self.rearranged is not None:
            self.rearranged.apply(self.nodes, self.new_leaves)
        return results[:count]


def _is_traced(leaf: object) -> bool:
    return isinstance(leaf, Array) and _core.is_traced(leaf)
