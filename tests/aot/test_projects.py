"""Users' projects outside the source tree, against an installation."""

import gzip
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from browser import browser, node
from conftest import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from projects import FOR_WINDOWS, configure, gpu_names, gpu_settings, output_of, under_wine
from safetensors.numpy import load_file, save_file

import fusile as fu

DATA = Path("/usr/share/datasets/fashion-mnist")
COUNT = 200
CROSS = (
    "CMAKE_SYSTEM_NAME=Linux",
    "CMAKE_SYSTEM_PROCESSOR=aarch64",
    "CMAKE_EXE_LINKER_FLAGS=-static",
)


@pytest.fixture(scope="module")
def place(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects") / "with a space"
    output_of("cmake", "--install", build, "--prefix", folder / "prefix")
    shutil.copytree(ROOT / "examples/classifier", folder / "classifier")
    output_of(build / "bin/train", "--model", "mlp", "--epochs", "1", "--output", folder)
    return folder


def build_classifier(place, name, *settings):
    folder = configure(
        place, place / "classifier", name, f"WEIGHTS={place}/mlp.safetensors", *settings
    )
    output_of("cmake", "--build", folder)
    return folder


@pytest.fixture(scope="module")
def gpus(build):
    return gpu_names(build)


@pytest.fixture(scope="module")
def classifier(place, gpus):
    return build_classifier(place, "native", *gpu_settings(gpus))


@pytest.fixture(scope="module")
def images():
    return gzip.decompress((DATA / "t10k-images-idx3-ubyte.gz").read_bytes())[: 16 + 784 * COUNT]


@pytest.fixture(scope="module")
def chances(place, images):
    """Just in time."""
    saved = fu.load(place / "mlp.safetensors")
    x = (fu.from_bytes(images[16:], fu.uint8, (COUNT, 784)) - 73.0) * (1 / 90)
    for layer in 0, 1:
        weight, bias = (
            saved[f"optimiser.parameters.dense.{layer}.{name}"] for name in ("weight", "bias")
        )
        x = fu.nn.linear(fu.relu(x) if layer else x, weight, bias)
    return np.asarray(fu.softmax(x))


def check_classifies(command, images, chances):
    found = np.loadtxt(output_of(*command, input=images).splitlines(), usecols=(0, 1))
    assert_array_equal(found[:, 0], chances.argmax(1))
    assert_allclose(found[:, 1], chances.max(1), atol=1e-5)


def test_the_classifier_agrees_with_the_jit_on_every_device(classifier, gpus, images, chances):
    labels = gzip.decompress((DATA / "t10k-labels-idx1-ubyte.gz").read_bytes())[8 : 8 + COUNT]
    assert np.mean(chances.argmax(1) == list(labels)) > 0.8
    for program in "classify", *(f"classify_{gpu}" for gpu in gpus):
        check_classifies([classifier / program], images, chances)


def test_the_cpu_program_is_small_and_links_little(classifier, place):
    output_of("strip", classifier / "classify", "-o", place / "stripped")
    saved = load_file(place / "mlp.safetensors")
    weights = sum(x.nbytes for name, x in saved.items() if ".parameters." in name)
    assert 0 < (place / "stripped").stat().st_size - weights < 200_000
    lines = output_of("readelf", "--dynamic", place / "stripped").splitlines()
    needed = {line.split("[")[1].split(".")[0] for line in lines if "NEEDED" in line}
    assert needed <= {"libc", "libm", "libstdc++", "libgcc_s"}
    undefined = output_of(
        "nm", "--undefined-only", "--just-symbols", classifier / "libmodel.a"
    ).split()
    assert not [name for name in undefined if "alloc" in name or name.startswith(("_Z", "pthread"))]


def test_it_cross_compiles_for_aarch64(place, images, chances):
    folder = build_classifier(place, "cross", *CROSS, "CMAKE_CXX_COMPILER=aarch64-linux-gnu-g++")
    check_classifies(["qemu-aarch64", folder / "classify"], images, chances)


def test_it_runs_elsewhere_on_windows(place, images, chances):
    folder = build_classifier(place, "windows", *FOR_WINDOWS)
    check_classifies(under_wine(folder / "classify.exe"), images, chances)


def test_it_runs_elsewhere_in_node(classifier, images, chances):
    with node(classifier / "model.graphs") as evaluate:
        found = evaluate(f"""
            const model = await (await load("model.js")).open();
            const pixels = Uint8Array.from({list(images[16:])});
            const found = [];
            for (let start = 0; start < pixels.length; start += 784) {{
                const [, chances] = await model.classify(pixels.subarray(start, start + 784));
                found.push([...chances]);
            }}
            return found;""")
    assert_allclose(found, chances, atol=1e-5)


UNARY = "acos asin asinh atan atanh ceil cos cosh exp expm1 log log1p round sin sinh sqrt tan tanh"
BINARY = "atan2 floor_divide hypot logaddexp maximum nextafter pow remainder"


def test_math_runs_elsewhere_with_no_c_library(build, tmp_path):
    def functions(xp, x, y):
        unary = [getattr(xp, name)(x) for name in UNARY.split()]
        binary = [getattr(xp, name)(x, y) for name in BINARY.split()]
        return xp.stack([*unary, *binary, xp.tan(x * 2**40), xp.cos(x * 2**40)])

    x, y = np.random.default_rng(0).uniform(0.1, 0.9, (2, 37)).astype(np.float32)
    spec = fu.Spec(x.shape, fu.float32)
    fu.export(lambda x, y: functions(fu, x, y), spec, spec).save(tmp_path / "all.fusile")
    output_of(build / "bin/fusile", "compile", "all.fusile", "-t", "web:wasm", "-o.", cwd=tmp_path)
    with node(tmp_path / "web") as evaluate:
        found = evaluate(f"""
            const [x, y] = {[x.tolist(), y.tolist()]}.map((row) => Float32Array.from(row));
            return [...(await (await (await load("model.js")).open()).all(x, y))];""")
    assert_allclose(found, functions(np, np.float64(x), np.float64(y)).ravel(), rtol=1e-6)


def test_the_page_classifies_a_picture(classifier, images, chances):
    with browser(classifier / "model.graphs") as evaluate:
        first, found = evaluate(f"""
            const frame = Object.assign(document.createElement("iframe"), {{ src: "/index.html" }});
            document.documentElement.append(frame);
            await new Promise((done) => {{ frame.onload = done; }});
            const page = frame.contentDocument;
            const status = page.querySelector("[role=status]");
            const shown = async () => {{
                while (!status.textContent) await new Promise((done) => setTimeout(done, 20));
                return status.textContent;
            }};
            const first = await shown();
            status.textContent = "";

            const canvas = new OffscreenCanvas(28, 28);
            const pixels = {list(images[16:800])}.flatMap((grey) => [grey, grey, grey, 255]);
            const image = new ImageData(new Uint8ClampedArray(pixels), 28);
            canvas.getContext("2d").putImageData(image, 0, 0);
            const chosen = new DataTransfer();
            chosen.items.add(new File([await canvas.convertToBlob()], "boot.png"));
            page.querySelector("input").files = chosen.files;
            page.querySelector("input").dispatchEvent(new Event("change"));
            await shown();
            return [first, [...page.querySelectorAll("meter")].map((meter) => meter.value)];""")
    assert first == "trousers"
    assert_allclose(found, chances[0], atol=1e-5)


PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user C CXX)
find_package(fusile REQUIRED)
fusile_add_graphs(my-model SOURCES graphs.cpp TARGETS cpu:x86-64-v2)
add_library(plugin SHARED plugin.c)
target_link_libraries(plugin PRIVATE my-model)
add_executable(app main.c)
target_link_libraries(app PRIVATE plugin)
"""
SOURCES = {
    "CMakeLists.txt": PROJECT,
    "plugin.c": """#include <my_model.h>
        int scaled(void) { int x = 3, y = 0; my_model_scale(&x, &y, NULL); return y; }""",
    "main.c": "int scaled(void); int main(void) { return scaled(); }",
}
GRAPHS = """#include <fusile/aot.hpp>
namespace fu = fusile;
FUSILE_GRAPH(scale, fu::Static<int, 1> x) {
    return x * fu::load_safetensors("the weights.safetensors").at("factor");
}
"""


def make_project(place, name, graphs):
    source = place / name
    source.mkdir()
    for file, text in (SOURCES | {"graphs.cpp": graphs}).items():
        (source / file).write_text(text)
    return source, configure(place, source, f"{name} build")


def test_a_build_follows_its_weights_and_names_the_line_of_a_mistake(place):
    source, folder = make_project(place, "user", GRAPHS)

    def build_with(factor):
        save_file({"factor": factor}, source / "the weights.safetensors")
        return subprocess.run(["cmake", "--build", folder], capture_output=True, text=True)

    for factor in 2, 5:
        assert build_with(np.int32([factor])).returncode == 0
        assert subprocess.call(folder / "app") == 3 * factor
    assert "no work to do" in output_of("cmake", "--build", folder)

    (source / "graphs.cpp").write_text(
        GRAPHS.replace("x * ", "fu::matmul(x, ").replace('");', '"));')
    )
    failed = build_with(np.ones((2, 2), np.int32))
    assert failed.returncode != 0
    assert (
        "graphs.cpp:4: error: in the graph 'scale': matmul: shapes (1,) and (2, 2)" in failed.stdout
    )


SAVED = {
    "CMakeLists.txt": PROJECT.replace("SOURCES graphs.cpp", 'MODELS "the scale.fusile"'),
    "plugin.c": """#include <my_model.h>
        int scaled(void) {
            int x[] = {1, 3}, y[2];
            return my_model_the_scale(2, x, y, NULL) == FUSILE_OK ? y[1] : 0;
        }""",
}


def test_a_build_follows_a_saved_graph_and_needs_no_generator_of_its_own(place):
    source = place / "saved"
    source.mkdir()
    for file, text in (SOURCES | SAVED).items():
        (source / file).write_text(text)
    folder = configure(place, source, "saved build")
    for factor in 2, 5:
        weight = fu.asarray(np.int32([factor]))
        graph = fu.export(weight.__mul__, fu.Spec((fu.Dim("count", max=9),), fu.int32))
        graph.save(source / "the scale.fusile")
        assert "generator" not in output_of("cmake", "--build", folder)
        assert subprocess.call(folder / "app") == 3 * factor
    assert "no work to do" in output_of("cmake", "--build", folder)

    (source / "the scale.fusile").write_bytes(b"damaged")
    failed = subprocess.run(["cmake", "--build", folder], capture_output=True, text=True)
    assert "the scale.fusile: error: in the graph 'the_scale'" in failed.stdout


NAMED = r"""#include <cstdlib>
#include <fusile/aot.hpp>
const bool is_added = [] {
    const auto one = [](auto&) -> fusile::Results { return fusile::ones({1}); };
    fusile::aot::add_graph(std::getenv("GRAPH_NAME"), {}, one);
    return true;
}();
"""


def test_a_name_that_could_be_code_or_a_path_is_refused(place):
    _, folder = make_project(place, "named", NAMED)
    for name, reason in [
        ("../up", "a name has only ASCII letters"),
        ("f(); /*", "a name has only ASCII letters"),
        ("class", "C or C++ reserves that name"),
        ("_Bool", "C or C++ reserves that name"),
        ("open", "generated code has that name"),
    ]:
        failed = subprocess.run(
            ["cmake", "--build", folder],
            capture_output=True,
            text=True,
            env=os.environ | {"GRAPH_NAME": name},
        )
        assert f"in the graph '{name}': {reason}" in failed.stdout
