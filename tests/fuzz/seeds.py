"""Writes the inputs that each fuzzer starts from, into a folder for each under the one named."""

import shutil
import sys
from pathlib import Path

import gguf
import numpy as np
from onnx.backend.test.loader import load_model_tests
from safetensors import safe_open
from safetensors.numpy import save_file

GRAPHS = Path(__file__).parents[1] / "data" / "graphs"
EINSUMS = [
    "ij,jk->ik\n23\n32",
    "ii\n22",
    "...a, a...\n123\n31",
    "ab,bc,cd->\n12\n23\n31",
    ",\n\n\n",
]


def write_gguf(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "seed")
    writer.add_custom_alignment(16)
    for kind in set(gguf.GGUFValueType) - {gguf.GGUFValueType.ARRAY}:
        value = "text" if kind == gguf.GGUFValueType.STRING else 1
        writer.add_key_value(kind.name, value, kind)
        writer.add_key_value(f"{kind.name}s", [value] * 2, gguf.GGUFValueType.ARRAY, kind)
    for name in "F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_K", "Q6_K":
        kind = gguf.GGMLQuantizationType[name]
        blocks = np.arange(2 * gguf.GGML_QUANT_SIZES[kind][1]).astype(np.uint8).reshape(2, -1)
        writer.add_tensor(name, blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_seeds(root):
    files, einsum, graphs = root / "files", root / "einsum", root / "graphs"
    files.mkdir(parents=True, exist_ok=True)
    einsum.mkdir(exist_ok=True)
    graphs.mkdir(exist_ok=True)
    arrays = {name: np.arange(6).reshape(2, 3).astype(name) for name in ("?", "i2", "f4")}
    np.save(files / "plain.npy", arrays["f4"])
    np.save(files / "turned.npy", arrays["i2"].astype(">c8").T)
    np.savez(files / "stored.npz", **arrays)
    np.savez_compressed(files / "deflated.npz", **arrays)
    save_file(arrays, files / "arrays.safetensors", {"a": "b"})
    write_gguf(files / "model.gguf")
    for number, text in enumerate(EINSUMS):
        (einsum / str(number)).write_text(text)
    for path in GRAPHS.glob("*.fusile"):
        shutil.copy(path, files)
        with safe_open(path, "numpy") as file:
            (graphs / path.stem).write_text(file.metadata()["fusile.graph"])
    (root / "onnx").mkdir(exist_ok=True)
    for case in load_model_tests(kind="node"):
        if case.model.ByteSize() <= 4096:
            (root / "onnx" / case.name).write_bytes(case.model.SerializeToString())


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
