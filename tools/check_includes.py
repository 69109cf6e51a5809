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
    "src/core": ["include"],
    "src/runtime": ["src/core"],
    "src/ir": ["src/core"],
    "src/lang": ["src/ir"],
    "src/lower": ["src/lang"],
    "src/source": ["src/lower"],
    "src/frontend": ["src/source"],
    "src/compile": ["src/source", "src/runtime"],
    "src/backends": ["src/compile"],
    "src/graph": ["src/ir"],
    "src/schedule": ["src/graph", "src/compile"],
    "src/tensor": ["src/schedule", "src/frontend"],
    "src/transforms": ["src/tensor"],
    "src/nn": ["src/transforms"],
    "src/io": ["src/transforms"],
    "src/dist": ["src/transforms"],
    "src/dynamic": ["src/dist", "src/io", "src/nn"],
    "src/capi": ["src/dynamic"],
    "src/aot": ["src/transforms"],
    "share": ["include"],
    "tests": ["src/capi"],
    "bindings": ["include"],
    "bench": ["include"],
    "examples": ["include"],
    "tools": ["include"],
}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def layer_of(file: Path) -> str:
    parts = file.relative_to(ROOT).parts
    return "/".join(parts[: 2 if parts[0] == "src" else 1])


def allowed_layers(layer: str) -> set[str]:
    return {layer}.union(*map(allowed_layers, USES[layer]))


def resolve(name: str, file: Path) -> Path | None:
    """The project's file that `file` means by `name`, if it is one."""
    folders = (file.parent, ROOT / "include", ROOT / "src", ROOT / "tests")
    return next(((f / name).resolve() for f in folders if (f / name).is_file()), None)


def objection(file: Path, name: str) -> str | None:
    layer, header = layer_of(file), resolve(name, file)
    if header is None:
        is_standard = re.fullmatch("[a-z_]+", name)
        return "a public header leaks it" if layer == "include" and not is_standard else None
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
        if (match := INCLUDE.match(line)) and (reason := objection(file, match[1])):
            yield f"{shown}:{number}: cannot include {match[1]}: {reason}"


def main() -> int:
    folders = {layer.split("/")[0] for layer in USES}
    files = sorted(file for folder in folders for file in (ROOT / folder).rglob("*.[ch]pp"))
    found = [fault for file in files for fault in faults(file)]
    print("\n".join(found) or f"The includes of {len(files)} files keep to the layers")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
