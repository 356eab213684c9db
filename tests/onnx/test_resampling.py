"""Resizing, sampling, boxes and signals, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from building import assert_agree, model_of
from einloom.onnx import InferenceSession

HALF_PIXELS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"]
MAPPINGS = [*HALF_PIXELS, "align_corners", "asymmetric"]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def floats(*values):
    return np.array(values, np.float32)


def single(op, fed, fixed=(), opset=21, **attributes):
    """A model of one node, and its feed. Its inputs are `fed` and then `fixed`, in which `None` is left out."""
    named = [("" if array is None else f"x{at}", array) for at, array in enumerate([*fed, *fixed])]
    feed, constants = (
        {name: np.asarray(array) for name, array in part if name} for part in (named[: len(fed)], named[len(fed) :])
    )
    node = helper.make_node(op, [name for name, _ in named], ["y"], **attributes)
    return model_of([node], feed, constants=constants, opset=opset), feed


def assert_as_specified(model, feed):
    """For what ONNX Runtime lacks."""
    (own,) = InferenceSession(model.SerializeToString()).run(None, feed)
    np.testing.assert_allclose(own, ReferenceEvaluator(model).run(None, feed)[0], rtol=0, atol=1e-5, strict=True)


@pytest.mark.parametrize("mapping", [*MAPPINGS, "tf_half_pixel_for_nn"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_the_nearest_cell_is_the_same_at_ties(mapping, rounding):
    x = np.arange(14 * 20 * 6, dtype=np.int32).reshape(1, 14, 20, 6)
    options = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    assert_agree(*single("Resize", [x], [None, None, np.array([1, 46, 6, 9])], **options))
    assert_agree(*single("Resize", [x], [None, floats(1, 2, 0.7, 0.5)], **options))


@pytest.mark.parametrize(("mode", "mapping"), list(itertools.product(["linear", "cubic"], MAPPINGS)))
def test_interpolation(mode, mapping):
    options = {"mode": mode, "coordinate_transformation_mode": mapping}
    assert_agree(*single("Resize", [normal(2, 2, 7, 9), None, floats(1, 1, 1.7, 0.6)], **options))
    sizes = [None, None, np.array([3, 11])]
    assert_as_specified(*single("Resize", [normal(8, 2, 7)], sizes, axes=[2, 0], antialias=1, **options))


RESIZES = {
    "opset 10": single("Resize", [normal(1, 2, 5, 7)], [floats(1, 1, 0.6, 1.5)], opset=10),
    "opset 10, linear": single("Resize", [normal(1, 2, 5, 7)], [floats(1, 1, 0.6, 1.5)], opset=10, mode="linear"),
    "empty scales": single("Resize", [normal(3, 4)], [floats(), floats(), np.array([5, 1])], opset=11, mode="linear"),
    "channels last": single("Resize", [normal(1, 4, 5, 3)], [None, floats(1, 2, 2, 1)], mode="linear"),
    "volumes": single("Resize", [normal(1, 2, 3, 4, 5)], [None, floats(1, 1, 2, 0.5, 1.5)], mode="linear"),
    "no cell left": single("Resize", [normal(3, 4)], [None, floats(0.1, 2)]),
    "a crop": single(
        "Resize",
        [normal(5, 6), floats(-0.2, 0.9, 0.7, 0.1)],
        [None, np.array([7, 4])],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=2.5,
    ),
    "Upsample 7": single("Upsample", [normal(1, 2, 3, 4)], opset=7, scales=[1.0, 1.0, 2.0, 1.5]),
    "Upsample 9": single("Upsample", [normal(1, 2, 3, 4), floats(1, 1, 2.5, 3)], opset=9, mode="linear"),
}


@pytest.mark.parametrize("name", RESIZES)
def test_other_resizes(name):
    assert_agree(*RESIZES[name])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("border", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grids(mode, border, corners):
    fed = [normal(2, 3, 4, 5), 2 * normal(2, 6, 7, 2)]
    assert_agree(*single("GridSample", fed, mode=mode, padding_mode=border, align_corners=corners))


def boxes(count, size):
    """Some lie partly or wholly outside an image of this size, and the first is far larger."""
    corners = np.sort(np.random.default_rng(count).uniform(-0.3, 1.3, (count, 2, 2)), 1).reshape(count, 4)
    corners[:1] = [-9.1, -7.3, 8.2, 9.4]
    return (size * corners).astype(np.float32)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("opset", "ratio"), [(10, 0), (10, 2), (16, 0), (16, 3)])
def test_aligned_regions(mode, opset, ratio):
    fed = [normal(2, 3, 9, 6), boxes(40, 16), np.arange(40) % 2]
    options = {"output_height": 2, "output_width": 3, "sampling_ratio": ratio, "spatial_scale": 0.5}
    assert_agree(*single("RoiAlign", fed, opset=opset, mode=mode, **options))


SIGNAL, COMPLEX_SIGNAL = normal(2, 21, 1), normal(2, 21, 2)
OTHERS = {
    "Microsoft's grid": single(
        "GridSample", [normal(1, 2, 4, 5), normal(1, 3, 3, 2)], domain="com.microsoft", mode="bicubic"
    ),
    "a grid of opset 16": single("GridSample", [normal(1, 2, 1, 5), normal(1, 3, 3, 2)], opset=16, mode="bilinear"),
    "an affine grid": single("AffineGrid", [normal(2, 2, 3), np.array([2, 1, 1, 4])]),
    "an affine grid of volumes": single("AffineGrid", [normal(2, 3, 4)], [np.array([2, 1, 3, 2, 4])], align_corners=1),
    "a deformed convolution": single(
        "DeformConv",
        [normal(2, 4, 6, 7), normal(6, 2, 2, 3), normal(2, 24, 3, 5), normal(6), normal(2, 12, 3, 5)],
        group=2,
        offset_group=2,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 0, 2],
    ),
    "no regions": single("RoiAlign", [normal(1, 2, 4, 4), boxes(0, 4), np.arange(0)]),
    "regions without area": single("RoiAlign", [normal(1, 2, 4, 4), floats([1, 1, 1, 3], [2, 2, 2, 2]), [0, 0]]),
    "pooled regions": single(
        "MaxRoiPool",
        [normal(2, 3, 9, 12), np.column_stack([np.arange(40, dtype=np.float32) % 2, boxes(40, 20).round()])],
        pooled_shape=[3, 2],
        spatial_scale=0.5,
    ),
    "many boxes": single(
        "NonMaxSuppression",
        [boxes(600, 50).reshape(2, 300, 4), normal(2, 3, 300).round(1), [70], floats(0.4), floats(-0.5)],
    ),
    "centred boxes": single(
        "NonMaxSuppression", [abs(boxes(90, 9))[None], normal(1, 2, 90)], [[2**63 - 1], floats(0.3)], center_point_box=1
    ),
    "no limit, so no boxes": single("NonMaxSuppression", [boxes(5, 9)[None], normal(1, 1, 5)]),
    "a padded transform": single("DFT", [SIGNAL, 32], opset=17, onesided=1),
    "a cut inverse transform": single("DFT", [normal(2, 3, 9, 2)], [8, -2], inverse=1),
    "frames without a window": single("STFT", [SIGNAL], [4, None, 7]),
    "frames with a window": single("STFT", [SIGNAL, 3, normal(8)], onesided=0),
    "complex frames": single("STFT", [COMPLEX_SIGNAL], [5, None, 8], onesided=0),
    "frames of a plain signal": single("STFT", [SIGNAL[..., 0]], [3, normal(6), 6]),
    "a Hann window": single("HannWindow", [9], periodic=0),
    "a Hamming window": single("HammingWindow", [], [12]),
    "a Blackman window": single("BlackmanWindow", [np.int32(100)]),
    "mel bands": single("MelWeightMatrix", [], [80, 400, 16000, np.float32(0), np.float32(8000)]),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_ops(name):
    assert_agree(*OTHERS[name])


IMAGE = normal(1, 2, 4, 4)
REFUSALS = {
    "either scales or sizes": single("Resize", [IMAGE]),
    "do not suit the axes": single("Resize", [IMAGE], [None, floats(2, 2)]),
    "must be positive": single("Resize", [IMAGE], [None, floats(1, 1, np.nan, 1)]),
    "the limit is": single("Resize", [IMAGE], [None, floats(1, 1, 1e30, 1)]),
    "`mode` must be one of": single("Resize", [IMAGE], [None, floats(1, 1, 2, 2)], mode="area"),
    "needs a grid of": single("GridSample", [IMAGE, normal(1, 2, 2, 3)]),
    "do not suit images": single("AffineGrid", [normal(1, 2, 3)], [np.array([1])]),
    "the offsets must be": single("DeformConv", [IMAGE, normal(1, 2, 2, 2), normal(1, 8, 2, 2)]),
    "cannot be cut into": single("RoiAlign", [IMAGE, boxes(1, 4), [0]], output_height=0),
    "outside|out of range": single("RoiAlign", [IMAGE, boxes(1, 4), [1]]),
    "from 0 to 1": single("NonMaxSuppression", [boxes(5, 9)[None], normal(1, 1, 5)], [[1], floats(2)]),
    "no signal axis": single("DFT", [SIGNAL], [None, -1]),
    "the hop cannot be zero": single("STFT", [SIGNAL], [0, None, 4]),
    "does not fill a frame": single("STFT", [SIGNAL], [1, None, 22]),
    "half the sample rate": single("MelWeightMatrix", [], [8, 16, 8000, np.float32(0), np.float32(8000)]),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals(cause):
    model, feed = REFUSALS[cause]
    with pytest.raises((ValueError, IndexError), match=cause):
        InferenceSession(model.SerializeToString()).run(None, feed)
