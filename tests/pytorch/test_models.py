"""Unchanged models, with small sizes and random weights, against eager PyTorch."""

import copy

import pytest
import torch
import transformers as hf
from torch import nn

SIZES = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 96,
}
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def block(inputs, outputs):
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
            return nn.Sequential(convolution, nn.GroupNorm(4, outputs), nn.SiLU())

        self.down, self.middle, self.bottom = block(3, 8), block(8, 16), block(16, 16)
        self.grow, self.up = nn.ConvTranspose2d(32, 8, 2, stride=2), block(16, 4)

    def forward(self, x):
        near = self.down(x)
        far = self.middle(nn.functional.max_pool2d(near, 2))
        bottom = self.bottom(nn.functional.avg_pool2d(far, 2))
        far = torch.cat([far, nn.functional.interpolate(bottom, scale_factor=2)], 1)
        return (self.up(torch.cat([near, self.grow(far)], 1)),)


def tokens(batch, length):
    mask = torch.arange(length) < length - torch.arange(batch)[:, None]
    return {"input_ids": torch.randint(100, (batch, length)), "attention_mask": mask.long()}


def bert():
    return hf.BertModel(hf.BertConfig(vocab_size=100, **SIZES, **NO_DROPOUT)), tokens(2, 20)


def llama():
    config = hf.LlamaConfig(vocab_size=100, num_key_value_heads=2, use_cache=False, **SIZES)
    return hf.LlamaForCausalLM(config), tokens(2, 20)


def vit():
    model = hf.ViTModel(hf.ViTConfig(image_size=32, patch_size=8, **SIZES))
    return model, {"pixel_values": torch.randn(2, 3, 32, 32)}


def resnet():
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 1])
    return hf.ResNetModel(config), {"pixel_values": torch.randn(4, 3, 32, 32)}


def whisper():
    parts = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    sizes = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in parts.items()}
    config = hf.WhisperConfig(d_model=32, max_source_positions=24, use_cache=False, **sizes)
    inputs = {"input_features": torch.randn(2, 80, 48)}
    return hf.WhisperModel(config), inputs | {"decoder_input_ids": torch.randint(100, (2, 5))}


def unet():
    return UNet(), {"x": torch.randn(2, 3, 16, 24)}


def assert_close(found, expected, share=1e-4):
    torch.testing.assert_close(
        found, expected, rtol=0, atol=share * max(1, expected.abs().max().item())
    )


@pytest.mark.parametrize("make", [bert, llama, vit, resnet, whisper, unet])
def test_inference_and_a_training_step(make, device):
    model, inputs = make()
    model, inputs = model.to(device), {name: x.to(device) for name, x in inputs.items()}
    twin = copy.deepcopy(model)
    fast = torch.compile(twin, backend="fusile")
    with torch.no_grad():
        assert_close(fast.eval()(**inputs)[0], model.eval()(**inputs)[0])

    found, expected = fast.train()(**inputs)[0], model.train()(**inputs)[0]
    assert_close(found, expected)
    slope = torch.randn_like(expected)
    torch.autograd.backward([found, expected], [slope, slope])
    for x, y in zip(twin.parameters(), model.parameters(), strict=True):
        # AOTAutograd gives zeros to what only an unused result depends on.
        assert_close(*(torch.zeros_like(x) if z.grad is None else z.grad for z in (x, y)))
    torch.testing.assert_close(twin.state_dict(), model.state_dict())


@pytest.mark.parametrize("make", [bert, llama])
def test_new_lengths_and_autocast(make, device):
    model = make()[0].to(device).eval()
    fast = torch.compile(model, backend="fusile", dynamic=True)
    for sizes in (2, 20), (3, 9), (5, 33):
        inputs = {name: x.to(device) for name, x in tokens(*sizes).items()}
        with torch.no_grad():
            assert_close(fast(**inputs)[0], model(**inputs)[0])
    with torch.no_grad(), torch.autocast(device, torch.bfloat16):
        assert_close(fast(**inputs)[0], model(**inputs)[0], 0.03)
