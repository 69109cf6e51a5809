"""Functions of trees as the library takes them: from a list of arrays to a list of arrays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import _core, tree
from ._containers import PassedAsTheyAre, Rearrangement, Snapshot
from ._core import Array, Dim
from ._creation import asarray
from ._exchange import from_dlpack
from ._types import Tree

NUMBERS = bool, int, float, complex
NUMBERS_AND_SIZES = *NUMBERS, Dim


def as_arrays(leaves: list[Any], beside: Sequence[Array] = ()) -> list[Array]:
    """What is no array yet goes to the device of those that are, or are `beside` them.

    A number stays weak. Beside an array of `fusile.numpy`, one of NumPy's becomes one too.
    """
    device = next((x.device for x in (*leaves, *beside) if isinstance(x, Array)), None)
    kind = next((type(x) for x in leaves if isinstance(x, Array) and type(x) is not Array), Array)

    def converted(leaf: object) -> Array:
        if isinstance(leaf, Array):
            return leaf
        if type(leaf) in NUMBERS_AND_SIZES:
            return _core.weak_array(leaf, device)
        x = _core.as_class(asarray(leaf, device=device), kind)
        return _core.copy(x) if x.ndim == 0 else x  # a scalar

    return [converted(leaf) for leaf in leaves]


def structure_of(arrays: list[Array], leaves: list[Any], given: tree.Structure) -> tree.Structure:
    """With the classes that `as_arrays` has given to the leaves."""
    if all(x is leaf or type(x) is Array for x, leaf in zip(arrays, leaves, strict=True)):
        return given
    return tree.flatten(tree.unflatten(given, arrays))[1]


def write_back_foreign(leaves: list[Any], arrays: list[Array]) -> None:
    """Another library's arrays get what was written to the copies that `as_arrays` made."""
    for leaf, x in zip(leaves, arrays, strict=True):
        if leaf is not x and hasattr(leaf, "__dlpack__") and _core.is_written(x):
            from_dlpack(leaf, copy=False)[...] = x


def arrays_of(given: Tree) -> tuple[list[Array], tree.Structure]:
    leaves, structure = tree.flatten(given)
    return as_arrays(leaves), structure


def arrays_like(given: Tree, structure: tree.Structure, which: str) -> list[Array]:
    return as_arrays(tree.leaves_like(given, structure, which))


class Write(NamedTuple):
    """Of a traced function, to an array that is older than its call."""

    target: Array  # the stand-in for an argument, or the base of an array that it captured
    values: Array
    place: int | None  # among the arguments' leaves


class Flat:
    """`function` of the leaves of `arguments`. It remembers the structure of its result.

    The function's writes to older arrays do not land. They are kept in `writes`, for the transform
    to add to the results, or to refuse. So are its changes to containers, also to those among the
    `others`, which are the arguments that it gets as they are.
    """

    def __init__(
        self, function: Callable[..., Tree], *arguments: Tree, others: object = None
    ) -> None:
        self.function = function
        self.others = PassedAsTheyAre(others)
        self.given = arguments
        self.leaves, structure = tree.flatten(arguments)
        self.arrays = as_arrays(self.leaves)
        self.arguments = structure_of(self.arrays, self.leaves, structure)
        self.result: tree.Structure = None
        self.writes: list[Write] = []
        self.captured: list[Array] = []
        self.rearranged: Rearrangement | None = None
        self.new_leaves: list[Array] = []

    def __call__(self, arrays: list[Array], hidden: Sequence[Array] = ()) -> list[Array]:
        """The arrays after the arguments' own are what the function finds in the `hidden` ones."""
        count = len(arrays) - len(hidden)
        stand_ins, new_leaves = arrays[:count], list[Any]()

        def run() -> list[Array]:
            arguments = self.as_arguments(stand_ins)
            snapshot = Snapshot(arguments)
            results, self.result = tree.flatten(self.function(*arguments))
            self.rearranged, new_leaves[:] = snapshot.rearrangement()
            new_leaves.extend(self.others.take_traced())
            return as_arrays(results + new_leaves, beside=stand_ins)

        results, written, reached = _core.run_in_scope(run, list(hidden), arrays[count:])
        places = {_core.storage_id(x): place for place, x in enumerate(stand_ins)}
        self.writes = [Write(x, values, places.get(_core.storage_id(x))) for x, values in written]
        self.captured = [x for x in reached if _core.storage_id(x) not in places]
        self.new_leaves = results[len(results) - len(new_leaves) :]
        return results[: len(results) - len(new_leaves)]

    def with_effects(self, arrays: list[Array]) -> list[Array]:
        """The results, followed by what `apply_effects` takes."""
        return self(arrays) + [write.values for write in self.writes] + self.new_leaves

    @property
    def effect_count(self) -> int:
        return len(self.writes) + len(self.new_leaves)

    def apply_effects(self, op: str, results: list[Array]) -> list[Array]:
        """Takes what `with_effects` became, and leaves the results."""
        count = len(results) - self.effect_count
        self.require_no_aliases(op)
        for write, values in zip(self.writes, results[count:], strict=False):
            _core.assign(write.target if write.place is None else self.arrays[write.place], values)
        write_back_foreign(self.leaves, self.arrays)
        new = self.others.put_back(results[count + len(self.writes) :])
        if self.rearranged is not None:
            self.rearranged.apply_to_originals(op, self.given, new)
        return results[:count]

    def require_no_aliases(self, op: str, copied: int = 0) -> None:
        """The trace took each argument for an array of its own, as the first `copied` are."""
        for target, _, place in self.writes:
            others = [x for i, x in enumerate(self.arrays) if i != place and i >= copied]
            if place is not None:
                target, others = self.arrays[place], others + self.captured
            if any(_core.may_overlap(target, other) for other in others):
                raise ValueError(
                    f"{op}: the function writes to an array that it also reaches in another way; "
                    "pass a copy, asarray(x, copy=True)"
                )

    def as_arguments(self, arrays: list[Array]) -> Tree:
        return tree.unflatten(self.arguments, arrays)

    def as_result(self, arrays: list[Array]) -> Tree:
        return tree.unflatten(self.result, arrays)
