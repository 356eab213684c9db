"""Standard ops against ONNX Runtime, where the node tests leave off: older opsets, constants and odd shapes."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from building import assert_agree, model_of
from einloom.onnx import InferenceSession

RANDOM = np.random.default_rng(0)
BIG = np.iinfo(np.int64).max


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


# An opset, an op, its inputs and its attributes.
CASES = [
    (9, "Softmax", [normal(2, 3, 4)], {}),
    (11, "LogSoftmax", [normal(2, 3, 4)], {"axis": -2}),
    (11, "Hardmax", [normal(2, 3, 4)], {"axis": 1}),
    (9, "Slice", [normal(5, 6)], {"starts": [1, -4], "ends": [BIG, -1]}),
    (13, "Slice", [normal(5, 6), ints(-1), ints(-BIG), ints(1), ints(-2)], {}),
    (13, "Slice", [normal(5, 6), ints(4), ints(2), ints(0), ints(1)], {}),
    (9, "Pad", [normal(2, 3)], {"pads": [0, 2, 1, 0], "value": 1.5}),
    (13, "Pad", [normal(2, 6), ints(0, -1, 0, 3)], {"mode": "reflect"}),
    (9, "Clip", [normal(9)], {"min": -0.5, "max": 0.25}),
    (9, "TopK", [normal(3, 7)], {"k": 2}),
    (11, "Split", [normal(6, 2)], {"split": [6]}),
    (11, "Squeeze", [normal(1, 3, 1)], {}),
    (11, "Unsqueeze", [normal(3)], {"axes": [2, 0]}),
    (11, "ReduceSum", [normal(2, 3, 4)], {"axes": [0, -1], "keepdims": 0}),
    (13, "ReduceMean", [ints(-7, 2, 1).astype(np.int32)], {}),
    (13, "Div", [ints(-7, 7), ints(2, -2)], {}),
    (13, "Pow", [ints(2, -3), ints(5, 3)], {}),
    (13, "Concat", [normal(2, 0), normal(2, 3)], {"axis": 1}),
    (13, "Expand", [normal(3, 1), ints(2, 1, 0)], {}),
    (13, "Gather", [normal(4, 3), np.array(-1)], {"axis": 1}),
    (13, "Gather", [normal(4, 3), ints()], {}),
    (13, "GatherElements", [normal(4, 5), np.array([[3, -1], [0, 1]])], {}),
    (13, "GatherND", [normal(2, 3, 4), np.array([[[1], [2]], [[0], [-1]]])], {"batch_dims": 1}),
    (13, "ScatterND", [normal(3, 2), np.zeros((0, 1), np.int64), normal(0, 2)], {}),
    (13, "ScatterElements", [normal(3), ints(), normal(0)], {}),
    (13, "Slice", [normal(5), ints(-1), ints(BIG), ints(0), ints(-1)], {}),
    (13, "Clip", [normal(1).reshape(()), np.float32([0.5])], {}),
    (13, "Hardmax", [normal(2, 0)], {}),
    (11, "DynamicQuantizeLinear", [normal(0, 3)], {}),
    (11, "Range", [np.array(5), np.array(-2), np.array(-3)], {}),
    (11, "Range", [np.array(5), np.array(4), np.array(3)], {}),
    (11, "Unique", [np.array([[2, 1, 0], [1, 5, 5], [2, 1, 0], [1, 5, 4]], np.float32)], {"axis": 0}),
    (13, "NonZero", [np.zeros((2, 2), np.float32)], {}),
    (13, "MatMul", [normal(3, 0), normal(0, 2)], {}),
    (13, "MatMul", [normal(2, 1, 3, 4), normal(5, 4, 2)], {}),
    (9, "BatchNormalization", [normal(4, 3), normal(3), normal(3), normal(3), normal(3) ** 2], {}),
    (18, "GroupNormalization", [normal(2, 4, 3), normal(2), normal(2)], {"num_groups": 2}),
    (13, "LRN", [normal(1, 6, 2, 2)], {"size": 3, "alpha": 0.5}),
    (11, "Conv", [normal(1, 4, 9), normal(6, 2, 2), normal(6)], {"group": 2, "strides": [2], "auto_pad": "SAME_LOWER"}),
    (11, "ConvTranspose", [normal(1, 4, 5), normal(4, 3, 4)], {"group": 2, "strides": [2], "pads": [1, 1]}),
    (11, "ConvTranspose", [normal(1, 2, 5), normal(2, 1, 3)], {"strides": [2], "output_padding": [1], "pads": [0, 2]}),
    (11, "ConvTranspose", [normal(1, 1, 4), normal(1, 1, 3)], {"strides": [2], "auto_pad": "SAME_LOWER"}),
    (
        12,
        "MaxPool",
        [normal(2, 2, 6, 7)],
        {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1, "pads": [1, 0] * 2},
    ),
    (
        19,
        "AveragePool",
        [normal(1, 2, 8)],
        {"kernel_shape": [3], "strides": [2], "ceil_mode": 1, "count_include_pad": 1},
    ),
]
OUTPUTS = {"TopK": 2, "MaxPool": 2, "Unique": 4, "DynamicQuantizeLinear": 3}


@pytest.mark.parametrize("fed", [1, 9], ids=["constants", "fed"])
@pytest.mark.parametrize(("opset", "op", "inputs", "attributes"), CASES, ids=[case[1] for case in CASES])
def test_op(opset, op, inputs, attributes, fed):
    named = [(f"x{position}", array) for position, array in enumerate(inputs)]
    outputs = [f"y{position}" for position in range(OUTPUTS.get(op, 1))]
    node = helper.make_node(op, [name for name, _ in named], outputs, **attributes)
    assert_agree(model_of([node], dict(named[:fed]), outputs, dict(named[fed:]), opset), dict(named[:fed]))


def test_a_function_takes_attributes_and_has_defaults():
    inner = helper.make_node("LeakyRelu", ["a"], ["b"])
    inner.attribute.append(helper.make_attribute_ref("alpha", helper.AttributeProto.FLOAT))
    inner.attribute[0].ref_attr_name = "slope"
    default = helper.make_attribute("slope", 0.25)
    function = helper.make_function("own", "Leak", ["a"], ["b"], [inner], [helper.make_opsetid("", 21)], [], [default])
    nodes = [
        helper.make_node("Leak", ["x"], ["z"], domain="own", slope=0.5),
        helper.make_node("Leak", ["z"], ["y"], domain="own"),
    ]
    feed = {"x": np.float32([-8, 1])}
    model = model_of(nodes, feed, functions=[function])
    assert InferenceSession(model.SerializeToString()).run(None, feed)[0].tolist() == [-1, 1]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initialiser(indices):
    feed = {"x": normal(2, 3)}
    model = model_of([helper.make_node("Add", ["x", "w"], ["y"])], feed)
    parts = numpy_helper.from_array(normal(2), "w"), numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert_agree(model, feed)


def test_draws_have_their_distributions():
    feed = {"x": np.full(20_000, 0.25, np.float32), "logits": np.log(np.float32([[0.2, 0.8]]))}
    nodes = [
        helper.make_node("RandomNormal", [], ["normal"], shape=[20_000], mean=3.0, scale=2.0),
        helper.make_node("RandomUniformLike", ["x"], ["uniform"], low=-1.0, high=5.0),
        helper.make_node("Bernoulli", ["x"], ["coins"]),
        helper.make_node("Multinomial", ["logits"], ["classes"], sample_size=20_000),
        helper.make_node("Dropout", ["x", "ratio", "training"], ["dropped"]),
    ]
    constants = {"ratio": np.float32(0.2), "training": True}
    model = model_of(nodes, feed, [node.output[0] for node in nodes], constants)
    moments = [(draws.mean(), draws.std()) for draws in InferenceSession(model.SerializeToString()).run(None, feed)]
    np.testing.assert_allclose(
        moments, [(3, 2), (2, 3**0.5), (0.25, 0.1875**0.5), (0.8, 0.4), (0.25, 0.125)], rtol=0.04
    )
