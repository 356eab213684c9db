"""Quantised ops, beside ONNX Runtime, and beside ONNX's reference where results are exact."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from building import assert_agree, model_of
from einloom.onnx import InferenceSession

U8, I8 = np.uint8, np.int8
U4, I4 = (helper.tensor_dtype_to_np_dtype(code) for code in (TensorProto.UINT4, TensorProto.INT4))
MICROSOFT = "com.microsoft"


class Draw:
    """Seeded arrays."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def codes(self, dtype, *shape):
        return self.between(np.iinfo(dtype).min, np.iinfo(dtype).max, dtype, *shape)

    def between(self, least, greatest, dtype, *shape):
        return np.asarray(self.rng.integers(least, greatest + 1, shape)).astype(dtype)

    def weights(self, *shape):
        """Of seven bits, since ONNX Runtime may saturate a pair of products of full bytes."""
        return self.between(-63, 63, I8, *shape)

    def scales(self, *shape):
        return np.asarray(self.rng.uniform(0.01, 0.03, shape), np.float32)

    def floats(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def coded(self, dtype, *shape):
        return [self.codes(dtype, *shape), self.scales(), self.codes(dtype)]


@pytest.fixture
def draw():
    return Draw()


def single(op, inputs, fed=(0,), outputs=("y",), opset=21, **attributes):
    """A model of one node, and its feed. The inputs that are not `fed` are constants."""
    names = ["" if array is None else f"x{position}" for position, array in enumerate(inputs)]
    given = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    feed = {name: given.pop(name) for position, name in enumerate(names) if name and position in fed}
    return model_of([helper.make_node(op, names, outputs, **attributes)], feed, outputs, given, opset), feed


def microsoft(op, inputs, **settings):
    return single(op, inputs, domain=MICROSOFT, **settings)


def run(model, feed):
    return InferenceSession(model.SerializeToString()).run(None, feed)[0]


def assert_exact(model, feed):
    np.testing.assert_array_equal(run(model, feed), ReferenceEvaluator(model).run(None, feed)[0], strict=True)


@pytest.mark.parametrize(
    ("dtype", "shape", "settings"),
    [
        (U8, (), {"opset": 10}),
        (I8, (3,), {"axis": 0, "opset": 13}),
        (np.int16, (3, 3), {"axis": -1, "block_size": 4}),
        (np.uint16, (10,), {"domain": MICROSOFT, "axis": 1}),
    ],
)
def test_quantizing_and_back(draw, dtype, shape, settings):
    parameters = [draw.scales(*shape), draw.codes(dtype, *shape)]
    assert_agree(*single("QuantizeLinear", [draw.floats(3, 10) * 3, *parameters], **settings))
    assert_agree(*single("DequantizeLinear", [draw.codes(dtype, 3, 10), *parameters], **settings))


@pytest.mark.parametrize("fed", [(0,), range(4)])
@pytest.mark.parametrize(
    ("left", "right", "a", "b", "a_zero", "b_zero"),
    [
        (U8, I8, (9, 37), (37, 11), (), None),
        (U8, U8, (2, 9, 37), (37, 11), (), (11,)),
        (I8, I8, (2, 9, 32), (2, 32, 8), (2, 9, 1), (2, 1, 8)),
        (I8, U8, (20,), (20, 3), None, ()),
        (U8, I8, (3, 20), (20,), (), ()),
    ],
)
def test_integer_products_are_exact(draw, left, right, a, b, a_zero, b_zero, fed):
    parts = [(left, a), (right, b), (left, a_zero), (right, b_zero)]
    inputs = [None if shape is None else draw.codes(dtype, *shape) for dtype, shape in parts]
    assert_exact(*single("MatMulInteger", inputs, fed))


def test_a_vector_of_zero_points_has_one_for_each_row(draw):
    a, b, zero = draw.codes(U8, 4, 4), draw.codes(I8, 4, 4), draw.codes(U8, 4)
    np.testing.assert_array_equal(run(*single("MatMulInteger", [a, b, zero])), (a.astype(int) - zero[:, None]) @ b)


CONVOLUTIONS = [
    ((1, 18, 6, 5), (8, 18, 3, 3), {"pads": [1, 0, 2, 1]}),
    ((2, 32, 9), (16, 16, 3), {"group": 2, "strides": [2], "dilations": [2], "pads": [2, 1]}),
    ((1, 4, 5, 5), (4, 1, 3, 3), {"group": 4, "pads": [1, 1, 1, 1]}),
    ((1, 12, 6, 6), (3, 12, 5, 5), {"pads": [2, 2, 2, 2]}),
]


@pytest.mark.parametrize(("left", "right"), [(U8, U8), (I8, I8)])
@pytest.mark.parametrize(("x", "w", "attributes"), CONVOLUTIONS)
def test_integer_convolutions_are_exact(draw, x, w, attributes, left, right):
    inputs = [draw.codes(left, *x), draw.codes(right, *w), draw.codes(left), draw.codes(right)]
    assert_exact(*single("ConvInteger", inputs, (0, 2), **attributes))


def test_large_sums_over_few_channels_are_exact(draw):
    inputs = [draw.between(250, 255, U8, 1, 15, 32, 32), draw.between(250, 255, U8, 64, 15, 3, 3)]
    assert_exact(*single("ConvInteger", inputs))


@pytest.mark.parametrize(("x", "w", "attributes"), CONVOLUTIONS)
def test_linear_convolutions(draw, x, w, attributes):
    filters = [draw.weights(*w), draw.scales(w[0]), np.zeros(w[0], I8)]
    inputs = [*draw.coded(U8, *x), *filters, np.float32(0.4), U8(120), draw.between(-9999, 9999, np.int32, w[0])]
    assert_agree(*single("QLinearConv", inputs, **attributes))


def test_products_with_scales(draw):
    (a, a_scale, a_zero), bias = draw.coded(U8, 9, 40), draw.floats(12)
    b, b_scale, b_zero = draw.weights(40, 12), draw.scales(12), draw.between(-5, 5, I8, 12)
    result, c = [np.float32(0.3), U8(99)], draw.between(-9999, 9999, np.int32, 12)
    assert_agree(*single("QLinearMatMul", [a, a_scale, a_zero, b, b_scale, b_zero, *result]))
    assert_agree(*microsoft("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, bias]))
    assert_agree(*microsoft("DynamicQuantizeMatMul", [draw.floats(2, 5, 40), b, b_scale, b_zero, bias]))
    assert_agree(*microsoft("DynamicQuantizeMatMul", [np.zeros((1, 40), np.float32), b, a_scale]))
    assert_agree(*microsoft("QGemm", [a.T, a_scale, a_zero, b, b_scale, b_zero, c], transA=1, alpha=0.5))
    assert_agree(*microsoft("QGemm", [a, a_scale, a_zero, b.T, b_scale, b_zero, c, *result], transB=1))


def dequantized(op, x, w, axis, fed="x", **attributes):
    """An op on two dequantised inputs, each of which is codes, scales and zero points."""
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "xs", "xz"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "ws", "wz"], ["b"], axis=axis),
        helper.make_node(op, ["a", "b"], ["y"], **attributes),
    ]
    constants = dict(zip(["x", "xs", "xz", "w", "ws", "wz"], map(np.asarray, x + w), strict=True))
    feed = {name: constants.pop(name) for name in fed.split()}
    return model_of(nodes, feed, constants=constants), feed


@pytest.mark.parametrize(
    ("op", "x", "w", "axis", "attributes"),
    [
        ("MatMul", (2, 9, 20), (20, 20), 1, {}),
        ("MatMul", (9, 20), (20, 20), 0, {}),
        ("Gemm", (20, 9), (20, 20), 0, {"transA": 1, "transB": 1, "alpha": 2.0}),
        ("Gemm", (9, 20), (20, 20), 1, {"transB": 1}),
        ("Conv", (1, 16, 5, 5), (16, 16, 3, 3), 0, {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
        ("Conv", (1, 16, 5, 5), (16, 16, 3, 3), 1, {}),
    ],
)
def test_products_of_dequantized_bytes(draw, op, x, w, axis, attributes):
    weights = [draw.codes(I8, *w), draw.scales(w[axis]), draw.codes(I8, w[axis])]
    assert_agree(*dequantized(op, draw.coded(U8, *x), weights, axis, "x xs wz", **attributes))


@pytest.mark.parametrize(("op", "x", "w"), [("MatMul", (8, -1), (-1, 8)), ("Conv", (1, -1, 1), (1, -1, 1))])
def test_dequantized_bytes_are_summed_as_integers(draw, op, x, w):
    # The terms cancel, which sums of rounded floats would not show.
    left, right = np.tile(draw.codes(U8, 32), 2), draw.between(-127, 127, I8, 32)
    right = np.concatenate([right, -right])
    codes = [np.broadcast_to(it.reshape([-1 if n < 0 else 1 for n in shape]), [64 if n < 0 else n for n in shape])
             for it, shape in ((left, x), (right, w))]  # fmt: skip
    model = dequantized(op, [codes[0].copy(), draw.scales(), U8(3)], [codes[1], draw.scales(), I8(0)], 0)
    assert not run(*model).any()


def test_sums_of_dequantized_bytes_do_not_overflow():
    x, w = ([np.full(shape, 255, U8), np.float32(1), U8(0)] for shape in [(1, 40000), (40000, 1)])
    np.testing.assert_allclose(run(*dequantized("MatMul", x, w, 0)), 255 * 255 * 40000, rtol=1e-3)


def few_bits(draw, bits, block, inputs, zeros, outputs=11):
    blocks = -(-inputs // block)
    points = {
        None: None,
        "packed": draw.codes(U8, outputs, -(-blocks * bits // 8)),
        "floats": draw.floats(outputs, blocks) + 2 ** (bits - 1),
    }
    weights = [draw.codes(U8, outputs, blocks, block * bits // 8), draw.scales(outputs, blocks), points[zeros]]
    attributes = {"K": inputs, "N": outputs, "bits": bits, "block_size": block}
    return [draw.floats(2, 3, inputs), *weights, None, draw.floats(outputs)], attributes


@pytest.mark.parametrize("fed", [(0,), range(4)])
@pytest.mark.parametrize(
    ("bits", "block", "inputs", "zeros"),
    [(4, 32, 96, None), (4, 16, 40, "packed"), (4, 64, 128, "floats"), (2, 32, 96, "packed"), (8, 32, 70, "packed")],
)
def test_products_with_few_bits(draw, bits, block, inputs, zeros, fed):
    inputs, attributes = few_bits(draw, bits, block, inputs, zeros)
    assert_agree(*microsoft("MatMulNBits", inputs, fed=fed, **attributes))


@pytest.mark.parametrize(("bits", "zeros"), [(2, None), (4, "packed"), (8, "packed")])
def test_only_the_lowest_accuracy_rounds_inputs(draw, bits, zeros):
    inputs, attributes = few_bits(draw, bits, 32, 70, zeros)
    exact = run(*microsoft("MatMulNBits", inputs, **attributes))
    model, feed = microsoft("MatMulNBits", inputs, accuracy_level=4, **attributes)
    session = InferenceSession(model.SerializeToString())
    for rows in (2, 1):
        error = np.abs(session.run(None, {"x0": feed["x0"][:rows]})[0] - exact[:rows]).max() / np.abs(exact).max()
        assert 1e-5 < error < 2 / 127


@pytest.mark.parametrize(
    ("dtype", "bits", "has_zeros", "picked", "blocked"),
    [(U8, 4, True, 0, 1), (U8, 8, False, 0, -1), (U8, 2, False, 0, 1), (I4, 4, True, 1, 1), (U4, 4, False, 1, 0)],
)
def test_gathering_blocks(draw, dtype, bits, has_zeros, picked, blocked):
    shape, per_byte = [40, 48], 8 // bits if dtype == U8 else 1
    scales = [-(-extent // 16) if axis == blocked % 2 else extent for axis, extent in enumerate(shape)]
    data, zeros = (draw.codes(U8, rows, -(-columns // per_byte)).astype(dtype) for rows, columns in (shape, scales))
    inputs = [data, np.array([[0, -1, 17], [39, 5, 99]]), draw.scales(*scales), zeros if has_zeros else None]
    attributes = {"bits": bits, "block_size": 16, "gather_axis": picked, "quantize_axis": blocked}
    assert_agree(*microsoft("GatherBlockQuantized", inputs, fed=(1,), **attributes))


@pytest.mark.parametrize("dtype", [U8, I8])
def test_ops_between_codes(draw, dtype):
    x, y, result = draw.coded(dtype, 2, 5, 6, 3), draw.coded(dtype, 2, 5, 6, 3), [draw.scales(), draw.codes(dtype)]
    shares = [np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 0]}
    for op, inputs, attributes in [
        ("QLinearAdd", x + draw.coded(dtype, 3) + result, {}),
        ("QLinearMul", x + y + result[:1], {}),
        ("QLinearSigmoid", x + shares, {}),
        ("QLinearLeakyRelu", x + result, {"alpha": 0.2}),
        ("QLinearSoftmax", x + shares, {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", x + shares, {"axis": 2, "opset": 11}),
        ("QLinearAveragePool", x + result, window),
        ("QLinearAveragePool", x + result, {"channels_last": 1, "count_include_pad": 1, **window}),
        ("QLinearGlobalAveragePool", x + result, {"channels_last": 1}),
        ("QLinearConcat", result + x + y, {"axis": -2}),
        ("QLinearWhere", [draw.floats(6, 1) > 0, *x, *y, *result], {}),
    ]:
        model, feed = microsoft(op, inputs)
        model.graph.node[0].attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        assert_agree(model, feed)


@pytest.mark.parametrize(("direction", "count", "columns"), [("forward", 1, ()), ("bidirectional", 2, (32,))])
def test_dynamic_lstm(draw, direction, count, columns):
    weights = [draw.weights(count, 20, 32), draw.weights(count, 8, 32), draw.floats(count, 64)]
    states = [None, draw.floats(count, 3, 8), draw.floats(count, 3, 8), None]
    parameters = [draw.scales(count, *columns) / 4, np.zeros((count, *columns), I8)] * 2
    inputs = [draw.floats(4, 3, 20), *weights, *states, *parameters]
    assert_agree(*microsoft("DynamicQuantizeLSTM", inputs, outputs=("y", "h", "c"), direction=direction, hidden_size=8))


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "size"), [(256, 1), (8, 1), (4, 2), (3, 39), (5, 3)])
def test_packing_and_back(draw, radix, size, word):
    codes, settings = (
        draw.between(0, radix - 1, U8, 43, 2),
        {"opset": 29, "axis": 0, "radix": radix, "group_size": size},
    )
    packing = single("Pack", [codes], output_type=word, **settings)
    assert_exact(*packing)
    np.testing.assert_array_equal(run(*single("Unpack", [run(*packing), np.int64(43)], **settings)), codes)


@pytest.mark.parametrize(
    ("name", "weights", "size"),
    [
        *[(name, 32, size) for name, size in {"q4_1": 20, "q5_0": 22, "q8_0": 34, "q8_1": 36, "mxfp4": 17}.items()],
        ("q2_k", 256, 84),
    ],
)
def test_gguf_blocks(draw, name, weights, size):
    # Without that bit, every scale is finite.
    contents, settings = draw.codes(U8, 3 * size) & 0xBF, {"shape": [3, weights], "output_dtype": TensorProto.FLOAT}
    assert_exact(*single("DequantizePacked", [contents], opset=29, format=f"gguf:{name}", **settings))


BYTES, ONE = np.zeros((4, 16), U8), np.float32(1)
FEW_BITS = {"domain": MICROSOFT, "K": 32, "N": 4, "block_size": 32}


@pytest.mark.parametrize(
    ("op", "inputs", "settings", "message"),
    [
        ("DequantizeLinear", [BYTES, np.ones(3, np.float32)], {}, "do not suit"),
        ("DequantizeLinear", [BYTES, np.ones((4, 3), np.float32)], {"block_size": 8}, "need 2 scales"),
        ("QuantizeLinear", [ONE, ONE, U8(0)], {"output_dtype": TensorProto.INT8}, "output_dtype"),
        ("MatMulInteger", [BYTES, BYTES.T, BYTES], {}, "must not vary"),
        ("Pack", [BYTES], {"opset": 29, "radix": 3, "group_size": 40}, "overflow"),
        ("Unpack", [BYTES, np.int64(9)], {"opset": 29, "bits": 4}, "take 5 words"),
        ("DequantizePacked", [BYTES[0]], {"opset": 29, "format": "gguf:iq1_s", "shape": [256]}, "iq1_s"),
        ("MatMulNBits", [np.ones((1, 32), np.float32), BYTES, ONE], {"bits": 3, **FEW_BITS}, "`bits`"),
        ("MatMulNBits", [ONE, BYTES, ONE, None, np.zeros(32, np.int32)], FEW_BITS, "g_idx"),
        (
            "MatMulNBits",
            [np.ones((1, 32), np.float32), BYTES, ONE],
            {"weight_prepacked": 1, **FEW_BITS},
            "weight_prepacked",
        ),
    ],
)
def test_refusals(op, inputs, settings, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        run(*single(op, inputs, **settings))


@pytest.mark.parametrize("accuracy_level", [0, 4])
def test_layers_that_share_a_program_keep_their_own_packed_weights(draw, accuracy_level):
    nodes, constants = [], {}
    for step in range(16):
        (_, *weights, _, _), attributes = few_bits(draw, 4, 32, 64, "packed", outputs=64)
        names = [f"{part}{step}" for part in ("codes", "scales", "zeros")]
        constants |= dict(zip(names, weights, strict=True))
        attributes |= {"domain": MICROSOFT, "accuracy_level": accuracy_level}
        nodes.append(helper.make_node("MatMulNBits", [f"x{step}", *names], [f"y{step}"], **attributes))
        nodes.append(helper.make_node("Softsign", [f"y{step}"], [f"x{step + 1}"]))
    feed = {"x0": draw.floats(3, 64)}
    outputs = [f"x{step}" for step in range(1, 17)]
    found = InferenceSession(model_of(nodes, feed, outputs, constants).SerializeToString()).run(None, feed)
    for step, (given, result) in enumerate(zip([feed["x0"], *found], found, strict=False)):
        own = {f"x{step}": given}
        alone = run(model_of(nodes[2 * step : 2 * step + 2], own, [outputs[step]], constants), own)
        np.testing.assert_allclose(result, alone, atol=1e-5)
