"""The variables, attributes and items that a function reads, so that `jit` sees one bound again."""

import dataclasses
import dis
import enum
import functools
import itertools
import operator
import sysconfig
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._core import Array
from ._exchange import memory_id

# A library's own variables are not the caller's state.
_LIBRARIES = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
_VALUES = int, float, complex, str, type(None), np.generic, enum.Enum, _core.Device

_Getter = Callable[[], Any]
_Step = tuple[
    object, Hashable, _Getter | None
]  # from an owner, by a key, if that can be bound again


class _Uses(NamedTuple):
    """The names that a function's code mentions."""

    variables: frozenset[str]
    attributes: frozenset[str]
    keys: frozenset[Hashable]
    stored: frozenset[str]


@functools.lru_cache(1024)
def _uses(code: CodeType) -> _Uses:
    def instructions(code: CodeType) -> Iterator[dis.Instruction]:
        yield from dis.get_instructions(code)
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                yield from instructions(inner)

    found = list(instructions(code))

    def operands(*opnames: str) -> frozenset[str]:
        return frozenset(each.argval for each in found if each.opname in opnames)

    def keys(*uses: str) -> frozenset[Hashable]:
        return frozenset(
            key.argval
            for key, use in itertools.pairwise(found)
            if key.opname == "LOAD_CONST" and (use.opname in uses or use.argrepr in uses)
        )

    return _Uses(
        operands("LOAD_GLOBAL"),
        operands("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"),
        keys("BINARY_SUBSCR", "[]") - keys("STORE_SUBSCR"),
        operands("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"),
    )


def _is_library(namespace: Mapping[str, Any], file: str | None) -> bool:
    is_ours = namespace.get("__package__") in (__package__, f"{__package__}.numpy")
    return is_ours or not file or file.startswith(_LIBRARIES)


def _fields(value: Any) -> list[str]:
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    classes = [vars(each) for each in type(value).__mro__ if "__slots__" in vars(each)]
    return [name for own in classes for name in own if isinstance(own[name], MemberDescriptorType)]


class _Search:
    """Through all that the roots lead to, for the ways to what a trace has read."""

    def __init__(self, roots: Iterable[object], reached: set[int]) -> None:
        self.reached = reached
        self.has_new_arrays = False
        self.found: dict[int, Any] = {}
        self.pending: list[Any] = []
        self.ways_to = defaultdict[int, list[_Step]](list)
        self.read: list[_Step] = []
        self.namespaces: list[tuple[object, Mapping[str, Any]]] = []
        self.dicts: list[dict[Any, Any]] = []
        self.lists: list[list[Any] | deque[Any]] = []
        self.numpy_arrays: dict[int, NDArray[Any]] = {}
        self.attributes = {"__call__", "__wrapped__"}
        self.keys, self.stored = set[Hashable](), set[str]()

        self.add_parts(None, roots)
        followed = set[tuple[int, str]]()
        while self.pending:
            while self.pending:
                self.visit(self.pending.pop())
            # Each function that is found names more attributes, which may be more functions.
            for owner, namespace in self.namespaces:
                for name in self.attributes & namespace.keys():
                    if (id(owner), name) not in followed:
                        followed.add((id(owner), name))
                        get = functools.partial(namespace.get, name)
                        is_read = name not in self.stored and isinstance(get(), _VALUES)
                        self.add(owner, name, get, is_read)
        for items in self.dicts:
            for key in self.keys & items.keys():
                if isinstance(dict.get(items, key), _VALUES):
                    self.read.append((items, key, functools.partial(dict.get, items, key)))
        for row, key in itertools.product(self.lists, self.keys):
            if (
                isinstance(key, int)
                and -len(row) <= key < len(row)
                and isinstance(row[key], _VALUES)
            ):
                self.read.append((row, key, functools.partial(operator.getitem, row, key)))

    def add(self, owner: object, key: Hashable, get: _Getter, is_read: bool = False) -> None:
        self.add_value(get(), (owner, key, get), is_read)

    def add_parts(self, owner: object, parts: Iterable[object]) -> None:
        """Those that cannot be bound again."""
        for part in parts:
            self.add_value(part, (owner, None, None), False)

    def add_value(self, value: Any, way: _Step, is_read: bool) -> None:
        is_array = isinstance(value, Array)
        self.has_new_arrays |= is_array and _core.is_new(value)
        if isinstance(value, np.ndarray) and memory_id(value) in self.reached:
            self.numpy_arrays[id(value)], is_read = value, True
        if is_read or (is_array and _core.storage_id(value) in self.reached):
            self.read.append(way)
        if not is_array and not isinstance(value, _VALUES):
            self.ways_to[id(value)].append(way)
            if id(value) not in self.found:
                self.found[id(value)] = value
                self.pending.append(value)

    def visit(self, value: Any) -> None:
        if isinstance(value, FunctionType):
            self.visit_function(value)
        elif isinstance(value, MethodType):
            self.add_parts(value, [value.__func__, value.__self__])
        elif isinstance(value, functools.partial):
            self.add_parts(value, [value.func, value.args, value.keywords])
        elif isinstance(value, property):
            self.add_parts(value, [value.fget])
        elif isinstance(value, staticmethod | classmethod):
            self.add_parts(value, [value.__func__])
        elif isinstance(value, ModuleType):
            if not _is_library(vars(value), vars(value).get("__file__")):
                self.namespaces.append((value, vars(value)))
        elif isinstance(value, type):
            self.add_parts(value, value.__bases__)
            self.namespaces.append((value, vars(value)))
        else:
            self.visit_object(value)

    def visit_function(self, function: FunctionType) -> None:
        self.add_parts(function, [vars(function).get("__wrapped__")])
        code, scope = function.__code__, function.__globals__
        if _is_library(scope, code.co_filename):
            return
        uses = _uses(code)
        self.attributes |= uses.attributes
        self.keys |= uses.keys
        self.stored |= uses.stored
        self.add_parts(function, [function.__defaults__, function.__kwdefaults__])
        getters = {
            name: functools.partial(scope.get, name) for name in uses.variables & scope.keys()
        }
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if cell != CellType():  # else it has no value yet
                getters[name] = functools.partial(getattr, cell, "cell_contents")
        for name, get in getters.items():
            is_read = name not in uses.stored and not isinstance(get(), ModuleType | type)
            self.add(function, name, get, is_read)

    def visit_object(self, value: Any) -> None:
        if type(value).__dictoffset__:
            self.add_parts(value, [type(value)])
            self.namespaces.append((value, object.__getattribute__(value, "__dict__")))
        if isinstance(value, tuple):
            self.add_parts(value, value)
        elif isinstance(value, list | deque):
            self.lists.append(value)
            for place, item in enumerate(value):
                if not isinstance(item, _VALUES):
                    self.add(value, place, functools.partial(operator.getitem, value, place))
        elif isinstance(value, dict):
            self.dicts.append(value)
            for key, item in list(dict.items(value)):
                if not isinstance(item, _VALUES):
                    self.add(value, key, functools.partial(dict.get, value, key))
        elif names := _fields(value):
            self.add_parts(value, [type(value)])
            for name in names:
                self.add(value, name, functools.partial(getattr, value, name, None))

    def getters(self) -> dict[tuple[int, Hashable], _Getter]:
        """Of each step of each way."""
        getters, ways = dict[tuple[int, Hashable], _Getter](), self.read
        while ways:
            owner, key, get = ways.pop()
            if get is not None:
                getters[id(owner), key] = get
            if isinstance(owner, list | deque | dict):
                getters[id(owner), len] = owner.__len__
            ways += self.ways_to.pop(id(owner), ())
        return getters


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(array).ravel("K").view(np.uint8)


def _has_bytes(array: NDArray[Any], old: NDArray[np.uint8]) -> bool:
    """A NumPy array tells nobody of a write, so it has to be compared."""
    return np.array_equal(_bytes_of(array), old)


class FreeVariables:
    def __init__(self, *, is_first: bool) -> None:
        self.is_first = is_first
        self.watched: dict[tuple[int, Hashable], tuple[_Getter, Any]] = {}

    def watch(self, roots: Iterable[object], reached: set[int]) -> None:
        """After a trace of the roots, which has reached the arrays with these ids."""
        search = _Search(roots, reached)
        getters = search.getters()
        for place, array in search.numpy_arrays.items():
            if array.flags.writeable or array.base is not None:
                getters[place, bytes] = functools.partial(
                    _has_bytes, array, _bytes_of(array).copy()
                )
        if self.is_first and search.has_new_arrays:
            # The function has kept an array that it made, so its next call may go another way.
            getters[id(self), None] = object
        self.watched = self.watched | {key: (get, get()) for key, get in getters.items()}

    def have_changed(self) -> bool:
        try:
            for get, old in self.watched.values():
                if get() is not old and not (isinstance(old, _VALUES) and repr(get()) == repr(old)):
                    return True
        except (IndexError, ValueError):  # the item or the variable is gone
            return True
        return False
