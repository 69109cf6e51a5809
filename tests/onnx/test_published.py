"""Published models from the Hugging Face hub, beside ONNX Runtime."""

import json
import re
import shlex
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from numpy.testing import assert_allclose
from tokenizers import Tokenizer

import fusile as fu

VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "həlˈoʊ wˈɜːld"  # noqa: RUF001


def by_onnx_runtime(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


def sentences(batch, length):
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}


def test_minilm_runs_at_any_size_after_it_is_saved(tmp_path):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    fu.onnx.load(path).save(tmp_path / "model.fusile")
    graph = fu.load_graph(tmp_path / "model.fusile")
    for inputs in sentences(1, 12), sentences(3, 70):
        assert_allclose(graph(**inputs), by_onnx_runtime(path, inputs)[0], atol=1e-4)


def test_the_readme_shows_what_its_first_model_prints():
    root = Path(__file__).parents[2]
    commands, shown = re.findall(r"```\w*\n(.*?)```", (root / "README.md").read_text(), re.DOTALL)[
        :2
    ]
    _, script, *texts = shlex.split(commands.splitlines()[-1])
    assert subprocess.check_output([sys.executable, root / script, *texts], text=True) == shown

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()

    def embedding(text):
        ids = np.int64([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        mean = by_onnx_runtime(path, inputs)[0][0].mean(0)
        return mean / np.linalg.norm(mean)

    for text in texts[1:]:
        assert f"{embedding(text) @ embedding(texts[0]):5.2f}  {text}" in shown


def test_minilm_in_int8_is_as_close_to_the_float_model():
    """A last bit can move an activation to the next level, so no two runtimes agree closely."""
    path, exact = (
        hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
        for name in ("model_quantized", "model")
    )
    inputs = sentences(8, 64)
    ours, theirs = np.asarray(fu.onnx.load(path)(**inputs)), by_onnx_runtime(path, inputs)[0]
    (expected,) = by_onnx_runtime(exact, inputs)
    assert np.linalg.norm(ours - expected) < 1.1 * np.linalg.norm(theirs - expected)


def test_the_piper_voice_speaks(tmp_path):
    path = hf_hub_download(*VOICE)
    settings = json.loads(Path(hf_hub_download(VOICE[0], VOICE[1] + ".json")).read_bytes())
    ids = [settings["phoneme_id_map"][x][0] for x in "_".join(f"^{PHONEMES}$")]
    without_noise = np.float32([0, 1, 0])
    inputs = {"input": np.int64([ids]), "input_lengths": np.int64([len(ids)])}
    inputs["scales"] = without_noise
    sound = np.asarray(fu.onnx.load(path)(**inputs))
    assert_allclose(sound, by_onnx_runtime(path, inputs)[0], atol=1e-3)

    with wave.open(str(tmp_path / "hello.wav"), "wb") as out:
        out.setparams((1, 2, settings["audio"]["sample_rate"], 0, "NONE", ""))
        out.writeframes((sound * 32767).astype("<i2").tobytes())
    with wave.open(str(tmp_path / "hello.wav")) as written:
        assert 0.5 < written.getnframes() / written.getframerate() < 2


@pytest.fixture
def kokoro():
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    ids = np.int64([[0, 50, 83, 54, 156, 57, 135, 0]])
    return path, {"input_ids": ids, "style": style, "speed": np.float32([1])}


def test_kokoro_speaks_for_as_long(kokoro):
    path, inputs = kokoro
    sound, expected = np.asarray(fu.onnx.load(path)(**inputs)), by_onnx_runtime(path, inputs)[0]
    assert sound.shape == expected.shape
    assert np.isfinite(sound).all()


def test_kokoro_agrees_given_the_same_spectrum(kokoro, tmp_path):
    """It takes the phases of bins that hold only rounding errors, so both get the same STFT."""
    path, inputs = kokoro
    model, cut = onnx.load(path), tmp_path / "cut.onnx"
    (stft,) = (node for node in model.graph.node if node.op_type == "STFT")
    port = onnx.helper.make_tensor_value_info(stft.output[0], onnx.TensorProto.FLOAT, None)
    model.graph.output.append(port)
    onnx.save(model, cut)
    expected, spectrum = by_onnx_runtime(cut, inputs)

    model.graph.output.pop()
    model.graph.initializer.append(onnx.numpy_helper.from_array(spectrum, stft.output[0]))
    model.graph.node.remove(stft)
    onnx.save(model, cut)
    assert_allclose(fu.onnx.load(cut)(**inputs), expected, atol=1e-4 * abs(expected).max())
