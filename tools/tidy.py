#!/usr/bin/env python3
"""Runs clang-tidy on all that a build compiles.

Its checks spend most of their time in the libraries' headers, so many files are checked as one.
"""

import argparse
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# By what a file's object starts with. The first match counts.
BUNDLES = {
    "src/backends": "backends",
    "src/CMakeFiles/fusile.dir/dynamic": "table",  # it takes the addresses of the public functions
    "src": "library",
    "bindings": "python",
    "tests/numpy": "programs",
    "tests/aot": "compiled",
    "tests": "tests",
    "": "programs",
}
ENTRY_POINTS = ["main", "fusile_create_backend"]


@dataclass
class Bundle:
    files: list[str] = field(default_factory=list)
    flags: dict[str, None] = field(default_factory=dict)

    def source(self) -> str:
        lines = []
        for number, file in enumerate(self.files):
            lines += [f"#define {name} {name}_{number}  // NOLINT" for name in ENTRY_POINTS]
            lines += [f'#include "{file}"', *(f"#undef {name}" for name in ENTRY_POINTS)]
        return "\n".join(lines)


def is_not_ours(file: str, build: Path) -> bool:
    return "/nanobind/" in file or (file.endswith(".cpp") and build.resolve() in Path(file).parents)


def read_bundles(build: Path) -> dict[str, Bundle]:
    bundles = {name: Bundle() for name in BUNDLES.values()}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"].endswith((".c", ".cu")) or is_not_ours(entry["file"], build):
            continue
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        output = words[words.index("-o") + 1]
        bundle = bundles[next(name for start, name in BUNDLES.items() if output.startswith(start))]
        if any(entry["file"] in each.files for each in bundles.values()):
            continue
        bundle.files.append(entry["file"])
        bundle.flags |= {word: None for word in words if word.startswith(("-I", "-isystem", "-D"))}
    return bundles


def is_tidy(path: Path, bundle: Bundle) -> bool:
    path.write_text(bundle.source())
    command = ["clang-tidy-16", f"--config-file={ROOT / '.clang-tidy'}", "--quiet", str(path), "--"]
    # The compiler's own warnings are the build's to give.
    return (
        subprocess.call([*command, "-std=c++20", "-w", "-fno-caret-diagnostics", *bundle.flags])
        == 0
    )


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
