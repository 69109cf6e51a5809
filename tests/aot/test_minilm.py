"""The MiniLM example with its real weights: written in Python, saved once, and run from C++.

minilm_embeddings.npz holds what transformers gives for the same tokens. Running this file as a
script writes it again. The model is sentence-transformers', under the Apache License 2.0.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from browser import node
from conftest import ROOT
from huggingface_hub import snapshot_download
from numpy.testing import assert_allclose
from projects import FOR_WINDOWS, configure, gpu_names, gpu_settings, output_of, under_wine

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EXAMPLE = ROOT / "examples/minilm"
EXPECTED = Path(__file__).with_name("minilm_embeddings.npz")
# The lengths of each batch's sentences.
BATCHES = {"one": [1], "short": [9], "ragged": [23, 4, 37], "aligned": [128, 80], "longest": [512]}


def sentences_of(batch):
    draw = np.random.RandomState(len(batch)).randint
    return [draw(1000, 30000, length).tolist() for length in BATCHES[batch]]


@pytest.fixture(scope="module")
def place(build, tmp_path_factory):
    place = tmp_path_factory.mktemp("minilm")
    folder = snapshot_download(MODEL, allow_patterns=["config.json", "model.safetensors"])
    output_of(sys.executable, EXAMPLE / "minilm.py", folder, place / "minilm.fusile")
    output_of("cmake", "--install", build, "--prefix", place / "prefix")
    return place


def build_example(place, name, *settings):
    built = configure(place, EXAMPLE, name, f"MODEL={place}/minilm.fusile", *settings)
    output_of("cmake", "--build", built)
    return built


@pytest.fixture(scope="module")
def project(place, build):
    return build_example(place, "build", *gpu_settings(gpu_names(build)))


def expect_embeddings(batch, *command, **environment):
    lines = "".join(" ".join(map(str, tokens)) + "\n" for tokens in sentences_of(batch))
    printed = output_of(*command, input=lines.encode(), env=os.environ | environment)
    embeddings = np.loadtxt(printed.splitlines(), ndmin=2)
    assert_allclose(embeddings, np.load(EXPECTED)[batch], rtol=0, atol=1e-4, err_msg=str(command))


@pytest.mark.parametrize("batch", BATCHES)
def test_the_file_runs_on_every_device(project, build, batch):
    command = project / "embed", project.parent / "minilm.fusile"
    for device in "cpu", *gpu_names(build):
        expect_embeddings(batch, *command, FUSILE_DEVICE=device)


@pytest.mark.parametrize("batch", BATCHES)
def test_the_compiled_library_agrees(project, build, batch):
    for suffix in "", *(f"_{gpu}" for gpu in gpu_names(build)):
        expect_embeddings(batch, project / f"embed_compiled{suffix}")


def test_the_compiled_library_has_no_compiler(project):
    program = project / "embed_compiled"
    assert not any(name in output_of("ldd", program) for name in ("LLVM", "libfusile"))
    assert "llvm" not in output_of("nm", "--demangle", program).lower()


def test_it_runs_on_windows(place):
    program = build_example(place, "windows", *FOR_WINDOWS) / "embed_compiled.exe"
    for batch in BATCHES:
        expect_embeddings(batch, *under_wine(program))


def test_it_runs_as_webassembly_in_node(place):
    command = place / "prefix/bin/fusile", "compile", place / "minilm.fusile"
    output_of(*command, "--target", "web:wasm", "--output", place)
    with node(place / "web") as evaluate:
        evaluate('globalThis.model = await (await load("model.js")).open();')
        for batch, lengths in BATCHES.items():
            tokens = [x + [0] * (max(lengths) - len(x)) for x in sentences_of(batch)]
            found = evaluate(f"""
                const tokens = Int32Array.from({tokens}.flat());
                const mask = Uint8Array.from(tokens, Boolean);
                const sizes = {{ batch: {len(lengths)}, length: {max(lengths)} }};
                const [embeddings] = await model.minilm(sizes, tokens, mask);
                return [...embeddings];""")
            assert_allclose(found, np.load(EXPECTED)[batch].ravel(), rtol=0, atol=1e-4)


def embeddings_by_transformers(batch):
    import torch
    from transformers import AutoModel

    sentences = [torch.tensor(tokens) for tokens in sentences_of(batch)]
    tokens = torch.nn.utils.rnn.pad_sequence(sentences, batch_first=True)
    mask = tokens != 0
    with torch.no_grad():
        states = AutoModel.from_pretrained(MODEL)(tokens, attention_mask=mask).last_hidden_state
    means = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    return torch.nn.functional.normalize(means).numpy()


if __name__ == "__main__":
    np.savez(EXPECTED, **{batch: embeddings_by_transformers(batch) for batch in BATCHES})
