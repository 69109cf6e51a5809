"""The language model examples, on a small random Llama in a folder and in a GGUF file."""

import json
import re

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from safetensors.numpy import load_file, save_file
from scipy import special
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

WIDTH, HEADS, KEY_HEADS, FEATURES, HIDDEN, BLOCKS, WORDS = 64, 4, 2, 8, 96, 2, 300
TEXT = "It's the théâtre we'll see in  2026,\n\n\tthe 劇場 🙂 the other's 1234 don't  "
SPECIAL = ["<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for message in messages %}{% if loop.first and messages[0]['role'] != 'system' %}"
    "{{ '<|im_start|>system\nBe brief<|im_end|>\n' }}{% endif %}"
    "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
CONFIG = {
    "model_type": "llama",
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "num_hidden_layers": BLOCKS,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-3,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
    "eos_token_id": [WORDS, WORDS + 1],
}
# Each layer's name in transformers and in GGUF, its shape, and its type in the GGUF file.
LAYERS = [
    ("model.embed_tokens", "token_embd", (WORDS, WIDTH), Type.Q8_0),
    ("model.norm", "output_norm", (WIDTH,), Type.F32),
    ("lm_head", "output", (WORDS, WIDTH), Type.F16),
] + [
    (f"model.layers.{block}.{name}", f"blk.{block}.{short}", shape, kind)
    for block in range(BLOCKS)
    for name, short, shape, kind in [
        ("input_layernorm", "attn_norm", (WIDTH,), Type.F32),
        ("self_attn.q_proj", "attn_q", (HEADS * FEATURES, WIDTH), Type.Q4_0),
        ("self_attn.k_proj", "attn_k", (KEY_HEADS * FEATURES, WIDTH), Type.Q4_0),
        ("self_attn.v_proj", "attn_v", (KEY_HEADS * FEATURES, WIDTH), Type.Q8_0),
        ("self_attn.o_proj", "attn_output", (WIDTH, HEADS * FEATURES), Type.BF16),
        ("post_attention_layernorm", "ffn_norm", (WIDTH,), Type.F32),
        ("mlp.gate_proj", "ffn_gate", (HIDDEN, WIDTH), Type.F32),
        ("mlp.up_proj", "ffn_up", (HIDDEN, WIDTH), Type.Q4_0),
        ("mlp.down_proj", "ffn_down", (WIDTH, HIDDEN), Type.Q8_0),
    ]
]
Weights = dict[str, np.ndarray]


@pytest.fixture(scope="module")
def tokenizer():
    trained = Tokenizer(models.BPE())
    words = pre_tokenizers.ByteLevel(add_prefix_space=False)
    # It learns merges of digits, which the rule that is added after it must keep apart.
    trained.pre_tokenizer, trained.decoder = words, decoders.ByteLevel()
    options = {"special_tokens": SPECIAL, "initial_alphabet": words.alphabet()}
    trainer = trainers.BpeTrainer(vocab_size=WORDS, show_progress=False, **options)
    trained.train_from_iterator([TEXT, "1234 2026"], trainer)
    trained.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), words])
    return trained


@pytest.fixture(scope="module")
def weights():
    rng = np.random.default_rng(3)
    return {
        f"{name}.weight": rng.normal(len(shape) == 1, 0.2, shape).astype("f")
        for name, _, shape, _ in LAYERS
    }


@pytest.fixture
def folder(tmp_path, tokenizer, weights):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    save_file(weights, tmp_path / "model.safetensors")
    return tmp_path


def write_gguf(path, tokenizer: Tokenizer, weights: Weights, changes: dict[str, object]) -> None:
    tokens = [tokenizer.id_to_token(token) for token in range(WORDS)]
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    metadata = {
        "llama.block_count": BLOCKS,
        "llama.context_length": 8192,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": KEY_HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-3,
        "llama.rope.freq_base": 500.0,
        "llama.rope.dimension_count": FEATURES,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if token in SPECIAL else 1 for token in tokens],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in merges],
        "tokenizer.ggml.eos_token_id": WORDS,
        "tokenizer.chat_template": TEMPLATE,
    } | changes
    writer = gguf.GGUFWriter(path, metadata.pop("general.architecture", "llama"))
    for key, value in metadata.items():
        if isinstance(value, np.ndarray):
            writer.add_tensor(key, value)
        else:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, short, shape, kind in LAYERS:
        weight = weights[f"{name}.weight"]
        if short.endswith(("attn_q", "attn_k")):
            weight = weight.reshape(-1, 2, FEATURES // 2, WIDTH).swapaxes(1, 2).reshape(shape)
        writer.add_tensor(f"{short}.weight", gguf.quantize(weight, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rounded(weight: np.ndarray, kind: Type) -> np.ndarray:
    return gguf.dequantize(gguf.quantize(weight, kind), kind) if weight.ndim == 2 else weight


def numpy_logits(weights: Weights, tokens: np.ndarray) -> np.ndarray:
    def norm(x, name):
        return x / np.sqrt(np.mean(x * x, 1, keepdims=True) + 1e-3) * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def heads(x):
        x = x.reshape(len(tokens), -1, FEATURES).swapaxes(0, 1)
        return x.repeat(HEADS // len(x), 0)

    def rotated(x):
        rates = 500 ** -(np.arange(0, FEATURES, 2) / FEATURES)
        real, imag = np.split(x, 2, -1)
        return (real + 1j * imag) * np.exp(1j * np.outer(range(len(tokens)), rates))

    x = weights["model.embed_tokens.weight"][tokens].astype(float)
    for number in range(BLOCKS):
        block = f"model.layers.{number}"
        z = norm(x, f"{block}.input_layernorm")
        q, k, v = (heads(linear(z, f"{block}.self_attn.{name}_proj")) for name in "qkv")
        scores = (rotated(q) @ rotated(k).conj().mT).real / np.sqrt(FEATURES)
        mixed = special.softmax(np.where(np.tri(len(x)), scores, -np.inf), -1) @ v
        x += linear(np.hstack(mixed), f"{block}.self_attn.o_proj")
        z = norm(x, f"{block}.post_attention_layernorm")
        gate, up = (linear(z, f"{block}.mlp.{name}_proj") for name in ("gate", "up"))
        x += linear(gate * special.expit(gate) * up, f"{block}.mlp.down_proj")
    return linear(norm(x, "model.norm"), "lm_head")


def numpy_loss(weights: Weights, tokens: list[int]) -> float:
    logs = special.log_softmax(numpy_logits(weights, np.array(tokens[:-1])), -1)
    return -logs[range(len(logs)), tokens[1:]].mean()


@pytest.fixture
def generate(run, tmp_path):
    """Gives the output, the tokens and the logits of each new one."""

    def generate_with(*arguments, device="cpu", **more):
        saved = tmp_path / "out.npz"
        output = run("llm", *arguments, "--device", device, "--save-logits", saved, **more)
        return output, np.load(saved)["tokens"], np.load(saved)["logits"]

    return generate_with


def expect_logits(weights: Weights, tokens: np.ndarray, logits: np.ndarray) -> None:
    wanted = numpy_logits(weights, tokens[:-1])[-len(logits) :]
    np.testing.assert_allclose(logits, wanted, atol=1e-4)


def test_a_folder_gives_the_logits(generate, on_device, folder, weights, tokenizer):
    options = "--tokens", 3, "--temperature", 0, "--context", 32
    _, tokens, logits = generate(folder, TEXT[18:36], *options, device=on_device.device)
    assert list(tokens[:-3]) == tokenizer.encode(TEXT[18:36]).ids
    expect_logits(weights, tokens, logits)
    np.testing.assert_array_equal(tokens[-3:], logits.argmax(1))


def test_a_gguf_file_of_mixed_types_gives_the_logits(generate, tmp_path, weights, tokenizer):
    write_gguf(tmp_path / "model.gguf", tokenizer, weights, {})
    prompt = f"{TEXT}<|im_end|>"
    _, tokens, logits = generate(tmp_path / "model.gguf", prompt, "--tokens", 3)
    assert list(tokens[:-3]) == tokenizer.encode(prompt).ids
    stored = {
        f"{name}.weight": rounded(weights[f"{name}.weight"], kind) for name, *_, kind in LAYERS
    }
    expect_logits(stored, tokens, logits)


def test_quantising_rounds_every_matrix(generate, folder, weights):
    _, tokens, logits = generate(folder, TEXT, "--tokens", 3, "--quantize", "int4")
    expect_logits({name: rounded(x, Type.Q4_0) for name, x in weights.items()}, tokens, logits)


def test_biases_and_a_tied_head_are_honoured(generate, folder, weights, rng):
    changed = weights | {
        f"{name}.bias": rng.normal(size=shape[0]).astype("f")
        for name, _, shape, _ in LAYERS
        if name.endswith("proj")
    }
    save_file(changed, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | {"tie_word_embeddings": True}))
    _, tokens, logits = generate(folder, TEXT, "--tokens", 2)
    expect_logits(
        changed | {"lm_head.weight": weights["model.embed_tokens.weight"]}, tokens, logits
    )


def test_a_long_text_outgrows_the_first_cache(generate, folder, weights, tokenizer):
    output, tokens, logits = generate(folder, TEXT, "--tokens", 300, "--top-k", 5)
    expect_logits(weights, tokens, logits)
    ranks = np.sum(logits > logits[range(300), tokens[-300:], None], 1)
    assert set(ranks) == set(range(5))
    # Random tokens cut many characters short.
    assert "\ufffd" in output
    # The output is read as text, with universal newlines.
    text = tokenizer.decode(list(tokens), skip_special_tokens=False) + "\n"
    assert output == text.replace("\r\n", "\n").replace("\r", "\n")


def test_a_character_is_printed_only_when_it_is_whole(generate, folder, weights, tokenizer):
    # Without its blocks, this model takes the first token of a character to the second, and so on.
    cycle = tokenizer.encode("𝄞").ids
    fixed = {name: x * (x.ndim == 1) for name, x in weights.items()}
    fixed["model.embed_tokens.weight"][cycle] = np.eye(4, WIDTH)
    fixed["lm_head.weight"][np.roll(cycle, -1)] = np.eye(4, WIDTH)
    save_file(fixed, folder / "model.safetensors")
    assert generate(folder, "𝄞", "--tokens", 10, "--temperature", 0)[0] == "𝄞𝄞𝄞\ufffd\n"


def test_a_chat_keeps_its_turns(generate, folder, weights, tokenizer):
    def turn(before, message):
        text = f"{before}<|im_end|>\n<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n"
        return tokenizer.encode(text).ids

    options = "--chat", "--tokens", 3, "--temperature", 0
    _, tokens, logits = generate(folder, *options, typed="Hello\r\n\nthe other\n")
    first = turn("<|im_start|>system\nBe brief", "Hello")
    reply = list(tokens[len(first) :][:3])
    assert list(tokens[:-3]) == first + reply + turn("", "the other")
    expect_logits(weights, tokens, logits[3:])

    # The token that ends a reply is not printed, and gives way to the end of the turn.
    (folder / "config.json").write_text(json.dumps(CONFIG | {"eos_token_id": int(reply[1])}))
    output, tokens, _ = generate(folder, *options, typed="Hello\nthe other\n")
    expected = first + reply[:1] + turn("", "the other")
    assert list(tokens[: len(expected)]) == expected
    assert output.startswith(tokenizer.decode(reply[:1]) + "\n")

    _, tokens, _ = generate(folder, "Hello", "--chat", "--system", "See", "--tokens", 1)
    assert list(tokens[:-1]) == turn("<|im_start|>system\nSee", "Hello")


def perplexity(run, *arguments) -> float:
    return float(run("llm", *arguments, "--device", "cpu").split()[1])


def test_perplexity_is_that_of_the_windows(run, folder, weights, tokenizer):
    (folder / "text").write_text(TEXT)
    tokens = tokenizer.encode(TEXT).ids
    windows = [tokens[first : first + 21] for first in range(0, len(tokens) - 1, 20)]
    loss = sum(numpy_loss(weights, x) * (len(x) - 1) for x in windows) / (len(tokens) - 1)
    found = perplexity(run, folder, "--perplexity", folder / "text", "--context", 20)
    assert len(windows) > 1 and found == pytest.approx(np.exp(loss), 1e-4)


def test_lora_learns_a_text_through_quantised_weights(run, folder, weights, tokenizer):
    text, saved = folder / "text", folder / "adapters.safetensors"
    text.write_text(TEXT)
    options = "--quantize", "int8", "--rate", 0.02, "--steps", 30, "--device", "cpu"
    printed = run("lora", folder, text, "--output", saved, *options)
    tokens = tokenizer.encode(TEXT).ids
    tuned = {name: rounded(x, Type.Q8_0) for name, x in weights.items()}
    before = numpy_loss(tuned, tokens)
    assert float(re.search(r"step 1: loss (\S+)", printed)[1]) == pytest.approx(before, abs=1e-3)

    adapters = load_file(saved)
    for block in range(BLOCKS):
        change = adapters[f"{block}.up"] @ adapters[f"{block}.down"]
        parts = np.split(change, [HEADS * FEATURES, (HEADS + KEY_HEADS) * FEATURES])
        for name, part in zip("qkv", parts, strict=True):
            tuned[f"model.layers.{block}.self_attn.{name}_proj.weight"] += part
    after = numpy_loss(tuned, tokens)
    assert after < before / 2
    found = perplexity(run, folder, "--perplexity", text, "--adapters", saved, "--quantize", "int8")
    assert found == pytest.approx(np.exp(after), 1e-3)


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("config", {"rope_scaling": {"rope_type": "llama3"}}, "'rope_scaling' is .*llama3"),
        ("config", {"rope_parameters": {"rope_type": "yarn"}}, "'rope_type' is \"yarn\""),
        ("config", {"sliding_window": 4096}, "'sliding_window' is 4096"),
        ("config", {"hidden_act": "mish"}, "'hidden_act' is \"mish\""),
        ("config", {"num_key_value_heads": 0}, "'num_key_value_heads' is 0"),
        ("config", {"num_hidden_layers": 3}, "no tensor 'layers.2.input_layernorm.weight'"),
        ("tokenizer", {"pre_tokenizer": {"type": "Metaspace"}}, "'pre_tokenizer' is .*Metaspace"),
        ("tokenizer", {"normalizer": {"type": "NFC"}}, "'normalizer' is .*NFC"),
        ("tokenizer", {"post_processor": {"type": "Sequence"}}, "'post_processor' is"),
        ("tokenizer", {"model": {"type": "Unigram"}}, "'type' is \"Unigram\""),
        ("tokenizer", {"added_tokens": [{"content": "<|im_end|>", "id": 999}]}, "token 999"),
        ("tokenizer_config", {"chat_template": "[INST]"}, "'chat_template' is not ChatML"),
        ("tokenizer_config", {"chat_template": None}, "no 'chat_template'"),
    ],
)
def test_a_folder_that_cannot_be_honoured_is_refused(run, folder, file, change, named):
    path = folder / f"{file}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert re.search(named, run("llm", folder, "Hello", "--chat", "--device", "cpu", fails=True))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("general.architecture", "mamba"),
        ("llama.rope.scaling.type", "yarn"),
        ("llama.attention.sliding_window", 4096),
        ("llama.expert_count", 8),
        ("split.count", 2),
        ("rope_freqs.weight", np.ones(4, "f")),
        ("tokenizer.ggml.model", "llama"),
        ("tokenizer.ggml.pre", "qwen2"),
        ("tokenizer.ggml.add_bos_token", True),
    ],
)
def test_a_gguf_file_that_cannot_be_honoured_is_refused(
    run, tmp_path, tokenizer, weights, key, value
):
    write_gguf(tmp_path / "model.gguf", tokenizer, weights, {key: value})
    assert f"model.gguf: '{key}' " in run("llm", tmp_path / "model.gguf", fails=True)
