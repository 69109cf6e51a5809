#!/usr/bin/env python3
"""Checks that includes go one way through the layers, and that nothing includes a back end."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# What each layer may include, together with all that those may.
USES = {
    "include": [],
    "src/base": ["include"],
    "src/plan": ["src/base"],
    "src/runtime": ["src/plan"],
    "src/kernel/ir": ["src/base"],
    "src/kernel/dsl": ["src/kernel/ir"],
    "src/kernel/math": ["src/kernel/dsl"],
    "src/kernel/special": ["src/kernel/dsl"],
    "src/kernel/passes": ["src/kernel/math"],
    "src/kernel/print": ["src/kernel/passes"],
    "src/kernel/frontend": ["src/kernel/print"],
    "src/compile": ["src/kernel/print", "src/runtime"],
    "src/backends": ["src/compile"],
    "src/graph": ["src/kernel/math"],
    "src/loops": ["src/graph", "src/plan"],
    "src/schedule": ["src/loops", "src/compile", "src/kernel/special"],
    "src/api": ["src/schedule", "src/kernel/frontend"],
    "src/ops/table": ["src/api"],
    "src/ops": ["src/ops/table"],
    "src/transforms": ["src/ops"],
    "src/ops/nn": ["src/transforms"],
    "src/io": ["src/transforms"],
    "src/dist": ["src/ops/nn"],
    "src/import": ["src/io"],
    "src/graph/format": ["src/dist", "src/io", "src/ops/nn"],
    "src/api/c": ["src/graph/format"],
    "src/aot": ["src/graph/format"],
    "share": ["src/runtime"],
    "tests": ["src/aot", "src/api/c"],
    "bindings": ["include"],
    "bench": ["include"],
    "examples": ["include"],
    "tools": ["include"],
}
# Compiled graphs are built from these and the public headers alone. cmake/install.cmake lists them.
SHIPPED = re.compile(
    r"share/|src/runtime/(common|cpu|cuda|opencl|webgpu)/"
    r"|src/(base/os/float_mode|base/sizes/op|plan/library_call)\.hpp"
    r"|src/base/types/(convolution|elimination|tensor_map)\.hpp"
)
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def layer_of(file: Path) -> str:
    """The innermost folder around the file that is a layer, or else the file's own."""
    folders = [folder.as_posix() for folder in file.relative_to(ROOT).parents]
    return next((folder for folder in folders if folder in USES), folders[0])


def allowed_layers(layer: str) -> set[str]:
    return {layer}.union(*map(allowed_layers, USES[layer]))


def resolve(name: str, file: Path) -> Path | None:
    """The project's file that `file` means by `name`, if it is one."""
    folders = (file.parent, ROOT / "include", ROOT / "src", ROOT / "tests")
    return next(((f / name).resolve() for f in folders if (f / name).is_file()), None)


def is_shipped(file: Path) -> bool:
    return SHIPPED.match(file.relative_to(ROOT).as_posix()) is not None


def violation(file: Path, name: str) -> str | None:
    layer, header = layer_of(file), resolve(name, file)
    if header is None:
        is_standard = re.fullmatch("[a-z_]+", name)
        return "a public header leaks it" if layer == "include" and not is_standard else None
    if is_shipped(file) and not is_shipped(header) and layer_of(header) != "include":
        return "compiled graphs do not ship it"
    if layer_of(header) == "src/backends":
        same = header.relative_to(ROOT).parts[:3] == file.relative_to(ROOT).parts[:3]
        return None if same else "it is private to its back end"
    if layer_of(header) not in allowed_layers(layer):
        return f"{layer} may not use {layer_of(header)}"
    return None


def faults(file: Path) -> Iterator[str]:
    shown = file.relative_to(ROOT)
    if layer_of(file) not in USES:
        yield f"{shown}: {layer_of(file)} is not a layer; add it to {Path(__file__).name}"
        return
    for number, line in enumerate(file.read_text().splitlines(), start=1):
        if (match := INCLUDE.match(line)) and (reason := violation(file, match[1])):
            yield f"{shown}:{number}: cannot include {match[1]}: {reason}"


def main() -> int:
    folders = {layer.split("/")[0] for layer in USES}
    files = sorted(file for folder in folders for file in (ROOT / folder).rglob("*.[ch]pp"))
    found = [fault for file in files for fault in faults(file)]
    print("\n".join(found) or f"The includes of {len(files)} files keep to the layers")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
