"""Branches and loops that stay inside a traced function.

An array that a body captures and writes to becomes one more result of a branch, or one more part of
a loop's state. Only a trace can tell which those are, so it is made again when it finds any.
"""

import contextlib
import operator
from collections.abc import Callable
from typing import Any

from . import _core, tree
from ._containers import Snapshot
from ._core import Array, Dim
from ._creation import asarray
from ._dtypes import isdtype
from ._flat import NUMBERS_AND_SIZES, Flat, arrays_of, write_back_foreign
from ._ops import arange
from ._subscripts import may_not_run
from ._types import Operand, Size, Tree

__all__ = ["cond", "fori_loop", "scan", "while_loop"]


class _FoundMore(Exception):  # noqa: N818
    """Ends a trace that has too few results."""


class _Written:
    """The captured arrays that the bodies are known to write to."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def after(self, body: Flat, before: list[Array]) -> list[Array]:
        """Their values, once the body has run."""
        writes = {_core.storage_id(each.target): each for each in body.writes if each.place is None}
        found = [writes.pop(_core.storage_id(x), None) for x in self.arrays]
        if writes:
            self.arrays = self.arrays + [write.target for write in writes.values()]
            raise _FoundMore
        return [old if new is None else new.values for new, old in zip(found, before, strict=True)]

    def settle(self, add: Callable[[], list[Array]]) -> list[Array]:
        token = may_not_run.set(True)
        try:
            while True:
                with contextlib.suppress(_FoundMore):
                    return add()
        finally:
            may_not_run.reset(token)

    def land(self, results: list[Array], start: int) -> list[Array]:
        """Writes the values that are among the results from `start`, and leaves the others."""
        for target, values in zip(self.arrays, results[start:], strict=False):
            _core.assign(target, values)
        return results[:start] + results[start + len(self.arrays) :]


def cond(
    pred: Operand, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Tree
) -> Any:
    """Only the chosen branch runs. Both must give the same structure, shapes and dtypes."""
    leaves, structure = tree.flatten(operands)
    device = next((x.device for x in [pred, *leaves] if isinstance(x, Array)), None)
    arrays = [asarray(x, device=device) if _is_foreign(x) else x for x in leaves]
    condition, written = asarray(pred, device=device), _Written()

    def call(function: Callable[..., Any]) -> Any:
        given = tree.unflatten(structure, arrays)
        snapshot = Snapshot(given)
        result = function(*given)
        snapshot.require_unchanged("cond: a branch", "its operands")
        return tree.map(
            lambda x: _core.weak_array(x, device) if type(x) in NUMBERS_AND_SIZES else x, result
        )

    def traced(branch: Flat) -> Callable[[list[Array]], list[Array]]:
        def run(_none: list[Array]) -> list[Array]:
            results = branch([])
            return written.after(branch, written.arrays) + results

        return run

    first, second = Flat(lambda: call(true_fun)), Flat(lambda: call(false_fun))
    results = written.settle(lambda: _core.cond(condition, traced(first), traced(second)))
    own = results[len(written.arrays) :]
    tree.leaves_like(second.as_result(own), first.result, "cond: the branches' results")
    written.land(results, 0)
    write_back_foreign(leaves, arrays)
    return first.as_result(own)


def _is_foreign(leaf: object) -> bool:
    return not isinstance(leaf, Array) and hasattr(leaf, "__dlpack__")


def _next_state(op: str, structure: tree.Structure, following: Tree) -> Tree:
    tree.leaves_like(following, structure, f"{op}: the state and the next")
    return following


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Tree
) -> Any:
    """The state starts as a copy of `init_val`. It has forward derivatives, but no reverse ones."""
    structure, written = tree.flatten(init_val)[1], _Written()
    test = Flat(cond_fun, init_val)
    body = Flat(lambda state: _next_state("while_loop", structure, body_fun(state)), init_val)
    count = len(body.arrays)

    def flat_test(state: list[Array]) -> list[Array]:
        results = test(state, written.arrays)
        if test.writes:
            raise ValueError("while_loop: its test writes to an array; do that in the body")
        return results

    def flat_body(state: list[Array]) -> list[Array]:
        return body(state, written.arrays) + written.after(body, state[count:])

    results = written.settle(
        lambda: _core.while_loop(flat_test, flat_body, body.arrays + written.arrays)
    )
    return body.as_arguments(written.land(results, count))[0]


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Tree,
    xs: Tree = None,
    length: Size | None = None,
    reverse: bool = False,
    *,
    checkpoint: bool = False,
) -> tuple[Any, Any]:
    """`state, y = f(state, x)` along the first axis of `xs`. Gives the last state and the `y`s.

    The state starts as a copy of `init`. Each `x` is a view of `xs`.
    """
    leaves = arrays_of((init, xs))[0]
    steps = None if length is None else arange(length, device=leaves[0].device if leaves else None)
    initial, structure = tree.flatten(init)
    carried, written = len(initial), _Written()

    def step(state: Tree, x: Tree, _number: object) -> tuple[Any, Any]:
        following, y = f(state, x)
        return _next_state("scan", structure, following), y

    body = Flat(step, init, xs, steps)

    def flat_body(arrays: list[Array]) -> list[Array]:
        end = carried + len(written.arrays)
        hidden = arrays[carried:end]
        results = body(arrays[:carried] + arrays[end:] + hidden, written.arrays)
        following = results[:carried] + written.after(body, hidden)
        body.writes = [each for each in body.writes if each.place is None or each.place >= carried]
        rows = [each.values for each in body.writes if each.place is not None]
        return following + results[carried:] + rows

    def add() -> list[Array]:
        state = body.arrays[:carried] + written.arrays
        return _core.scan(flat_body, state, body.arrays[carried:], reverse, checkpoint)

    results = written.settle(add)
    body.require_no_aliases("scan", copied=carried)
    results = written.land(results, carried)
    for write in reversed(body.writes):
        if write.place is not None:
            _core.assign(body.arrays[write.place], results.pop())
    write_back_foreign(body.leaves, body.arrays)
    state, ys = body.as_result(results)
    return state, ys


def fori_loop(
    lower: Size | Array, upper: Size | Array, body_fun: Callable[[Any, Any], Any], init_val: Tree
) -> Any:
    """`state = body_fun(i, state)` for each `i` from `lower` up to but without `upper`.

    It is a `scan` if the bounds are integers or Dims. If one is traced, it is a `while_loop`, and
    has no reverse derivatives.
    """
    first, stop = _loop_bound(lower), _loop_bound(upper)

    def step(state: Tree) -> Tree:
        return state[0] + 1, body_fun(_core.copy(state[0]), state[1])

    if isinstance(first, Array) or isinstance(stop, Array):
        return while_loop(lambda state: state[0] < stop, step, (first, init_val))[1]
    length = Dim.max(stop - first, 0)
    return scan(lambda state, _: (step(state), None), (first, init_val), length=length)[0][1]


def _loop_bound(bound: Size | Array) -> Size | Array:
    if isinstance(bound, Dim):
        return bound
    if not isinstance(bound, Array) or not _core.is_traced(bound):
        return operator.index(bound)
    if bound.ndim != 0 or not isdtype(bound.dtype, "integral"):
        raise TypeError(
            f"fori_loop: a bound of {bound.dtype} and shape {bound.shape} is no integer"
        )
    return bound
