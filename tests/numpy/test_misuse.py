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
    "t, t, nullptr": "a fu::Value takes a C++ number",
}

STATEMENTS = {
    "fu::jit([](Tensor x, float by) { return x * by; })(t, 2.0F)": "or pass fu::static_arg",
    "t = fu::jit([](Tensor x) { return x; })(t, t)": "a parameter for each",
    "fu::explain(fu::jit([](Tensor& x) { return x; }), t)": "by value or const reference",
    "fu::jit([](Tensor) {})(t)": "must return what it computes",
    "fu::jit([n = 0](Tensor x) mutable { return x + ++n; })(t)": "cannot be mutable",
    "t = fu::scan([](Tensor sum, int i) { return sum + i; }, t, 5)": "scan calls body(state, x)",
    "t = fu::scan([](Tensor, Tensor) {}, t, t)": "returns the next state",
    "fu::scan([](Tensor sum, Tensor x) { return sum + x; }, 0.0, t)": "start from fu::full",
    "t[0] = 1": "fu::set_subscript",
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


def test_a_function_that_does_not_fit_and_a_lost_assignment_are_one_error_each():
    functions = (f"void f{i}(Tensor t) {{ {text}; }}\n" for i, text in enumerate(STATEMENTS))
    errors = errors_of(["using fu::Tensor;\n", *functions])
    assert len(errors) == len(STATEMENTS), errors
    for remedy in STATEMENTS.values():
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
