"""The guide from a model to a C++ library."""

import torch
from guide import follow_guide


def test_a_model_becomes_a_program(tmp_path, monkeypatch):
    variables = {}
    scores = torch.tensor(follow_guide(tmp_path, monkeypatch, lambda code: exec(code, variables)))
    torch.testing.assert_close(scores, variables["model"](torch.ones(4)))
