"""A generated library's graphs as Python functions, on any target."""

import json
import os
import subprocess
from contextlib import contextmanager

import ml_dtypes  # noqa: F401 (it gives NumPy bfloat16)
import numpy as np
from browser import BrowserError, browser
from conftest import ROOT

ARGUMENT, STATE, RESULT = range(3)
SHAPE_ERROR, INDEX_ERROR = 2, 4
# The one library runs on each, and chooses its code for the processor that is emulated.
EMULATORS = {
    "x86-64-v2": ["qemu-x86_64", "-cpu", "Nehalem"],
    "x86-64-v3": ["qemu-x86_64", "-cpu", "Haswell-noTSX,check=off"],
}


def target_names(build):
    """FUSILE_TEST_TARGETS chooses others."""
    if chosen := os.environ.get("FUSILE_TEST_TARGETS"):
        return chosen.split(",")
    listing = subprocess.check_output([build / "bin/fusile", "devices"], text=True)
    found = {line.split()[0].split(":")[0] for line in listing.splitlines() if " available" in line}
    gpus = sorted(found & {"cuda", "opencl", "webgpu"})
    return ["cpu", *EMULATORS, "aarch64", "web", "wasm", *gpus]


class Library:
    """`call(name, *arrays, **sizes)` gives the states and the results, flattened."""

    def __init__(self, command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        listing = self.process.stdout.readline().decode()
        assert listing, f"{command} ended with {self.process.wait()}"
        graphs = map(str.split, listing.split(";")[:-1])
        self.graphs, self.sizes = {}, {}
        for name, *words in graphs:
            self.graphs[name] = [word.split(":") for word in words if ":" in word]
            self.sizes[name] = [word for word in words if ":" not in word]

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def call(self, name, *arrays, **sizes):
        outputs = [port for port in self.graphs[name] if int(port[0]) != ARGUMENT]
        contents = self.run(name, arrays, sizes, len(outputs))
        return [np.frombuffer(data, port[1]) for data, port in zip(contents, outputs, strict=True)]

    def run(self, name, arrays, sizes, output_count):
        numbers = list(self.graphs).index(name), *(sizes[size] for size in self.sizes[name])
        source, sink = self.process.stdout, self.process.stdin
        sink.write(b" ".join(b"%d" % x for x in numbers) + b"\n")
        sink.write(b"".join(x.tobytes() for x in arrays))
        sink.flush()
        status = source.read(1)
        contents = [source.read(int(source.readline())) for _ in range(output_count)]
        if status[0] in (SHAPE_ERROR, INDEX_ERROR):
            raise IndexError if status[0] == INDEX_ERROR else ValueError
        assert status[0] == 0
        return contents


class WebLibrary(Library):
    def run(self, name, arrays, sizes, output_count):
        kinds = {"f2": "Uint16", "f4": "Float32", "i2": "Int16", "i4": "Int32", "u4": "Uint32"}
        kinds |= {"b1": "Uint8", "i8": "BigInt64"}
        first = f"{json.dumps(sizes)}, " if sizes else ""
        values = ", ".join(
            f"new {kinds[x.dtype.str[1:]]}Array(new Uint8Array({list(x.tobytes())}).buffer)"
            for x in arrays
        )
        states = [i for i, port in enumerate(self.graphs[name]) if int(port[0]) == STATE]
        try:
            contents = self.evaluate(f"""
                const values = [{values}];
                const results = [await graphs[{json.dumps(name)}]({first}...values)].flat();
                const outputs = [...{states}.map((i) => values[i]), ...results];
                return outputs.map((x) => [...new Uint8Array(x.buffer)]);""")
        except BrowserError as error:
            if "RangeError" in str(error) and "; use " in str(error):
                raise ValueError from None
            raise IndexError if "index is out of range" in str(error) else error from None
        return [bytes(content) for content in contents]


def cross_compiled(folder, name, scratch):
    runtime = ROOT / "share/fusile/runtime"
    generator = folder / f"{name}_generator"
    subprocess.check_call([generator, name, scratch, runtime, "4", "cpu:aarch64"])
    flags = [
        "-std=c++20",
        "-static",
        f"-DFUSILE_LIBRARY={name}",
        f'-DFUSILE_LIBRARY_HEADER="{name}.h"',
    ]
    flags += [f"-I{path}" for path in (ROOT / "include", ROOT / "share", ROOT / "src", scratch)]
    sources = ROOT / "tests/aot/runner.cpp", scratch / f"{name}.cpp", scratch / f"{name}.aarch64.o"
    subprocess.check_call(["aarch64-linux-gnu-g++", *flags, *sources, "-o", scratch / "runner"])
    return scratch / "runner"


@contextmanager
def opened(build, name, target, scratch):
    folder, runner = build / f"tests/aot/{name}.graphs", build / f"bin/{name}_runner"
    if target in ("web", "wasm"):
        library = WebLibrary([runner])
        with browser(folder) as library.evaluate:
            # The module falls back to WebAssembly in a browser that has no WebGPU.
            library.evaluate("delete Navigator.prototype.gpu;" if target == "wasm" else "")
            library.evaluate(f'window.graphs = await (await import("/{name}.js")).open();')
            assert library.evaluate('return graphs.device === "wasm";') == (target == "wasm")
            yield library
    elif target == "aarch64":
        yield (library := Library(["qemu-aarch64", cross_compiled(folder, name, scratch)]))
    else:
        emulator = EMULATORS.get(target)
        yield (library := Library([*emulator, runner] if emulator else [runner, target]))
    library.close()
