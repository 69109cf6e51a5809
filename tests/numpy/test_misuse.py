"""Mistakes that do not compile, and what the compiler then says."""

import os
import re
import subprocess

import pytest
from conftest import ROOT

BODIES = {
    "if (x[0] < 1) y[0] = 1;": "use fu::when",
    "y[0] = x[0] * fu::global_id();": "traced values are never promoted; convert one with fu::cast",
    "y[fu::global_id() * 0.5] = 1;": "this number does not go with an integer",
    "x[0] = 1;": "declare the parameter fu::InOut or fu::Out",
    "fu::loop_while(x[0] < 1, [] {});": "write it as [&] { return",
}
ARGUMENTS = {
    "t": "one for each of the kernel's parameters",
    "1.0, t, 1": "this parameter takes a fu::Tensor",
    "t, t + 1, 1": "a Tensor variable that is not const",
    "t, t, t": "a fu::Value takes a C++ number",
}


def function(number, body="", arguments="t, t, 1"):
    parameters = "fu::In<float> x, fu::Out<float> y, fu::Value<int>"
    launch = f'fu::kernel("k", []({parameters}) {{ {body} }}).launch(fu::threads(1), {arguments});'
    return f"void f{number}(fu::Tensor t) {{ {launch} }}\n"


def errors_of(functions):
    source = "#include <fusile/fusile.hpp>\nnamespace fu = fusile;\n" + "".join(functions)
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    result = subprocess.run(
        [*compiler, "-I", ROOT / "include"], input=source, capture_output=True, text=True
    )
    return re.findall("error: (.*)", result.stderr)


@pytest.mark.parametrize(("part", "mistakes"), [("body", BODIES), ("arguments", ARGUMENTS)])
def test_each_mistake_names_its_remedy(part, mistakes):
    errors = errors_of(function(i, **{part: text}) for i, text in enumerate(mistakes))
    assert len(errors) == len(mistakes), errors
    for remedy in mistakes.values():
        assert any(remedy in error for error in errors), errors


@pytest.mark.parametrize(
    "call",
    [
        "max(t - 1, 0.0)",
        "min(t, 1.0F)",
        "max(t, t)",
        "sum(t, true)",
        "diff(t, 0.1)",
        "cumulative_sum(t, 0.5)",
    ],
)
def test_only_an_integer_is_an_axis(call):
    [error] = errors_of([f"void f(fu::Tensor t) {{ fu::{call}; }}"])
    assert "is an axis" in error and "fu::maximum" in error
