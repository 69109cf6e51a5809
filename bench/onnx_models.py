"""The ONNX models that imports.py times: published files, and two that are written here."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

Inputs = dict[str, Any]
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "həlˈoʊ wˈɜːld, ðɪs ɪz ɐ tˈɛst"  # noqa: RUF001


@dataclass
class OnnxModel:
    path: str
    cases: dict[str, Inputs]
    tolerance: float = 1e-3
    """The largest difference from ONNX Runtime's result, as a share of its norm."""


class Writer:
    """Collects the nodes and the weights of a model whose input is `x`."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def weight(self, values: Any) -> str:
        self.weights.append(numpy_helper.from_array(values, f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, *shape: int, scale: float = 1) -> Any:
        return self.random.normal(0, scale, shape).astype(np.float32)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"y{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def save(self, path: Path, shape: list[int | str]) -> str:
        port = partial(helper.make_tensor_value_info, elem_type=onnx.TensorProto.FLOAT)
        x, y = port("x", shape=shape), port(self.nodes[-1].output[0], shape=None)
        graph = helper.make_graph(self.nodes, path.stem, [x], [y], self.weights)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
        return str(path)


def minilm(_folder: Path, file: str = "model", tolerance: float = 1e-3) -> OnnxModel:
    def sentences(batch: int, length: int) -> Inputs:
        ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
        return {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")
    return OnnxModel(path, {"1 x 12": sentences(1, 12), "8 x 64": sentences(8, 64)}, tolerance)


def resnet18(folder: Path) -> OnnxModel:
    """Its batch norms are folded into the convolutions, as exporters leave them."""
    out = Writer()

    def convolve(x: str, inputs: int, outputs: int, side: int, stride: int) -> str:
        filters = out.weight(out.normal(outputs, inputs, side, side, scale=inputs**-0.5 / side))
        bias = out.weight(out.normal(outputs))
        return out.node("Conv", x, filters, bias, strides=[stride] * 2, pads=[side // 2] * 4)

    x = out.node("Relu", convolve("x", 3, 64, 7, 2))
    x, inputs = out.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for outputs in 64, 64, 128, 128, 256, 256, 512, 512:
        stride = outputs // inputs
        y = out.node("Relu", convolve(x, inputs, outputs, 3, stride))
        y = convolve(y, outputs, outputs, 3, 1)
        shortcut = x if stride == 1 else convolve(x, inputs, outputs, 1, stride)
        x, inputs = out.node("Relu", out.node("Add", y, shortcut)), outputs
    x = out.node("Flatten", out.node("GlobalAveragePool", x))
    out.node("Gemm", x, out.weight(out.normal(1000, 512)), out.weight(out.normal(1000)), transB=1)
    path = out.save(folder / "resnet18.onnx", ["batch", 3, 224, 224])
    return OnnxModel(path, {f"batch {n}": {"x": out.normal(n, 3, 224, 224)} for n in (1, 8)})


def int4_layer(folder: Path) -> OnnxModel:
    out, side, block = Writer(), 4096, 32
    codes = out.weight(out.random.integers(0, 256, (side, side // block, block // 2), np.uint8))
    scales = out.weight(out.normal(side * side // block))
    sizes = {"K": side, "N": side, "bits": 4, "block_size": block}
    out.node("MatMulNBits", "x", codes, scales, domain="com.microsoft", **sizes)
    path = out.save(folder / "int4_layer.onnx", ["rows", side])
    return OnnxModel(path, {f"{n} x {side}": {"x": out.normal(n, side)} for n in (1, 16, 256)})


def piper(_folder: Path) -> OnnxModel:
    settings = json.loads(Path(hf_hub_download(VOICE[0], VOICE[1] + ".json")).read_bytes())
    ids = [settings["phoneme_id_map"][x][0] for x in "_".join(f"^{PHONEMES}$")]
    inputs = {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # without noise
    }
    return OnnxModel(hf_hub_download(*VOICE), {f"{len(PHONEMES)} phonemes": inputs}, 1e-2)


def kokoro(folder: Path) -> OnnxModel:
    """It takes the phases of bins that hold only rounding errors, so its STFT is fixed."""
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    inputs = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]], np.int64),
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    model, cut = onnx.load(path), str(folder / "kokoro.onnx")
    (stft,) = (node for node in model.graph.node if node.op_type == "STFT")
    name = stft.output[0]
    model.graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    (spectrum,) = onnxruntime.InferenceSession(model.SerializeToString()).run([name], inputs)
    model.graph.output.pop()
    model.graph.initializer.append(numpy_helper.from_array(spectrum, name))
    model.graph.node.remove(stft)
    onnx.save(model, cut)
    return OnnxModel(cut, {"8 tokens": inputs})


ONNX_MODELS: dict[str, Callable[[Path], OnnxModel]] = {
    "minilm": minilm,
    # A last bit can move a quantised activation to the next level, so there ONNX Runtime differs
    # from itself by a tenth when its optimisations are turned off.
    "minilm_int8": partial(minilm, file="model_quantized", tolerance=0.2),
    **{each.__name__: each for each in (resnet18, int4_layer, piper, kokoro)},
}
