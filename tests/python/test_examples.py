import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import sklearn.datasets
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(script, *arguments, **options):
    command = [sys.executable, EXAMPLES / script, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def test_a_streamlined_body_is_longer_and_has_less_drag(tmp_path):
    printed = run("streamlining.py", tmp_path / "flow.png", "--steps=12")
    drags = [float(x) for x in re.findall(r"drag (\S+)", printed)]
    assert drags == sorted(drags, reverse=True) and drags[-1] < 0.8 * drags[0]
    circle, streamlined = np.split(np.asarray(Image.open(tmp_path / "flow.png")) < 64, 2)
    assert abs(streamlined.sum() / circle.sum() - 1) < 0.1
    assert streamlined.any(0).sum() > 2 * streamlined.any(1).sum()


def test_a_photograph_is_shrunk_as_pillow_does_and_levelled(tmp_path):
    path = Path(sklearn.datasets.__file__).parent / "images/china.jpg"
    run("photograph.py", path, tmp_path / "out.png", "--barrel=0", "--sharpness=0")
    bands = [
        band.convert("F").resize((320, 213), Image.BICUBIC) for band in Image.open(path).split()
    ]
    small = np.stack(bands, -1)
    dark, light = np.quantile(small @ [0.299, 0.587, 0.114], [0.01, 0.99])
    expected = ((small - dark) * 255 / (light - dark)).clip(0, 255)
    assert np.abs(Image.open(tmp_path / "out.png") - expected).max() < 0.52


def test_the_architecture_shows_what_its_example_prints(tmp_path):
    page = (EXAMPLES.parent / "docs/architecture.md").read_text()
    _, code, graph, *explained = re.findall(r"```\w*\n(.*?)```", page, re.DOTALL)[:5]
    (tmp_path / "example.py").write_text(code)
    printed = run(tmp_path / "example.py", env=os.environ | {"FUSILE_DEVICE": "check:cuda"})
    for block in graph, *explained:
        assert block in printed
