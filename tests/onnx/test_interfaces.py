"""`InferenceSession`, the commands and the example. EINLOOM_BINARY names a binary with the examples built beside it."""

import json
import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper
from transformers import ResNetConfig, ResNetForImageClassification

import einloom
import einloom.onnx
from building import model_of

X = np.float32([[1, 2, 3], [4, 5, 6]])


@pytest.fixture
def path(tmp_path):
    nodes = [
        helper.make_node("Mul", ["x", "w"], ["scaled"]),
        helper.make_node("ReduceSum", ["scaled"], ["total"], keepdims=0),
    ]
    model = model_of(nodes, {}, (), {"w": np.float32([1, 10, 100])})
    model.graph.input.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 3]))
    model.graph.output.append(helper.make_tensor_value_info("total", onnx.TensorProto.FLOAT, []))
    model.graph.output.append(helper.make_tensor_value_info("scaled", onnx.TensorProto.FLOAT, ["batch", 3]))
    helper.set_model_props(model, {"rate": "22050"})
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_a_session_describes_a_model_as_onnx_runtime_does(path):
    def described(session):
        ports = [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]
        return ports, session.get_modelmeta().custom_metadata_map, session.get_providers()

    own, theirs = (it.InferenceSession(path, providers=["CPUExecutionProvider"]) for it in (einloom.onnx, onnxruntime))
    assert described(own) == described(theirs)


@pytest.mark.parametrize("given", [X, X.tolist(), np.asfortranarray(X), X.astype(">f4"), torch.tensor(X)])
def test_outputs_are_chosen_by_name_and_can_be_written(path, given):
    scaled, total = einloom.onnx.InferenceSession(str(path)).run(["scaled", "total"], {"x": given})
    scaled += 1
    assert (scaled.tolist(), total) == ([[2, 21, 301], [5, 51, 601]], 975)


def test_an_output_shares_no_memory_with_an_input_or_a_weight():
    model = model_of([helper.make_node("Identity", ["x"], ["y"])], {"x": X}, ("y", "w"), {"w": X})
    session, given = einloom.onnx.InferenceSession(model.SerializeToString()), X.copy()
    for output in session.run(None, {"x": given}):
        output[...] = 0
    np.testing.assert_array_equal([given, *session.run(None, {"x": given})], [X] * 3)


@pytest.mark.parametrize(
    ("names", "feed", "cause"),
    [
        (None, {}, r"the input `x` is missing: the model takes `x`: float32\(batch, 3\)"),
        (None, {"x": X, "z": X}, "`z` is no input"),
        (None, {"x": X.T}, r"the input `x`: float32\(batch, 3\) was given float32\(3, 2\)"),
        (None, {"x": X.astype(np.float64)}, r"was given float64\(2, 3\)"),
        (["sum"], {"x": X}, "`sum` is no output"),
    ],
)
def test_a_wrong_call_is_explained(path, names, feed, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        einloom.onnx.InferenceSession(path).run(names, feed)


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.int4, ml_dtypes.uint2, ml_dtypes.float6_e2m3fn, np.float16, np.uint32, bool]
)
@pytest.mark.parametrize("raw", [True, False])
def test_each_way_to_store_a_tensor_is_read(dtype, raw):
    values = np.array([1, 0, 3, 2, 1, 3, 0, 0, 2, 1, 1]).astype(dtype)
    model = model_of([], {}, ("w",))
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, [11], values)
    )
    (read,) = einloom.onnx.InferenceSession(model.SerializeToString()).run(None, {})
    assert (read.dtype, read.tolist()) == (values.dtype, values.tolist())


def command(*words, code=0):
    done = subprocess.run([os.environ["EINLOOM_BINARY"], *map(str, words)], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stdout if code == 0 else done.stderr


def test_the_commands_take_a_model(path):
    given, results = path.with_name("in.npz"), path.with_name("out.npz")
    np.savez(given, x=X)
    command("run", path, "--inputs", given, "--outputs", results)
    assert {name: array.sum() for name, array in np.load(results).items()} == {"total": 975, "scaled": 975}
    timed = json.loads(command("bench", path, "--inputs", given, "--seconds", 0, "--profile", "--json"))
    assert timed["kernels"] == len(timed["profile"]) > 0
    assert command("inspect", path).startswith("# input `x`: f32(batch, 3)\n# output `total`: f32()\n")
    exported = einloom.Program.parse(command("export", path, "--extent", "batch=2"))
    assert float(exported(X)[0]) == 975
    gradient = einloom.Program.parse(command("export", path, "--inputs", given, "--gradient"))
    assert np.asarray(gradient(X)[0]).tolist() == [[1, 10, 100]] * 2


def test_the_commands_explain_what_is_wrong(path):
    np.savez(path.with_name("in.npz"), X)
    assert "in.npz: `arr_0` is no input" in command("run", path, "--inputs", path.with_name("in.npz"), code=1)
    assert "--inputs is missing" in command("run", path, code=1)
    assert "no axis is named `size`" in command("bench", path, "--extent", "size=2", code=1)
    path.write_bytes(path.read_bytes()[:60])
    assert "model.onnx: it is not an ONNX model, or is damaged or cut off" in command("inspect", path, code=1)


@pytest.mark.filterwarnings("ignore")
def test_onnx_runtime_gives_the_outputs_of_a_fine_tuned_resnet(tmp_path):
    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic", num_labels=5)
    network, before, after = (
        ResNetForImageClassification(config).eval(),
        tmp_path / "before.onnx",
        tmp_path / "after.onnx",
    )
    names = {"input_names": ["images"], "dynamic_axes": {"images": {0: "batch"}}}
    torch.onnx.export(network, torch.zeros(1, 3, 16, 16), before, dynamo=False, **names)
    for number in range(40):
        pixels = np.random.default_rng(number).integers(128, size=16 * 16 * 3, dtype=np.uint8) + 127 * (number % 2)
        (tmp_path / "photos" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        (tmp_path / "photos" / str(number % 2) / f"{number}.ppm").write_bytes(b"P6 16 16 255\n" + pixels.tobytes())
    example = Path(os.environ["EINLOOM_BINARY"]).parent / "examples/finetune_onnx"
    subprocess.run([example, before, tmp_path / "photos", after], check=True)

    onnx.checker.check_model(after, full_check=True)
    saved = np.load(tmp_path / "after.npz")
    old, new = (onnxruntime.InferenceSession(it).run(None, {"images": saved["images"]})[0] for it in (before, after))
    np.testing.assert_allclose(new, saved["logits"], atol=1e-5)
    assert np.abs(new - old).max() > 1e-2
