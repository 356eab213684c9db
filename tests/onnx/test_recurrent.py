"""RNN, GRU and LSTM, beside ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

from building import assert_agree, model_of
from einloom.onnx import InferenceSession

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, INPUTS, HIDDEN = 5, 3, 2, 4


def layer(op, optional=(), **attributes):
    """A model of one layer with the `optional` inputs, and its feed."""
    random = np.random.default_rng(0)
    count, rows = 2 if attributes.get("direction") == "bidirectional" else 1, GATES[op] * HIDDEN
    shapes = {
        "x": (STEPS, BATCH, INPUTS),
        "w": (count, rows, INPUTS),
        "r": (count, rows, HIDDEN),
        "b": (count, 2 * rows),
        "lengths": (),
        "h": (count, BATCH, HIDDEN),
    }
    if op == "LSTM":
        shapes |= {"c": shapes["h"], "p": (count, 3 * HIDDEN)}
    names = [name if name in ("x", "w", "r", *optional) else "" for name in shapes]
    feed = {name: random.uniform(-1, 1, shapes[name]).astype(np.float32) for name in names if name}
    if "lengths" in feed:
        feed["lengths"] = np.array([2, STEPS, 0], np.int32)
    constants = {name: feed.pop(name) for name in "wrbp" if name in feed}
    outputs = ["y", "last_h", "last_c"][: 2 + (op == "LSTM")]
    node = helper.make_node(op, names, outputs, **{"hidden_size": HIDDEN} | attributes)
    return model_of([node], feed, outputs, constants), feed


ALL = ("b", "lengths", "h", "c", "p")
BOTH = {"direction": "bidirectional"}
CASES = [
    *((op, (), {"direction": "reverse"}) for op in GATES),
    *((op, ALL, BOTH) for op in GATES),
    *((op, ("b", "h", "c", "p"), {"clip": 0.4}) for op in GATES),
    ("GRU", ALL, {"linear_before_reset": 1, "clip": 0.7, **BOTH}),
    ("GRU", (), {"linear_before_reset": 1}),
    ("LSTM", ALL, {"input_forget": 1}),
    ("RNN", ("b",), {"activations": ["Relu", "Softsign"], **BOTH}),
    ("GRU", ("b",), {"activations": ["HardSigmoid", "Elu"]}),
    (
        "LSTM",
        ("b",),
        {
            "activations": ["Sigmoid", "ScaledTanh", "LeakyRelu", "HardSigmoid", "Affine", "ThresholdedRelu"],
            "activation_alpha": [0.9, 0.1, 0.3, 0.5, 0.05],
            "activation_beta": [1.2, 0.4, 0.2],
            **BOTH,
        },
    ),
]


@pytest.mark.parametrize(("op", "optional", "attributes"), CASES)
def test_layers_agree(op, optional, attributes):
    assert_agree(*layer(op, optional, **attributes))


@pytest.mark.parametrize("op", GATES)
def test_a_batch_in_front_only_moves_axes(op):
    def run(model, feed):
        return InferenceSession(model.SerializeToString()).run(None, feed)

    model, feed = layer(op, ALL, **BOTH)
    moved = {name: array.swapaxes(0, 1) if array.ndim == 3 else array for name, array in feed.items()}
    for own, usual in zip(run(layer(op, ALL, layout=1, **BOTH)[0], moved), run(model, feed), strict=True):
        np.testing.assert_allclose(own, np.moveaxis(usual, -2, 0), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("attributes", "changes", "message"),
    [
        ({"activations": ["Tanh"]}, {}, "must name 3"),
        ({"activations": ["Tanh", "Tanh", "Cosh"]}, {}, "Cosh"),
        ({"hidden_size": 3}, {}, "4 gates of 3"),
        ({}, {"lengths": np.array([1, STEPS + 1, 1], np.int32)}, "length of a sequence"),
        ({}, {"h": np.zeros((2, BATCH, HIDDEN), np.float32)}, "number of directions"),
    ],
)
def test_misuse_is_named(attributes, changes, message):
    model, feed = layer("LSTM", ALL, **attributes)
    with pytest.raises(Exception, match=message):
        InferenceSession(model.SerializeToString()).run(None, feed | changes)
