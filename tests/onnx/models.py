"""Small models, and ONNX Runtime as the reference for them."""

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper

IR_VERSION = 10
onnxruntime.set_default_logger_severity(4)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def parsed(text, opset=21, **weights):
    """A model from a graph in ONNX's text form. Its functions may follow it."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def of_one_node(op, inputs, outputs=1, opset=21, **attributes):
    """None leaves an input out, and a list is a constant. Returns the model and its inputs."""
    domain, _, op = op.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if isinstance(x, np.ndarray)}
    wanted = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    graph = helper.make_graph(
        [helper.make_node(op, names, wanted, domain=domain, **attributes)],
        "one node",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in wanted if name],
        [
            numpy_helper.from_array(np.float32(x) if float in map(type, x) else np.int64(x), name)
            for name, x in zip(names, inputs, strict=True)
            if isinstance(x, list)
        ],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)
    for port, y in zip(model.graph.output, reference(model, given), strict=True):
        port.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(y.dtype)
    return model, given


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def expect_agreement(graph, model, inputs, tolerance=1e-5):
    results = graph(**inputs)
    results = results if isinstance(results, tuple) else [results]
    for result, expected in zip(results, reference(model, inputs), strict=True):
        bound = tolerance if expected.dtype.kind == "f" else 0
        assert_allclose(np.asarray(result.to_device("cpu")), expected, bound, bound, strict=True)
