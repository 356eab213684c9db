"""Calls in which a written argument shares memory with another.

AOTAutograd traces for the way in which the first call's arguments overlap, and nothing makes it trace again when that
changes. So a graph is used only if it assumes no overlap, and only while there is none. PyTorch runs the other calls.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.guards import compute_overlapping_tensors
from torch._functorch._aot_autograd.descriptors import (
    BufferAOTInput,
    ParamAOTInput,
    PlainAOTInput,
    SyntheticBaseAOTInput,
    ViewBaseAOTInput,
)
from torch.fx import GraphModule
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from ._placement import _warn_once

Function = Callable[..., Any]


def guarded(compiled: Function, module: GraphModule, examples: Sequence[Any], written: Sequence[Any]) -> Function:
    """`compiled`, which writes the arguments that `written` describes, for the calls in which that is right."""
    if not written:
        return compiled
    # These come with the graph rather than with each call, as an optimiser's state does.
    held = {ParamAOTInput(name): x for name, x in module.named_parameters(remove_duplicate=False)}
    held |= {BufferAOTInput(name): x for name, x in module.named_buffers(remove_duplicate=False)}
    numbers = {role: at for at, role in enumerate([*held, *map(PlainAOTInput, range(len(examples)))])}
    # Arguments that overlapped were traced as views at fixed places in one base.
    assumes_overlap = any(isinstance(role, SyntheticBaseAOTInput | ViewBaseAOTInput) for role in written)
    targets = {numbers.get(role) for role in written}
    positions = [at for at, example in enumerate([*held.values(), *examples]) if _has_memory(example)]

    def run(*arguments: Any) -> Any:
        values = *held.values(), *arguments
        if assumes_overlap or any(
            (first in targets or second in targets) and _may_share_elements(values[first], values[second])
            for first, second in _meeting_spans(values, positions)
        ):
            _warn_once("a whole call", "it writes an argument that overlaps another")
            return module.forward(*arguments)
        return compiled(*arguments)

    return run


def _has_memory(value: Any) -> bool:
    is_dense = isinstance(value, Tensor) and value.layout == torch.strided and not value.is_nested
    return is_dense and not value.is_meta and not is_traceable_wrapper_subclass(value)


def _meeting_spans(arguments: Sequence[Any], positions: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The pairs of positions whose tensors have addresses in common, counting those between their elements."""
    open_spans: list[tuple[int, int]] = []
    for start, position in sorted((arguments[at].data_ptr(), at) for at in positions if arguments[at].numel()):
        open_spans = [(end, other) for end, other in open_spans if end > start]
        yield from ((other, position) for _, other in open_spans)
        open_spans.append((start + _span(arguments[position]), position))


def _span(tensor: Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    if tensor.is_contiguous():
        return tensor.nbytes
    return tensor.itemsize * (1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)))


def _may_share_elements(x: Tensor, y: Tensor) -> bool:
    """PyTorch can tell some interleaved views apart, such as a matrix's blocks of columns, by their offsets."""
    are_comparable = x.dtype == y.dtype and x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr()
    return not are_comparable or bool(compute_overlapping_tensors([x, y], symbolic=False))
