"""Writes the package `fusile._ops`, which has a function for each op in the library's table.

An op is left out if a module of the package defines it by hand, and lists it in `__all__`.
"""

import argparse
import ast
import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent / "fusile"
HEADER = '''\
"""Generated from the library's table of ops, by generate_ops.py."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from .._core import Array, call, call_any, call_many, elementwise, read_only_view, view, views
from .._types import *
'''


def load_core(path: Path) -> Any:
    """By itself, since the package cannot be imported until its ops are written."""
    spec = importlib.util.spec_from_file_location("_core", path)
    assert spec is not None and spec.loader is not None
    core = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(core)
    return core


def defined_by_hand() -> Iterator[str]:
    for path in PACKAGE.glob("*.py"):
        prefix = "" if path.stem.startswith("_") else f"{path.stem}."
        for statement in ast.parse(path.read_text(encoding="utf-8")).body:
            match statement:
                case ast.Assign([ast.Name("__all__")], ast.List() as names):
                    yield from (prefix + name for name in ast.literal_eval(names))


def declaration(parameter: Any) -> str:
    # Ops of these names hide the builtins.
    kind = re.sub(r"\b(complex|slice)\b", r"builtins.\1", parameter.type)
    if parameter.passing == "variadic":
        return f"*{parameter.name}: {kind.removeprefix('Sequence[').removesuffix(']')}"
    if not parameter.has_default:
        return f"{parameter.name}: {kind}"
    default = () if parameter.default == [] else parameter.default
    if default is None and not re.search(r"\b(None|Axes|DTypeLike|DeviceLike)\b", kind):
        kind += " | None"
    return f"{parameter.name}: {kind} = {default!r}"


def signature(op: Any) -> str:
    def passed(passing: str) -> list[str]:
        return [declaration(each) for each in op.parameters if each.passing == passing]

    by_position, by_name = passed("by_position"), passed("by_name")
    slash = ["/"] if by_position else []
    star = passed("variadic") or (["*"] if by_name else [])
    return ", ".join([*by_position, *slash, *passed("either"), *star, *by_name])


def passing_on(op: Any) -> tuple[list[str], list[str]]:
    """Statements to run first, and then the arguments for the library."""
    arguments = [each.name for each in op.parameters if not each.is_keyword]
    keywords = [each for each in op.parameters if each.is_keyword]
    if len(keywords) <= 3:
        return [], arguments + [f"{each.name}={each.name}" for each in keywords]
    # Comparing a keyword with its default costs less than passing it, which adds up over many.
    statements = ["options: dict[str, object] = {}"]
    for each in keywords:
        differs = "is not None" if each.default is None else f"!= {each.default!r}"
        statements += [f"if {each.name} {differs}:", f"    options[{each.name!r}] = {each.name}"]
    return statements, [*arguments, "**options"]


class Module:
    """The ops of one namespace."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def add(self, name: str, op: Any) -> None:
        statements, arguments = passing_on(op)
        result, expression = self._call(op, ", ".join([repr(name), *arguments]))
        last = expression if result == "None" else f"return {expression}"
        body = "".join(f"    {line}\n" for line in [repr(op.summary), *statements, last])
        own_name = name.rpartition(".")[2]
        self.definitions[own_name] = f"def {own_name}({signature(op)}) -> {result}:\n{body}"

    def _call(self, op: Any, arguments: str) -> tuple[str, str]:
        """The type of the result, and the expression that gives it."""
        if struct := re.fullmatch(r"(\w+)\((.*)\)", op.result):
            fields = "".join(f"    {field}: Array\n" for field in struct[2].split(", "))
            self.definitions[struct[1]] = f"class {struct[1]}(NamedTuple):\n{fields}"
            return struct[1], f"{struct[1]}(*call_many({arguments}))"
        match op.result, op.kind:
            case "Array", kind:
                return "Array", f"{'call' if kind == 'plain' else kind}({arguments})"
            case "Sequence[Array]", "view":
                return "list[Array]", f"views({arguments})"
            case "Sequence[Array]", _:
                return "tuple[Array, ...]", f"tuple(call_many({arguments}))"
            case "Ints" | "Sizes", _:
                return "tuple[int, ...]", f"tuple(call_any({arguments}))"
            case "int" | "str", _:
                return op.result, f"{op.result}(call_any({arguments}))"
        return "None" if op.result == "None" else "Any", f"call_any({arguments})"

    def text(self) -> str:
        exports = f"__all__ = {sorted(self.definitions)}\n"
        return "\n\n".join([HEADER, exports, *self.definitions.values()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("core", type=Path, help="the extension module")
    parser.add_argument("folder", type=Path, help="of the package to write")
    given = parser.parse_args()
    core = load_core(given.core)
    modules: dict[str, Module] = {}
    by_hand = set(defined_by_hand())
    for name in core.op_names():
        module = modules.setdefault(name.rpartition(".")[0] or "__init__", Module())
        if name not in by_hand:
            module.add(name, core.describe(name))
    given.folder.mkdir(exist_ok=True)
    for name, module in modules.items():
        (given.folder / f"{name}.py").write_text(module.text(), encoding="utf-8")


if __name__ == "__main__":
    main()
