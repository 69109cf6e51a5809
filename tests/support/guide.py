"""The steps of docs/pytorch.md, as they are written."""

import os
import re
import subprocess
from pathlib import Path

import fusile as fu

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(py|sh|c\+\+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def follow_guide(folder, monkeypatch, export):
    """`export` gets the first step's code. Returns the numbers that the last step prints."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(fu.__file__).parents[2] / "bin"), prepend=os.pathsep)
    for language, code in BLOCK.findall((ROOT / "docs/pytorch.md").read_text()):
        if language == "py":
            export(code)
        elif language == "sh":
            printed = subprocess.check_output(["sh", "-ec", code], text=True)
        else:
            Path("app.cpp").write_text(code)
    return [float(x) for x in printed.split()]
