"""The globals and closure variables that a function reads, so that `jit` sees one bound again."""

import dataclasses
import dis
import functools
import sysconfig
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

# A library's own variables are not the caller's state.
_LIBRARIES = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
_STORES = "STORE_GLOBAL", "STORE_DEREF"


@functools.lru_cache(1024)
def _names_only_read(code: CodeType) -> frozenset[str]:
    def instructions(code: CodeType) -> Iterator[dis.Instruction]:
        yield from dis.get_instructions(code)
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                yield from instructions(inner)

    found = list(instructions(code))
    read = {each.argval for each in found if each.opname == "LOAD_GLOBAL"} | {*code.co_freevars}
    return frozenset(read - {each.argval for each in found if each.opname in _STORES})


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _getters(function: FunctionType) -> Iterator[Callable[[], Any]]:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for name in _names_only_read(function.__code__):
        if name not in cells:
            yield functools.partial(function.__globals__.get, name)
        else:
            yield functools.partial(_contents, cells[name])


def _is_data(value: object) -> bool:
    is_array = hasattr(type(value), "__dlpack__")
    is_tree = isinstance(value, dict | list | tuple) or dataclasses.is_dataclass(value)
    return is_array or is_tree or isinstance(value, int | float | complex)


class FreeVariables:
    """Those of a function, and of the functions that it names, that hold data."""

    def __init__(self, function: object) -> None:
        self.watched: list[tuple[Callable[[], Any], Any]] = []
        seen, pending = set[int](), [function]
        while pending:
            value = pending.pop()
            if isinstance(value, MethodType | functools.partial):
                pending.append(value.__func__ if isinstance(value, MethodType) else value.func)
            elif isinstance(value, FunctionType) and id(value) not in seen:
                seen.add(id(value))
                if hasattr(value, "__wrapped__"):
                    pending.append(value.__wrapped__)
                if not _is_from_a_library(value):
                    found = [(get, get()) for get in _getters(value)]
                    self.watched += [pair for pair in found if _is_data(pair[1])]
                    pending += [each for _, each in found]

    def have_changed(self) -> bool:
        for get, old in self.watched:
            new = get()
            if new is not old and not (isinstance(old, int | float) and repr(new) == repr(old)):
                return True
        return False


def _is_from_a_library(function: FunctionType) -> bool:
    is_ours = function.__globals__.get("__package__") == __package__
    return is_ours or function.__code__.co_filename.startswith(_LIBRARIES)
