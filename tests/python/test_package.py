"""How the package is put together: its imports, and the functions that follow from the table."""

import ast
import graphlib
import inspect
import operator
import pickle
import typing
from pathlib import Path

import numpy as np
import pytest

import fusile as fu

PACKAGE = Path(fu.__file__).parent


def modules():
    """The source or the stub of each, by the parts of its name within the package."""
    paths = {path.relative_to(PACKAGE).with_suffix(""): path for path in PACKAGE.rglob("*.py*")}
    return {
        name.parent.parts if name.name == "__init__" else name.parts: path
        for name, path in paths.items()
        if path.suffix in (".py", ".pyi")
    }


def imports_of(path, known):
    """Those inside functions and under TYPE_CHECKING count too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names = (tuple(alias.name.split(".")) for alias in node.names)
            yield from (name[1:] for name in names if name[0] == "fusile")
        elif isinstance(node, ast.ImportFrom):
            start = ("fusile", *path.relative_to(PACKAGE).parts)[: -node.level]
            package, *source = (*start, *filter(None, (node.module or "").split(".")))
            for alias in node.names if package == "fusile" else []:
                yield (*source, alias.name) if (*source, alias.name) in known else tuple(source)


def test_no_modules_import_each_other():
    known = modules()
    graph = {name: set(imports_of(path, known)) for name, path in known.items()}
    assert ("_core",) in graph["_ops", "nn"] and ("_ops", "nn") in graph["nn",]
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(known)


@pytest.mark.parametrize("name", fu._core.op_names())
def test_every_op_has_a_function_with_types(name):
    function = operator.attrgetter(name)(fu)
    assert set(typing.get_type_hints(function)) == {
        "return",
        *inspect.signature(function).parameters,
    }
    assert pickle.loads(pickle.dumps(function)) is function
    assert function.__doc__


def test_signatures_have_the_defaults_of_the_library():
    def plain(function):
        parameters = inspect.signature(function).parameters.values()
        return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))

    assert plain(fu.var) == "(x, /, axis=None, *, correction=0.0, keepdims=False)"
    assert plain(fu.meshgrid) == "(*arrays, indexing='xy')"
    assert plain(fu.random.uniform) == "(key, shape=(), dtype=None, *, low=0.0, high=1.0)"
    assert plain(fu.nn.rms_norm) == "(x, weight=None, *, epsilon=1e-05)"
    assert typing.get_type_hints(fu.qr) == {
        "a": typing.get_type_hints(fu.exp)["x"],
        "mode": typing.Literal["reduced", "complete"],
        "return": fu.Qr,
    }


def test_structs_of_results_have_their_fields():
    x = fu.asarray([[3.0, 1.0], [1.0, 3.0]])
    for name, more in [("qr", ()), ("svd", ()), ("eigh", ()), ("slogdet", ()), ("top_k", (1,))]:
        result = getattr(fu, name)(x, *more)
        assert type(result) is typing.get_type_hints(getattr(fu, name))["return"]
    np.testing.assert_allclose(fu.svd(x).S, [4, 2], rtol=1e-6)
    assert fu.top_k(x, 1).indices.tolist() == [[0], [1]]
