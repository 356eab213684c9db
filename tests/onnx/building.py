"""Small models, and how einloom's results are held to ONNX Runtime's."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from einloom.onnx import InferenceSession

# ONNX Runtime reads no newer files.
IR_VERSION = 11


def model_of(nodes, feed, outputs=("y",), constants=None, opset=21, functions=()):
    """A model whose inputs have the dtypes and ranks of `feed`, and whose initialisers are `constants`."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim)
        for name, array in feed.items()
    ]
    initializers = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], initializers)
    domains = sorted({node.domain for node in nodes} - {""})
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, functions=functions)


def run_both(model, feed):
    """einloom's outputs, and ONNX Runtime's for the graph as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    contents = model.SerializeToString()
    return InferenceSession(contents).run(None, feed), onnxruntime.InferenceSession(contents, options).run(None, feed)


def assert_agree(model, feed, tolerance=1e-5):
    """Integers are equal, and floats within `tolerance` of each output's greatest magnitude."""
    for own, expected in zip(*run_both(model, feed), strict=True):
        assert (own.dtype, own.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(own, expected, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(own, expected)
