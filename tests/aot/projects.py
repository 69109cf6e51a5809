"""Building users' projects outside the source tree, against an installation in `place`/prefix."""

import os
import subprocess

from conftest import ROOT
from targets import target_names

FOR_WINDOWS = (
    "CMAKE_SYSTEM_NAME=Windows",
    "CMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix",
    "CMAKE_EXE_LINKER_FLAGS=-static",
)


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout.decode()


def under_wine(program):
    quietly = "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml="
    return "env", f"WINEPREFIX={program.parent}/wine", *quietly, "wine", program


def configure(place, source, name, *settings):
    settings = *settings, f"CMAKE_PREFIX_PATH={place}/prefix", "CMAKE_BUILD_TYPE=Release"
    output_of("cmake", "-GNinja", "-S", source, "-B", place / name, *(f"-D{x}" for x in settings))
    return place / name


def gpu_names(build):
    return [name for name in target_names(build) if name in ("cuda", "opencl", "webgpu")]


def gpu_settings(gpus):
    wgpu = os.environ.get("FUSILE_WGPU_ROOT", ROOT / "build/wgpu")
    return f"GPUS={';'.join(gpus)}", f"FUSILE_WGPU_ROOT={wgpu}"
