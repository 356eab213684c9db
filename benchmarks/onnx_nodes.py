"""Runs ONNX's own node tests whose inputs and outputs are all tensors of numbers.

    python onnx_nodes.py [einloom.onnx | onnxruntime]

A case is right, refused (it raises) or wrong. Cases that draw random numbers are left out.
"""

import importlib
import sys
import warnings
from types import ModuleType
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.backend.test.loader import load_model_tests

DRAWING = ("bernoulli", "training_dropout", "random", "multinomial")


def array(value: Any) -> NDArray[Any]:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def numeric(case: Any) -> bool:
    kinds = [value.type.tensor_type.elem_type for value in (*case.model.graph.input, *case.model.graph.output)]
    return all(kind not in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING) for kind in kinds)


def verdict(runtime: ModuleType, case: Any) -> str:
    for inputs, outputs in case.data_sets:
        feed = {value.name: array(given) for value, given in zip(case.model.graph.input, inputs, strict=True)}
        try:
            results = runtime.InferenceSession(case.model.SerializeToString()).run(None, feed)
        except Exception:
            return "refused"
        for got, expected in zip(map(np.asarray, results), map(array, outputs), strict=True):
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            same_type = got.shape == expected.shape and got.dtype == expected.dtype
            if not (same_type and np.allclose(got.astype(complex), expected.astype(complex), rtol, case.atol, True)):
                return "wrong"
    return "right"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    runtime = importlib.import_module(sys.argv[1] if sys.argv[1:] else "einloom.onnx")
    cases = [c for c in load_model_tests(kind="node") if numeric(c) and not any(word in c.name for word in DRAWING)]
    verdicts = {case.name: verdict(runtime, case) for case in cases}
    for kind in ("refused", "wrong"):
        print(f"{kind}:", *(name for name, found in verdicts.items() if found == kind))
    print(
        *(f"{list(verdicts.values()).count(kind)} {kind}," for kind in ("right", "refused", "wrong")),
        f"of {len(cases)}",
    )
