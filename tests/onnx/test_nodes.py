"""ONNX's own node tests: nearly all are right, and each of the others is accounted for."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import einloom.onnx
import onnx_nodes

MANUAL = (Path(__file__).parents[2] / "docs/reference/onnx-ops.md").read_text()
# Its reference counts the cells that `ceil_mode` adds past the pads. ONNX Runtime and PyTorch do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def feed_of(case):
    given = zip(case.model.graph.input, case.data_sets[0][0], strict=True)
    return {value.name: onnx_nodes.array(array) for value, array in given}


def run(runtime, case):
    return runtime.InferenceSession(case.model.SerializeToString()).run(None, feed_of(case))


def assert_refused_by_name(case):
    try:
        run(einloom.onnx, case)
    except ValueError as error:
        op = re.match(r"node `.*?` \((\w+)\): .*supported", str(error)).group(1)
    assert f"`{op}`" in MANUAL.split("## What is refused")[1]


def assert_only_rounded(case, whole):
    """`whole` is the same case as one op, if this one writes that out, and so rounds after each step."""
    wide = {
        name: array.astype(np.float64) if array.dtype.kind == "f" else array for name, array in feed_of(case).items()
    }
    for own, exact in zip(run(einloom.onnx, case), ReferenceEvaluator(whole.model).run(None, wide), strict=True):
        assert np.abs(own - exact).max() <= np.finfo(own.dtype).eps * max(1, np.abs(exact).max()), case.name


def test_nodes():
    import onnxruntime

    with warnings.catch_warnings(action="ignore"):
        cases = {case.name: case for case in load_model_tests(kind="node") if onnx_nodes.numeric(case)}
        chosen = [case for case in cases.values() if not any(word in case.name for word in onnx_nodes.DRAWING)]
        verdicts = [onnx_nodes.verdict(einloom.onnx, case) for case in chosen]
    assert verdicts.count("right") >= 0.975 * len(chosen)
    for case, verdict in zip(chosen, verdicts, strict=True):
        if verdict == "refused":
            assert_refused_by_name(case)
        elif case.name == DISPUTED:
            np.testing.assert_allclose(run(einloom.onnx, case), run(onnxruntime, case), atol=1e-6)
        elif verdict == "wrong":
            assert_only_rounded(case, cases[case.name.split("_expanded")[0]])


def test_every_standard_op_is_supported_or_listed():
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    for op in standard - set(einloom.onnx.supported_ops()):
        assert f"`{op}`" in MANUAL.split("## What is refused")[1]
