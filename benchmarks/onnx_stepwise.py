"""Holds each node of a model to ONNX Runtime on its own, given ONNX Runtime's values for its inputs.

    python onnx_stepwise.py FOLDER NAME ...

It is for the files of onnx_models.py whose results magnify rounding, as quantised ones and vocoders do. For each op it
prints the largest error, as a share of the output's largest magnitude, if that is above a millionth.
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from einloom.onnx import InferenceSession
from onnx_models import MODELS, Feed
from onnx_peers import relative_error


def all_values(model: Any, feed: Feed) -> Feed:
    """The inputs, the initialisers and the results of all nodes, from the graph as it is written."""
    names = [name for node in model.graph.node for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = onnxruntime.InferenceSession(model.SerializeToString(), settings).run(None, feed)
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    return feed | weights | dict(zip(names, results, strict=True))


def error_of(node: Any, model: Any, values: Feed) -> float:
    feed = {name: values[name] for name in node.input if name}
    inputs, outputs = ([onnx.ValueInfoProto(name=name) for name in names if name] for names in (feed, node.output))
    alone = onnx.helper.make_model(
        onnx.helper.make_graph([node], "", inputs, outputs), opset_imports=model.opset_import
    )
    results = InferenceSession(alone.SerializeToString()).run(None, feed)
    return relative_error(results, [values[output.name] for output in outputs])


def main() -> None:
    folder, *names = sys.argv[1:]
    for name in names:
        model = onnx.load(Path(folder) / f"{name}.onnx")
        values, worst = all_values(model, MODELS[name].feed()), defaultdict[str, float](float)
        for node in model.graph.node:
            worst[node.op_type] = max(worst[node.op_type], error_of(node, model, values))
        print(f"{name}, {len(model.graph.node)} nodes:", *(f"{op} {it:.1e}" for op, it in worst.items() if it > 1e-6))


if __name__ == "__main__":
    main()
