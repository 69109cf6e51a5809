"""The steps of docs/pytorch.md, as they are written."""

import os
import re
import subprocess
from pathlib import Path

import torch

import fusile as fu

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(py|sh|c\+\+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_a_model_becomes_a_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(fu.__file__).parents[2] / "bin"), prepend=os.pathsep)
    variables = {}
    for language, code in BLOCK.findall((ROOT / "docs/pytorch.md").read_text()):
        if language == "py":
            exec(code, variables)
        elif language == "sh":
            printed = subprocess.check_output(["sh", "-ec", code], text=True)
        else:
            Path("app.cpp").write_text(code)
    scores = torch.tensor([float(x) for x in printed.split()])
    torch.testing.assert_close(scores, variables["model"](torch.ones(4)))
