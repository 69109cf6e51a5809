"""The examples of the transforms. Only the full run trains the whole convolutional network."""

import gzip
import re
import struct
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import load_file


def read_idx(folder, part):
    images, labels = (
        gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        for name in ("images-idx3", "labels-idx1")
    )
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(
        labels, np.uint8, offset=8
    )


@pytest.fixture(scope="module")
def few_images(pytestconfig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    for part in "train", "t10k":
        for name, array in zip(
            ("images-idx3", "labels-idx1"),
            read_idx(pytestconfig.getoption("data"), "t10k"),
            strict=True,
        ):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, 250, *array.shape[1:])
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(
                gzip.compress(header + array[:250].tobytes())
            )
    return folder


def last_accuracy(text):
    return float(re.findall(r"test accuracy ([\d.]+)%", text)[-1])


def test_the_mlp_learns_and_its_checkpoint_scores_the_same_in_numpy(run, pytestconfig, tmp_path):
    data = pytestconfig.getoption("data")
    text = run("train", "--model", "mlp", "--epochs", 2, "--data", data, "--output", tmp_path)
    saved = load_file(tmp_path / "mlp.safetensors")
    w0, b0, w1, b1 = (
        saved[f"optimiser.parameters.dense.{i}.{name}"]
        for i in (0, 1)
        for name in ("weight", "bias")
    )
    images, labels = read_idx(data, "t10k")
    logits = np.maximum((images.reshape(-1, 784) - 73.0) / 90 @ w0.T + b0, 0) @ w1.T + b1
    assert last_accuracy(text) == pytest.approx(100 * np.mean(logits.argmax(1) == labels), abs=0.03)
    assert last_accuracy(text) > 86
    line = ElementTree.parse(tmp_path / "mlp-loss.svg").find("{*}polyline")
    assert len(line.get("points").split()) == 2 * 468


def test_a_stopped_run_resumes_to_the_same_bits(run, few_images, tmp_path):
    def train(folder, *options, fails=False):
        common = ["--data", few_images, "--epochs", 2, "--batch", 32, "--output", tmp_path / folder]
        return run("train", *common, *options, fails=fails)

    train("whole")
    assert "3/7" in train("parts", "--stop-after", 10)
    assert "--seed 0" in train("parts", "--resume", "--seed", 1, fails=True)
    assert "from step 10" in train("parts", "--resume")
    assert (tmp_path / "parts/cnn.safetensors").read_bytes() == (
        tmp_path / "whole/cnn.safetensors"
    ).read_bytes()


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_two_ranks_train_as_one_process_does(run, few_images, tmp_path, model):
    options = ["--model", model, "--data", few_images, "--epochs", 2, "--batch", 32, "--output"]
    run("train", *options, tmp_path / "one")
    assert run("train", *options, tmp_path / "two", ranks=2).count("in 2 ranks") == 1
    one, two = (load_file(tmp_path / f"{each}/{model}.safetensors") for each in ("one", "two"))
    # The batch is summed in another order, and Adam magnifies the rounding of small gradients.
    np.testing.assert_allclose(two["losses"], one["losses"], rtol=1e-4)
    for name in one:
        assert np.linalg.norm(two[name] - one[name]) <= 1e-3 * np.linalg.norm(one[name]), name


def test_a_batch_must_divide_among_the_ranks(run, few_images, tmp_path):
    options = ["--data", few_images, "--batch", 33, "--output", tmp_path]
    assert "among 2 ranks" in run("train", *options, ranks=2, fails=True)


def test_slow_the_convolutional_network_reaches_ninety_percent(run, pytestconfig, tmp_path):
    assert (
        last_accuracy(run("train", "--data", pytestconfig.getoption("data"), "--output", tmp_path))
        >= 90
    )


def test_option_pricing_agrees_with_the_closed_form(run):
    text = run("option_pricing")
    asian, _, european, error, exact = map(
        float, re.findall(r"[\d.]+", re.search("price .*", text)[0])
    )
    assert exact == pytest.approx(9.1218, abs=1e-4)
    assert abs(european - exact) < 4 * error < 0.1
    assert 0 < asian < european
