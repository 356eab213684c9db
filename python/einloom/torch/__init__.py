"""The back end behind `torch.compile(model, backend="einloom")`.

AOTAutograd gives graphs of ATen ops without mutation, one forward and one backward. `_decompositions` narrows their
ops, `_partition` cuts them into what einloom takes and what stays in PyTorch, and `_segment` compiles each part of the
first kind by running its `_lowerings` on placeholders.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import Graph, GraphModule

from ._decompositions import decompositions
from ._outputs import loses_gaps, written_arguments
from ._overlap import guarded
from ._partition import partition
from ._placement import FallbackWarning, _warn_once
from ._saving import split_passes

__all__ = ["FallbackWarning", "backend"]


def backend(module: GraphModule, example_inputs: Sequence[Any], **options: Any) -> Callable[..., Any]:
    """Compiles a graph that TorchDynamo has captured. Inductor's `mode` and `options` are ignored, with a notice."""
    passes: list[Graph] = []

    def compile_pass(aten: GraphModule, _example_inputs: Sequence[Any]) -> Callable[..., Any]:
        passes.append(aten.graph)
        return _compile(aten)

    compiler = aot_autograd(fw_compiler=compile_pass, partition_fn=split_passes, decompositions=decompositions())
    compiled = compiler(module, example_inputs, **options)
    forward = passes[0]
    if loses_gaps(module.graph, forward):
        _warn_once("a whole call", "it writes in place to a result that has gaps between its elements")
        return module.forward
    return guarded(compiled, module, example_inputs, written_arguments(forward))


def _compile(module: GraphModule) -> Callable[..., Any]:
    forward = partition(module).forward

    def run(*arguments: Any) -> Any:
        # AOTAutograd restores the aliases that the user can see. Autograd would refuse writes to any other view.
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return forward(*arguments)

    return make_boxed_func(run)
