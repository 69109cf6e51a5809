"""`fusile.torch.export`, against eager PyTorch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from test_models import bert, llama, resnet, tokens, unet, vit, whisper
from torch import nn

import fusile as fu
import fusile.torch


def first_of(results):
    return results[0] if isinstance(results, tuple) else next(iter(results.values()))


def expect_agreement(graph, model, inputs):
    expected = model(**inputs)[0].detach()
    assert_allclose(first_of(graph(**inputs)), expected, atol=1e-4 * expected.abs().max().item())


@pytest.mark.parametrize("make", [vit, resnet, whisper, unet])
def test_models_of_fixed_sizes(make):
    model, inputs = make()
    expect_agreement(fu.torch.export(model.eval(), (), inputs), model, inputs)


@pytest.mark.parametrize("make", [bert, llama])
def test_a_saved_model_takes_sizes_that_were_never_traced(make, tmp_path):
    model, inputs = make()
    axes = {0: torch.export.Dim("batch", max=8), 1: torch.export.Dim("length", max=128)}
    graph = fu.torch.export(model.eval(), (), inputs, dynamic_shapes=dict.fromkeys(inputs, axes))
    graph.save(tmp_path / "model.fusile")
    graph = fu.load_graph(tmp_path / "model.fusile")
    assert {str(x): x.bounds for x in graph.dims} == {"batch": (1, 8), "length": (1, 128)}
    for sizes in (1, 1), (1, 7), (3, 70):
        expect_agreement(graph, model, tokens(*sizes))


def test_a_write_to_an_argument_reaches_the_caller():
    class Counter(nn.Module):
        def forward(self, total, x, scale):
            before = total.clone()
            total += x * scale
            return before

    graph = fu.torch.export(Counter(), (torch.zeros(2), torch.ones(2), 3))
    total = np.float32([1, 2])
    assert graph(total, np.float32([1, 10])).tolist() == [1, 2]
    assert total.tolist() == [4, 32]


def test_every_obstacle_is_listed():
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(3)

        def forward(self, x):
            return torch.special.airy_ai(self.norm(x)) + torch.rand(3), x.nonzero()

    with pytest.raises(ValueError, match="cannot be exported") as caught:
        fu.torch.export(Odd(), (torch.ones(2, 3),))
    for name in "norm.running_mean", "special_airy_ai", "aten.rand", "aten.nonzero":
        assert name in str(caught.value)
