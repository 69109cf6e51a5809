"""Chromium's WGSL compiler on the kernels that the suite has just run on webgpu:portable."""

import json
import os

from browser import browser


def test_the_browser_accepts_the_suites_portable_kernels(build, tmp_path):
    paths = sorted((build / "sources/webgpu:portable").iterdir())
    assert len(paths) > int(os.environ.get("FUSILE_TEST_KERNELS", 200))  # the sample leaves fewer
    (tmp_path / "kernels.json").write_text(json.dumps({p.name: p.read_text() for p in paths}))
    with browser(tmp_path) as evaluate:
        errors = evaluate("""
            const device = await (await navigator.gpu.requestAdapter()).requestDevice();
            const kernels = await (await fetch("/kernels.json")).json();
            kernels.control = "fn broken() { let x: i32 = 1.5; }";
            const errors = Object.entries(kernels).map(async ([name, code]) => {
                const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
                const error = messages.find(({ type }) => type === "error");
                return error ? [`${name}:${error.lineNum}: ${error.message}`] : [];
            });
            return (await Promise.all(errors)).flat();""")
    assert errors.pop().startswith("control:")
    assert errors == []
