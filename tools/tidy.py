#!/usr/bin/env python3
"""Runs clang-tidy on all that a build compiles.

Its checks spend most of their time in the libraries' headers, so many files are checked as one.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# By what a file's path starts with. The first match counts.
BUNDLES = {
    "src/backends": "backends",
    "src/ops/lambdas.cpp": "library",
    "src/ops": "ops",  # they take the addresses of functions that other headers overload
    "src": "library",
    "bindings": "python",
    "tests/numpy": "programs",
    "tests/aot": "compiled",
    "tests": "tests",
    "": "programs",
}
ENTRY_POINTS = ["main", "fusile_create_backend", "LLVMFuzzerTestOneInput"]


@dataclass
class Bundle:
    files: list[str] = field(default_factory=list)
    flags: dict[str, str] = field(default_factory=dict)  # by name, so that a macro has one value

    def source(self) -> str:
        lines = []
        for number, file in enumerate(self.files):
            lines += [f"#define {name} {name}_{number}  // NOLINT" for name in ENTRY_POINTS]
            lines += [f'#include "{file}"', *(f"#undef {name}" for name in ENTRY_POINTS)]
        return "\n".join(lines)


def own_sources(compiled: Path, build: Path) -> list[Path]:
    """A unity file stands for those that it includes."""
    files = [compiled]
    if compiled.suffix == ".cxx":
        files = [*map(Path, re.findall(r'#include "(.+)"', compiled.read_text()))]
    generated = {build, ROOT / "build"}
    return [
        x
        for x in files
        if x.suffix == ".cpp" and ROOT in x.parents and generated.isdisjoint(x.parents)
    ]


def read_bundles(build: Path) -> dict[str, Bundle]:
    bundles = {name: Bundle() for name in BUNDLES.values()}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        for file in own_sources(Path(entry["file"]), build.resolve()):
            path = str(file.relative_to(ROOT))
            name = next(name for start, name in BUNDLES.items() if path.startswith(start))
            if str(file) in bundles[name].files:
                continue
            bundles[name].files.append(str(file))
            for word in words:
                if word.startswith(("-I", "-isystem", "-D")):
                    bundles[name].flags.setdefault(word.partition("=")[0], word)
    return bundles


def is_tidy(path: Path, bundle: Bundle) -> bool:
    path.write_text(bundle.source())
    command = ["clang-tidy-16", f"--config-file={ROOT / '.clang-tidy'}", "--quiet", str(path), "--"]
    # The compiler's own warnings are the build's to give.
    command += ["-std=c++20", "-w", "-fno-caret-diagnostics", *bundle.flags.values()]
    return subprocess.call(command) == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    bundles = read_bundles(arguments.build)
    paths = [arguments.build / f"tidy_{name}.cxx" for name in bundles]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        return 0 if all(list(pool.map(is_tidy, paths, bundles.values()))) else 1


if __name__ == "__main__":
    sys.exit(main())
