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
from torch.fx import GraphModule

from ._decompositions import decompositions
from ._partition import partition
from ._placement import FallbackWarning
from ._saving import split_passes

__all__ = ["FallbackWarning", "backend"]


def backend(module: GraphModule, example_inputs: Sequence[Any], **options: Any) -> Callable[..., Any]:
    """Compiles a graph that TorchDynamo has captured. Inductor's `mode` and `options` are ignored, with a notice."""
    compiler = aot_autograd(fw_compiler=_compile, partition_fn=split_passes, decompositions=decompositions())
    return compiler(module, example_inputs, **options)


def _compile(module: GraphModule, _example_inputs: Sequence[Any]) -> Callable[..., Any]:
    forward = partition(module).forward

    def run(*arguments: Any) -> Any:
        # AOTAutograd restores the aliases that the user can see. Autograd would refuse writes to any other view.
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return forward(*arguments)

    return make_boxed_func(run)
