"""The language model example, on a small random GPT-2 that is saved as transformers saves one."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy import special
from tokenizers import ByteLevelBPETokenizer

WIDTH, HEADS, BLOCKS, CONTEXT, WORDS = 32, 2, 2, 96, 300
TEXT = "It's the théâtre we'll see in  2026,\n\n\tthe 劇場 🙂 the other's 1234 don't  "
CONFIG = {"n_head": HEADS, "n_layer": BLOCKS, "layer_norm_epsilon": 1e-5, "eos_token_id": WORDS}
ACTIVATIONS = {
    "gelu_new": lambda z: z * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))) / 2,
    "gelu": lambda z: z * special.ndtr(z),
    "relu": lambda z: np.maximum(z, 0),
    "silu": lambda z: z * special.expit(z),
}


@pytest.fixture(scope="module")
def tokenizer():
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator([TEXT] * 2, vocab_size=WORDS, show_progress=False)
    return trained


@pytest.fixture(scope="module")
def weights():
    shapes = {"wte.weight": (WORDS, WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
    shapes["lm_head.weight"] = (WORDS, WIDTH)
    layers = {"ln_f": (WIDTH,)}
    for block in range(BLOCKS):
        layers |= {f"h.{block}.ln_{number}": (WIDTH,) for number in (1, 2)}
        for name, inputs, outputs in [
            ("attn.c_attn", 1, 3),
            ("attn.c_proj", 1, 1),
            ("mlp.c_fc", 1, 4),
            ("mlp.c_proj", 4, 1),
        ]:
            layers[f"h.{block}.{name}"] = (inputs * WIDTH, outputs * WIDTH)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(2)
    return {name: rng.normal(0, 0.4, shape).astype("f") for name, shape in shapes.items()}


@pytest.fixture
def folder(tmp_path, tokenizer, weights):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    save_file(weights, tmp_path / "model.safetensors")
    return tmp_path


def numpy_logits(weights, tokens, **config):
    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens].astype(float) + weights["wpe.weight"][: len(tokens)]
    for number in range(BLOCKS):
        block = f"h.{number}"
        divisor = np.sqrt(WIDTH / HEADS) if config.get("scale_attn_weights", True) else 1
        divisor *= number + 1 if config.get("scale_attn_by_inverse_layer_idx") else 1
        qkv = linear(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = qkv.reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(len(x)), q @ k.mT / divisor, -np.inf)
        x += linear(np.hstack(special.softmax(scores, -1) @ v), f"{block}.attn.c_proj")
        z = linear(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        z = ACTIVATIONS[config.get("activation_function", "gelu_new")](z)
        x += linear(z, f"{block}.mlp.c_proj")
    head = "wte.weight" if config.get("tie_word_embeddings", True) else "lm_head.weight"
    return norm(x, "ln_f") @ weights[head].T


def generate(run, folder, prompt, *options):
    run("llm", folder, prompt, "--save-logits", folder / "out.npz", *options)
    return np.load(folder / "out.npz").values()


def test_the_cache_gives_the_logits_of_the_whole_text(run, on_device, folder, weights, tokenizer):
    options = ["--device", on_device.device, "--tokens", 4, "--temperature", 0]
    logits, tokens = generate(run, folder, TEXT[:48], *options)
    assert list(tokens[:-4]) == tokenizer.encode(TEXT[:48]).ids
    np.testing.assert_allclose(logits, numpy_logits(weights, tokens[:-1])[-4:], atol=1e-4)
    np.testing.assert_array_equal(tokens[-4:], logits.argmax(1))


@pytest.mark.parametrize(
    "config",
    [
        {"activation_function": "gelu", "scale_attn_by_inverse_layer_idx": True},
        {"activation_function": "relu", "tie_word_embeddings": False},
        {"activation_function": "silu", "scale_attn_weights": False},
    ],
)
def test_the_config_is_honoured(run, folder, weights, config):
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    logits, tokens = generate(run, folder, TEXT[:20], "--device", "cpu", "--tokens", 2)
    wanted = numpy_logits(weights, tokens[:-1], **config)[-2:]
    np.testing.assert_allclose(logits, wanted, atol=1e-4)


@pytest.mark.parametrize(
    "config",
    [{"activation_function": "mish"}, {"model_type": "gpt_bigcode"}, {"pruned_heads": {"0": [1]}}],
)
def test_a_config_that_cannot_be_honoured_is_refused(run, folder, config):
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    assert f"'{next(iter(config))}' is" in run("llm", folder, "--device", "cpu", fails=True)


def test_shards_and_added_tokens_are_read(run, folder, weights):
    (folder / "model.safetensors").unlink()
    shard_of = {name: f"{number % 2}.safetensors" for number, name in enumerate(weights)}
    for shard in set(shard_of.values()):
        save_file(
            {name: weights[name] for name in weights if shard_of[name] == shard}, folder / shard
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    extended = ByteLevelBPETokenizer()
    extended.train_from_iterator([TEXT], WORDS, show_progress=False, special_tokens=["<e>", "<e>!"])
    extended.save(str(folder / "tokenizer.json"))
    prompt = "<e>It's <e>!the<e>"
    logits, tokens = generate(run, folder, prompt, "--device", "cpu", "--tokens", 1)
    assert list(tokens[:-1]) == extended.encode(prompt).ids
    np.testing.assert_allclose(logits, numpy_logits(weights, tokens[:-1])[-1:], atol=1e-4)


def test_sampling_stops_when_the_context_is_full(run, folder, tokenizer):
    trace = folder / "trace.json"
    _, tokens = generate(run, folder, TEXT, "--device", "cpu", "--tokens", 999, "--profile", trace)
    prompt = tokenizer.encode(TEXT).ids
    assert list(tokens[: len(prompt)]) == prompt
    assert len(tokens) == CONTEXT + 1
    assert len(json.loads(trace.read_text())["traceEvents"]) > len(tokens)


def test_errors_name_the_cause(run, folder, weights):
    assert f"takes {CONTEXT}" in run("llm", folder, TEXT * 9, "--device", "cpu", fails=True)
    assert "not UTF-8" in run("llm", folder, "caf\udce9", "--device", "cpu", fails=True)
    save_file({"wte.weight": weights["wte.weight"]}, folder / "model.safetensors")
    assert "no tensor 'wpe.weight'" in run("llm", folder, "--device", "cpu", fails=True)
    (folder / "config.json").write_text("{}")
    assert "config.json is not a language model's" in run(
        "llm", folder, "--device", "cpu", fails=True
    )
