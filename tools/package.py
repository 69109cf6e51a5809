"""Builds the wheel and the C++ archive that need only the system's C and C++ libraries.

`./dev package` runs it, on Debian or Ubuntu. The wheel's package is a whole installation prefix, so
the archive is the same files without Python's.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/package"
TOOLS = Path(sys.executable).parent
BUNDLED = "lib/fusile/bundled"
PREFIX_FOLDERS = "bin", "include", "lib", "share"
# Compiled into Fusile's own files, as LLVM is.
HEADER_PACKAGES = "libcli11-dev", "libprotozero-dev", "nlohmann-json3-dev"
MODULES = "check", "cpu", "cuda", "opencl", "webgpu", "dist/mpi", "import/onnx"


def run_tool(name: str, *arguments: str | Path) -> None:
    # auditwheel looks for patchelf on the path.
    path = os.pathsep.join([str(TOOLS), os.environ["PATH"]])
    subprocess.run([TOOLS / name, *arguments], check=True, env=os.environ | {"PATH": path})


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def build_wheel(wgpu: Path, folder: Path) -> Path:
    settings = {
        "CMAKE_INSTALL_MESSAGE": "NEVER",
        "FUSILE_STATIC_LLVM": "ON",
        "FUSILE_USE_CCACHE": "ON",
        "FUSILE_WARNINGS_AS_ERRORS": "ON",
        "FUSILE_WGPU_ROOT": wgpu,
    }
    run_tool(
        *("pip", "wheel", "--verbose", "--no-deps", "--no-build-isolation"),
        *("--wheel-dir", folder, f"-Cbuild-dir={BUILD}", ROOT),
        *(f"-Ccmake.define.{name}={value}" for name, value in settings.items()),
    )
    return only(folder, "*.whl")


def bundle_libraries(wheel: Path, folder: Path) -> Path:
    """Each gets a name of its own, so that it cannot be taken for another copy in the process."""
    run_tool(
        *("auditwheel", "repair", "--lib-sdir", f"/{BUNDLED}", "--wheel-dir", folder, wheel),
        *("--exclude", "libmpi.so.*"),  # it has to be the launcher's
    )
    return only(folder, "*.whl")


def debian_package_of(path: str | Path) -> str:
    found = subprocess.check_output(["dpkg-query", "--search", path], text=True)
    return found.partition(":")[0]


def debian_packages_in(prefix: Path) -> set[str]:
    llvm_config = re.findall("FUSILE_LLVM_CONFIG:.*=(.*)", (BUILD / "CMakeCache.txt").read_text())
    packages = {*HEADER_PACKAGES, debian_package_of(Path(llvm_config[0]).resolve())}
    for library in (prefix / BUNDLED).iterdir():
        name = re.sub(r"-[0-9a-f]{8}\.so", ".so", library.name)
        packages.add(debian_package_of(f"*/x86_64-linux-gnu/{name}"))
    return packages


def copy_python_licences(name: str, folder: Path) -> None:
    folder.mkdir()
    for file in metadata.files(name) or []:
        if file.name.startswith("LICENSE"):
            shutil.copy(file.locate(), folder)


def write_licences(prefix: Path, wgpu: Path, folder: Path) -> None:
    for package in debian_packages_in(prefix):
        (folder / package).mkdir(parents=True)
        notice = Path(shutil.copy(f"/usr/share/doc/{package}/copyright", folder / package))
        for cited in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text()):
            shutil.copy(cited, folder / package)
    for name in "nanobind", "scipy-openblas32":
        copy_python_licences(name, folder / name)
    record = json.loads(only(wgpu, "conda-meta/wgpu-native-*.json").read_text())
    shutil.copytree(Path(record["extracted_package_dir"], "info/licenses"), folder / "wgpu-native")


def complete(prefix: Path, wgpu: Path) -> None:
    if missing := [name for name in MODULES if not (prefix / f"lib/fusile/{name}.so").exists()]:
        sys.exit(f"package: the build lacks {', '.join(missing)}; its first lines say why")
    write_licences(prefix, wgpu, prefix / "share/doc/fusile/licences")
    openblas = metadata.distribution("scipy-openblas32")
    library = openblas.locate_file("scipy_openblas32/lib/libscipy_openblas.so")
    shutil.copy(str(library), prefix / BUNDLED)


def forget_pips_folders(prefix: Path) -> None:
    """They lie outside the prefix, where someone else might put libraries beside an archive."""
    for library in prefix / "lib/libfusile.so", prefix / "lib/fusile/cuda.so":
        folders = subprocess.check_output([TOOLS / "patchelf", "--print-rpath", library], text=True)
        own = ":".join(x for x in folders.strip().split(":") if "/nvidia/" not in x)
        run_tool("patchelf", "--force-rpath", "--set-rpath", own, library)


def write_archive(prefix: Path, path: Path) -> None:
    def as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        return member

    top = path.name.removesuffix(".tar.gz")
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        for folder in PREFIX_FOLDERS:
            archive.add(prefix / folder, f"{top}/{folder}", filter=as_root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wgpu", type=Path, help="the folder with conda-forge's wgpu-native")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    wgpu, output = arguments.wgpu.resolve(), arguments.output
    if not (wgpu / "conda-meta").exists():
        sys.exit(
            "package: it needs conda-forge's wgpu-native, with its licences; install micromamba"
        )
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        wheel = bundle_libraries(build_wheel(wgpu, scratch / "built"), scratch / "bundled")
        run_tool("wheel", "unpack", "--dest", scratch / "files", wheel)
        files = only(scratch / "files", "*")
        complete(files / "fusile", wgpu)
        run_tool("wheel", "pack", "--dest-dir", output, files)
        forget_pips_folders(files / "fusile")
        platform = wheel.stem.rpartition("-")[2]
        write_archive(files / "fusile", output / f"{files.name}-{platform}.tar.gz")


if __name__ == "__main__":
    main()
