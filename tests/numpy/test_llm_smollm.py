"""The language model example with the real weights of SmolLM2.

smollm_logits.npz holds what transformers gives for the same chat. Running this file as a script
writes it again. The model is Hugging Face's, under the Apache License 2.0.
"""

from pathlib import Path

import numpy as np
from conftest import device_names
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXPECTED = Path(__file__).with_name("smollm_logits.npz")
MESSAGE = "It's 2026,\n\n\tand the théâtre 劇場 🙂 costs  1234\x04. What is the capital of France?"
NEW_TOKENS = 4
# Only every so many of the logits are kept.
STRIDE = 48


def test_slow_smollm_agrees_with_transformers_on_every_device(run, pytestconfig, tmp_path):
    folder = snapshot_download(MODEL, allow_patterns=["*config.json", "tokenizer.json", "model.*"])
    expected, saved = np.load(EXPECTED), tmp_path / "out.npz"
    options = "--chat", "--tokens", NEW_TOKENS, "--temperature", 0, "--save-logits", saved
    for device in device_names(pytestconfig):
        if device.startswith("check"):
            continue
        run("llm", folder, MESSAGE, *options, "--device", device)
        logits, tokens = np.load(saved).values()
        np.testing.assert_array_equal(tokens, expected["tokens"], device)
        np.testing.assert_allclose(logits[:, ::STRIDE], expected["logits"], 0, 1e-3, err_msg=device)


def chat_by_transformers() -> tuple[np.ndarray, np.ndarray]:
    import torch
    from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

    prompt = PreTrainedTokenizerFast.from_pretrained(MODEL).apply_chat_template(
        [{"role": "user", "content": MESSAGE}], add_generation_prompt=True, return_tensors="pt"
    )
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    reply = model.generate(
        **prompt, max_new_tokens=NEW_TOKENS, output_logits=True, return_dict_in_generate=True
    )
    return reply.sequences[0].numpy(), torch.cat(reply.logits).numpy()


if __name__ == "__main__":
    tokens, logits = chat_by_transformers()
    np.savez(EXPECTED, tokens=tokens, logits=logits[:, ::STRIDE])
