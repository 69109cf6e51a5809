"""Choosing between ways to compute one thing by timing them."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, ParamSpec, TypeVar

from . import _core, _lang, tree
from ._core import Array
from ._flat import as_arrays
from ._runtime import eval

__all__ = ["Autotuned"]

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _untraced(leaf: Any) -> Any:
    """A number that a transform has made an array of is a number again, or else a zero."""
    if not (isinstance(leaf, Array) and _core.is_weak(leaf)):
        return leaf
    number = _core.number_of(leaf)
    return _core.call("zeros", (), leaf.dtype, device="cpu").item() if number is None else number


class Autotuned(Generic[_Parameters, _Result]):
    """A function with several implementations.

    The first call for a device and a size class times them all on copies of the arguments, and
    skips those that raise. A size class is the arrays' dtypes, and their extents rounded up to
    powers of two. The winner is kept on disk under the names, so change one with its candidate.
    """

    def __init__(self, name: str, candidates: Mapping[str, Callable[_Parameters, _Result]]) -> None:
        self.candidates = dict(candidates)
        self._tuner = _lang.Tuner(name, list(candidates))

    def __call__(self, *args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        return self.candidates[self.winner(*args, **kwargs)](*args, **kwargs)

    def winner(self, *args: _Parameters.args, **kwargs: _Parameters.kwargs) -> str:
        """The name of the candidate that this call runs."""
        names = list(self.candidates)
        given, structure = tree.flatten((args, kwargs))
        leaves = [_untraced(x) for x in given]
        places = [i for i, x in enumerate(leaves) if hasattr(x, "__dlpack__")]

        def trial(number: int, copies: list[Array]) -> None:
            copy_at = dict(zip(places, copies, strict=True))
            own, named = tree.unflatten(structure, (copy_at.get(*x) for x in enumerate(leaves)))
            eval(self.candidates[names[number]](*own, **named), copies)

        return names[self._tuner.choose(as_arrays([leaves[i] for i in places]), trial)]
