"""MiniLM's published file as a small library, for C and for a browser."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from browser import browser
from huggingface_hub import hf_hub_download
from numpy.testing import assert_allclose
from test_published import by_onnx_runtime, sentences

INPUTS = sentences(2, 11)
PROGRAM = """
#include <stdio.h>
#include <model.h>
int main(void) {
    static int64_t inputs[3][2 * 11];
    static float states[2 * 11 * 384];
    static char workspace[MODEL_MODEL_WORKSPACE_BYTES];
    const fusile_resources resources = {workspace, sizeof workspace};
    return fread(inputs, sizeof inputs, 1, stdin) != 1 ||
           model_model(2, 11, inputs[0], inputs[1], inputs[2], states, &resources) != FUSILE_OK ||
           fwrite(states, sizeof states, 1, stdout) != 1;
}
"""


@pytest.fixture(scope="module")
def model():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="module")
def sdk(build, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    options = ["--dim", "batch_size=1:8,sequence_length=1:128", "--target", "cpu,web"]
    subprocess.check_call([build / "bin/fusile", "compile", model, *options, "-o", folder])
    return folder


def assert_agrees(states, model):
    assert_allclose(states, by_onnx_runtime(model, INPUTS)[0].ravel(), atol=1e-4)


def test_a_c_program_is_little_more_than_the_weights(sdk, model):
    (sdk / "main.c").write_text(PROGRAM)
    command = ["cc", "main.c", "-Iinclude", "-Llib", "-lmodel", "-lm", "-o", "main"]
    subprocess.check_call(command, cwd=sdk)
    printed = subprocess.check_output(sdk / "main", input=np.stack([*INPUTS.values()]).tobytes())
    assert_agrees(np.frombuffer(printed, np.float32), model)
    assert (sdk / "main").stat().st_size < (sdk / "web/model.bin").stat().st_size + 1_000_000
    # WebAssembly and WebGPU share one copy of them.
    assert (sdk / "web/model.bin").stat().st_size < 1.05 * Path(model).stat().st_size


def test_it_runs_in_a_browser(sdk, model):
    arrays = ", ".join(f"BigInt64Array.from({x.ravel().tolist()}, BigInt)" for x in INPUTS.values())
    with browser(sdk / "web") as evaluate:
        states = evaluate(f"""
            const graphs = await (await import("./model.js")).open();
            return [...await graphs.model({{batch_size: 2, sequence_length: 11}}, {arrays})];""")
    assert_agrees(states, model)
