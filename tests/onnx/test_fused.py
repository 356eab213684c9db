"""ONNX Runtime's fused ops, beside itself, or beside formulas where it has them only for GPUs."""

import math

import numpy as np
import pytest

from building import assert_agree
from test_attention import floats, ints, node_model, run

X, SKIP = floats(2, 3, 8), floats(2, 3, 8, seed=1)
SCALE, SHIFT, BIAS = (floats(8, seed=seed) for seed in range(3))
WORDS, SEGMENTS = ints([4, 0, 2], [1, 1, 3]), ints([0, 0, 1], [0, 1, 1])
EMBEDDING = {0: WORDS, 2: floats(5, 8), 3: floats(4, 8), 5: SCALE, 6: SHIFT}
IMAGE, FILTERS = floats(1, 2, 4, 4), floats(8, 2, 3, 3)


def fused(op, *inputs, outputs=1, **attributes):
    return node_model(op, dict(enumerate(inputs)), outputs, **attributes)


CASES = [
    fused("Gelu", X),
    fused("BiasGelu", X, BIAS),
    fused("FastGelu", X),
    fused("FastGelu", X, BIAS),
    fused("QuickGelu", X),
    fused("QuickGelu", X, alpha=1.0),
    fused("FusedMatMul", X, floats(4, 8), transB=1, alpha=0.5),
    fused("FusedMatMul", floats(5, 2, 3), floats(5, 2, 4), transA=1, transBatchA=1, transBatchB=1),
    fused("TransposeMatMul", X, SKIP, transA=1),
    fused("FusedGemm", floats(3, 2), floats(2, 8), BIAS, activation="LeakyRelu", activation_alpha=0.2, beta=0.5),
    fused("FusedGemm", floats(3, 2), floats(8, 2), activation="Tanh", transB=1),
    fused("FusedConv", IMAGE, FILTERS, BIAS, floats(1, 8, 2, 2), activation="Relu"),
    fused("FusedConv", IMAGE, FILTERS, activation="Clip", activation_params=[-0.1, 0.6], pads=[1] * 4),
    fused("FusedConv", IMAGE, FILTERS, activation="HardSigmoid", activation_params=[0.3, 0.4]),
    fused("Inverse", floats(2, 3, 3) + 3 * np.eye(3, dtype=np.float32)),
    fused("Trilu", X, np.array(1), upper=0),
    fused("ExpandDims", X, np.array(-2, np.int32)),
    fused("SkipLayerNormalization", X, SKIP[0], SCALE),
    fused("SkipLayerNormalization", X, SKIP, SCALE, SHIFT, BIAS, outputs=4, epsilon=0.1),
    fused("SkipSimplifiedLayerNormalization", X[0], SKIP[0], SCALE),
    fused("SkipSimplifiedLayerNormalization", X, SKIP, SCALE, BIAS, outputs=4, epsilon=0.1),
    node_model("EmbedLayerNormalization", EMBEDDING, 2, fixed=range(2, 7)),
    node_model(
        "EmbedLayerNormalization",
        EMBEDDING | {1: SEGMENTS, 4: floats(2, 8), 7: 1 - SEGMENTS, 8: ints([3, 0, 1])},
        3,
        fixed=range(2, 7),
    ),
]


@pytest.mark.parametrize(("model", "feed"), CASES, ids=[model.graph.node[0].op_type for model, _ in CASES])
def test_ops_agree(model, feed):
    assert_agree(model, feed)


def in_groups(x):
    """Of `(batch, height, width, channels)`, in two groups."""
    x = x.reshape(2, 3, 3, 2, 4)
    x = (x - x.mean((1, 2, 4), keepdims=True)) / np.sqrt(x.var((1, 2, 4), keepdims=True) + 1e-5)
    return x.reshape(2, 3, 3, 8) * SCALE + SHIFT


def test_ops_of_diffusion_models_follow_their_formulas():
    image, skip = floats(2, 3, 3, 8), floats(2, 8)
    value, gate = np.split(X + BIAS, 2, -1)
    normal, total = in_groups(image), image + skip[:, None, None] + BIAS
    planes = fused("GroupNorm", np.moveaxis(image, 3, 1), SCALE, SHIFT, groups=2, activation=0, channels_last=0)
    cases = [
        (fused("BiasAdd", X, BIAS, SKIP), [X + BIAS + SKIP]),
        (fused("BiasSplitGelu", X, BIAS), [value * gate * (1 + np.vectorize(math.erf)(gate / math.sqrt(2))) / 2]),
        (fused("GroupNorm", image, SCALE, SHIFT, groups=2, activation=1), [normal / (1 + np.exp(-normal))]),
        (planes, [np.moveaxis(normal, 3, 1)]),
        (
            fused("SkipGroupNorm", image, SCALE, SHIFT, skip, BIAS, outputs=2, groups=2, activation=0),
            [in_groups(total), total],
        ),
    ]
    for case, results in cases:
        for own, expected in zip(run(*case), results, strict=True):
            np.testing.assert_allclose(own, expected, rtol=0, atol=1e-5)


def test_an_id_outside_its_table_is_refused():
    with pytest.raises(Exception, match="an id"):
        run(*node_model("EmbedLayerNormalization", EMBEDDING | {0: -WORDS}, 2))
